"""One tenant's streams, each sorted by time."""

import heapq
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from tests.servers.loki.logql import LABEL_NAME, Query

Labels = tuple[tuple[str, str], ...]
Entry = tuple[int, str]


class Stream:
    """Like Loki, it keeps one copy of a line that is sent twice with the same time."""

    def __init__(self) -> None:
        self._seen: set[Entry] = set()
        self._entries: list[Entry] = []
        self._sorted = True

    def add(self, entries: list[Entry]) -> None:
        self._entries += set(entries) - self._seen
        self._seen.update(entries)
        self._sorted = False

    def between(self, start: int, end: int) -> list[Entry]:
        if not self._sorted:
            self._entries.sort()
            self._sorted = True
        first, last = (bisect_left(self._entries, (edge,)) for edge in (start, end))
        return self._entries[first:last]


@dataclass
class Tenant:
    streams: dict[Labels, Stream] = field(default_factory=dict)
    script: deque[int] = field(default_factory=deque)
    queries: list[dict[str, str]] = field(default_factory=list)
    lookback_ns: int | None = None

    def push(self, body: dict) -> None:
        for labels, entries in [_checked(stream) for stream in body["streams"]]:
            self.streams.setdefault(labels, Stream()).add(entries)

    def select(self, query: Query, start: int, end: int, limit: int, backward: bool) -> list[dict]:
        """The first `limit` lines over all streams, grouped by stream."""

        def kept(labels: Labels, stream: Stream) -> Iterator[tuple[int, str, Labels]]:
            entries = stream.between(self._visible(start), end)
            for at, line in reversed(entries) if backward else entries:
                if query.keeps(line):
                    yield at, line, labels

        streams = [kept(*item) for item in self.streams.items() if query.selects(dict(item[0]))]
        found: dict[Labels, list[list[str]]] = {}
        for at, line, labels in islice(heapq.merge(*streams, reverse=backward), limit):
            found.setdefault(labels, []).append([str(at), line])
        return [{"stream": dict(labels), "values": found[labels]} for labels in sorted(found)]

    def labels(self, start: int, end: int) -> set[tuple[str, str]]:
        return {
            label
            for labels, stream in self.streams.items()
            if stream.between(self._visible(start), end)
            for label in labels
        }

    def _visible(self, start: int) -> int:
        return max(start, time.time_ns() - self.lookback_ns) if self.lookback_ns else start


def _checked(stream: dict) -> tuple[Labels, list[Entry]]:
    labels = tuple(sorted(item for item in stream["stream"].items() if item[1] != ""))
    if not labels:
        raise ValueError("error at least one label pair is required per stream")
    if not all(LABEL_NAME.fullmatch(name) and isinstance(value, str) for name, value in labels):
        raise ValueError(f"couldn't parse labels: {stream['stream']}")
    if not all(isinstance(part, str) for value in stream["values"] for part in value[:2]):
        raise ValueError("the time and the line of an entry must be strings")
    return labels, [(int(value[0]), value[1]) for value in stream["values"]]
