"""contracts/lookups.yaml by hand, with one query per lookup per event."""

import uvloop

from benchmarks.baselines.script import connect, verify_topic

ENTRY = "SELECT * FROM shop.ledger WHERE order_id = {id:String}"


async def main():
    mongodb, clickhouse = await connect()
    orders = mongodb.orders

    async def verify(event):
        key, falsified = event["order_id"], []
        order = await orders.find_one({"_id": key})
        if order is None or order["total"] != event["total"]:
            falsified.append("C1")
        entries = await clickhouse.query(ENTRY, {"id": key})
        if not entries.row_count or entries.first_item["amount"] != event["total"]:
            falsified.append("C2")
        return key, falsified

    await verify_topic(clickhouse, verify)


uvloop.run(main())
