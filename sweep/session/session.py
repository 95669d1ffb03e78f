"""One sweep from start to verdict, whatever its trials are.

async with open_sweep(settings, options) as sweep:
    return await sweep.run(batches, total=..., concurrency=...)
"""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path

import structlog
from msgspec.structs import replace

from sqa_tail.cli.process import on_interrupt
from sqa_tail.config import wiring
from sqa_tail.config.logs import without_secrets
from sqa_tail.config.settings import Settings
from sqa_tail.daemon.tracing import exporting
from sqa_tail.pipeline.gc_tuning import collect_periodically, tuned_gc
from sqa_tail.pipeline.pipeline import Item, Pipeline
from sqa_tail.pipeline.writer import Writer
from sqa_tail.reports.scorecard.builder import ScorecardBuilder
from sqa_tail.reports.sweeps.find import folder_at
from sqa_tail.reports.sweeps.folder import S3
from sqa_tail.reports.sweeps.summary import Summary, SweepStatus, concluded, read_summary
from sqa_tail.reports.text import counted
from sqa_tail.sources.base import Delivery, SourceError, UnreadError
from sqa_tail.sources.unread import Unread
from sqa_tail.store.query import Selection
from sqa_tail.store.retrying import RetryingStore
from sqa_tail.store.store import ResultStore
from sqa_tail.tracking.ledger import Ledger
from sqa_tail.tracking.tracker import Tracker
from sweep.output.files import LIST_FILE, write_files, write_summary
from sweep.session.options import SweepOptions
from sweep.session.progress import Progress, show_progress
from sweep.session.runner import BATCH, Ending, run_to_end
from verifiers.clients.errors import ComponentError
from verifiers.engine.gate import Gate
from verifiers.engine.later.changes import ChangeReader
from verifiers.engine.verifier import Verifier
from verifiers.model.bugs import our_bug
from verifiers.model.memory import Memory
from verifiers.model.times import format_time
from verifiers.model.yamlfile import ConfigError

RUNS = Path("runs")

log = structlog.get_logger()


@asynccontextmanager
async def open_sweep(
    settings: Settings,
    options: SweepOptions,
    stop: asyncio.Event | None = None,
    changes: ChangeReader | None = None,
) -> AsyncIterator["Sweep"]:
    """Leaves no trace until `run`. Without a `stop` of the caller's, Ctrl-C sets the sweep's."""
    async with wiring.open_store(settings) as store, wiring.open_gates(settings) as gates:
        try:
            await store.migrate()
        except ComponentError as error:
            raise type(error)(f"the result store: {error}") from None
        sweep = Sweep(settings, options, store, gates, stop or asyncio.Event(), changes)
        if stop is None:
            on_interrupt(sweep.stop.set)
        collecting = asyncio.create_task(collect_periodically(sweep.memory.memory))
        try:
            with tuned_gc():
                async with sweep.verifier.running():
                    yield sweep
        finally:
            collecting.cancel()


class Sweep:
    """Its public attributes are for making trials."""

    def __init__(
        self,
        settings: Settings,
        options: SweepOptions,
        store: ResultStore,
        gates: Mapping[str, Gate | None],
        stop: asyncio.Event,
        changes: ChangeReader | None = None,
    ) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.id = options.resume or f"{stamp}-{secrets.token_hex(2)}"
        self.settings = settings
        self.options = options
        self.store = store
        self.results = RetryingStore(store)
        self.gates = gates
        self.stop = stop
        self.scope = settings.scope("sweep", self.id)
        self.provenance = wiring.provenance(settings, self.scope, trigger=options.trigger)
        self.memory = Memory(settings.file.tail.max_memory).account()
        self.verifier = Verifier(
            settings.contract, gates, wiring.clock, changes=changes, memory=self.memory
        )
        self.folder = folder_at(settings, self._location())
        self.progress = Progress()
        self._notes: list[str] = []
        # What expired under an earlier attempt may have left no sign in the source.
        before = options.earlier.unread if options.earlier else ()
        self._expired_before = tuple(part for part in before if part.reason == "expired")
        self._unread: list[Unread] = []

    def note(self, *notes: str) -> None:
        """Tell the user now, and in the folder."""
        for note in notes:
            self._notes.append(without_secrets(note))
            log.info(note)

    def missed(self, unread: Sequence[Unread]) -> None:
        """Input of the window that cannot be verified, so that the sweep cannot be complete."""
        if self.options.earlier and self.options.earlier.status == "complete":
            return  # it was all verified while it was there
        for part in unread:
            self._unread.append(replace(part, detail=without_secrets(part.detail)))
            log.warning("the sweep cannot be complete", cause=part.detail)

    def _all_unread(self, error: BaseException | None) -> tuple[Unread, ...]:
        unread = [*self._unread, *([error.unread] if isinstance(error, UnreadError) else [])]
        if any(part.reason == "expired" for part in unread):
            return tuple(unread)
        return (*self._expired_before, *unread)

    async def run(
        self,
        batches: AsyncGenerator[Sequence[Item], None],
        *,
        concurrency: int,
        total: int | None = None,
        stored: Callable[[Sequence[Delivery]], None] = lambda _: None,
    ) -> Summary:
        """`concurrency` yields to the user's. On a resume, a stored trial is passed over."""
        earlier = await self.results.retry(partial(self.store.count, Selection.of(self.scope)))
        draft = await self._begin()
        concurrency, progress = self.options.concurrency or concurrency, self.progress
        with exporting(self.scope) as traces:
            # Driven trials export their own spans.
            progress.export = None if self.options.drive else traces.runs
            writer = Writer(self.results)
            ledger = Ledger(writer, self.scope.environment, wiring.clock)
            pipeline = Pipeline(
                self.verifier,
                writer,
                self.provenance,
                progress,
                max_pending=concurrency + BATCH,
                concurrency=concurrency,
                acknowledge=stored,
                memory=self.memory,
                gaps=None if self.options.drive else await self._tracker(ledger),
            )
            showing = asyncio.create_task(
                show_progress(progress, pipeline, earlier, total, self.stop)
            )
            try:
                async with aclosing(batches):
                    ending = await run_to_end(pipeline, writer, batches, self.stop)
            finally:
                showing.cancel()
                await asyncio.wait((showing,))
        if ledger.healed:
            self.note(f"{counted(ledger.healed, 'open gap')} healed")
        unread = self._all_unread(ending.error)
        draft = replace(
            draft,
            status=_status(ending, unread),
            problem=_problem(ending.error) or "; ".join(part.detail for part in unread),
            unread=unread,
            read_to_end=ending.whole,
            finished_at=_now(),
            duplicates=max(0, progress.repeated - earlier),
            differing=progress.differed,
            rejected=dict(progress.rejections),
            agreed=progress.agreed,
            notes=tuple(self._notes),
        )
        return await self._finish(draft)

    async def _tracker(self, ledger: Ledger) -> Tracker:
        await self.results.retry(ledger.open_keys.load)
        return Tracker(ledger, self.scope, self.settings.results.secret_key)

    def _location(self) -> str | Path:
        out = self.options.out
        if out is None:
            return RUNS / f"sweep-{self.id}"
        # A prefix is shared by every sweep of a schedule.
        if out.startswith(S3) and not self.options.resume:
            return f"{out.rstrip('/')}/sweep-{self.id}"
        return out

    async def _begin(self) -> Summary:
        """Every file is there from the start, and says that the sweep has not finished."""
        options, builder = self.options, ScorecardBuilder(self.settings.contract)
        builder.note(self.provenance)
        draft = Summary(
            sweep_id=self.id,
            started_at=await self._started_at(),
            folder=self.folder.location,
            request=options.request(),
            unread=self._expired_before,
            agreed=self.progress.agreed,
            provenance=builder.conditions(),
            scorecard=builder.card(),
        )
        if options.listed is not None:
            await self.folder.write(LIST_FILE, options.listed)
        if options.resume:
            await write_summary(self.folder, draft)
        else:
            await self._write_files(draft)
        await self.results.retry(partial(self.store.summaries.write, draft.row(self.provenance)))
        log.info("sweeping", sweep_id=self.id, folder=self.folder.location)
        return draft

    async def _started_at(self) -> str:
        if self.options.resume:
            before = await read_summary(self.folder)
            return before.started_at if before else _now()
        # A generated name is new, and a writer need not be allowed to read a bucket.
        if self.options.out and not self.options.out.startswith(S3):
            before = await read_summary(self.folder)
            if before and before.request.drive and before.status != "complete":
                raise ConfigError(
                    f"{self.folder.location} holds an unfinished driven sweep; "
                    "finish it with --resume, or choose another --out"
                )
            if before:
                log.info("replacing an earlier sweep's files", sweep_id=before.sweep_id)
        return _now()

    async def _write_files(self, draft: Summary) -> Summary:
        contract = self.settings.contract
        return await self.results.retry(
            partial(write_files, self.folder, self.store, contract, self.provenance, draft)
        )

    async def _finish(self, draft: Summary) -> Summary:
        try:
            summary = await self._write_files(draft)
            await self.results.retry(
                partial(self.store.summaries.write, summary.row(self.provenance))
            )
        except ComponentError as error:
            summary = concluded(
                replace(draft, status="incomplete", problem=_problem(error), read_to_end=False)
            )
            await write_summary(self.folder, summary)
        return summary


def _now() -> str:
    return format_time(time.time_ns() // 10**6 * 10**6)


def _status(ending: Ending, unread: Sequence[Unread]) -> SweepStatus:
    if ending.whole:
        return "incomplete" if unread else "complete"
    return "incomplete" if ending.error else "interrupted"


def _problem(error: BaseException | None) -> str:
    if error is None:
        return ""
    if isinstance(error, SourceError):
        return without_secrets(f"the source: {error}")
    if isinstance(error, ComponentError | ConfigError | OSError):
        return without_secrets(str(error))
    return our_bug(error)
