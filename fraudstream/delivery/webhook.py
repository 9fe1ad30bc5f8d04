"""One signed POST to a receiver, and what its answer means."""

import base64
import hashlib
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote

import httpx2
import standardwebhooks

from fraudstream.deadline import within
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.subscription import StoredAlert

REQUEST_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 3600
ANSWER_BYTES = 64 << 10

TEMPORARY_STATUSES = {408, 425, 429}
ENDPOINT_STATUSES = {401, 405, 407, 410}
"""These are about the URL or the credentials, and never about one alert."""


class Unavailable(Exception):
    """The receiver cannot take an alert now, but may take it later."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Rejected(Exception):
    """The receiver does not want this alert."""


class Webhook:
    """A receiver's URL and secret.

    Any part of a URL after the host can be a credential, and an answer can repeat it. So messages
    show only `origin` and the status code.
    """

    def __init__(self, url: str, secret: str | None = None) -> None:
        self._url = _parse_url(url)
        self._signer = None if secret is None else standardwebhooks.Webhook(_parse_secret(secret))
        self._client = httpx2.Client(follow_redirects=False, timeout=REQUEST_SECONDS)
        self.origin = f"{self._url.scheme}://{self._url.netloc.decode()}"

    @property
    def default_group(self) -> str:
        """Each URL has its own group, because the members of one group would share the alerts."""
        address = self.origin.encode() + self._url.raw_path
        return f"fraudstream-webhook-{hashlib.sha256(address).hexdigest()[:12]}"

    def post(self, stored: StoredAlert) -> None:
        """Try once. Raises `Unavailable`, `Rejected`, or `FraudstreamError` for a wrong URL."""
        try:
            # The client's own timeout starts again with every byte that arrives.
            answer = within(REQUEST_SECONDS, lambda: self._send(stored))
        except (TimeoutError, httpx2.TimeoutException):
            raise Unavailable(f"no answer in {REQUEST_SECONDS} s") from None
        except httpx2.ConnectError as error:
            raise Unavailable(f"cannot connect: {error}") from None
        except httpx2.HTTPError as error:
            raise Unavailable(f"the connection failed: {type(error).__name__}") from None
        if answer.is_success:
            return
        code = answer.status_code
        status = f"HTTP {code} {httpx2.codes.get_reason_phrase(code)}".strip()
        if code >= 500 or code in TEMPORARY_STATUSES:
            raise Unavailable(status, retry_after_seconds(answer.headers.get("retry-after", "")))
        if code >= 400 and code not in ENDPOINT_STATUSES:
            raise Rejected(status)
        remedy = "check the URL and the secret"
        if code < 400:
            remedy = "redirects are not followed, so give the final URL"
        raise FraudstreamError(
            f"the webhook at {self.origin} answered {status}: {remedy}; the alerts stay in Kafka"
        )

    def close(self) -> None:
        self._client.close()

    def _send(self, stored: StoredAlert) -> httpx2.Response:
        key, now = quote(stored.alert.alert_id, safe=""), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "fraudstream",
            "idempotency-key": key,
            "webhook-id": key,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if self._signer is not None:
            headers["webhook-signature"] = self._signer.sign(key, now, stored.body.decode())
        with self._client.stream("POST", self._url, content=stored.body, headers=headers) as answer:
            # The connection can be used again only if the answer is read to its end.
            for _ in answer.iter_raw():
                if answer.num_bytes_downloaded > ANSWER_BYTES:
                    break
        return answer


def retry_after_seconds(header: str) -> float:
    """The wait that a `Retry-After` header asks for, as a number of seconds or as a date.

    >>> [retry_after_seconds(text) for text in ("7", "999999", "soon", "1 Jan 2001 00:00 GMT")]
    [7.0, 3600, 0, 0]
    """
    if header.isdecimal():
        return min(float(header), LONGEST_RETRY_AFTER_SECONDS)
    try:
        date = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    wait = date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)
    return max(0, min(wait.total_seconds(), LONGEST_RETRY_AFTER_SECONDS))


def _parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise UsageError(
        "--webhook: give a URL such as https://HOST/PATH, and percent-encode any special "
        "characters in its password"
    )


def _parse_secret(text: str) -> bytes:
    encoded = text.strip().removeprefix("whsec_").rstrip("=")
    try:
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    except ValueError:
        pass
    raise UsageError(
        "the webhook secret must be whsec_ followed by a key in base64: "
        'make one with echo "whsec_$(openssl rand -base64 32)"'
    )
