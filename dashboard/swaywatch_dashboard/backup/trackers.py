"""What two dashboards know of one node, as one. Each alarm ends only as it would have ended."""

from msgspec import structs

from swaywatch_dashboard.fleet.events import EventLog
from swaywatch_dashboard.fleet.runs import SeqRuns
from swaywatch_dashboard.fleet.stream import NodeStream
from swaywatch_dashboard.fleet.tracker import NodeTracker


def joined(restored: NodeTracker, present: NodeTracker) -> NodeTracker:
    """Under the id of `restored`.

    The present one either descends from it, and knows what people have closed since, or began
    empty on a new server, and knows only what the node has said since.
    """
    older, newer = sorted((restored, present), key=lambda each: each.heard_s or 0.0)
    if restored.first_seen_s == present.first_seen_s:
        return structs.replace(newer, id=restored.id)
    streams = older.streams | newer.streams
    for name in older.streams.keys() & newer.streams.keys():
        streams[name] = _stream(older.streams[name], newer.streams[name])
    current = newer.current or older.current
    lost = older.lost_baseline or newer.lost_baseline
    if older.current and older.current not in newer.streams:
        lost = lost or streams[older.current].baseline_id
    return structs.replace(
        newer,
        id=restored.id,
        streams=streams,
        current=current,
        first_seen_s=restored.first_seen_s,
        events=_events(older.events, newer.events),
        lost_baseline=None if current and lost == streams[current].baseline_id else lost,
        alarm_notified=older.alarm_notified or newer.alarm_notified,
        # The broker still retains the last state of a node that is gone.
        retired=newer.retired or (older.retired and older.report == newer.report),
    )


def _stream(one: NodeStream, other: NodeStream) -> NodeStream:
    def progress(stream: NodeStream) -> tuple[int, int, bool]:
        return stream.state.seq if stream.state else -1, stream.alert_seq, bool(stream.closed_since)

    behind, ahead = sorted((one, other), key=progress)
    if behind.alert:
        ahead.take_alert(behind.alert)
    for kind, runs in behind.seen.items():
        ahead.seen[kind] = _runs(runs, ahead.seen[kind]) if kind in ahead.seen else runs
    return ahead


def _runs(one: SeqRuns, other: SeqRuns) -> SeqRuns:
    union = SeqRuns([], [], max(one.given_up, other.given_up))
    for first, last in sorted(zip(one.firsts + other.firsts, one.lasts + other.lasts, strict=True)):
        if union.lasts and first <= union.lasts[-1] + 1:
            union.lasts[-1] = max(union.lasts[-1], last)
        else:
            union.firsts.append(first)
            union.lasts.append(last)
    return union


def _events(older: EventLog, newer: EventLog) -> EventLog:
    log = EventLog(list(older.felt), older.cleared)
    if newer.cleared:
        log.clear(newer.cleared)
    for each in newer.felt:
        if any(known.message.id == each.message.id for known in log.felt):
            log.take(each.message, each.at_s, each.at_s)
        elif not older.covers(each.began):
            log.felt.append(each)
    return log
