"""Signing in and out."""

import re
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from swaywatch.errors import InputError
from swaywatch_dashboard.web import forms
from swaywatch_dashboard.web.access import Guard
from swaywatch_dashboard.web.rendering import fleet_of, render

# Browsers read `//host` and `/\host` as another site.
OWN_ADDRESS = re.compile(r"/(?!/)[!-\[\]-~]*")


async def sign_in(request: Request) -> Response:
    guard: Guard = request.auth
    name, code = "", 200
    if request.method == "POST":
        forms.check_size(request)
        async with request.form(max_files=0) as form:
            name, code = forms.text(form, "name"), 400
            if await guard.sign_in(request, name, str(form.get("password", ""))):
                wanted = request.query_params.get("next", "")
                return RedirectResponse(wanted if OWN_ADDRESS.fullmatch(wanted) else "/", 303)
    values = {"name": name, "failed": code == 400, "shared": guard.has_shared_password}
    return await run_in_threadpool(lambda: render(request, "sign_in.html", code, -1, **values))


def sign_out(request: Request) -> Response:
    if "id" in request.session:
        with suppress(InputError):  # with the disk full, this browser still forgets it
            fleet_of(request).people.accounts.end(request.session["id"])
    request.session.clear()
    return RedirectResponse("/sign-in", 303)


ROUTES = [
    Route("/sign-in", sign_in, methods=["GET", "POST"]),
    Route("/sign-out", sign_out, methods=["POST"]),
]
