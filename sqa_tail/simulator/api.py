"""snappy's HTTP API, with the mishaps that a driver has to survive."""

from collections import deque
from collections.abc import Iterable
from enum import StrEnum
from random import Random
from typing import Annotated, Self, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sqa_tail.simulator.faults import Fault, FaultRule
from sqa_tail.simulator.registry import Registered, Registry
from sqa_tail.simulator.sinks import to_json
from sqa_tail.simulator.traffic import Simulator
from sqa_tail.simulator.truth import Tally
from sqa_tail.simulator.writes import Fields

_T = TypeVar("_T")


class Mishap(StrEnum):
    UNAVAILABLE = "unavailable"  # 503, and nothing is done.
    DROPPED = "dropped"  # The connection closes, and nothing is done.
    ANSWER_LOST = "answer-lost"  # The work is done, and then the connection closes.
    STUCK = "stuck"  # POST only: the domain stays pending for good.


class _Creation(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9_-]+(\.[a-z0-9_-]+)+\Z", max_length=253)]
    activate: bool = False
    created_by: str | None = None


class _Regression(msgspec.Struct, forbid_unknown_fields=True):
    rate: float
    faults: tuple[str, ...] = tuple(Fault)
    cdn: str | None = None
    revision: str | None = None

    def __post_init__(self) -> None:
        self.rule()  # A ValueError raised while decoding becomes the reason for a 400.

    def rule(self) -> FaultRule:
        return FaultRule(self.rate, self.faults, self.cdn, self.revision)


class Api:
    """Serves on loopback while it is entered. `url` is its address."""

    url: str

    def __init__(
        self, simulator: Simulator, *, port: int = 0, transport_error_rate: float = 0.0
    ) -> None:
        if not 0 <= transport_error_rate <= 1:
            raise ValueError(f"the transport error rate must be 0 to 1, not {transport_error_rate}")
        self.domains = Registry(simulator)
        self.ready = True
        self._simulator = simulator
        self._port = port
        self._transport_error_rate = transport_error_rate
        self._scripts: dict[tuple[str, str], deque[Mishap]] = {}
        self._runner = web.AppRunner(self._application(), access_log=None)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def script(self, method: str, name: str, mishaps: Iterable[str]) -> None:
        """The next requests with that method about that domain meet these mishaps, one each."""
        self._scripts.setdefault((method.upper(), name), deque()).extend(map(Mishap, mishaps))

    def unreachable(self, name: str) -> bool:
        """Whether this name is one of the seeded transport errors: its POST always gets 503."""
        random = Random(f"{self._simulator.profile.seed}/transport/{name}")
        return random.random() < self._transport_error_rate

    def expected(self, names: Iterable[str]) -> Tally:
        """The scorecard of driving each name once, scripted mishaps aside."""
        distinct = set(names)
        asked = [name for name in distinct if not self.unreachable(name)]
        return Tally.of(map(self._simulator.plan.crawl_of, asked), len(distinct) - len(asked))

    def _application(self) -> web.Application:
        application = web.Application(middlewares=[self._mishaps])
        application.add_routes(
            [
                web.get("/health/ready", self._readiness),
                web.post("/api/domains", self._create),
                web.get("/api/domains", self._list),
                web.get("/api/domains/{id}", self._show),
                web.get("/api/domains/{id}/history", self._history),
                web.delete("/api/domains/{id}", self._delete),
                web.put("/simulator/regression", self._regress),
                web.delete("/simulator/regression", self._regress),
            ]
        )
        return application

    @web.middleware
    async def _mishaps(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        mishap = self._next_mishap(request.method, await self._subject(request))
        if mishap is Mishap.UNAVAILABLE:
            return _answer({"error": "service unavailable"}, 503)
        if mishap is Mishap.STUCK and request.method == "POST":
            return await self._create(request, stuck=True)
        response = web.Response() if mishap is Mishap.DROPPED else await handler(request)
        if mishap in (Mishap.DROPPED, Mishap.ANSWER_LOST) and request.transport:
            request.transport.abort()
        return response

    async def _subject(self, request: web.Request) -> str:
        if request.method == "POST" and request.path == "/api/domains":
            return (await _body(request, _Creation)).name
        entry = self.domains.by_id.get(request.match_info.get("id", ""))
        return entry.domain.name if entry else request.query.get("name", "")

    def _next_mishap(self, method: str, name: str) -> Mishap | None:
        if script := self._scripts.get((method, name)):
            return script.popleft()
        return Mishap.UNAVAILABLE if method == "POST" and self.unreachable(name) else None

    async def _readiness(self, _: web.Request) -> web.Response:
        ready = self.ready and not self._simulator.timeline.writer.done()
        revision = self._simulator.profile.revisions[-1]
        state = {"status": "ready" if ready else "unready", "revision": revision}
        return _answer(state, 200 if ready else 503)

    async def _create(self, request: web.Request, *, stuck: bool = False) -> web.Response:
        asked = await _body(request, _Creation)
        existing = self.domains.by_name.get(asked.name)
        if existing and existing.pending:
            return _answer({**existing.describe(), "created": False}, 409)
        entry = existing or self.domains.create(asked.name, asked.created_by)
        if stuck:
            entry.pending = True
        elif asked.activate:
            self.domains.activate(entry)
        return _answer({**entry.describe(), "created": not existing}, 200 if existing else 201)

    async def _list(self, request: web.Request) -> web.Response:
        known = self.domains.by_name
        names = [request.query["name"]] if "name" in request.query else list(known)
        return _answer({"domains": [known[name].describe() for name in names if name in known]})

    async def _show(self, request: web.Request) -> web.Response:
        return _answer(self._entry(request).describe())

    async def _history(self, request: web.Request) -> web.Response:
        return _answer({"history": self._entry(request).history})

    async def _delete(self, request: web.Request) -> web.Response:
        await self.domains.delete(self._entry(request))
        return web.Response(status=204)

    async def _regress(self, request: web.Request) -> web.Response:
        rule = (await _body(request, _Regression)).rule() if request.method == "PUT" else None
        self._simulator.regress(rule)
        return web.Response(status=204)

    def _entry(self, request: web.Request) -> Registered:
        if entry := self.domains.by_id.get(request.match_info["id"]):
            return entry
        raise _refusal(web.HTTPNotFound, "no domain has that id")


async def _body(request: web.Request, shape: type[_T]) -> _T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _refusal(web.HTTPBadRequest, str(error)) from error


def _answer(fields: Fields, status: int = 200) -> web.Response:
    return web.json_response(text=to_json(fields), status=status)


def _refusal(kind: type[web.HTTPClientError], reason: str) -> web.HTTPClientError:
    return kind(text=to_json({"error": reason}), content_type="application/json")
