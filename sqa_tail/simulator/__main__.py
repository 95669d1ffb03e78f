import sys

from sqa_tail.simulator.command import main

sys.exit(main())
