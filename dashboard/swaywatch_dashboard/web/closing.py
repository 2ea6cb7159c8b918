"""The forms that close an alarm, and that take a node off the list."""

from functools import partial

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from swaywatch.errors import InputError
from swaywatch.protocol.orders import MAX_TEXT
from swaywatch_dashboard.fleet import status
from swaywatch_dashboard.people import acting
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import forms
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of


def _form(action: str, request: Request, form: FormData | None) -> Response:
    fleet = fleet_of(request)
    who, why = visitor(request).name or forms.text(form, "who"), forms.text(form, "why")
    problem, code = None, 400 if form is not None else 200
    with fleet.lock:
        tracker = tracker_of(request)
        node = status.node_status(tracker, fleet.moment())
        back = f"/buildings/{tracker.site}?node={tracker.node}"
        is_open = node.closable if action == "close" else fleet.may_retire(node)
        # The form names all that it ends. If more has come since, it is shown again.
        alarms = tracker.closable if action == "close" else tracker.alarms
        shown = str([tracker.lost_baseline, *((alarm.stream, alarm.seq) for alarm in alarms)])
        if form is None:
            if not is_open:
                return RedirectResponse(back, 303)
        elif not (who and why) or len(why) > MAX_TEXT:
            problem = "who" if not who else "why"
        elif is_open and forms.text(form, "shown") != shown:
            problem = "changed"
        elif act := forms.new_act(request, form, action, node=tracker.node, note=why):
            # Somebody else was first. What this person found is still worth keeping.
            act.action = action if is_open else "finding"
            try:
                fleet.people.add(act)
            except InputError:
                fleet.people.update(act)  # as the history does, it waits for the disk
            fleet.touch(act.site)
            if is_open:
                (acting.close if action == "close" else acting.retire)(fleet, tracker, act.who, why)
                return RedirectResponse(back, 303)
            problem, code = "late", 409
        else:
            return RedirectResponse(back, 303)
    values = {"who": who, "why": why, "id": forms.form_id(form), "problem": problem, "back": back}
    return render(
        request,
        "form.html",
        code,
        -1,
        node=node,
        action=action,
        alarms=alarms,
        shown=shown,
        **values,
    )


ROUTES = [
    forms.form_route("close", partial(_form, "close"), Visitor.closes),
    forms.form_route("retire", partial(_form, "retire"), Visitor.retires),
]
