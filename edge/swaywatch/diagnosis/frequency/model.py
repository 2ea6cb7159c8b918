"""The statistical model of a healthy building's frequencies, and all its parameters.

    log frequency = slopes · conditions + three wanders + a rare slide + noise

The conditions are those of `environment`. Each wander is a first-order Gauss-Markov process. Damage
is a step, or a fall that the wanders cannot reach. Sizes are in log frequency, so 0.01 is 1%, and
times are in minutes.
"""

import numpy as np

HOUR, DAY = 60, 1440

# By wander: people and sun, the weather, the seasons.
WANDER_MINUTES = np.array([2 * HOUR, 2 * DAY, 120 * DAY])
WANDER = np.array([0.003, 0.004, 0.005])
WANDER_WITHOUT_THERMOMETER = np.array([0.005, 0.006, 0.015])
# A thaw or a storm moves a building within this time, by one of these sizes, this often.
SLIDE_MINUTES = 30
SLIDES = ((0.0, 1.0), (0.01, 1e-2), (0.04, 1e-3))
# One window's reading of one mode, until its own scatter is known, and at best.
USUAL_SCATTER, LEAST_SCATTER = 0.012, 0.003

# The slopes before any is learned: for a degree of the surface and of the core, for frozen
# ground, for a tenfold amplitude, and for the cosine and the sine of the time of day.
SLOPES = np.array([0.0, 0.0, 0.0, -0.005, 0.0, 0.0])
SLOPE_SPREADS = np.array([0.001, 0.0015, 0.02, 0.005, 0.002, 0.002])
SLOPE_MINUTES = 365 * DAY  # in which they may change by that much
FROST_MINUTES, MOST_FROST = 2 * DAY, 0.12

# Standard deviations that a step needs in any one minute, and that a fall needs when there is
# cause to look: after shaking, after days unseen, or when it has lasted.
STEP_SIGMAS, FALL_SIGMAS = 5.5, 3.8
# The score from which a step is `watch`, and the evidence from which the fewest windows do.
SUSPECT, CERTAIN = 0.85, 1.3
# Loads and weather do this much, however surely it is measured.
LEAST_STEP, LEAST_SLIDE = 0.014, 0.04
# A fan or the excitation's colour draws one mode aside, by a share and by hertz, and with it all
# that lie within this reach.
PULL, PULL_HZ, PULL_REACH = 0.015, 0.025, 0.1
# Windows that make a step last, that give a level, and that are kept.
STEP_WINDOWS, LEVEL_WINDOWS, KEPT_WINDOWS = 4, 13, 90
# A clear mode that stays away is `watch` after so many windows, and the lowest then a loss.
MISSING_WINDOWS, VANISHED_WINDOWS = 8, 30
# Windows that must be heard before `normal`, after a gap of these minutes and after shaking.
SHORT_GAP_MINUTES, AFTER_GAP_WINDOWS, AFTER_SHAKING_WINDOWS = 10, 9, 15
# One window that reads this much lower is `watch`.
JUMP = 0.1
# An eighth more mass on every floor does this much.
LARGEST_LOAD = 0.06
# A rise that went away unseen is doubted for this long.
DOUBT_MINUTES = 30 * DAY
# The usual level is the mean of these days, which end so long ago that a loss is not yet in them.
USUAL_DAYS, USUAL_AGE_MINUTES = 14, 3 * DAY

# Shaking softens an undamaged building by at most this for each tenfold of its peak acceleration
# above the harmless one, and that fades in this time.
SOFTENING, HARMLESS_M_S2, RECOVERY_MINUTES = 0.035, 0.02, 4 * DAY
