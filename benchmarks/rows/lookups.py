"""Every event verified, with one MongoDB and one ClickHouse lookup."""

import json
from functools import partial

from benchmarks import clients, report
from benchmarks.report import Client, compare, goal, measure, require_agreement, table

CONTRACT = clients.CONTRACTS / "lookups.yaml"
FEW, MANY = 200, 40_000


def source_and_components(world, count):
    world.orders.store(count)
    source = clients.kafka_source(world, world.orders.topic(count))
    components = {
        "mongodb": {"url": f"{world.mongodb.url}/shop"},
        "clickhouse": {"url": world.clickhouse.dsn},
    }
    return source, components


def lookups_tail(world, count, contract=CONTRACT, workers=1):
    source, components = source_and_components(world, count)
    return clients.tail(world, count, contract, source, 1, components, workers=workers)


def lookups(world):
    def script(count):
        job = {"topic": world.orders.topic(count), "mongodb": f"{world.mongodb.url}/shop"}
        return clients.script(world, count, "orders_script", job)

    ours = Client("sqa-tail", partial(lookups_tail, world), FEW, world.scaled(MANY))
    theirs = Client("Async script", script, FEW, FEW + world.scaled(3000), goal=20)
    compare(world, "Two lookups, 100% sampled", ours, theirs)
    print(f"{clients.bytes_per_run(world, ours.last)} bytes stored per run.")


def failing(world):
    """The same stores, judged by a contract whose claims every event falsifies."""
    contrary = world.directory / "contrary.yaml"
    contrary.write_text(CONTRACT.read_text().replace("== event.total", "< event.total"))
    many, sent = world.scaled(MANY) // 2, ([], [])
    world.orders.store(many)
    world.orders.topic(many)
    some = Client("2%", partial(_counted, world, CONTRACT, sent[0]), FEW, many)
    every = Client("All, on both claims", partial(_counted, world, contrary, sent[1]), FEW, many)
    report.alternate(world, some, every)
    if any(list(each.full.verdicts.values()) != ["C1,C2"] * many for each in every.rounds):
        raise SystemExit("some events did not fail")
    rows, ratios = [], report.speedups(some, every)
    for client, (*_, short, full) in zip((some, every), sent, strict=True):
        requests = [
            f"{1000 * (b - a) / (many - FEW):.1f}" for a, b in zip(short, full, strict=True)
        ]
        stored = clients.bytes_per_run(world, client.last)
        rates = client.median("per_second"), client.median("per_cpu_second")
        rows.append([client.label, many, *rates, client.peak, *requests, stored])
    header = ("Failing", "Events", "A second", "A CPU-second", "Peak MB")
    kinds = ("MongoDB queries", "ClickHouse queries", "Inserts")
    table("Failing events; requests per 1,000", (*header, *kinds, "Bytes a run"), rows)
    verdict = goal("2x", report.median(ratios) <= 2) if report.tells(ratios) else ""
    print(f"\nCPU with all failing: {report.with_range(ratios)}. {verdict}")


def _counted(world, contract, sent, count):
    queries, before = world.mongodb_queries(), world.clickhouse_events()
    trial = lookups_tail(world, count, contract)
    events = world.clickhouse_events() - before
    sent.append((world.mongodb_queries() - queries, events["SelectQuery"], events["InsertQuery"]))
    return trial


def workers(world):
    sizes = FEW, world.scaled(100_000)
    one, two = (measure(str(n), partial(lookups_tail, world, workers=n), *sizes) for n in (1, 2))
    require_agreement("two workers", two.full, one.full)
    ratio = two.cpu / one.cpu
    rows = [
        ["1", _shares(one), f"{one.cpu:.1f}", "", ""],
        ["2", _shares(two), f"{two.cpu:.1f}", f"{ratio:.2f}x", goal("1.15x", ratio <= 1.15)],
    ]
    table("Kafka workers", ("Workers", "Runs of each", "CPU s", "Of one worker", "Goal"), rows)


def _shares(measured):
    entries = (json.loads(x) for usage in measured.full.usages for x in usage.log.splitlines())
    return " + ".join(f"{entry['runs']:,}" for entry in entries if entry["event"] == "stopped")
