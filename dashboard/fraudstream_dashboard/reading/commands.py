"""The commands that the page suggests, with the options that reach this cluster."""

import shlex

from fraudstream.kafka.settings import KafkaSettings

SHOWN_IF_CHANGED = (
    "topic",
    "alerts_topic",
    "dead_letter_topic",
    "outcomes_topic",
    "statistics_topic",
)


def example_commands(settings: KafkaSettings) -> dict[str, str]:
    """The path of the Kafka properties file is not shown, because others may see the page.

    >>> example_commands(KafkaSettings(bootstrap="kafka:9092", topic="cards"))["replay"]
    'fraudstream replay FILE --bootstrap kafka:9092 --topic cards'
    """
    shadow_letters = {"dead_letter_topic": settings.for_shadow().dead_letter_topic}
    options, for_shadow = _options(settings), _options(settings.model_copy(update=shadow_letters))
    return {
        "replay": f"fraudstream replay FILE {options}",
        "score": f"fraudstream score {options}",
        "live_dead_letters": f"fraudstream dead-letters list {options}",
        "challenger_dead_letters": f"fraudstream dead-letters list {for_shadow}",
    }


def _options(settings: KafkaSettings) -> str:
    options = ["--bootstrap", settings.bootstrap]
    if settings.kafka_config:
        options += ["--kafka-config", "PROPERTIES_FILE"]
    for name in SHOWN_IF_CHANGED:
        if (topic := getattr(settings, name)) != KafkaSettings.model_fields[name].default:
            options += [f"--{name.replace('_', '-')}", topic]
    return shlex.join(options)
