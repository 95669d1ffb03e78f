"""What a trial does: how much traffic, which faults, and in what order."""

from dataclasses import dataclass
from random import Random
from typing import Literal

Source = Literal["kafka", "clickhouse"]
SOURCES = ("kafka", "clickhouse")


@dataclass(frozen=True)
class Kill:
    """SIGKILL, and a new start. One ClickHouse poller covers for the other, so both must go too."""

    workers: tuple[int, ...]

    def __str__(self):
        return "kill -9 " + ("both workers" if len(self.workers) > 1 else "one worker")


@dataclass(frozen=True)
class Pause:
    """SIGSTOP until the other has taken over. It wakes with stale work, and forces a rebalance."""

    worker: int

    def __str__(self):
        return "pause one worker"


@dataclass(frozen=True)
class RestartSource:
    cleanly: bool = False  # a broker that was killed is slow to come back

    def __str__(self):
        return "restart the source"


@dataclass(frozen=True)
class Outage:
    server: Literal["mongodb", "s3", "results"]
    how: Literal["stop", "freeze"]
    past_grace: bool

    def __str__(self):
        return f"{self.how} {self.server}, {'long' if self.past_grace else 'short'}"


Fault = Kill | Pause | RestartSource | Outage


@dataclass(frozen=True, kw_only=True)
class Script:
    """Times are in seconds. The result store has no grace: its entry is how long `long` is."""

    source: Source
    faults: tuple[Fault, ...]
    events: int
    rate: float
    seed: int = 1
    deadline: int
    timeout: int
    grace: dict[str, int]
    checkpoint_first: bool = False
    quiet: int = 60  # for which idle workers are given the chance to store what is missing


def long_form(source, seed=1):
    faults = [
        *[Kill((0,)), Kill((1,)), Kill((0, 1))] * 3,
        *[Pause(0), Pause(1)],
        RestartSource(),
        *[
            Outage(server, how, past_grace)
            for server in ("mongodb", "s3", "results")
            for how in ("stop", "freeze")
            for past_grace in (False, True)
        ],
    ]
    Random(seed).shuffle(faults)
    return Script(
        source=source,
        faults=tuple(faults),
        events=100_000,
        rate=0.2,
        seed=seed,
        deadline=10,
        timeout=5,
        grace={"mongodb": 25, "s3": 25, "results": 25},
    )


def short_form(source, seed=1):
    """Between them, the two sources stop and freeze each server.

    No outage has to end in time on a slow machine: MongoDB's grace is longer than the test.
    """
    one, other = ("stop", "freeze") if source == "kafka" else ("freeze", "stop")
    faults = [
        Kill((0, 1)),
        Pause(0),
        RestartSource(cleanly=True),
        Outage("mongodb", one, past_grace=False),
        Outage("s3", other, past_grace=True),
        Outage("results", one, past_grace=False),
    ]
    Random(seed).shuffle(faults)
    return Script(
        source=source,
        faults=tuple(faults),
        events=1400,
        rate=0.5,
        seed=seed,
        deadline=4,
        timeout=3,
        grace={"mongodb": 600, "s3": 10, "results": 10},
    )
