"""The reasons that the storeys give."""

from swaywatch.diagnosis.reasons import Reason, listed, moment
from swaywatch.protocol.fields import Damage, Suspect

STOREY_WATCH = Reason(
    "storey_suspect",
    "The floors seem to move differently against each other. Waiting to see whether that lasts.",
)


def storey_change(since_s: float) -> Reason:
    text = f"The floors have moved differently against each other since about {moment(since_s)}."
    return Reason("storey_loss", text)


def located(damage: Damage | None) -> Reason | None:
    """Where the loss is, in as much detail as the evidence gives, with the message's figures."""
    if damage is None or not damage.suspects:
        return None
    likely = [one for one in damage.suspects if one.probability > 0.5]
    sentences = [_less_stiff(one) for one in likely]
    if others := [str(one.storey) for one in damage.suspects if one not in likely]:
        which = "storey" + "s" * (len(others) > 1)
        sentences.append(f"{'Also look' if likely else 'Look'} at {which} {listed(others)}.")
    return Reason("located", " ".join(sentences))


def _less_stiff(suspect: Suspect) -> str:
    subject = {
        "column": f"Storey {suspect.storey} columns are",
        "beam": f"The beams above storey {suspect.storey} are",
        None: f"Storey {suspect.storey} is",
    }[suspect.member]
    amount = f"{suspect.low:.0%} to {suspect.high:.0%}"
    if suspect.stiffness_loss:
        amount = f"about {suspect.stiffness_loss:.0%} ({amount})"
    along = f" along {suspect.direction}" if suspect.direction else ""
    return f"{subject} {amount} less stiff{along} than in the baseline."


def maybe_heavier(floor: str) -> Reason:
    text = f"It may be either damage or added mass: check whether {floor} has become heavier."
    return Reason("maybe_added_mass", text)


def heavier(floor: str) -> Reason:
    return Reason(
        "added_mass",
        f"It seems that {floor} has become heavier, with no loss of stiffness. If that load is "
        "there to stay, run `swaywatch rebaseline`.",
    )
