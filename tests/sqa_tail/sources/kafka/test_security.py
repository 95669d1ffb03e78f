import pytest

from sqa_tail.sources.base import SourceError
from tests.kit.kafka import Tail, drain, orders, secured, source_for


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_SSL", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
async def test_a_secured_listener_is_read(kafka, kafka_topic, protocol, mechanism):
    kafka.produce(kafka_topic, orders("ab"))
    settings = secured(kafka, protocol, mechanism)
    assert (await drain(kafka, kafka_topic, **settings)).keys == ["a", "b"]
    assert [e.key for e in await source_for(kafka, kafka_topic, **settings).recent(1)] == ["b"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_password_is_named_and_not_shown(kafka, kafka_topic, mechanism):
    settings = secured(kafka, "SASL_SSL", mechanism, password="not-the-password")
    with pytest.raises(SourceError, match="wrong username or password") as refused:
        await drain(kafka, kafka_topic, **settings)
    assert "not-the-password" not in str(refused.value)


async def test_an_untrusted_certificate_is_named(kafka, kafka_topic):
    with pytest.raises(SourceError, match="certificate is not trusted"):
        await drain(kafka, kafka_topic, brokers=kafka.listener("SSL"), tls=True)


async def test_sasl_on_a_plain_listener_is_named(kafka, kafka_topic):
    settings = secured(kafka, "SASL_PLAINTEXT") | {"brokers": kafka.bootstrap}
    with pytest.raises(SourceError, match="does not take SASL"):
        await drain(kafka, kafka_topic, **settings)


@pytest.mark.parametrize("protocol", ["SSL", "SASL_PLAINTEXT"])
async def test_a_forgotten_setting_makes_it_unready_with_a_hint(kafka, kafka_topic, protocol):
    async with Tail(source_for(kafka, kafka_topic, brokers=kafka.listener(protocol))) as tail:
        await tail.until(lambda: "suit this listener?" in tail.source.status().problem)
        assert not tail.source.status().wedged
