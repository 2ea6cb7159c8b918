"""All that `swaywatch_train` uses of the node, beside the public API.

A model must be trained on the very features that a node computes, so training calls the node's
own code. An import contract holds it to these names. They are no promise to other programs.
"""

from swaywatch import atomic, config, models
from swaywatch.config import Classifier as ClassifierChoice
from swaywatch.config.building import BUILDING_TYPES
from swaywatch.diagnosis.baseline import Baseline, learn
from swaywatch.diagnosis.classifier.classify import Classifier
from swaywatch.diagnosis.classifier.evidence import (
    CONTEXT,
    LONG_BASELINE_WINDOWS,
    Pooling,
    classifier_inputs,
    gated,
    measure,
)
from swaywatch.diagnosis.classifier.paper42 import Paper42
from swaywatch.diagnosis.classifier.signature import Signature, WaveletRecipe, outline
from swaywatch.diagnosis.detector import Finding, Settings
from swaywatch.diagnosis.frequency.tracking import HEARD
from swaywatch.diagnosis.storey.fitting import LEAST_RANGE, FrameFit, fit_frame
from swaywatch.diagnosis.storey.patterns import Member
from swaywatch.diagnosis.storey.physics import FramePhysics, Slots
from swaywatch.diagnosis.storey.priors import frame_prior
from swaywatch.diagnosis.storey.reference import (
    BLOCK_WINDOWS,
    HORIZON_BLOCKS,
    LARGEST_LOSS,
    Reference,
)
from swaywatch.diagnosis.storey.suitability import WORST_MISFIT, difference, miswiring
from swaywatch.diagnosis.strain.detector import StrainDetector
from swaywatch.diagnosis.strain.levels import Point
from swaywatch.diagnosis.vibration import stored_baseline
from swaywatch.dsp import db4
from swaywatch.dsp.hum import ToneTracker
from swaywatch.dsp.integration import peak_displacement
from swaywatch.dsp.peaks import log_power, signal_to_noise
from swaywatch.dsp.spectra import (
    BIN_HZ,
    CELL_BINS,
    CELL_EDGES,
    CELL_HZ,
    HIGHEST_HZ,
    LOWEST_HZ,
    USABLE_SHARE,
    Spectrum,
    spectrum,
)
from swaywatch.dsp.wavelet import Bank, Tangent, band_matrices, cell_weights
from swaywatch.earthquake.assessment import Outcome, assess
from swaywatch.earthquake.demands.measure import measure_sways
from swaywatch.earthquake.demands.ridge import typical_frequency_hz
from swaywatch.earthquake.estimate import features
from swaywatch.earthquake.estimate.elastic import ELASTIC_DRIFT, ElasticResponse
from swaywatch.earthquake.estimate.regression import SHARES, DriftModel, DriftRecipe, bounded
from swaywatch.earthquake.fragility import Fragility, structural
from swaywatch.earthquake.hazus import STRUCTURAL_DISPERSION
from swaywatch.earthquake.history import History
from swaywatch.earthquake.record import Record, record_of
from swaywatch.earthquake.series import Series
from swaywatch.earthquake.spectrum import response_spectrum
from swaywatch.models.forest import Forest
from swaywatch.models.layout import Mismatch, match_channels
from swaywatch.models.model import DamageClass, Manifest, Model
from swaywatch.models.network import Network
from swaywatch.protocol.earthquake import GRADES, urgency
from swaywatch.release import VERSION
from swaywatch.runtime.intake import Acquisition
from swaywatch.signals import GRAVITY_M_S2, Window
from swaywatch.sources.registry import open_sources
from swaywatch.storage import reading
from swaywatch.versions import Format

__all__ = [  # noqa: RUF022
    # Files, formats and models
    "BUILDING_TYPES", "ClassifierChoice", "DamageClass", "Forest", "Format", "GRAVITY_M_S2",
    "Manifest", "Mismatch", "Model", "Network", "VERSION", "Window", "atomic", "config",
    "match_channels", "models",
    # Spectra, and reading a node or a recording
    "Acquisition", "BIN_HZ", "Bank", "CELL_BINS", "CELL_EDGES", "CELL_HZ", "HIGHEST_HZ",
    "LOWEST_HZ", "Spectrum", "Tangent", "ToneTracker", "USABLE_SHARE", "band_matrices",
    "cell_weights", "db4", "log_power", "open_sources", "peak_displacement", "reading",
    "signal_to_noise", "spectrum",
    # The detectors and their features
    "BLOCK_WINDOWS", "Baseline", "CONTEXT", "Classifier", "Finding", "FrameFit", "FramePhysics",
    "HEARD", "HORIZON_BLOCKS", "LARGEST_LOSS", "LEAST_RANGE", "LONG_BASELINE_WINDOWS", "Member",
    "Paper42", "Point", "Pooling", "Reference", "Settings", "Signature", "Slots", "StrainDetector",
    "WORST_MISFIT", "WaveletRecipe", "classifier_inputs", "fit_frame", "frame_prior", "gated",
    "difference", "learn", "measure", "miswiring", "outline", "stored_baseline",
    # Earthquakes
    "DriftModel", "DriftRecipe", "ELASTIC_DRIFT", "ElasticResponse", "Fragility", "GRADES",
    "History", "Outcome", "Record", "SHARES", "STRUCTURAL_DISPERSION", "Series", "assess",
    "bounded", "features", "measure_sways", "record_of", "response_spectrum", "structural",
    "typical_frequency_hz", "urgency",
]  # fmt: skip
