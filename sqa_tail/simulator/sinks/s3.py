"""Objects on an S3 server. botocore signs and aiohttp sends, which costs far less than boto3."""

import asyncio
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import aiohttp
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from sqa_tail.simulator.sinks import Sink, StoreError
from sqa_tail.simulator.writes import Object

_CONNECTIONS = 16


class S3Objects(Sink[Object]):
    """Takes its endpoint and keys as given, so it cannot stray onto an account found nearby."""

    def __init__(
        self,
        endpoint: str,
        bucket: str = "snappy",
        *,
        access_key: str,
        secret_key: str,
        region: str = "us-east-1",
    ) -> None:
        self._url = f"{endpoint.rstrip('/')}/{quote(bucket, safe='')}"
        self._signer = S3SigV4Auth(Credentials(access_key, secret_key), "s3", region)
        self._session: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60))
        await self._request("PUT", self._url, b"", tolerated="BucketAlreadyOwnedByYou")

    async def write(self, writes: Sequence[Object]) -> None:
        remaining = iter(writes)
        senders = (self._send(remaining) for _ in range(min(_CONNECTIONS, len(writes))))
        # Every sender ends before a failure is raised, so none can outlive its batch.
        for result in await asyncio.gather(*senders, return_exceptions=True):
            if result is not None:
                raise result

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, remaining: Iterator[Object]) -> None:
        for write in remaining:
            method = "DELETE" if write.body is None else "PUT"
            await self._request(method, f"{self._url}/{quote(write.key)}", write.body or b"")

    async def _request(self, method: str, url: str, body: bytes, tolerated: str = "") -> None:
        assert self._session, "open() comes first"
        request = AWSRequest(method, url, data=body)
        self._signer.add_auth(request)
        headers = dict(request.headers.items())
        async with self._session.request(method, url, data=body, headers=headers) as response:
            answer = await response.text()
        code = answer.partition("<Code>")[2].partition("</Code>")[0]
        if response.status >= 300 and not (code and code == tolerated):
            raise StoreError(f"S3 answered {method} with {response.status} {code}")
