format: 1
sut: shop
scenario: checkout
version: 1.0.0
event: {key: order_id, time: paid_at}
within: 60s
observe:
  order: {from: mongodb, collection: orders, match: {_id: event.order_id}, one: true}
  entry: {from: clickhouse, table: shop.ledger, match: {order_id: event.order_id}, one: true}
claims:
  - id: C1
    text: A paid order MUST be stored with the amount that was charged.
    strength: MUST
    falsifier: No order document, or one with another total.
    expect:
      - order != null
      - order.total == event.total
  - id: C2
    text: The ledger MUST hold the amount that was charged.
    strength: MUST
    falsifier: No ledger entry, or one with another amount.
    expect:
      - entry != null
      - entry.amount == event.total
