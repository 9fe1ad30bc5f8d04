"""Requests a token with OAuth's client credentials grant."""

import re
import time
from urllib.parse import urlsplit

import httpx2
from authlib.integrations.httpx_client import OAuth2Client, OAuthError

from fraudstream.kafka.security.connection import OAuthLogin, Secret, Token, TokenError, ssl_context

ANSWER_SECONDS = 4
ASSUMED_LIFETIME = 60
"""In seconds, for a server that does not say how long its tokens last."""
BEARER_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)
STANDARD_ERRORS = (
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)
"""Nothing else of a server's answer is quoted, because it may repeat the secret."""


def request_token(login: OAuthLogin) -> Token:
    server = f"the token server at {urlsplit(login.token_url).netloc}"
    check_url = "check sasl.oauthbearer.token.endpoint.url"
    asked_at = time.time()
    try:
        with OAuth2Client(
            login.client_id,
            login.client_secret,
            scope=login.scope,
            verify=ssl_context(login.tls),
            timeout=ANSWER_SECONDS,
        ) as client:
            answer = client.fetch_token(login.token_url, grant_type="client_credentials")
        if not BEARER_TOKEN.fullmatch(answer["access_token"]):
            raise ValueError
        lifetime = float(answer.get("expires_in") or ASSUMED_LIFETIME)
        return Token(Secret(answer["access_token"]), asked_at + lifetime)
    except OAuthError as error:
        code = f" ({error.error})" if error.error in STANDARD_ERRORS else ""
        problem = f"refused the request{code}: check the client id, the secret and the scope"
    except httpx2.HTTPStatusError as error:
        problem = f"answered with HTTP status {error.response.status_code}: {check_url}"
    except httpx2.RequestError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            problem = "has a certificate that is not trusted: name its issuer in https.ca.location"
        else:
            problem = f"cannot be reached ({type(error).__name__}): {check_url}, and the server"
    except (KeyError, TypeError, ValueError):
        problem = f"gave no token: {check_url}, the client id and the secret"
    raise TokenError(f"{server} {problem}")
