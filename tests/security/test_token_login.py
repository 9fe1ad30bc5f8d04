"""OAuth on a real broker, and AWS IAM as far as it can be tested without AWS."""

import base64
import logging
import os
import socket
import ssl
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.kafka_python import connection as kafka_python
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.librdkafka import connection as librdkafka
from fraudstream.kafka.security.connection import IamLogin, OAuthLogin, TokenError
from fraudstream.kafka.security.tokens import token_source
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.messages.statistics import HEARTBEAT_SECONDS
from tests.security.secured_broker import MODULES
from tests.security.test_secured_cluster import CLIENTS, SASL, side_by_side
from tests.security.token_server import CLIENT_SECRET, TOKEN_SECONDS, oauth_lines, token_server
from tests.topics import FRAUD, Topics, message, wait_for

URL = "https://login.invalid/token"
EXTENSIONS = {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}
OAUTH_MODULE = f"sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required"
JAVA = (
    "sasl.mechanism=OAUTHBEARER",
    f"sasl.oauthbearer.token.endpoint.url={URL}",
    f"sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler",
    "sasl.login.connect.timeout.ms=15000",
)
JAVA_EXTENSIONS = "extension_logicalCluster='lkc-1' extension_identityPoolId='pool-1';"
AWS = "software.amazon.msk.auth.iam"
IAM = (
    "sasl.mechanism=AWS_MSK_IAM",
    f"sasl.client.callback.handler.class={AWS}.IAMClientCallbackHandler",
)
IAM_MODULE = f"sasl.jaas.config={AWS}.IAMLoginModule required"


def given_to_clients(settings):
    """The token and the extensions that each client would send."""
    provider = kafka_python.common_config(settings)["sasl_oauth_token_provider"]
    token, _, _, extensions = librdkafka.common_config(settings)["oauth_cb"](None)
    return (provider.token(), provider.extensions()), (token, extensions)


@pytest.mark.parametrize(
    "lines",
    [
        oauth_lines(URL, "s3cret"),
        (
            *JAVA,
            f"{OAUTH_MODULE} clientId='scorer' scope='kafka' \\",
            f"  clientSecret='s3cret' {JAVA_EXTENSIONS}",
        ),
        (
            *JAVA,
            f"{OAUTH_MODULE} {JAVA_EXTENSIONS}",
            "sasl.oauthbearer.client.credentials.client.id=scorer",
            "sasl.oauthbearer.client.credentials.client.secret=s3cret",
            "sasl.oauthbearer.scope=kafka",
        ),
    ],
)
def test_oauth_is_read_in_every_spelling(config, lines):
    login = KafkaSettings(kafka_config=config(SASL[0], *lines)).connection.login
    assert login == OAuthLogin(URL, "scorer", "s3cret", "kafka", tuple(EXTENSIONS.items()))
    assert "s3cret" not in repr(login)


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        (JAVA[:1], "names no token server"),
        (JAVA, "has no clientId"),
        (oauth_lines("file:///s3cret"), "must be an https:// address"),
        (oauth_lines("https://u:s3cret@login.invalid"), "without a user name"),
        ((*oauth_lines(URL), "sasl.password=s3cret"), "sasl.password does nothing"),
        ((*oauth_lines(URL)[:-1], "sasl.oauthbearer.extensions=s3cret"), "NAME=VALUE"),
        ((*oauth_lines(URL), f"{OAUTH_MODULE} s3cret=1;"), "an option that is not supported"),
        ((*oauth_lines(URL), "sasl.login.callback.handler.class=my.Own"), "must be OAuthBearer"),
    ],
)
def test_a_refusal_names_the_setting_and_quotes_no_value(config, lines, named):
    with pytest.raises(UsageError, match=named) as refusal:
        KafkaSettings(kafka_config=config(SASL[0], *lines))
    assert "s3cret" not in str(refusal.value)


def test_both_clients_share_a_token_from_a_verified_server(config, folder, issuer):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "broker.pem", folder / "broker.key")
    with token_server(issuer, tls) as server:
        lines = (*SASL, *oauth_lines(server.url))
        untrusting = KafkaSettings(kafka_config=config(*lines))
        with pytest.raises(TokenError, match="certificate that is not trusted"):
            token_source(untrusting.connection.login, untrusting.bootstrap).token()
        given = given_to_clients(
            KafkaSettings(kafka_config=config(*lines, "https.ca.location=ca.pem"))
        )
    assert given == ((server.tokens[0], EXTENSIONS),) * 2


def test_a_failure_to_sign_in_names_its_cause_and_no_secret(secured, config, issuer, caplog):
    caplog.set_level(logging.DEBUG)
    with token_server(issuer) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = {
            r"refused the request \(invalid_client\)": oauth_lines(server.url, "wr0ng-secret"),
            "token server .* cannot be reached": oauth_lines(
                f"http://127.0.0.1:{closed.getsockname()[1]}/token"
            ),
            "invalid_token.*check the scope": oauth_lines(server.url, scope="other"),
        }

        def connect(cause):
            file = config(*SASL, *cases[cause])
            Cluster(KafkaSettings(bootstrap=secured.addresses["OAUTH"], kafka_config=file))

        outcomes = side_by_side(connect, cases)
    for cause, outcome in outcomes.items():
        with pytest.raises(FraudstreamError, match=cause) as failure:
            outcome.result()
        for secret in ("wr0ng-secret", CLIENT_SECRET, *server.tokens):
            assert secret not in str(failure.value) + caplog.text


def test_scorers_renew_their_token_and_outlast_an_outage(secured, config, issuer, name, spawn):
    both = {each: Topics(secured.addresses["PLAINTEXT"], name + each, 1) for each in CLIENTS}

    def send_frauds():
        for topics in both.values():
            topics.send([message(FRAUD)])

    def wait_for_alerts(count):
        wait_for(lambda: all(len(each.alerted_ids()) == count for each in both.values()), 120)

    with token_server(issuer) as server:
        file = config(*SASL, *oauth_lines(server.url))
        more = {"bootstrap": secured.addresses["OAUTH"], "kafka_config": file}
        scorers = [
            spawn("score", *topics.create().flags(client=client, group=topics.group, **more))
            for client, topics in both.items()
        ]
        send_frauds()
        wait_for_alerts(1)
        server.down = True
        time.sleep(TOKEN_SECONDS + 1)
        send_frauds()
        time.sleep(HEARTBEAT_SECONDS)  # Each scorer tries to commit in this time.
        server.down = False
        wait_for_alerts(2)
        for scorer in scorers:
            scorer.terminate()
            log = scorer.communicate()[1]
            assert scorer.returncode == 0 and "cannot renew the token" in log, log
            assert not any(secret in log for secret in (CLIENT_SECRET, *server.tokens))


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Only made-up credentials can be found, so the AWS SDK connects to nothing."""
    for variable in [each for each in os.environ if each.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    token_source.cache_clear()
    return tmp_path / "AWS_SHARED_CREDENTIALS_FILE"


@pytest.mark.parametrize(
    ("lines", "key"),
    [
        ((*IAM, f"{IAM_MODULE};"), "default"),
        ((*IAM, f'{IAM_MODULE} awsProfileName="fraud";'), "fraud"),
        (
            (
                "sasl.mechanism=OAUTHBEARER",
                f"{OAUTH_MODULE};",
                f"sasl.login.callback.handler.class={AWS}.IAMOAuthBearerLoginCallbackHandler",
            ),
            "default",
        ),
    ],
)
def test_both_clients_get_a_signed_iam_token(aws, config, caplog, lines, key):
    caplog.set_level(logging.DEBUG)
    profile = "[{0}]\naws_access_key_id={0}\naws_secret_access_key=made-up\n"
    aws.write_text(profile.format("default") + profile.format("fraud"))
    one, two = given_to_clients(KafkaSettings(kafka_config=config(SASL[0], *lines)))
    assert one == two
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(one[0] + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    assert query["X-Amz-Credential"][0].split("/")[::2] == [key, "eu-west-1", "aws4_request"]
    assert query["X-Amz-Signature"][0] not in caplog.text and "made-up" not in caplog.text


@pytest.mark.parametrize(
    ("profile", "cause"), [(None, "no AWS credentials"), ("other", "ProfileNotFound")]
)
def test_missing_aws_credentials_are_named(aws, profile, cause):
    with pytest.raises(TokenError, match=cause):
        token_source(IamLogin(profile), "127.0.0.1:9098").token()
