"""The forms that close an alarm, and that take a node off the list."""

from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet import status
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of

MAX_FORM_BYTES = 8192


async def form(request: Request) -> Response:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413)
    fields = dict(parse_qsl(body.decode(errors="replace")))
    return await run_in_threadpool(_act, request, fields)


def _act(request: Request, fields: dict[str, str]) -> Response:
    fleet, action = fleet_of(request), request.path_params["action"]
    if action not in ("close", "retire"):
        raise HTTPException(404)
    who, why = (wording.plain(fields.get(name, "")).strip() for name in ("who", "why"))
    with fleet.lock:
        tracker = tracker_of(request)
        node = status.node_status(tracker, fleet.moment())
        back = f"/buildings/{tracker.site}?node={tracker.node}"
        if not (node.closable if action == "close" else fleet.may_retire(node)):
            return RedirectResponse(back, 303)
        # The form names each alarm that it ends. If another has come since, it is shown again.
        alarms = tracker.closable if action == "close" else tracker.alarms
        shown = str([(alarm.stream, alarm.seq) for alarm in alarms])
        if request.method == "POST" and who and why and fields.get("shown", shown) == shown:
            (fleet.close if action == "close" else fleet.retire)(tracker, who, why)
            return RedirectResponse(back, 303)
    code = 400 if request.method == "POST" else 200
    return render(
        request, "form.html", code, node=node, action=action, back=back, alarms=alarms, shown=shown
    )


ROUTES = [Route("/buildings/{site}/{action}", form, methods=["GET", "POST"])]
