"""The forms that send a node `ack`, `rebaseline` or the drill."""

from functools import partial

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from swaywatch.errors import InputError
from swaywatch.protocol.orders import MAX_TEXT
from swaywatch_dashboard.fleet import placards, status
from swaywatch_dashboard.people import acting
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import forms
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of


def _form(action: str, request: Request, form: FormData | None) -> Response:
    fleet, note, problem = fleet_of(request), forms.text(form, "note"), None
    with fleet.lock:
        tracker = tracker_of(request)
        back = f"/buildings/{tracker.site}?node={tracker.node}"
        if form is not None and acting.obeys(fleet, tracker):
            channel = forms.text(form, "channel")[:MAX_TEXT] if action == "rebaseline" else ""
            marks = tuple(forms.text(form, "marks")[:MAX_TEXT].split())
            try:
                if len(note) > MAX_TEXT:
                    raise InputError(f"The note has more than {MAX_TEXT:,} characters.")
                if act := forms.new_act(request, form, action, node=tracker.node, note=note):
                    acting.command(fleet, act, marks, **({"channel": channel} if channel else {}))
                return RedirectResponse(back, 303)
            except InputError as error:
                problem = str(error)
        values = {
            "node": status.node_status(tracker, fleet.moment()),
            "marks": " ".join(placards.seen(tracker).marks),
            "keyed": acting.obeys(fleet, tracker),
            "id": forms.form_id(form),
        }
    code = 200 if form is None else 400
    values |= {"action": action, "note": note, "problem": problem, "back": back}
    return render(request, "command.html", code, -1, **values)


ROUTES = [
    forms.form_route("ack", partial(_form, "ack"), Visitor.inspects),
    forms.form_route("rebaseline", partial(_form, "rebaseline"), Visitor.administers),
    forms.form_route("drill", partial(_form, "test-alert"), Visitor.administers),
]
