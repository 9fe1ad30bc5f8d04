"""The JSON of the review queue, and the only request that writes."""

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream_dashboard.cases.service import (
    ActionRefused,
    ActionRequest,
    CaseService,
    CasesUnavailable,
)
from fraudstream_dashboard.cases.views import LISTS
from fraudstream_dashboard.web.access import Access, is_same_origin
from fraudstream_dashboard.web.requests import choice, json_response

MAX_BODY_BYTES = 200_000


def case_routes(cases: CaseService, access: Access) -> list[Route]:
    def queue(request: Request) -> Response:
        analyst, page = access.analyst(request), request.query_params.get("page", "0")
        if not (page.isdecimal() and len(page) < 10):
            raise HTTPException(400, "page must be a whole number")
        search = request.query_params.get("search", "")[:TEXT_LIMIT]
        view = cases.status() | cases.queue(
            choice(request, "list", LISTS), search, int(page), analyst
        )
        if analyst is None:
            view["read_only"] = access.why_no_analyst
        return json_response(view | {"analyst": analyst})

    def case(request: Request) -> Response:
        return _case_response(cases, request.query_params.get("case", ""))

    def next_case(request: Request) -> Response:
        passed = set(request.query_params.getlist("passed"))
        return json_response({"case": cases.next(access.analyst(request), passed)})

    async def act(request: Request) -> Response:
        if not is_same_origin(request):
            raise HTTPException(403, "A page of another origin may not change cases.")
        if (analyst := access.analyst(request)) is None:
            raise HTTPException(403, access.why_no_analyst)
        action = await _read_action(request)
        try:
            await run_in_threadpool(cases.act, action, analyst)
        except ActionRefused as error:
            raise HTTPException(409, str(error)) from None
        except CasesUnavailable as error:
            raise HTTPException(503, str(error)) from None
        return await run_in_threadpool(_case_response, cases, action.case)

    return [
        Route("/api/cases", queue),
        Route("/api/case", case),
        Route("/api/next-case", next_case),
        Route("/api/case-action", act, methods=["POST"]),
    ]


def _case_response(cases: CaseService, id: str) -> Response:
    if (found := cases.case(id)) is None:
        raise HTTPException(404, "There is no such case.")
    return json_response(found)


async def _read_action(request: Request) -> ActionRequest:
    # A form on another site cannot send this type, even from a browser that names no origin.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "Send the action as application/json.")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise HTTPException(413, f"An action may have at most {MAX_BODY_BYTES:,} bytes.")
    try:
        return msgspec.json.decode(body, type=ActionRequest)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"This is not an action: {mask_cards(str(error))}") from None
