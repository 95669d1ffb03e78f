"""`python -m sqa_tail.simulator`: the simulator as a process."""

import asyncio
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from pymongo.errors import PyMongoError

from sqa_tail.simulator.api import Api
from sqa_tail.simulator.faults import Fault, FaultRule
from sqa_tail.simulator.plan import Profile
from sqa_tail.simulator.sinks import StoreError
from sqa_tail.simulator.sinks.clickhouse import ClickHouseMirror
from sqa_tail.simulator.sinks.kafka import KafkaEvents
from sqa_tail.simulator.sinks.loki import LokiLogs
from sqa_tail.simulator.sinks.mongodb import MongoDocuments
from sqa_tail.simulator.sinks.s3 import S3Objects
from sqa_tail.simulator.stores import Stores
from sqa_tail.simulator.traffic import Simulator
from sqa_tail.simulator.truth import Announced, TruthFile


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        asyncio.run(_run(options))
    except ValueError as error:
        parser.error(str(error))
    except (StoreError, OSError, ClickHouseError, PyMongoError) as error:
        sys.stderr.write(f"simulator: {error}\n")
        return 1
    return 0


def _parser() -> ArgumentParser:
    parser = ArgumentParser("python -m sqa_tail.simulator", description="A stand-in for snappy.")
    add = parser.add_argument_group("what to do, in this order").add_argument
    add("--backfill", type=count, default=0, metavar="N", help="write N settled activations")
    add("--api", type=port, metavar="PORT", help="serve the API until stopped; 0 picks a port")
    add("--live", type=float, metavar="RATE", help="activate RATE domains a second")
    add("--count", type=count, metavar="N", help="end --live after N activations")
    add("--truth", type=Path, metavar="FILE", help="append a JSON line per activation")
    add = parser.add_argument_group("behaviour").add_argument
    add("--seed", type=int, default=1, help="use a new one for stores that already hold a run")
    add("--deadline", type=float, default=60.0, metavar="SECONDS", help="the contract's `within`")
    add("--fault-rate", type=float, default=0.02, metavar="SHARE", help="default: 0.02")
    add("--fault", action="append", metavar="NAME", help="plant only this fault; repeatable")
    add("--fault-cdn", metavar="CDN", help="plant faults only behind this cdn")
    add("--fault-revision", metavar="REVISION", help="plant faults only on this revision")
    add("--revision", action="append", help="a revision that is serving; repeatable")
    add("--transport-error-rate", type=float, default=0.0, metavar="SHARE", help="for --api")
    add = parser.add_argument_group("stores (one that is not named is not written)").add_argument
    add("--dir", type=Path, help="embedded files for every store but ClickHouse not named below")
    add("--mongodb", metavar="URL", help="mongodb://host:27017/database")
    add("--clickhouse", metavar="URL", help="http://user:password@host:8123 or chdb:///directory")
    add("--clickhouse-database", default="snappy", metavar="NAME")
    add("--s3", metavar="ENDPOINT", help="needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    add("--bucket", default="snappy")
    add("--loki", metavar="URL")
    add("--tenant", help="Loki's X-Scope-OrgID")
    add("--kafka", metavar="BROKERS")
    add("--topic", default="snappy.activations")
    add("--partitions", type=count, default=4, metavar="N", help="if the topic is created")
    return parser


# argparse quotes these two names in its error messages.
def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def port(text: str) -> int:
    if count(text) > 65535:
        raise ValueError(text)
    return int(text)


async def _run(options: Namespace) -> None:
    if not options.backfill and options.live is None and options.api is None:
        raise ValueError("nothing to do: give --backfill, --live or --api")
    if options.count is not None and options.live is None:
        raise ValueError("--count needs --live; a backfill takes its count as --backfill N")
    profile = _profile(options)
    async with AsyncExitStack() as stack:
        stores = _stores(options, stack)
        truth = TruthFile(options.truth) if options.truth else None
        if truth:
            stack.callback(truth.close)
        simulator = Simulator(stores, profile, record=truth.add if truth else _forget)
        await stack.enter_async_context(simulator)
        stopped = _stop_on_signal(simulator)
        await simulator.backfill(options.backfill)
        if options.api is not None:
            rate = options.transport_error_rate
            api = Api(simulator, port=options.api, transport_error_rate=rate)
            await stack.enter_async_context(api)
            sys.stdout.write(f"{api.url}\n")
            sys.stdout.flush()
        if options.live is not None:
            await simulator.live(options.live, options.count)
        if options.api is not None:
            ends = [stopped, simulator.timeline.writer]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)


def _forget(_: Announced) -> None:
    """Keeps an endless run from growing when nobody asked for the truth."""


def _stop_on_signal(simulator: Simulator) -> asyncio.Future[None]:
    """The first signal finishes what was begun; a second one ends the process at once."""
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[None] = loop.create_future()
    signals = (signal.SIGINT, signal.SIGTERM)

    def stop() -> None:
        simulator.stop()
        if not stopped.done():
            stopped.set_result(None)
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    for number in signals:
        loop.add_signal_handler(number, stop)
    return stopped


def _profile(options: Namespace) -> Profile:
    faults = options.fault or tuple(Fault)
    revisions = options.revision or Profile().revisions
    if options.fault_revision not in (None, *revisions):
        raise ValueError(f"--fault-revision must be a --revision: {', '.join(revisions)}")
    rule = FaultRule(options.fault_rate, faults, options.fault_cdn, options.fault_revision)
    return Profile(seed=options.seed, deadline=options.deadline, faults=[rule], revisions=revisions)


def _stores(options: Namespace, stack: AsyncExitStack) -> Stores:
    stores = Stores.embedded(options.dir) if options.dir else Stores()
    if options.s3:
        key, secret = os.getenv("AWS_ACCESS_KEY_ID"), os.getenv("AWS_SECRET_ACCESS_KEY")
        if not key or not secret:
            raise ValueError("--s3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set")
        stores.objects = S3Objects(options.s3, options.bucket, access_key=key, secret_key=secret)
    if options.mongodb:
        stores.documents = MongoDocuments(options.mongodb)
    if options.loki:
        stores.logs = LokiLogs(options.loki, options.tenant)
    if options.kafka:
        stores.events = KafkaEvents(options.kafka, options.topic, partitions=options.partitions)
    if options.clickhouse:
        client = _clickhouse(options.clickhouse)
        stack.callback(client.close)
        stores.mirror = ClickHouseMirror(client, options.clickhouse_database)
    if not any((stores.documents, stores.objects, stores.logs, stores.mirror, stores.events)):
        raise ValueError("nowhere to write: give --dir, or the address of at least one store")
    return stores


def _clickhouse(url: str) -> Client:
    if url.startswith("chdb://"):
        return clickhouse_connect.get_client(interface="chdb", path=url.removeprefix("chdb://"))
    return clickhouse_connect.get_client(dsn=url, autogenerate_session_id=False)
