"""Buildings that crack and yield in earthquakes, and what their sensors record.

    building = draw_building(seed=1, type="concrete-frame", storeys=6, code="low")
    motion = scale_to_drift(building, draw_motion(1, "near-field"), 0.01)
    main, aftershock = shake(building, [motion, motion.scaled(0.5)])
    samples = measure(main, [Mounting(0, "x"), Mounting(6, "x")], draw_instruments(1))

`run_case` draws a building (`archetypes`) and its earthquakes (`motions`) from one seed. Floors
are rigid, and joined by springs that yield, crack and slip (`hysteresis`). There is no vertical
motion or pounding, and x and y yield independently. `run_fibre_case` draws from a family that
training never sees, whose members fail in neither shear nor buckling.

The true drift is that of the plan's worst edge, from the plumb and without the foundation's
rocking. So an aftershock's includes the lean that it found.
"""

from swaywatch_sim.seismic.analysis import shake
from swaywatch_sim.seismic.archetypes import ARCHETYPES, draw_building
from swaywatch_sim.seismic.cases import draw_target_drift, run_case, run_fibre_case, scale_to_drift
from swaywatch_sim.seismic.instruments import Instruments, Mounting, draw_instruments, measure
from swaywatch_sim.seismic.model import Archetype, SpringBuilding
from swaywatch_sim.seismic.motions import (
    GroundMotion,
    draw_motion,
    recorded_motions,
    synthetic_motion,
)
from swaywatch_sim.seismic.response import NotConverged, SeismicResponse

__all__ = [
    "ARCHETYPES",
    "Archetype",
    "GroundMotion",
    "Instruments",
    "Mounting",
    "NotConverged",
    "SeismicResponse",
    "SpringBuilding",
    "draw_building",
    "draw_instruments",
    "draw_motion",
    "draw_target_drift",
    "measure",
    "recorded_motions",
    "run_case",
    "run_fibre_case",
    "scale_to_drift",
    "shake",
    "synthetic_motion",
]
