"""Serves the simulated chat until it is interrupted."""

import argparse
import asyncio
import sys
from contextlib import suppress

from sqa_tail.simulator.chat.jobs import Mode
from sqa_tail.simulator.chat.service import Chat


async def _serve(chat: Chat) -> None:
    async with chat:
        sys.stdout.write(f"{chat.url}\n")
        sys.stdout.flush()
        await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser("python -m sqa_tail.simulator.chat", description=__doc__)
    parser.add_argument("--mode", type=Mode, choices=list(Mode), default=Mode.GOOD)
    parser.add_argument("--port", type=int, default=8471, help="on loopback; 0 for any")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(Chat(given.mode, port=given.port, seed=given.seed)))
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {given.port}: {error}")


if __name__ == "__main__":
    main()
