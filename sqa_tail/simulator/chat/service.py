"""The chat's page and its API."""

import hashlib
from pathlib import Path
from typing import Annotated, Self, TypeVar

import msgspec
from aiohttp import web

from sqa_tail.simulator.chat.jobs import Mode, search

_T = TypeVar("_T")
_PAGE = Path(__file__).with_name("page.html")


class _Onboarding(msgspec.Struct):
    answers: Annotated[list[str], msgspec.Meta(min_length=1)]


class _Message(msgspec.Struct):
    session: str
    message: str


class Chat:
    """Serves on loopback while it is entered. `url` is its address, and `mode` may be changed."""

    url: str

    def __init__(self, mode: Mode = Mode.GOOD, *, port: int = 0, seed: int = 0) -> None:
        self.mode = mode
        self.onboarded: dict[str, list[str]] = {}  # the answers, by session
        self._port = port
        self._seed = seed
        self.app = web.Application()
        self.app.add_routes(
            [
                web.get("/", self._page),
                web.get("/onboarding", self._page),
                web.get("/health/ready", self._ready),
                web.post("/api/onboarding", self._onboard),
                web.post("/api/chat", self._answer),
            ]
        )

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGE)

    async def _ready(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _onboard(self, request: web.Request) -> web.Response:
        answers = (await _read(request, _Onboarding)).answers
        session = hashlib.sha256(msgspec.json.encode(answers)).hexdigest()[:24]
        self.onboarded[session] = answers
        return web.json_response({"session": session})

    async def _answer(self, request: web.Request) -> web.Response:
        asked = await _read(request, _Message)
        if asked.session not in self.onboarded:
            raise web.HTTPForbidden(text="finish onboarding first")
        jobs = search(asked.message, self.mode, f"{self._seed}/{asked.session}")
        return web.json_response({"jobs": msgspec.to_builtins(jobs)})


async def _read(request: web.Request, shape: type[_T]) -> _T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
