"""The same loop on the C client. Runs in the peers' environment."""

from confluent_kafka import Consumer

from benchmarks.baselines.sample import JOB, THRESHOLD, decode_key, judge_json, murmur


def main():
    consumer = Consumer(
        {
            "bootstrap.servers": JOB["brokers"],
            "group.id": JOB["name"],
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,  # or it idles for a second each time its queue fills
            "enable.metrics.push": False,
        }
    )
    consumer.subscribe([JOB["topic"]])
    left = JOB["count"]
    while left > 0:
        messages = consumer.consume(min(left, 500), 0.5)
        left -= len(messages)
        for message in messages:
            if murmur(decode_key(value := message.value()).order_id, 0, False) < THRESHOLD:
                judge_json(value)
    consumer.close()


main()
