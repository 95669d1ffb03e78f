"""`python -m tests.servers up --dir DIR` runs every server until SIGTERM or Ctrl-C."""

import argparse
import signal
import sys
from pathlib import Path

from tests.servers.stack import running_stack


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.servers")
    parser.add_argument("command", choices=["up"])
    parser.add_argument("--dir", type=Path, required=True, help="for data, logs and stack.json")
    directory = parser.parse_args().dir.absolute()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with running_stack(directory) as servers:
        for name, server in servers.items():
            print(f"{name:<11}{server.address}")
        print(f"export SQA_TEST_STACK={directory / 'stack.json'}", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
