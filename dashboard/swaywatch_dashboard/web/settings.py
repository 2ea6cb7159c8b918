"""The form that changes a node's settings. It starts from those that the node says it has."""

import hashlib
import math
import queue
import secrets
from typing import Any

import msgspec
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from swaywatch.config import yamlfile
from swaywatch.config.building import BUILDING_TYPES, DESIGN_LEVELS, BuildingConfig
from swaywatch.errors import InputError
from swaywatch.protocol.orders import MAX_MODEL_BYTES, MAX_TEXT, ChannelPlace, NodeSettings, Order
from swaywatch_dashboard.fleet import placards
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.people import acting
from swaywatch_dashboard.people.journal import Question
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import forms
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of

PATIENCE_S = 10.0
_PLACE_FIELDS = ("floor", "direction", "x", "y")


def _form(request: Request, form: FormData | None) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    keyed, problem = acting.obeys(fleet, tracker), None
    back = f"/buildings/{tracker.site}?node={tracker.node}"
    was = None
    if keyed and form is None:
        was = _ask(fleet, tracker)
    elif keyed and form is not None:
        try:
            was = msgspec.json.decode(forms.text(form, "was"), type=NodeSettings)
            _send(request, form, tracker, was)
            return RedirectResponse(back, 303)
        except (InputError, msgspec.DecodeError) as error:
            problem = str(error)
    fields = _fields(was) if was else {}
    with fleet.lock:
        marks = " ".join(placards.seen(tracker).marks)
    values: dict[str, Any] = {
        "fields": {name: forms.text(form, name) for name in fields} if form else fields,
        "was": was,
        "was_json": msgspec.json.encode(was).decode(),
        "marks": forms.text(form, "marks") or marks,
        "id": forms.form_id(form),
        "TYPES": BUILDING_TYPES,
        "CODES": DESIGN_LEVELS,
    }
    values |= {"tracker": tracker, "keyed": keyed, "problem": problem, "back": back}
    return render(request, "settings.html", 200 if form is None else 400, -1, **values)


def _ask(fleet: Fleet, tracker: NodeTracker) -> NodeSettings | None:
    # A node that is trying new settings is offline for a moment.
    if fleet.clock() - (tracker.offline_s or math.inf) > PATIENCE_S:
        return None
    question = Question(
        Order(secrets.token_hex(12), tracker.site, tracker.node), queue.SimpleQueue()
    )
    with fleet.lock:
        fleet.people.questions[question.order.id] = question
    try:
        return question.replies.get(timeout=PATIENCE_S).settings
    except queue.Empty:
        return None
    finally:
        with fleet.lock:
            del fleet.people.questions[question.order.id]


def _fields(settings: NodeSettings) -> dict[str, str]:
    values = {name: settings.building.get(name) for name in BuildingConfig.__struct_fields__}
    values["storey_heights_m"] = " ".join(map(str, values["storey_heights_m"] or ()))
    for number, place in enumerate(settings.channels.values()):
        given = place.floor, place.direction, *(place.position_m or (None, None))
        values |= {f"{name}-{number}": one for name, one in zip(_PLACE_FIELDS, given, strict=True)}
    values |= {"model": settings.model, "note": None}
    return {name: "" if value is None else str(value) for name, value in values.items()}


def _send(request: Request, form: FormData, tracker: NodeTracker, was: NodeSettings) -> None:
    """Only what was edited is sent, so that two administrators do not undo each other."""
    fleet, before = fleet_of(request), _fields(was)
    now = {name: forms.text(form, name) for name in before}
    edited = {name for name in before if now[name] != before[name]}
    change: dict[str, Any] = {}
    if edited & set(BuildingConfig.__struct_fields__):
        change["building"] = _building(now)
    if channels := {
        name: _place(name, *(now[f"{field}-{number}"] for field in _PLACE_FIELDS))
        for number, name in enumerate(was.channels)
        if any(f"{field}-{number}" in edited for field in _PLACE_FIELDS)
    }:
        change["channels"] = channels
    model = b"".join(one.file.read() for one in forms.uploads(form, "model_file")[:1])
    if len(model) > MAX_MODEL_BYTES:
        raise InputError(f"The model is larger than {MAX_MODEL_BYTES >> 20} MB.")
    if model:
        change["model"] = f"sent-{hashlib.sha256(model).hexdigest()[:16]}.swm"
    elif "model" in edited:
        change["model"] = now["model"]
    if not change:
        raise InputError("Nothing was changed.")
    with fleet.lock:
        note = now["note"][:MAX_TEXT]
        if act := forms.new_act(request, form, "configure", node=tracker.node, note=note):
            if model:
                act.model_file = f"{act.id}.swm"
                fleet.people.keep_file(act.site, act.model_file, model)
            acting.command(fleet, act, tuple(forms.text(form, "marks").split()), **change)


def _building(fields: dict[str, str]) -> Any:
    given: dict[str, Any] = {
        name: fields[name] or None for name in BuildingConfig.__struct_fields__
    }
    given["storey_heights_m"] = [one.rstrip(",;") for one in fields["storey_heights_m"].split()]
    return msgspec.to_builtins(yamlfile.convert(given, BuildingConfig, "The building"))


def _place(name: str, floor: str, direction: str, x: str, y: str) -> Any:
    position = [x or 0, y or 0] if x or y else None
    given = {"floor": floor or None, "direction": direction or None, "position_m": position}
    return msgspec.to_builtins(yamlfile.convert(given, ChannelPlace, f"Channel {name}"))


ROUTES = [forms.form_route("settings", _form, Visitor.administers, MAX_MODEL_BYTES)]
