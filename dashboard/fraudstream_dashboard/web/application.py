"""The page, and the JSON that it asks for."""

import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from fraudstream_dashboard.reading.readers import KafkaReaders
from fraudstream_dashboard.state.store import ROLES, DashboardStore
from fraudstream_dashboard.web.access import Access
from fraudstream_dashboard.web.cases import case_routes
from fraudstream_dashboard.web.requests import choice, json_response

PAGE_FOLDER = Path(__file__).parent.with_name("page")
STEPS = {"300": 2, "3600": 20}
"""For each span of the charts, the seconds in a point."""

PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))


def _plotly_styles() -> str:
    """The hashes of the style elements that Plotly adds: an empty one, and one for its maps."""
    styles = [b"", *re.findall(rb"\.textContent=`(\.maplibregl[^`]*)`", PLOTLY.read_bytes())]
    hashes = (b64encode(sha256(style).digest()).decode() for style in styles)
    return " ".join(f"'sha256-{each}'" for each in hashes)


HEADERS = [
    (
        "Content-Security-Policy",
        f"default-src 'none'; script-src 'self'; style-src 'self' {_plotly_styles()}; "
        "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
]


def application(
    store: DashboardStore, readers: KafkaReaders, hosts: Sequence[str], access: Access
) -> Starlette:
    """The endpoints are not `async`: they wait for the store's lock on threads of their own."""

    def overview(request: Request) -> Response:
        span = choice(request, "span", list(STEPS))
        return json_response(readers.view() | store.overview(int(span), STEPS[span]))

    def alerts(request: Request) -> Response:
        text = request.query_params.get("search", "")
        return json_response(store.alerts(choice(request, "role", ROLES), text))

    def alert(request: Request) -> Response:
        found = store.alert(choice(request, "role", ROLES), request.query_params.get("key", ""))
        if found is None:
            raise HTTPException(404, "this alert is not among the newest alerts that are kept")
        return json_response(found)

    return Starlette(
        routes=[
            Route("/api/overview", overview),
            Route("/api/alerts", alerts),
            Route("/api/alert", alert),
            *case_routes(readers.cases, access),
            Route("/plotly.min.js", lambda request: FileResponse(PLOTLY)),
            Mount("/", StaticFiles(directory=PAGE_FOLDER, html=True)),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)],
    )
