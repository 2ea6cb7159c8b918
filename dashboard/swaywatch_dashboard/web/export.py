"""The fleet, a node's history and its log, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from starlette.responses import Response

from swaywatch.protocol.earthquake import GRADES, Assessment
from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import AlertMessage, EventMessage
from swaywatch.spreadsheet import cell
from swaywatch_dashboard.fleet.events import measured_drift
from swaywatch_dashboard.fleet.history import HistoryPoint
from swaywatch_dashboard.fleet.store import LogEntry
from swaywatch_dashboard.web.listing import FleetRow
from swaywatch_dashboard.wording import headline, local, plain

Table = Iterator[Sequence[object]]

_GRADE_COLUMNS = (
    *("grade", "worst_drift", "worst_drift_low", "worst_drift_high", "worst_storey"),
    *(f"p_{grade}" for grade in GRADES),
)
_PLACARD_COLUMNS = ("placard", "inspected_by", "inspected", "inspection_note")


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
    return cell(plain(value).strip() if isinstance(value, str) else value)


def _grade(assessment: Assessment | None) -> tuple[object, ...]:
    if assessment is None:
        return (None,) * len(_GRADE_COLUMNS)
    drift = assessment.drift
    worst = (drift.ratio, drift.low, drift.high, drift.storey) if drift else (None,) * 4
    return assessment.grade or "cannot tell", *worst, *map(assessment.probabilities.get, GRADES)


def _placard(posted: Inspection | None) -> tuple[object, ...]:
    return (posted.placard, posted.who, posted.time, posted.note) if posted else (None,) * 4


def fleet(rows: Iterable[FleetRow]) -> Table:
    yield (
        *("urgency", "site", "name", "address", "node", "condition", "contact", "last_state"),
        *("time", "since", "acknowledged", "reason", "score", "frequency_drop", "drift"),
        *("suspect_storey", "baseline_lost", "missing_messages", "reason_code"),
        *(*_GRADE_COLUMNS, "earthquake", "unassessed_earthquake", *_PLACARD_COLUMNS),
    )
    for row in rows:
        for node in row.nodes:
            report = node.report
            said: tuple[object, ...] = (None,) * 5
            if report:
                said = (report.state, report.time, report.since, report.acknowledged, report.reason)
            yield (
                *(row.place, node.site, row.title, row.address, node.node, node.condition),
                *(node.absence or "online", *said, node.score, node.drop),
                node.drift.ratio if node.drift else None,
                report.damage.storey if report and report.damage else None,
                *(node.lost_baseline, node.missing, report and report.reason_code),
                *_grade(node.graded or node.unassessed),
                *(quake and quake.id for quake in (node.graded, node.unassessed)),
                *_placard(node.inspection),
            )


def history(points: Sequence[HistoryPoint]) -> Table:
    modes = max((len(point.frequencies) for point in points), default=0)
    yield (
        *("time", "stream", "seq", "windows", "state", "score", "temperature_c"),
        *(f"{name}_{n + 1}_hz" for n in range(modes) for name in ("frequency", "baseline")),
        *("damage", "forest", "tflite", "faults", "reason", "grade", "placard"),
    )
    for point in points:
        frequencies = [value for pair in point.frequencies for value in pair]
        yield (
            *(local(point.time_s), point.stream, point.seq, point.windows, point.state),
            *(point.score, point.temperature_c, *frequencies),
            *[None] * (2 * modes - len(frequencies)),
            *(point.damage, point.opinions.get("forest"), point.opinions.get("tflite")),
            " ".join(f"{channel}:{fault}" for channel, fault in point.faults),
            *(point.reason, point.grade, point.placard),
        )


def log(entries: Sequence[LogEntry]) -> Table:
    yield (
        *("time", "received", "type", "what", "cause", "state", "drift", "text", "reason_code"),
        *("event_id", "revision", "pga_m_s2", "mmi", *_GRADE_COLUMNS, *_PLACARD_COLUMNS),
    )
    for entry in reversed(entries):
        received, what = local(entry.at_s), entry.what
        if isinstance(what, AlertMessage):
            quake = what.earthquake
            yield (
                *(what.time, received, "alert", headline(what), what.cause, what.state, None),
                *(what.reason, what.reason_code, quake and quake.id, None, None, None),
                *(*_grade(quake), *_placard(what.inspection)),
            )
        elif isinstance(what, EventMessage):
            drift, ground, assessment = measured_drift(what), what.shaking, what.assessment
            yield (
                *(what.time, received, "event", what.event, None, None, drift and drift.ratio),
                *(what.summary, assessment and assessment.reason_code, what.id, what.revision),
                *(ground and ground.pga_m_s2, ground and ground.mmi),
                *(*_grade(assessment), *_placard(None)),
            )
        else:
            yield (
                *(received, received, "note", None, None, None, None, what.text, *[None] * 5),
                *(*_grade(None), *_placard(None)),
            )


def download(name: str, table: Table) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(as_csv(table), media_type="text/csv", headers=headers)
