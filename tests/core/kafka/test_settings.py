import pytest

from fraudstream.errors import UsageError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.options.kafka import OPTIONS


def test_an_option_beats_its_variable_which_beats_the_default(monkeypatch):
    monkeypatch.setenv("FRAUDSTREAM_TOPIC", "from-variable")
    monkeypatch.setenv("FRAUDSTREAM_BOOTSTRAP", "one, SASL_SSL://two:9093")
    settings = KafkaSettings.resolve(topic="from-option", bootstrap=None)
    assert (settings.topic, settings.bootstrap) == ("from-option", "one:9092,two:9093")


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"bootstrap": "host:port"}, "--bootstrap"),
        ({"alerts_topic": "two words"}, "--alerts-topic"),
        ({"alerts_topic": "transactions"}, "two purposes"),
        ({"client": "java"}, "kafka-python"),
    ],
)
def test_a_wrong_setting_is_named(given, named):
    with pytest.raises(UsageError, match=named):
        KafkaSettings.resolve(**given)


def test_the_help_lists_every_setting_with_its_default():
    assert OPTIONS.keys() == KafkaSettings.model_fields.keys()
    for name, (_, meaning) in OPTIONS.items():
        default = KafkaSettings.model_fields[name].default
        assert default is None or f"[default: {default}]" in meaning
