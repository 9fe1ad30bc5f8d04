"""Creates a topic with the best settings that the cluster accepts."""

import logging
from typing import Any

from kafka import errors

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.topics import CLUSTER_DEFAULT, REPLICAS, Configs, TopicSpec

log = logging.getLogger(__name__)

REFUSED_SETTINGS = (
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
)


def create_topic(admin: Any, spec: TopicSpec, bootstrap: str) -> None:
    """Try the settings from best to plainest, until the cluster accepts one set of them."""
    refusals = []
    for replicas in dict.fromkeys((_replicas(admin, spec), CLUSTER_DEFAULT)):
        for configs in spec.choices():
            answer = _request_topic(admin, spec, replicas, configs)
            error = errors.for_code(answer["error_code"])
            if error in REFUSED_SETTINGS:
                refusals.append(answer["error_message"] or error.message)
                continue
            # The topic exists already if another process was quicker.
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(answer["error_message"])
            if refusals:
                log.warning(
                    "the cluster refused some settings of topic %s (%s), so it has %s",
                    *(spec.name, "; ".join(dict.fromkeys(refusals)), _listed(configs)),
                )
            admin.wait_for_topics([spec.name])
            return
    raise FraudstreamError(
        f"the cluster at {bootstrap} refuses to create topic {spec.name} "
        f"({refusals[-1]}): create it yourself, with {_listed(spec.required)}"
    )


def _replicas(admin: Any, spec: TopicSpec) -> int:
    """Kafka's own default is one replica, however many brokers there are."""
    brokers = len(admin.describe_cluster()["brokers"])
    if brokers == 1:
        return CLUSTER_DEFAULT
    trial = _request_topic(admin, spec, CLUSTER_DEFAULT, {}, validate_only=True)
    return CLUSTER_DEFAULT if trial.get("replication_factor", 1) > 1 else min(REPLICAS, brokers)


def _request_topic(
    admin: Any, spec: TopicSpec, replicas: int, configs: Configs, validate_only: bool = False
) -> Any:
    request = {
        "num_partitions": spec.partitions,
        "replication_factor": replicas,
        "configs": configs,
    }
    (answer,) = admin.create_topics(
        {spec.name: request}, validate_only=validate_only, raise_errors=False
    )["topics"]
    return answer


def _listed(configs: Configs) -> str:
    return ", ".join(map("=".join, configs.items())) or "the cluster's default settings"
