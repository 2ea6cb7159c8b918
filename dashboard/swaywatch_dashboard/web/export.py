"""The fleet, a node's history and its log, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from starlette.responses import Response

from swaywatch.protocol.earthquake import GRADES, Assessment
from swaywatch.protocol.fields import Damage, Inspection
from swaywatch.protocol.messages import AlertMessage, EventMessage
from swaywatch.spreadsheet import cell
from swaywatch_dashboard.fleet.events import measured_drift, peak_of
from swaywatch_dashboard.fleet.history import HistoryPoint
from swaywatch_dashboard.fleet.store import LogEntry
from swaywatch_dashboard.people.acts import Act
from swaywatch_dashboard.web.listing import FleetRow
from swaywatch_dashboard.wording import headline, local, plain

MAX_CELL = 8000

Table = Iterator[Sequence[object]]

_GRADE_COLUMNS = (
    *("grade", "worst_drift", "worst_drift_low", "worst_drift_high", "worst_storey"),
    *(f"p_{grade}" for grade in GRADES),
)
_DAMAGE_COLUMNS = ("suspect_member", "suspect_direction", "stiffness_loss")
_SHAKING_COLUMNS = (
    *("peak_m_s2", "peak_channel", "peak_floor", "peak_displacement_m", "peaks_m_s2"),
    *("pgv_m_s", "drift_from_floor", "drift_to_floor", "drift_direction"),
)
_PLACARD_COLUMNS = ("placard", "inspected_by", "inspected", "inspection_note")
_LOG_COLUMNS = (
    *("time", "received", "type", "what", "cause", "state", "drift", "text", "reason_code"),
    *("event_id", "revision", "pga_m_s2", "mmi", *_GRADE_COLUMNS, *_PLACARD_COLUMNS),
    *("suspect_storey", *_DAMAGE_COLUMNS, *_SHAKING_COLUMNS, "who", "place", "status"),
)


def as_csv(table: Table) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in table)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, datetime):
        return cell(local(value).astimezone(UTC).replace(microsecond=0))
    return cell(plain(value, MAX_CELL).strip() if isinstance(value, str) else value)


def _grade(assessment: Assessment | None) -> tuple[object, ...]:
    if assessment is None:
        return (None,) * len(_GRADE_COLUMNS)
    drift = assessment.drift
    worst = (drift.ratio, drift.low, drift.high, drift.storey) if drift else (None,) * 4
    return assessment.grade or "cannot tell", *worst, *map(assessment.probabilities.get, GRADES)


def _placard(posted: Inspection | None) -> tuple[object, ...]:
    return (posted.placard, posted.who, posted.time, posted.note) if posted else (None,) * 4


def _damage(damage: Damage | None) -> tuple[object, ...]:
    return (damage.member, damage.direction, damage.stiffness_loss) if damage else (None,) * 3


def _shaking(event: EventMessage | None) -> tuple[object, ...]:
    if event is None:
        return (None,) * len(_SHAKING_COLUMNS)
    peak, drift = peak_of(event), measured_drift(event)
    return (
        *((peak.acceleration_m_s2, peak.channel, peak.floor) if peak else (None,) * 3),
        max(filter(None, (one.displacement_m for one in event.peaks)), default=None),
        " ".join(f"{one.channel}:{one.acceleration_m_s2:.4g}" for one in event.peaks),
        event.shaking and event.shaking.pgv_m_s,
        *((drift.from_floor, drift.to_floor, drift.direction) if drift else (None,) * 3),
    )


def fleet(rows: Iterable[FleetRow]) -> Table:
    yield (
        *("urgency", "site", "name", "address", "node", "condition", "contact", "last_state"),
        *("time", "since", "acknowledged", "reason", "score", "frequency_drop", "drift"),
        *("suspect_storey", "baseline_lost", "missing_messages", "reason_code"),
        *(*_GRADE_COLUMNS, "earthquake", "unassessed_earthquake", *_PLACARD_COLUMNS),
        *(*_DAMAGE_COLUMNS, *_SHAKING_COLUMNS, "pga_m_s2", "mmi"),
        *("to_inspect", "use", "occupants"),
    )
    for row in rows:
        about = row.building.config
        for node in row.nodes:
            report, event = node.report, node.shaken.message if node.shaken else None
            ground = event.shaking if event else None
            is_harmless = node.graded is None or node.graded.grade == "none"
            said: tuple[object, ...] = (None,) * 5
            if report:
                said = (report.state, report.time, report.since, report.acknowledged, report.reason)
            yield (
                *(row.place, node.site, row.title, row.address, node.node, node.condition),
                *(node.absence or "online", *said, node.score, node.drop),
                node.drift.ratio if node.drift else None,
                report.damage.storey if report and report.damage else None,
                *(node.lost_baseline, node.missing, report and report.reason_code),
                *_grade(Assessment(None) if node.cannot_tell and is_harmless else node.graded),
                *(quake and quake.id for quake in (node.graded, node.unassessed)),
                *_placard(node.inspection),
                *(*_damage(report.damage if report else None), *_shaking(event)),
                *((ground.pga_m_s2, ground.mmi) if ground else (None, None)),
                *(row.needs_visit, about.use, about.occupants),
            )


def history(points: Sequence[HistoryPoint]) -> Table:
    modes = max((len(point.frequencies) for point in points), default=0)
    yield (
        *("time", "stream", "seq", "windows", "state", "score", "temperature_c"),
        *(f"{name}_{n + 1}_hz" for n in range(modes) for name in ("frequency", "baseline")),
        *("damage", "forest", "tflite", "faults", "reason", "grade", "placard"),
        *("suspect_storey", "stiffness_loss"),
    )
    for point in points:
        frequencies = [value for pair in point.frequencies for value in pair]
        yield (
            *(local(point.time_s), point.stream, point.seq, point.windows, point.state),
            *(point.score, point.temperature_c, *frequencies),
            *[None] * (2 * modes - len(frequencies)),
            *(point.damage, point.opinions.get("forest"), point.opinions.get("tflite")),
            " ".join(f"{channel}:{fault}" for channel, fault in point.faults),
            *(point.reason, point.grade, point.placard, point.storey, point.stiffness_loss),
        )


def log(entries: Sequence[LogEntry], acts: Sequence[Act]) -> Table:
    """Both come with the latest first. The rows are in the order that the dashboard got them."""
    yield _LOG_COLUMNS
    rows = [(entry.at_s, _log_row(entry)) for entry in reversed(entries)]
    rows += [(act.time_s, _act_row(act)) for act in reversed(acts)]
    for _, row in sorted(rows, key=lambda each: each[0]):
        yield [row.get(name) for name in _LOG_COLUMNS]


def _named(columns: Sequence[str], values: Sequence[object]) -> dict[str, object]:
    return dict(zip(columns, values, strict=True))


def _act_row(act: Act) -> dict[str, object]:
    row: dict[str, object] = {"time": local(act.visit_s or act.time_s), "type": "action"}
    row |= {"received": local(act.time_s), "what": act.action, "who": act.who, "place": act.place}
    row |= {"text": f"{act.summary}. {act.note}"}
    row |= {"status": "overruled" if act.overruled else act.status}
    return row | _named(_PLACARD_COLUMNS, _placard(act.inspection))


def _log_row(entry: LogEntry) -> dict[str, object]:
    received, what = local(entry.at_s), entry.what
    row: dict[str, object] = {"received": received, "type": what.__struct_config__.tag}
    if isinstance(what, AlertMessage):
        quake, damage = what.earthquake, what.damage
        row |= {"time": what.time, "what": headline(what), "cause": what.cause, "state": what.state}
        row |= {"text": what.reason, "reason_code": what.reason_code}
        row |= {"event_id": quake and quake.id, "suspect_storey": damage and damage.storey}
        row |= {"who": what.operator and what.operator.who}
        row |= _named(_GRADE_COLUMNS, _grade(quake)) | _named(_DAMAGE_COLUMNS, _damage(damage))
        return row | _named(_PLACARD_COLUMNS, _placard(what.inspection))
    if isinstance(what, EventMessage):
        drift, ground, found = measured_drift(what), what.shaking, what.assessment
        row |= {"time": what.time, "what": what.event, "drift": drift and drift.ratio}
        row |= {"text": what.summary, "reason_code": found and found.reason_code}
        row |= {"event_id": what.id, "revision": what.revision}
        row |= {"pga_m_s2": ground and ground.pga_m_s2, "mmi": ground and ground.mmi}
        return (
            row | _named(_GRADE_COLUMNS, _grade(found)) | _named(_SHAKING_COLUMNS, _shaking(what))
        )
    return row | {"time": received, "text": what.text}


def download(name: str, table: Table) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(as_csv(table), media_type="text/csv", headers=headers)
