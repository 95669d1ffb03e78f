"""Quix Streams, given raw bytes so that it too decodes the key alone. Runs with the peers."""

from quixstreams import Application

from benchmarks.baselines.sample import JOB, is_sampled, judge_json

app = Application(
    broker_address=JOB["brokers"],
    consumer_group=JOB["name"],
    auto_offset_reset="earliest",
    auto_create_topics=False,
    consumer_extra_config={"enable.metrics.push": False, "fetch.queue.backoff.ms": 10},
    producer_extra_config={"enable.metrics.push": False},
    loglevel="WARNING",
)
left = JOB["count"]


def wanted(value):
    global left
    if not (left := left - 1):
        app.stop()
    return is_sampled(value)


app.dataframe(app.topic(JOB["topic"], value_deserializer="bytes")).filter(wanted).update(judge_json)
app.run()
