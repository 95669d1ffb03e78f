from sqa_tail.cli import main

main()
