"""The version of each format in a state folder, and every step from one version to the next.

A step is a pure function on plain dicts and bytes. It uses no class of the node, as those go on
changing after the step is written. To change a format, append a step: that raises its version.
`tests/fixtures` holds nodes that 0.1.0 wrote, with what it said next, and every step must keep to
them.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec import msgpack

from swaywatch.versions import Format

Plain = dict[str, Any]


def _state_1_to_2(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Split the one `memory` into baselines, the alarm and working memory, under new names."""
    parts, values = dict(parts), Plain()
    if "ledger" in parts:  # an archived baseline has none
        values["checkpoint"] = _renamed(msgpack.decode(parts.pop("ledger")), told_s="event_s")
    version, memory = _take(msgpack.decode(parts.pop("memory")), "version", "value")
    if version != 1:
        raise ValueError(f"its memory has version {version}")
    states, vibration, strain = _take(memory, "states", "vibration", "strain")
    values |= _alarm_1_to_2(states, vibration["frequencies"]["shaken_s"])
    values |= _vibration_1_to_2(vibration, parts) | (_strain_1_to_2(strain) if strain else {})
    return parts | {name: msgpack.encode(value) for name, value in values.items()}


def _alarm_1_to_2(states: Plain, shaken_s: float | None) -> Plain:
    def reason(code: str, text: str | None) -> Plain | None:
        return {"code": code, "text": text, "figures": {}, "also": []} if text else None

    states = _renamed(states, told_blind="fault_alerted", told_doubt="doubt_alerted")
    old, state = states.pop("alarm"), states["state"]
    latch: Plain = {"loss": None, "acknowledged": False, "past": []}
    latch["doubted"] = bool(states.pop("doubt"))
    shocks: list[Plain] = []
    if old:
        names = "cause", "reason", "shaking", "detail", "caveat", "recalled", "acknowledged"
        cause, text, shaking, detail, caveat, recalled, latch["acknowledged"] = _take(old, *names)
        since = datetime.fromtimestamp(states["since_s"], UTC)
        if text or recalled:
            code = "storey_loss" if cause == "storey" else "lasting_change"
            latch["loss"] = {
                "id": f"change-{since:%Y%m%dT%H%M%SZ}",
                "cause": "storey" if cause == "storey" else "change",
                "time": since,
                "reason": reason(code, text or "An alarm was raised."),
                "caveat": reason("maybe_added_mass", caveat),
                "detail": reason("located", detail),
                "recalled": recalled,
                "passed": False,
            }
        if shaking:
            # Its time was not kept. The latest shaking's is the safe one, for a backdated placard.
            time = datetime.fromtimestamp(round(shaken_s or states["since_s"]), UTC)
            shock: Plain = {"id": f"drift-{time:%Y%m%dT%H%M%SZ}", "time": time, "urgency": "alarm"}
            shock |= {"reason": reason("drift_over_limit", shaking), "grade": 0, "size": 1.0}
            shocks.append(shock | {"carried": False, "assessment": None, "status": "open"})
    code = {"normal": "no_change", "learning": "learning"}.get(state, "recalled")
    held = shocks[0] if shocks else latch["loss"]
    states["reason"] = reason(held["reason"]["code"] if held else code, states["reason"])
    waiting = reason("not_measured", "Waiting for the next window.")
    alarming = held or state == "alarm"  # a rollback leaves the state without its alarm
    states["condition"] = {
        "state": "unknown" if alarming else state,
        "reason": waiting if alarming else states["reason"],
        "settled": state == "normal",
    }
    return {"alarm": latch, "earthquakes": {"shocks": shocks}, "state.memory": states}


def _vibration_1_to_2(memory: Plain, parts: dict[str, bytes]) -> Plain:
    memory = _renamed(memory, examiner="localisation") | {"later": {}}
    _localisation_1_to_2(memory["localisation"])
    known = memory["frequencies"] = _renamed(
        memory["frequencies"], atlas="reference", hearing="gate"
    )
    known["gate"] = _renamed(known["gate"], deaf="low_snr")
    kept = ["structure_c", "read_minute", "frost_minute", "mild_minute"]
    _expect(known["weather"], " ".join(kept) + " coldest_c warmest_c evidence precision")
    weather = known["weather"] = {name: known["weather"][name] for name in kept}
    weather["air_c"] = weather["structure_c"]
    fresh, views = known.pop("fresh_windows"), (known["reference"] or {"views": []})["views"]
    known |= {"fresh": [fresh] * len(views), "unheard": [0] * len(views), "turned": {}}
    known |= {"places": [], "shaken": False}
    if known["change"]:
        known |= _change_1_to_2(known, parts)
    learning = known["learning"]
    if learning:
        del learning["strayed"]
    for holder in filter(None, (known["baseline"], learning)):
        for channel in (channel for piece in holder["pieces"] for channel in piece["channels"]):
            channel["position_m"] = None
    if learning and learning["done_windows"] is None and learning["channel"] is None:
        return {"vibration.memory": memory}  # its baseline is a draft
    baseline, known["baseline"] = known["baseline"], None
    return {"vibration.baseline": baseline, "vibration.memory": memory}


def _change_1_to_2(known: Plain, parts: dict[str, bytes]) -> Plain:
    """The same levels and the same open loss, in the rows of the statistical model."""

    def array(stored: list[Any]) -> np.ndarray:
        dtype, shape, data = stored
        return np.frombuffer(parts[data] if isinstance(data, str) else data, dtype).reshape(shape)

    def packed(values: np.ndarray) -> list[Any]:
        return [values.dtype.str, values.shape, values.tobytes()]

    def rows(old: np.ndarray) -> list[Any]:
        *shifts, log_rms, structure_c, air_c, minute, windows = np.moveaxis(old, -1, 0)
        day = 2 * np.pi * minute / 1440 + np.where(windows > 60, np.nan, 0)  # a level of many hours
        frozen, clock = np.tanh(np.maximum(-structure_c / 3, 0)), (np.cos(day), np.sin(day))
        columns = minute, windows, air_c, structure_c, frozen, log_rms, *np.nan_to_num(clock)
        return packed(np.stack([*columns, *shifts], axis=-1).astype(np.float32))

    def change(before: list[Any], after: np.ndarray, tracks: list[int], size: float) -> Plain:
        minute = old["loss"]["onset_minute"] if old["loss"] else rise["since_minute"]
        levels = {"before": rows(array(before)), "after": rows(after), "tracks": tracks}
        when = {"pace": "sudden", "from_minute": minute, "to_minute": minute, "shaking": None}
        return levels | when | {"size": size, "back": 0, "repaired": False}

    old = known["change"]
    record, rise, loss = old["record"], old["rise"], old["loss"]
    _expect(old, "record rise held held_windows shaken gap_minutes probation lasted loss")
    _expect(record, "origin minutes hours day days jitter readings since_hour")
    times = "since_minute ended_minute raised_minute doubt_until_minute"
    _expect(rise, f"ground size lasted frozen_baseline {times}")
    if loss:
        _expect(loss, "first latest origin after_shaking back_windows repaired onset_minute")
        for drop in (loss["first"], loss["latest"]):
            _expect(drop, "score size tracks pace before")
    minutes, origin = array(record["minutes"]), array(record["origin"])
    if old["probation"] or old["shaken"] or not len(minutes):
        # Version 1 dropped the windows before a gap or shaking, and kept their level.
        earlier = np.tile(array(old["held"] or record["day"]), (30, 1))
        earlier[:, -2:] += np.c_[np.arange(-29, 1), 1 - earlier[:, -1]].astype(np.float32)
        minutes = np.concatenate([earlier, minutes])
    history: Plain = {"minutes": rows(minutes), "hours": rows(array(record["hours"])[-24:])}
    history |= {"days": rows(minutes[:0]), "scatter": record["jitter"]}
    history |= {"readings": record["readings"], "since_hour": record["since_hour"]}
    new: Plain = {"origin": rows(array(loss["origin"]) if loss else origin), "history": history}
    new |= {"frozen": rise["frozen_baseline"], "doubt_minute": rise["doubt_until_minute"]}
    new |= {"compensation": None, "shakings": [], "loss": None, "softening": None, "rise": None}
    frosty = known["minute"] - known["weather"]["frost_minute"] < 2 * 1440
    places = [0] * len(origin[:-5])
    if old["shaken"] and known["shaken_s"] is not None:
        minute = float(minutes[29, -2]) + 0.5
        new["shakings"] = [{"minute": minute, "time_s": known["shaken_s"], "softening": 0.0}]
    if loss:
        first, tracks = loss["first"], sorted({*loss["first"]["tracks"], *loss["latest"]["tracks"]})
        new["loss"] = change(first["before"], origin, tracks, first["size"])
        new["loss"] |= {"back": loss["back_windows"], "repaired": loss["repaired"]}
        places = [round(shift / 0.005) for shift in np.nan_to_num(origin[:-5]).tolist()]
    elif rise["ground"] and rise["ended_minute"] is None and not frosty:
        new["rise"] = change(rise["ground"], minutes[-1], [0], -rise["size"])
    return {"change": new, "places": places, "shaken": old["shaken"]}


def _localisation_1_to_2(memory: Plain) -> None:
    """The next block of windows lists the suspect storeys, and rules classes out."""
    if storey := memory["storey"]:
        storey["unlike"] = []
        storey["damage"] = storey["damage"] and storey["damage"] | {"suspects": []}


def _strain_1_to_2(memory: Plain) -> Plain:
    memory, baselines = _renamed(memory, weather="temperature", alarm="lasting"), {}
    if memory["lasting"]:
        del memory["lasting"]["reason"]  # the alarm has it
    for name, old in memory["gauges"].items():
        gauge = memory["gauges"][name] = _renamed(old, habits="usual")
        gauge |= {"not_sun": gauge["over_since_s"] is not None, "routine": False}
        if gauge["baseline"]:
            level, usual, thermal = gauge["baseline"], gauge["usual"], gauge["thermal"]
            baselines[name] = {"level": level, "usual": usual, "thermal": thermal}
            unlearned = dict.fromkeys(usual, 0) | {"mean": None}
            gauge |= {"baseline": None, "usual": unlearned, "thermal": None}
    return {"strain.baseline": baselines, "strain.memory": memory}


def _state_2_to_3(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Each detector's own counts become a course, and the frequencies get the shared lags."""
    parts = dict(parts)
    for name, step in (("vibration.memory", _vibration_2_to_3), ("strain.memory", _strain_2_to_3)):
        if name in parts:
            step(memory := msgpack.decode(parts[name]))
            parts[name] = msgpack.encode(memory)
    return parts


def _course(loss: Plain | None, eased: bool, back: float, signs: dict[str, Any]) -> Plain:
    """`signs` are each one's start and minutes."""

    def sign(since: float, minutes: float) -> Plain:
        return {"since": since, "minutes": minutes, "holds": minutes > 0}

    held = {name: sign(*values) for name, values in signs.items() if values[1]}
    return {"signs": held, "loss": loss, "eased": eased, "back": sign(0, back)}


def _vibration_2_to_3(memory: Plain) -> None:
    for known in (memory["frequencies"], *memory["later"].values()):
        weather, gate = known["weather"], known["gate"]
        *lagged_c, minute = map(weather.pop, ("air_c", "structure_c", "read_minute"))
        weather["air"] = None if None in lagged_c else {"time_s": 60 * minute, "lagged_c": lagged_c}
        signs = {f"mode {i}": (0, count) for i, count in enumerate(gate.pop("missed"))}
        del gate["vanished"]
        if old := known["change"]:
            back, eased = 0, False
            for change in filter(None, (old["rise"], old["softening"], old["loss"])):
                back, eased = change.pop("back"), change.pop("repaired")
            loss = old.pop("loss")
            old["course"] = _course(loss, bool(loss) and eased, back if loss else 0, signs)
    if storey := memory["localisation"]["storey"]:
        first, further, amount = map(storey.pop, ("first", "further", "known_amount"))
        loss = first and {"found": [first, *further], "amount": amount}
        signs = {"loss": (storey["since_s"], 8 * storey.pop("streak"))}
        storey["course"] = _course(loss, False, 8 * storey.pop("recovery"), signs)


def _strain_2_to_3(memory: Plain) -> None:
    memory["air"], memory["kinds"], signs = memory.pop("temperature"), {}, {}
    for name, gauge in memory["gauges"].items():
        since_s, readings, not_sun, routine = map(
            gauge.pop, ("over_since_s", "over_readings", "not_sun", "routine")
        )
        if since_s is not None:
            signs[name] = since_s, readings * min(gauge["intervals_s"], default=60) / 60
            memory["kinds"][name] = "routine" if routine else "not_sun" if not_sun else "maybe_sun"
    loss = memory.pop("lasting")
    if loss:
        del loss["back_since_s"]
    memory["course"] = _course(loss, bool(loss and loss.pop("eased")), 0, signs)


def _renamed(plain: Plain, **new_names: str) -> Plain:
    if missing := new_names.keys() - plain.keys():
        raise KeyError(min(missing))
    return {new_names.get(name, name): value for name, value in plain.items()}


def _expect(plain: Plain, names: str) -> None:
    """Refuse a record with other fields than these, even if the step has no use for them."""
    if odd := plain.keys() ^ set(names.split()):
        raise KeyError(min(odd))


def _take(plain: Plain, *names: str) -> list[Any]:
    """The values of a record that must have these fields and no other."""
    if unknown := plain.keys() - set(names):
        raise KeyError(min(unknown))
    return [plain[name] for name in names]


def _command_1_to_2(request: Plain) -> Plain:
    """Version 1 cannot read a nested command, and so never runs one by its own older rules."""
    if request["action"] != "rebaseline":
        request = {key: request[key] for key in request.keys() - {"channel", "back_to"}}
    return {"command": request | {"order": None}}


def _event_1_to_2(saved: Plain) -> Plain:
    """Version 1 had no building, no assessment, and no word of which sensors share a clock."""
    old, floors = saved["shaking"], [one["floor"] for one in saved["channels"].values()]
    ended = old["event"] == "end"
    kept = "event", "time_s", "clock_ok", "confirmed", "peaks", "drifts", "summary"
    return {
        "version": 2,
        "id": old["id"],
        "start_s": old["start_s"],
        "last_motion_s": max(old["start_s"], old["time_s"] - 10 * ended),
        "end_s": old["time_s"],
        "confirmed": old["confirmed"],
        "recording": not ended,
        "interrupted": not ended,
        "published": ended,
        "building": None,
        "channels": {
            code: {name: one[name] for name in ("name", "floor", "direction")}
            | {"position_m": None, "clock": floors.index(one["floor"]), "timed": True}
            for code, one in saved["channels"].items()
        },
        "message": {name: old[name] for name in kept}
        | {"revision": 0, "shaking": None, "assessment": None},
        "history_before": None,
        "history_after": None,
    }


def event_for_version_1(saved: Plain) -> Plain:
    """The way back, for a rollback: that release can then finish an event that was cut short."""
    shaking = saved["message"] | {"id": saved["id"], "start_s": saved["start_s"], "record": None}
    shaking["event"] = "start"
    channels = {code: one | {"kind": "acceleration"} for code, one in saved["channels"].items()}
    return {"version": 1, "shaking": shaking, "channels": channels}


STATE_STEPS = (
    _state_1_to_2,
    _state_2_to_3,
)
EVENT_STEPS: tuple[Callable[[Plain], Plain], ...] = (_event_1_to_2,)
COMMAND_STEPS: tuple[Callable[[Plain], Plain], ...] = (_command_1_to_2,)

# The database, its snapshot and a backup hold the same parts, and so share one version.
STATE = Format("state", 1 + len(STATE_STEPS))
EVENT = Format("saved event", 1 + len(EVENT_STEPS), remedy="Move it away.")
COMMAND = Format("command", 1 + len(COMMAND_STEPS), remedy="Run it again.")
SEGMENT = Format("kept segment", 1, remedy="Move it away.")

# Each saved set of parts carries its version as one more part. Version 1 had none.
VERSION_PART = "version"


def stamped(parts: Mapping[str, bytes | memoryview]) -> dict[str, bytes | memoryview]:
    return {**parts, VERSION_PART: b"%d" % STATE.version} if parts else {}


def version_of(parts: Mapping[str, bytes | memoryview]) -> int | None:
    stamp = bytes(parts.get(VERSION_PART, b"1"))
    return int(stamp) if stamp.isdigit() else None


def upgrade_parts(parts: Mapping[str, bytes], place: object) -> dict[str, bytes]:
    """Saved parts of any version, as this release reads them."""
    own = {name: data for name, data in parts.items() if name != VERSION_PART}
    return STATE.upgrade(own, version_of(parts), STATE_STEPS, place) if own else {}


def upgrade_event(saved: Plain, place: object) -> Plain:
    """The JSON beside a saved accelerogram, of any version, as this release reads it."""
    upgraded = EVENT.upgrade(saved, saved.get("version"), EVENT_STEPS, place)
    return upgraded | {"version": EVENT.version}


def upgrade_command(request: Plain, place: object) -> Plain:
    return COMMAND.upgrade(request, request.get("version", 1), COMMAND_STEPS, place)


def version_1_without_alarm(parts: dict[str, bytes]) -> dict[str, bytes]:
    """The parts kept for a rollback, once the last state message knows better than they do.

    Their release then recalls that message's alarm, and lets only a person end it. With an
    acknowledged alarm of its own, it would ignore the message, and could send an all-clear.
    """
    memory = msgpack.decode(parts["memory"])
    memory["value"]["states"]["alarm"] = None
    return parts | {"memory": msgpack.encode(memory)}
