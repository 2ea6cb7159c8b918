"""What the dashboard uses of the node's own code, to keep and to draw the nodes' records.

An import contract holds it to these names. They are no promise to other programs.
"""

from swaywatch.earthquake.assessment import Outcome
from swaywatch.earthquake.demands.ridge import STRONG_SHARE
from swaywatch.earthquake.estimate.regression import load_drift_model
from swaywatch.earthquake.fragility import damage_drifts
from swaywatch.earthquake.intensity import SAMPLES_PER_PERIOD, ground_motions
from swaywatch.earthquake.record import Trace
from swaywatch.earthquake.recorder.summary import end_of
from swaywatch.earthquake.series import within
from swaywatch.earthquake.spectrum import response_spectrum
from swaywatch.earthquake.trigger.course import LONGEST_S
from swaywatch.storage.accelerograms import MAX_EVENTS, pruning_order
from swaywatch.storage.eventfile import EventFile

__all__ = [
    "LONGEST_S", "MAX_EVENTS", "SAMPLES_PER_PERIOD", "STRONG_SHARE", "EventFile", "Outcome",
    "Trace", "damage_drifts", "end_of", "ground_motions", "load_drift_model", "pruning_order",
    "response_spectrum", "within",
]  # fmt: skip
