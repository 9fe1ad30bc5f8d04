"""Reads a request's parameters, and writes its answer."""

from collections.abc import Sequence

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response


def choice(request: Request, name: str, choices: Sequence[str]) -> str:
    chosen = request.query_params.get(name, choices[0])
    if chosen not in choices:
        raise HTTPException(400, f"{name} must be one of: {', '.join(choices)}")
    return chosen


def json_response(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
