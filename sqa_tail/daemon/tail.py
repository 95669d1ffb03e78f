"""The tail's process: what its contracts share, which of them run, and draining on the way out."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack

import structlog

from sqa_tail.config import wiring
from sqa_tail.config.deployment import Deployment
from sqa_tail.config.settings import Settings
from sqa_tail.daemon.contract_tail import ContractTail
from sqa_tail.daemon.endpoints import Health, serving
from sqa_tail.daemon.failure import cause_of
from sqa_tail.daemon.listener import log_healed
from sqa_tail.daemon.metrics import catalogue
from sqa_tail.daemon.metrics.gaps import GapGauges, publish_deliveries
from sqa_tail.daemon.metrics.registry import MetricsRegistry
from sqa_tail.daemon.reload import Reloader, differs
from sqa_tail.daemon.restore_metrics import MetricsRestorer
from sqa_tail.daemon.services import Services
from sqa_tail.daemon.tracing import exporting
from sqa_tail.daemon.turn import identify_files
from sqa_tail.notify.notifier import Notifier
from sqa_tail.pipeline.gc_tuning import collect_periodically, tuned_gc
from sqa_tail.pipeline.polling import ParkedWork
from sqa_tail.pipeline.writer import Writer
from sqa_tail.sources.base import unless_stopped
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.tracking.ledger import Ledger
from verifiers.model.memory import Memory
from verifiers.model.outcomes import Outcome
from verifiers.model.yamlfile import ConfigError

_WATCH_EVERY = 0.25
_WATCH_MANY_EVERY = 1.0
_REPORT_EVERY = 60.0

log = structlog.get_logger()


class Tail:
    """One run of the daemon. Set `stop` to drain and return, and `reload` to reload."""

    def __init__(self, settings: Deployment | Settings, *, until_idle: bool = False) -> None:
        self.stop = asyncio.Event()
        self.reload = asyncio.Event()
        self.stored: Counter[Outcome] = Counter()
        self.health = Health()
        self.console_url = ""  # once it is served
        self.metrics = MetricsRegistry(settings.file.environment, wiring.clock)
        self._settings = settings
        self._until_idle = until_idle
        self._alone = bool(settings.file.contract)  # then its health is the process's
        self._contracts: dict[str, ContractTail] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._gates = AsyncExitStack()
        self._wanted: list[str] = []
        self._errors: list[Exception] = []
        self._left = 0
        self._reloader: Reloader | None = None
        if isinstance(settings, Deployment):
            if until_idle:
                settings.all()
            self.metrics.whole = not (self._alone or until_idle or settings.only)
            self._reloader = Reloader(settings, self.reload, self._apply)

    async def run(self) -> None:
        """Raises SourceError, ConfigError, or ComponentError if the result store refuses us."""
        settings = self._settings
        async with AsyncExitStack() as stack:
            stack.enter_context(tuned_gc())
            self._serve(stack)
            store = await stack.enter_async_context(wiring.open_store(settings))
            await self._serve_console(stack)
            results = RetryingStore(store, attended=self._until_idle, timeout=None)
            self._services = Services(
                results=results,
                writer=(writer := Writer(results)),
                parked=ParkedWork(store, settings.file.environment, wiring.clock),
                gaps=Ledger(writer, settings.file.environment, wiring.clock, log_healed),
                memory=Memory(settings.file.tail.max_memory),
                metrics=self.metrics,
                traces=stack.enter_context(exporting()),
                stored=self.stored,
                started_at=wiring.clock(),
                until_idle=self._until_idle,
                resident=not (self._alone or self._until_idle),
            )
            stack.push_async_callback(lambda: self._gates.aclose())
            self._notifier = Notifier(store, settings.file.environment, lambda: self._wanted)
            restorer = MetricsRestorer(self.metrics, store, wiring.clock)
            try:
                async with asyncio.TaskGroup() as self._tasks:
                    await self._work(restorer)
            except BaseExceptionGroup as group:
                raise group.exceptions[0] from None
            await restorer.finish()
        log.info("stopped", left_for_next_start=self._left, **self._totals())
        if self._errors:
            raise self._errors[0]
        if self._until_idle and self._reloader and self._reloader.broken:
            raise ConfigError("\n".join(self._reloader.broken.values()))

    async def _work(self, restorer: MetricsRestorer) -> None:
        services, start = self._services, self._tasks.create_task
        await self._apply(self._settings)
        background = [
            start(self._watch()),
            start(self._identify_files()),
            start(collect_periodically(services.memory)),
        ]
        reloading = None
        if self._reloader and not self._until_idle:
            reloading = start(self._reloader.run())
        async with AsyncExitStack() as stack:
            if await unless_stopped(services.results.migrate(), self.stop):
                replicas = services.results.store.replicas
                environment = self._settings.file.environment
                await stack.enter_async_context(replicas.joined(environment, self._announced))
                self._publish()
                background += map(start, (services.writer.run(), services.parked.run()))
                background.append(start(restorer.run()))
                gauges = GapGauges(self.metrics, services.results.store, wiring.clock)
                gaps = services.gaps.open_keys.run(), gauges.run(), self._notifier.run()
                background += map(start, gaps)
                services.store_ready = True
                self._observe()
                if self._until_idle:
                    await unless_stopped(self._ended(), self.stop)
                else:
                    await self.stop.wait()
            if reloading:
                reloading.cancel()
            for contract in self._contracts.values():
                contract.want(None)
            await self._ended()
            if services.store_ready and services.results.problem is None:
                await self._notifier.finish()
        for task in background:
            task.cancel()

    def _serve(self, stack: AsyncExitStack) -> None:
        listen = self._settings.file.http.listen
        if not listen:
            return
        try:
            address = stack.enter_context(serving(listen, self.metrics.exposition, self.health))
        except OSError as error:
            cause = f"cannot listen on {listen}: {error.strerror}"
            # A short run beside a daemon need not fight it for the default port.
            if not self._until_idle or "http" in self._settings.file.model_fields_set:
                raise self._settings.document.error(("http", "listen"), cause) from None
            log.warning("serving no metrics", cause=cause)
        else:
            log.info("serving /metrics, /healthz and /readyz", address=address)

    async def _serve_console(self, stack: AsyncExitStack) -> None:
        settings = self._settings
        if not (listen := settings.file.console.listen) or self._until_idle:
            return
        from sqa_tail.console.server import serving  # most tails never need its libraries

        try:
            self.console_url = await stack.enter_async_context(serving(settings, listen))
        except OSError as error:
            cause = f"cannot listen on {listen}: {error.strerror}"
            raise settings.document.error(("console", "listen"), cause) from None
        log.info("serving the console", url=self.console_url)

    async def _apply(self, settings: Deployment | Settings) -> None:
        """Makes these the contracts that run. Raises ConfigError before it has changed anything."""
        # Held here too, so that a bad component is the settings' fault, and an edit reopens none.
        gates = AsyncExitStack()
        await gates.enter_async_context(wiring.open_gates(settings, shared=self._services.shared))
        old, self._gates = self._gates, gates
        wanted: Mapping[str, Settings] = (
            settings.contracts if isinstance(settings, Deployment) else {settings.name: settings}
        )
        self._wanted = list(wanted)
        self._notifier.use(settings.file.notify, settings.file.console.url)
        if not wanted:
            log.warning("there is no contract to run; waiting for one")
        for name, contract in self._contracts.items():
            if name not in wanted and contract.wanted:
                log.info("contract removed", contract=name)
                contract.want(None)
        for name, one in wanted.items():
            if (running := self._contracts.get(name)) is None:
                running = self._contracts[name] = ContractTail(one, self._services)
                task = self._tasks.create_task(self._run_contract(running))
                self._running.add(task)
                task.add_done_callback(self._running.discard)
            elif running.wanted is None or differs(running.wanted, one):
                log.info("contract changed", contract=name, digest=one.contract.digest)
                running.want(one)
        await old.aclose()

    async def _run_contract(self, contract: ContractTail) -> None:
        try:
            await contract.run()
        except Exception as error:
            if self._alone:
                raise
            log.error("the contract cannot run", cause=cause_of(error))
            self._errors.append(error)
        del self._contracts[contract.name]
        if self.stop.is_set() or self._until_idle:
            self._left += contract.pending
        else:
            self.metrics.remove(contract.name)

    async def _ended(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    def _announced(self) -> list[str]:
        return [name for contract in self._contracts.values() for name in contract.announced()]

    async def _identify_files(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_MANY_EVERY)
            if turns := [c.turn for c in self._contracts.values() if c.turn and c.turn.file]:
                await asyncio.to_thread(identify_files, turns)

    async def _watch(self) -> None:
        reported = time.monotonic()
        while True:
            self._observe()
            self._publish()
            contracts = self._contracts.values()
            if not (pending := sum(contract.pending for contract in contracts)):
                wiring.system_clock.catch_up()
            if self.health.beat - reported >= _REPORT_EVERY:
                reported = self.health.beat
                lag = round(max((c.status.lag_seconds for c in contracts), default=0.0), 1)
                log.info("progress", pending=pending, lag_seconds=lag, **self._totals())
            await asyncio.sleep(_WATCH_EVERY if self._alone else _WATCH_MANY_EVERY)

    def _observe(self) -> None:
        health, contracts = self.health, self._contracts
        for contract in contracts.values():
            contract.observe()
        stopped = {name: c.status.problem for name, c in contracts.items() if c.status.problem}
        broken = self._reloader.broken if self._reloader else {}
        problems = {
            "results": self._services.results.problem,
            "tail": "draining" if self.stop.is_set() else None,
        }
        if self._alone:
            problems["source"] = next(iter(stopped.values()), None)
            wedged = any(contract.status.wedged for contract in contracts.values())
            health.wedged = (problems["source"] or "stuck") if wedged else None
        elif (stopped or broken) and len(stopped) == len(contracts):
            problems["contracts"] = "none of them can run"
        health.beat = time.monotonic()
        health.problems = {part: cause for part, cause in problems.items() if cause}
        outages = {name: cause for c in contracts.values() for name, cause in c.outages().items()}
        files = {str(path): cause for path, cause in broken.items()}
        more = {} if self._alone and not files else {"contracts": stopped, "files": files}
        health.notices = {"outages": outages} | more

    def _publish(self) -> None:
        series, memory = self.metrics.series, self._services.memory
        series(catalogue.MEMORY).value, series(catalogue.MEMORY_LIMIT).value = (
            memory.used,
            memory.limit,
        )
        publish_deliveries(self.metrics, self._notifier.deliveries, wiring.clock())
        if self._reloader:
            self.metrics.broken(self._reloader.broken_lines())
            series(catalogue.RESTART_NEEDED).value = bool(self._reloader.restart_needed)

    def _totals(self) -> dict[str, int]:
        return {"runs": self.stored.total()} | {str(name): n for name, n in self.stored.items()}
