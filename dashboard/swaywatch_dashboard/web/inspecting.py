"""The inspection form, and its photographs.

A form that is shown again has lost its files. So once its placard and time can be read it is
recorded, whatever has happened since it was opened, and a bad photograph is only left out.
"""

import secrets
from datetime import datetime
from typing import cast, get_args

import msgspec
from msgspec import Struct
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from swaywatch.errors import InputError
from swaywatch.protocol.fields import Placard
from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet import placards
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.tracker import CLOCK_SLACK_S
from swaywatch_dashboard.people import acting, photos
from swaywatch_dashboard.people.acts import Seen
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import forms
from swaywatch_dashboard.web.rendering import fleet_of, render

MAX_FINDINGS = 5000


class _Shown(Struct):
    standing: str
    nodes: dict[str, Seen]


def _form(request: Request, form: FormData | None) -> Response:
    fleet, site, problem = fleet_of(request), request.path_params["site"], None
    if site not in fleet.sites and site not in fleet.config.sites:
        raise HTTPException(404)
    if form is not None:
        try:
            return _record(request, form)
        except InputError as error:
            problem = str(error)
    with fleet.lock:
        standing = fleet.people.standing.get(site)
        seen = {name: placards.seen(one) for name, one in fleet.sites.get(site, {}).items()}
        values = {name: forms.text(form, name) for name in ("placard", "findings", "time")} | {
            "site": site,
            "nodes": fleet.statuses(site),
            "standing": standing,
            "shown": msgspec.json.encode(_Shown(standing.id if standing else "", seen)).decode(),
            "id": forms.form_id(form),
            "now": wording.local(fleet.clock()),
            "problem": problem,
        }
    limits = {"MAX_FINDINGS": MAX_FINDINGS, "MAX_PHOTOS": photos.MAX_PHOTOS}
    return render(request, "inspect.html", 400 if problem else 200, -1, **values, **limits)


def _record(request: Request, form: FormData) -> Response:
    fleet, site = fleet_of(request), request.path_params["site"]
    placard, findings, time = (forms.text(form, name) for name in ("placard", "findings", "time"))
    if placard not in get_args(Placard):
        raise InputError("Choose a placard.")
    if len(findings) > MAX_FINDINGS:
        raise InputError(f"The findings have more than {MAX_FINDINGS:,} characters.")
    try:
        shown = msgspec.json.decode(forms.text(form, "shown"), type=_Shown)
    except msgspec.DecodeError:
        raise InputError("The form was incomplete. Check it, and send it again.") from None
    visit_s = _visit_s(time, fleet.clock())
    fields = {"note": findings, "placard": cast(Placard, placard), "visit_s": visit_s}
    with fleet.lock:
        act = forms.new_act(request, form, "inspect", **fields)
    if act:
        act.photos, act.left_out = _keep_photos(fleet, site, forms.uploads(form, "photos"))
        with fleet.lock:
            if fleet.people.find(act.id) is None:  # it may have been sent again meanwhile
                acting.inspect(fleet, act, shown.nodes, shown.standing, is_now=not time)
    return RedirectResponse(f"/buildings/{site}", 303)


def _visit_s(given: str, now_s: float) -> int:
    if not given:
        return int(now_s)
    try:
        visit_s = datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError):
        raise InputError("Write the visit's time as 2027-03-01 14:30, or leave it out.") from None
    if not 0 < visit_s <= now_s + CLOCK_SLACK_S:
        raise InputError(f"The visit cannot have been then. It is now {wording.when(now_s)}.")
    return int(min(visit_s, now_s))


def _keep_photos(
    fleet: Fleet, site: str, files: list[UploadFile]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The ids of those that are kept, and why each other is not."""
    kept: list[str] = []
    left_out = []
    for file in files:
        name = f"{secrets.token_hex(12)}.jpg"
        try:
            if len(kept) >= photos.MAX_PHOTOS:
                raise InputError(f"an inspection takes {photos.MAX_PHOTOS} photographs")
            fleet.people.keep_file(site, name, photos.redrawn(file.file))
            kept.append(name)
        except InputError as error:
            left_out.append(f"{wording.plain(file.filename or '', 60)}: {error}")
    return tuple(kept), tuple(left_out)


def photo(request: Request) -> Response:
    name = request.path_params["id"]
    data = fleet_of(request).people.file(request.path_params["site"], name)
    if data is None or not name.endswith(".jpg"):
        raise HTTPException(404)
    return Response(
        data, headers={"Cache-Control": "private, max-age=600"}, media_type="image/jpeg"
    )


ROUTES = [
    forms.form_route(
        "inspect", _form, Visitor.inspects, photos.MAX_PHOTOS * photos.MAX_PHOTO_BYTES
    ),
    Route("/buildings/{site}/photos/{id}", photo),
]
