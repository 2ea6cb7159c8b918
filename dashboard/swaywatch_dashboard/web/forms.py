"""What the forms share: the right to use one, the limit of its size, and its record."""

import re
import secrets
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch_dashboard import wording
from swaywatch_dashboard.people.acts import Act
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.rendering import fleet_of, render

MAX_FORM_BYTES = 2**18
MAX_FILES = 100


def check_size(request: Request, limit: int = MAX_FORM_BYTES) -> None:
    """The server reads no more than the stated length."""
    if "transfer-encoding" in request.headers:
        raise HTTPException(411)
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, f"The form holds more than {limit / 2**20:.3g} MB.")


def form_route(
    action: str,
    handler: Callable[[Request, FormData | None], Response],
    may: Callable[[Visitor, str], bool],
    files_bytes: int = 0,
) -> Route:
    """A building's form. `handler` gets its fields when it is sent, and otherwise None."""

    async def endpoint(request: Request) -> Response:
        if not may(visitor(request), request.path_params["site"]):
            return await run_in_threadpool(render, request, "forbidden.html", 403)
        if request.method != "POST":
            return await run_in_threadpool(handler, request, None)
        check_size(request, MAX_FORM_BYTES + files_bytes)
        async with request.form(max_files=MAX_FILES, max_fields=2000) as form:
            return await run_in_threadpool(handler, request, form)

    return Route(f"/buildings/{{site}}/{action}", endpoint, methods=["GET", "POST"])


def text(form: FormData | None, name: str) -> str:
    """A field without control characters, but for its line breaks."""
    value = form.get(name) if form else None
    lines = value.splitlines() if isinstance(value, str) else []
    return "\n".join(wording.plain(line, MAX_FORM_BYTES) for line in lines).strip()


def uploads(form: FormData, name: str) -> list[UploadFile]:
    return [one for one in form.getlist(name) if isinstance(one, UploadFile) and one.filename]


def form_id(form: FormData | None) -> str:
    """It names the act, so that a form that is sent twice counts once."""
    given = text(form, "id")
    return given if re.fullmatch("[0-9a-f]{24}", given) else secrets.token_hex(12)


def new_act(request: Request, form: FormData, action: str, **fields: Any) -> Act | None:
    """None if this very form has been taken before."""
    fleet, site = fleet_of(request), request.path_params["site"]
    who = visitor(request).name or wording.plain(text(form, "who"), 80)
    act = Act(
        id=form_id(form),
        site=site,
        time_s=fleet.clock(),
        who=who,
        action=action,
        place="dashboard",
        **fields,
    )
    if earlier := fleet.people.find(act.id):
        # The back button brings a form's id back, perhaps with other words.
        compared = ("site", "who", "action", "note", "placard")
        if all(getattr(earlier, name) == getattr(act, name) for name in compared):
            return None
        act.id = form_id(None)
    return act
