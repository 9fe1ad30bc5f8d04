"""A real OAuth server on loopback, and a gateway before it that checks secrets and can fail."""

import base64
import json
import os
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2

from fraudstream_console.broker.jars import classpath, pinned_jars
from fraudstream_console.broker.java import find_java
from fraudstream_console.broker.pin_jars import pin
from fraudstream_console.broker.ports import LOOPBACK, free_port
from fraudstream_console.broker.tether import tethered_process
from tests.topics import wait_for

PINS = Path(__file__).with_name("token_server_jars.txt")
CLIENT_SECRET = "cl1ent-s3cret"
TOKEN_SECONDS = 10


@contextmanager
def oauth_server(folder):
    """Yields the issuer's URL. Only the scope `kafka` gets a token that the broker accepts."""
    port = free_port()
    admin = {"requestParam": "scope", "match": "kafka", "claims": {"sub": "admin", "aud": "kafka"}}
    tokens = {"issuerId": "default", "tokenExpiry": TOKEN_SECONDS, "requestMappings": [admin]}
    command = [
        *("env", f"SERVER_HOSTNAME={LOOPBACK}", f"SERVER_PORT={port}"),
        f"JSON_CONFIG={json.dumps({'tokenCallbacks': [tokens]})}",
        *(find_java(), "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        *("-cp", os.pathsep.join(map(str, classpath(pinned_jars(PINS))))),
        "no.nav.security.mock.oauth2.StandaloneMockOAuth2ServerKt",
    ]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    with (folder / "oauth.log").open("wb") as log, tethered_process(command, log):
        wait_for(listens)
        issuer = f"http://{LOOPBACK}:{port}/default"
        assert request_token(issuer, "grant_type=client_credentials&scope=kafka").is_success
        yield issuer


def request_token(issuer, form):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    url = f"{issuer}/token"
    return httpx2.post(url, content=form, headers=headers, auth=("id", "any"), timeout=60)


class Gateway(BaseHTTPRequestHandler):
    """The OAuth server accepts any secret, so this checks it."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")[1]
        if self.server.down:
            return
        if secret == CLIENT_SECRET:
            status, answer = 200, request_token(self.server.issuer, form).json()
            self.server.tokens.append(answer["access_token"])
        else:
            status, answer = 401, {"error": "invalid_client", "error_description": f"not {secret}"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def token_server(issuer, tls=None):
    """Has the `url` for clients and the `tokens` that it gave. Set `down` to make it hang up."""
    with ThreadingHTTPServer((LOOPBACK, 0), Gateway) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.issuer, server.down, server.tokens = issuer, False, []
        server.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def oauth_lines(url, secret=CLIENT_SECRET, scope="kafka"):
    return (
        "sasl.mechanisms=OAUTHBEARER",
        "sasl.oauthbearer.method=oidc",
        f"sasl.oauthbearer.token.endpoint.url={url}",
        "sasl.oauthbearer.client.id=scorer",
        f"sasl.oauthbearer.client.secret={secret}",
        f"sasl.oauthbearer.scope={scope}",
        "sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1",
    )


if __name__ == "__main__":
    header = PINS.read_text().splitlines()[0]
    pin([("no.nav.security", "mock-oauth2-server", "2.1.10")], header, PINS)
