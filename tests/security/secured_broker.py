"""One real broker with the authorizer, and a listener for each way of connecting."""

import threading
from contextlib import ExitStack, closing, contextmanager

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from fraudstream_console.broker import local_broker
from fraudstream_console.broker.ports import LOOPBACK, free_port
from tests.security.certificates import STORE_PASSWORD
from tests.topics import wait_for

PASSWORD = "pa55 =w0rd;#"
PROTOCOLS = {
    "PLAINTEXT": "PLAINTEXT",
    "CONTROLLER": "PLAINTEXT",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_SSL",
    "OAUTH": "SASL_SSL",
    "CLEAR": "SASL_PLAINTEXT",
}
MODULES = "org.apache.kafka.common.security"


class SecuredBroker:
    def __init__(self, addresses, admin):
        self.addresses = addresses
        self._admin = admin
        self._lock = threading.Lock()  # The admin client fails with many requests in flight.

    def add_user(self, user, grants=(), mechanism="SCRAM-SHA-256"):
        """A SCRAM user with exactly the (operation, resource type, name or PREFIX*) given."""
        with self._lock:
            self._add_user(user, grants, mechanism)

    def _add_user(self, user, grants, mechanism):
        upsert = UserScramCredentialUpsertion(user, mechanism.replace("-", "_"), PASSWORD)
        self._admin.alter_user_scram_credentials([upsert])
        for operation, kind, name in grants:
            pattern = ACLResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"]
            resource = ResourcePattern(ResourceType[kind], name.removesuffix("*"), pattern)
            rule = (f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
            assert not self._admin.create_acls([ACL(*rule)])["failed"]
            last = ACLFilter(*rule)
        if grants:  # The broker applies changes in order, and a moment after it answers.
            wait_for(lambda: self._admin.describe_acls(last)[0])


@contextmanager
def secured_broker(folder, issuer=None):
    """The OAUTH listener accepts the tokens of `issuer`. Without one it is left out."""
    ports = {}
    for listener in PROTOCOLS:
        if issuer or listener != "OAUTH":
            ports[listener] = free_port(*ports.values())
    addresses = {listener: f"{LOOPBACK}:{port}" for listener, port in ports.items()}
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(map(":".join, PROTOCOLS.items())),
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client;User:admin",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT",
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": str(folder / "broker.p12"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "ca.pem"),
        "listener.name.mutual.ssl.client.auth": "required",
        "num.network.threads": "1",
        # The broker ends a session when its token expires.
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": "3600000",
        "listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": (
            f"{MODULES}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "sasl.oauthbearer.jwks.endpoint.url": f"{issuer}/jwks",
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": issuer,
    }
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    plain = f'{MODULES}.plain.PlainLoginModule required user_admin="{PASSWORD}";'
    for listener, logins in {
        "sasl": {"PLAIN": plain, "SCRAM-SHA-512": scram},
        "oauth": {"OAUTHBEARER": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;"},
        "clear": {"SCRAM-SHA-256": scram},
    }.items():
        properties[f"listener.name.{listener}.sasl.enabled.mechanisms"] = ",".join(logins)
        for mechanism, login in logins.items():
            properties[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = login
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer}/jwks"
            patch.setenv("JDK_JAVA_OPTIONS", allowed)
            node = stack.enter_context(local_broker(ports["PLAINTEXT"], properties=properties))
        admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=node.bootstrap)))
        broker = SecuredBroker(addresses, admin)
        broker.add_user("admin", mechanism="SCRAM-SHA-512")
        yield broker
