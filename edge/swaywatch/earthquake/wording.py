"""The sentences of an assessment, made from its codes and figures."""

from typing import Literal

from swaywatch.config.building import ASSUMED_STOREY_HEIGHT_M, BuildingConfig
from swaywatch.earthquake.fragility import design_levels
from swaywatch.protocol.earthquake import Assessment, Assumption, Doubt, StoreyDrift, at_least
from swaywatch.signals import Channel

DOUBTS = {
    "knocked": "{name} was knocked, and that moment was left out.",
    "toppled": "{name} fell over or was turned, and what followed was left out.",
    "handled": "{name} moved as no floor can, as if it was loose or being handled.",
    "impossible": "{name} reads more than any building can move. Check its unit.",
    "unshared": "{name} shook while the rest of the building did not.",
    "dead": "{name} stayed still while the building shook.",
    "missing": "{name} gave no record.",
    "clipped": "{name} reached the end of its range.",
    "reversed": "{name} points the other way from the rest. Check the sign of its direction.",
    "turned": "{name} is turned by about {size:.0f}° from the lowest sensor.",
    "gain": "{name} reads {size:.3g} times what the other sensors do.",
    "disagrees": "{name} and another floor's sensor differ {size:.2g}-fold. Check their units.",
}
CANNOT_TELL = {
    "no_record": "no horizontal sensor recorded the shaking",
    "not_believed": "the record is not a building's motion",
    "clipped": "a sensor reached the end of its range",
    "incomplete": "part of the strong motion was not recorded",
}


def doubt(
    channel: Channel, code: str, action: Literal["corrected", "dropped", "kept"], size: float = 0
) -> Doubt:
    return Doubt(channel.name, code, action, DOUBTS[code].format(name=channel.name, size=size))


def percent(share: float) -> str:
    return "under 1%" if share < 0.005 else "over 99%" if share > 0.995 else f"{share:.0%}"


def drift_percent(ratio: float) -> str:
    return f"{100 * ratio:.{2 if ratio >= 0.001 else 3}f}%"


def _drift(drift: StoreyDrift, lower_bound: bool) -> str:
    which = f"Storey {drift.storey}" if drift.storey else "The worst storey"
    # The model has already allowed for the motion that is missing, so this is no bound.
    partly = ", judged from part of the motion" * lower_bound
    return (
        f"{which} drifted by about {drift_percent(drift.ratio)} "
        f"({drift_percent(drift.low)} to {drift_percent(drift.high)}){partly}."
    )


def reason(found: Assessment) -> str:
    dropped = [one.text for one in found.doubts if one.action == "dropped"][:1]
    if found.grade is None:
        return " ".join([f"The damage is not known: {CANNOT_TELL[found.reason_code]}.", *dropped])
    chance = percent(at_least(found, "slight"))
    if found.grade != "none":
        chance = percent(at_least(found, found.grade))
        text = f"{found.grade.capitalize()} structural damage or worse is likely ({chance})."
    elif found.reason_code == "damage_unlikely":
        text = f"Structural damage is unlikely ({chance})."
    else:
        text = f"Structural damage is possible ({chance})."
    if found.earlier:
        text += " That is from an earlier earthquake, and this one added little."
    drift = [_drift(found.drift, found.lower_bound)] if found.drift else []
    return " ".join([text, *drift, *dropped])


def assumptions(
    keys: tuple[str, ...], building: BuildingConfig, storeys: int
) -> tuple[Assumption, ...]:
    texts = {
        "type": "The type is not stated, so every type is taken as equally likely.",
        "code": "The design level is not stated, so every level is taken as equally likely.",
        "storeys": f"The number of storeys is not stated, and is taken as {storeys}.",
        "storey_heights_m": f"Each storey is taken as {ASSUMED_STOREY_HEIGHT_M:g} m high.",
        "floor": "No sensor's floor is stated, so the strongest is taken to be on the roof.",
        "direction": "Only one direction was measured. The other may have drifted more.",
    }
    found = [Assumption(key, texts[key]) for key in keys if key in texts]
    label, code = building.hazus_type, building.code
    if label and code and (used := design_levels(label, code)[0]) != code:
        text = f"Hazus has no {code}-code {building.type}, so its {used}-code figures are used."
        found.append(Assumption("code", text))
    return tuple(found)
