"""A shop's orders: 14 fields, 400 bytes as JSON, 100 a second. Order n is the same everywhere."""

import time

import uvloop
from aiokafka import AIOKafkaProducer

from tests.servers.base import unique_name

PARTITIONS = 4
MOST = 10_000_000
_KEY = "concat('order-', leftPad(toString(number), 12, '0'))"
# One order in a hundred falsifies each claim.
_TOTAL = "if(number % 100 = 7, 0, (cityHash64(number) % 50000 + 1) / 100)"
_ORDER = f"""{_KEY} AS order_id,
    fromUnixTimestamp64Milli(toInt64({{first}} + number * 10), 'UTC') AS paid_at,
    {_TOTAL} AS total,
    toLowCardinality('paid') AS status,
    toLowCardinality(['EUR', 'USD', 'GBP'][number % 3 + 1]) AS currency,
    toLowCardinality(['DE', 'US', 'GB', 'FR', 'JP'][number % 5 + 1]) AS country,
    toUInt16(number % 7 + 1) AS items,
    toUInt32(number % 40) AS warehouse,
    concat('customer-', toString(cityHash64(number, 1) % 1000000)) AS customer_id,
    concat(customer_id, '@example.com') AS email,
    lower(hex(sipHash128(number))) AS payment_id,
    concat(toString(number % 900 + 1), ' Harbour Street, Unit ', toString(number % 97)) AS address,
    toLowCardinality('storefront/web') AS channel,
    toLowCardinality('2.14.0') AS revision"""


class Orders:
    def __init__(self, world):
        self._world = world
        self._topics, self._tables, self._stored = {}, set(), 0
        self.end = int(time.time()) - 600  # when the last of MOST orders was paid

    def topic(self, count):
        """A topic of the first `count` orders."""
        if count not in self._topics:
            self._topics[count] = self._world.kafka.create_topic(unique_name(), PARTITIONS)
            uvloop.run(self._produce(self._topics[count], count))
        return self._topics[count]

    def table(self, count):
        """A table of the last `count` orders."""
        name = f"default.orders_{count}"
        if name not in self._tables:
            rows = self._select(MOST - count, count)
            self._world.sql.command(f"CREATE TABLE {name} ORDER BY paid_at AS {rows}")
            self._tables.add(name)
        return name

    def store(self, count):
        """Gives the first `count` orders their document and their ledger entry."""
        sql, start = self._world.sql, self._stored
        if count <= start:
            return
        self._stored, numbers = count, f"numbers({start}, {count - start})"
        sql.command("CREATE DATABASE IF NOT EXISTS shop")
        sql.command(
            "CREATE TABLE IF NOT EXISTS shop.ledger (order_id String, amount Float64,"
            " account String, lines UInt8, posted_at DateTime64(3, 'UTC')) ORDER BY order_id"
        )
        sql.command(
            f"INSERT INTO shop.ledger SELECT {_KEY}, {_TOTAL} + (number % 100 = 11), 'sales', 2,"
            f" now64(3) FROM {numbers}"
        )
        documents = (
            f"SELECT order_id AS _id, total + endsWith(order_id, '13') AS total, status, items,"
            f" paid_at FROM ({self._select(start, count - start)})"
        )
        with sql.query_row_block_stream(documents) as blocks:
            names = blocks.source.column_names
            for rows in blocks:
                self._world.documents.shop.orders.insert_many(
                    dict(zip(names, row, strict=True)) for row in rows
                )

    def _select(self, start, count):
        order = _ORDER.format(first=self.end * 1000 - MOST * 10)
        return f"SELECT {order} FROM numbers({start}, {count})"

    def _values(self, count):
        iso = {"date_time_output_format": "iso"}
        for start in range(0, count, 100_000):
            sql = self._select(start, min(100_000, count - start))
            yield from self._world.sql.raw_query(sql, settings=iso, fmt="JSONEachRow").splitlines()

    async def _produce(self, topic, count):
        brokers = self._world.kafka.bootstrap
        async with AIOKafkaProducer(bootstrap_servers=brokers, max_batch_size=65_536) as producer:
            batch, sent = producer.create_batch(), []
            for value in self._values(count):
                while batch.append(key=None, value=value, timestamp=None) is None:
                    partition = len(sent) % PARTITIONS
                    sent.append(await producer.send_batch(batch, topic, partition=partition))
                    batch = producer.create_batch()
            sent.append(await producer.send_batch(batch, topic, partition=0))
            for acknowledged in sent:
                await acknowledged
