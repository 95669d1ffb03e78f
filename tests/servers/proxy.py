"""A loopback TCP proxy, for taking a shared server away from one client, or giving it TLS."""

import asyncio
import contextlib
import ssl
import threading
from collections.abc import Coroutine
from typing import Self

from tests.servers.certificates import Certificates
from tests.servers.process import HOST, free_port, release_port


class Proxy:
    """Forwards `port` to `target_port`. `connections` counts those accepted so far."""

    host = HOST

    def __init__(self, target_port: int, certificates: Certificates | None = None) -> None:
        self.target_port = target_port
        self.certificates = certificates
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.url = f"{'https' if certificates else 'http'}://{self.address}"
        self.connections = 0
        self._listener: asyncio.Server | None = None
        self._relays: set[asyncio.Task] = set()
        self._flowing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.restore()

    def reroute(self, url: str) -> str:
        """A URL of the target, pointed at this proxy instead."""
        return url.replace(f"{HOST}:{self.target_port}", self.address)

    def cut(self) -> None:
        """Drop every connection and refuse new ones, as a stopped server would."""
        self._call(self._cut())

    def freeze(self) -> None:
        """Keep and accept connections, and pass nothing on."""
        self._call(self._listen(flowing=False))

    def restore(self) -> None:
        """Undo `cut` or `freeze`. Bytes held by a freeze are delivered."""
        self._call(self._listen(flowing=True))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        release_port(self.port)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_) -> None:
        self.close()

    def _call(self, work: Coroutine) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, flowing: bool) -> None:
        if flowing:
            self._flowing.set()
        else:
            self._flowing.clear()
        if self._listener is None:
            tls = None
            if self.certificates:
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_cert_chain(self.certificates.key_and_cert)
            self._listener = await asyncio.start_server(self._relay, HOST, self.port, ssl=tls)

    async def _cut(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._listener is None:  # Accepted just before a cut.
            writer.transport.abort()
            return
        self.connections += 1
        self._relays.add(asyncio.current_task())
        ends = [writer]
        try:
            answers, requests = await asyncio.open_connection(HOST, self.target_port)
            ends.append(requests)
            await asyncio.gather(self._pump(reader, requests), self._pump(answers, writer))
        except (OSError, asyncio.CancelledError):
            for end in ends:
                end.transport.abort()
        finally:
            self._relays.discard(asyncio.current_task())

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
