format: 1
sut: shop
scenario: checkout
version: 1.0.0
event: {key: order_id, time: paid_at}
within: 60s
claims:
  - id: C1
    text: An order MUST have a positive total.
    strength: MUST
    falsifier: A total of nothing.
    expect: event.total > 0
