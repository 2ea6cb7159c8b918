"""What people are told."""

from swaywatch.protocol.earthquake import urgency
from swaywatch.protocol.fields import Inspection, State
from swaywatch.protocol.messages import AlertMessage
from swaywatch_dashboard import wording
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.status import NodeStatus
from swaywatch_dashboard.fleet.stream import Report
from swaywatch_dashboard.notify.notice import Level, Notice, NoticeKind
from swaywatch_dashboard.wording import CONDITIONS, duration, headline, plain, when

TWINS = (
    "Two nodes send under this site and name, so neither can be trusted for this building. "
    "Give one of them another `node` or `site`, and an empty state folder."
)
_LEVELS: dict[NoticeKind, Level] = {"alarm": "failure", "drill": "info", "back": "info"}
# Chat services read these as mentions and links. Their full-width twins are only text.
_INERT = str.maketrans("@<[", "＠＜［")  # noqa: RUF001


def of_alert(config: DashboardConfig, alert: AlertMessage) -> Notice:
    lines = [*_findings(alert), f"Time: {when(alert.time)}."]
    kind: NoticeKind = "alarm" if alert.state == "alarm" else "warning"
    if alert.reason_code == "settings_changed":
        kind = "warning"
    if alert.cause == "drill":
        kind = "drill"
        lines.insert(0, "This is a drill, to test the way from the node to you.")
    elif alert.previous == "alarm" and alert.state != "alarm":
        kind = "ended"
    return _of_report(config, alert, kind, headline(alert), lines)


def of_state(config: DashboardConfig, state: Report) -> Notice:
    """In place of an alert that has not come."""
    if state.state != "alarm":
        return _of_report(config, state, "warning", "Cannot tell", _findings(state))
    lines = [*_findings(state), f"In alarm since {when(state.since)}."]
    if state.acknowledged:
        lines.append("Somebody has seen this alarm.")
    return _of_report(config, state, "alarm", "Alarm", lines)


def of_ending(config: DashboardConfig, state: Report) -> Notice:
    lines = [*_findings(state), f"The state is {state.state} since {when(state.since)}."]
    return _of_report(config, state, "ended", "Alarm ended", lines)


def of_closing(config: DashboardConfig, node: NodeStatus, what: str, note: str) -> Notice:
    """Somebody ended an alarm on the dashboard."""
    return _of_node(config, node, "ended", what, [quoted(note)])


def of_placard(config: DashboardConfig, site: str, posted: Inspection) -> Notice:
    """In place of the alert of a node that has not taken the placard."""
    lines = [quoted(f"{wording.placard(posted)}. {posted.note}".strip())]
    if config.web.url:
        lines.append(f"{config.web.url.rstrip('/')}/buildings/{site}")
    kind: NoticeKind = "warning" if posted.placard == "green" else "alarm"
    notice = new_notice(kind, f"{posted.placard.capitalize()} placard", "\n".join(lines))
    notice.site = site
    if posted.placard == "green":
        notice.level = "success"  # so that an alarm which it leaves open takes over the title
    return notice


def lost_baseline(node: NodeStatus) -> str:
    text = "The node came back without its baseline, so it cannot see a change from before."
    return f"{text} Its earlier alarm stays open." if node.carried else text


def of_lost_baseline(config: DashboardConfig, node: NodeStatus) -> Notice:
    return _of_node(config, node, "warning", "Baseline lost", [lost_baseline(node)])


def of_twins(config: DashboardConfig, node: NodeStatus) -> Notice:
    return _of_node(config, node, "warning", "Two nodes with one name", [TWINS])


def absence(node: NodeStatus) -> str:
    if not node.node:
        return "No node reports from this site."
    if node.absence == "lost":
        return "The node fell silent during strong shaking."
    if node.absence == "offline":
        return "The node is offline."
    if node.age_s is None:
        return "The node has sent no present state."
    return f"Nothing from the node for {duration(node.age_s)}."


def of_absence(config: DashboardConfig, node: NodeStatus) -> Notice:
    assert node.absence
    lines = [absence(node), "The building is not being watched."]
    notice = _of_node(config, node, "absent", CONDITIONS[node.absence], lines)
    if node.absence == "lost":
        notice.level = "failure"
    return notice


def of_return(config: DashboardConfig, node: NodeStatus) -> Notice:
    return _of_node(config, node, "back", "Back", ["The node reports again."])


def of_broker(problem: str | None) -> Notice:
    if problem:
        body = f"No alert can reach you. {problem}"
        return new_notice("link", "Dashboard cut off from the broker", body)
    notice = new_notice("link", "Dashboard connected again", "It hears the buildings again.")
    notice.level = "info"
    return notice


def of_lost_session() -> Notice:
    body = (
        "The broker had forgotten the dashboard's session, so alerts from while it was away are "
        "gone. You will still hear of every building that is in alarm now. Check that the broker "
        "has persistence on."
    )
    return new_notice("link", "Alerts may have been missed", body)


def present(node: NodeStatus | None, known_node: str | None) -> str:
    """The building as it is now. Another node than `known_node` is named."""
    if node is None or node.report is None:
        return "The building's state is not known." if node else ""
    report = node.report
    if not report.stream and node.condition != "alarm":
        return "The building's state is not known."  # only a placard speaks for it
    where = "" if node.node in ("", known_node) else f" at node {node.node}"
    if node.condition == "alarm":
        return f"Now in alarm{where}, since {when(report.since)}."
    if node.absence:
        return f"The last state{where} was {report.state}, at {when(report.time)}."
    return f"The state{where} is now {node.condition}."


def _findings(report: Report) -> list[str]:
    lines = [wording.shown(report.reason)]
    if by := report.operator:
        lines.append(f"{by.who} ran {by.action}. {by.note}".strip())
    if report.inspection and report.inspection.placard != "green":
        lines.append(f"{wording.placard(report.inspection)}.")
    if (quake := report.earthquake) and urgency(quake) != "none":
        lines.append(wording.assessed(quake))
    return [quoted(line) for line in lines]


def quoted(text: str) -> str:
    return plain(text).translate(_INERT)


def _of_report(
    config: DashboardConfig, report: Report, kind: NoticeKind, what: str, lines: list[str]
) -> Notice:
    notice = _of_node(config, report, kind, what, lines, report.state)
    if kind == "alarm" and report.earthquake:
        notice.grade = report.earthquake.grade
    if kind != "drill" and report.state == "normal":
        notice.level = "success"
    return notice


def _of_node(
    config: DashboardConfig,
    about: Report | NodeStatus,
    kind: NoticeKind,
    what: str,
    lines: list[str],
    state: State | None = None,
) -> Notice:
    site = about.site
    place = ", ".join(filter(None, [f"Node {site}/{about.node}", config.address(site)]))
    lines = [*lines, f"{place}."]
    if config.web.url:
        lines.append(f"{config.web.url.rstrip('/')}/buildings/{site}")
    notice = new_notice(kind, what, "\n".join(lines))
    notice.site, notice.node, notice.state = site, about.node, state
    return notice


def new_notice(kind: NoticeKind, what: str, body: str) -> Notice:
    level = _LEVELS.get(kind, "warning")
    return Notice(
        **dict.fromkeys(("site", "node", "state", "grade")),
        id=0,
        created_s=0.0,
        kind=kind,
        level=level,
        headline=what,
        body=body,
        sent_to=set(),
        offered=False,
    )
