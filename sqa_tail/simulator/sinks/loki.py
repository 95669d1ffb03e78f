"""Log lines through Loki's push API."""

from collections.abc import Sequence

import aiohttp

from sqa_tail.simulator.sinks import LOG_LABELS, Sink, StoreError
from sqa_tail.simulator.writes import LogLine

_LINES_PER_PUSH = 5_000


class LokiLogs(Sink[LogLine]):
    def __init__(self, url: str, tenant: str | None = None) -> None:
        self._url = f"{url.rstrip('/')}/loki/api/v1/push"
        self._headers = {"X-Scope-OrgID": tenant} if tenant else {}
        self._session: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        timeout = aiohttp.ClientTimeout(total=60)
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=timeout)

    async def write(self, writes: Sequence[LogLine]) -> None:
        assert self._session, "open() comes first"
        for start in range(0, len(writes), _LINES_PER_PUSH):
            values = [[f"{w.at}000000", w.line] for w in writes[start : start + _LINES_PER_PUSH]]
            push = {"streams": [{"stream": LOG_LABELS, "values": values}]}
            async with self._session.post(self._url, json=push) as response:
                if response.status >= 300:
                    raise StoreError(f"Loki answered {response.status}: {await response.text()}")

    async def close(self) -> None:
        if self._session:
            await self._session.close()
