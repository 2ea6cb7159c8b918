"""A mode shape on the building, whose floors are taken as rigid in their own plane."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from swaywatch.config.building import ASSUMED_STOREY_HEIGHT_M
from swaywatch.modal.survey import Survey

MOTIONS = ("sway along x", "sway along y", "twist", "vertical")
SENSOR_COLOUR, SHAPE_COLOUR = "#d9701a", "#1f4e79"
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
_VIEW = np.array([(0.93, -0.17), (0.5, 0.32), (0.0, 1.0)])  # x, y and z on the page


@dataclass(frozen=True, slots=True)
class SensorPlan:
    """The sensors that have a floor. `columns` are theirs among the survey's.

    `levels_m` are the heights of all floors from `lowest` up, and `axes` are 0 to 2 for x to z.
    """

    columns: np.ndarray
    floors: np.ndarray
    axes: np.ndarray
    places_m: np.ndarray
    lowest: int
    levels_m: np.ndarray
    half_plan_m: np.ndarray

    def floor_motion(self, shape: np.ndarray) -> np.ndarray:
        """Floors by x, y and twist (as the motion of the corners). NaN where it is not measured."""
        motion = np.full((len(self.levels_m), 3), np.nan)
        x, y = self.places_m.T / np.hypot(*self.half_plan_m)
        levers = np.column_stack((self.axes == 0, self.axes == 1, np.where(self.axes, x, -y)))
        for floor in np.unique(self.floors[self.axes < 2]):
            here = (self.floors == floor) & (self.axes < 2)
            known = levers[here].any(axis=0)
            known[2] = np.linalg.matrix_rank(levers[here], 0.05) > known[:2].sum()
            found = np.linalg.lstsq(levers[here][:, known], shape[self.columns[here]])[0]
            motion[floor - self.lowest, known] = found
        return motion

    def kind(self, shape: np.ndarray) -> str:
        """What the mode mostly is, in words."""
        # A floor's mass is on average at about 0.6 of the distance to its corners.
        level = np.nansum(self.floor_motion(shape) ** 2, axis=0) * (1, 1, 1 / 3)
        shares = np.append(level, (shape[self.columns[self.axes == 2]] ** 2).sum())
        main = [n for n in np.argsort(-shares)[:2] if shares[n] > 0.25 * shares.sum()]
        return " and ".join(MOTIONS[n] for n in main).replace("and sway along", "and")


def plan_of(survey: Survey) -> SensorPlan | None:
    placed = {n: one for n, one in enumerate(survey.sensors) if one.floor is not None}
    if not placed:
        return None
    floors = np.array([one.floor for one in placed.values()])
    stated = survey.building.heights_m if survey.building else ()
    lowest, top = min(floors.min(), 0), max(floors.max(), len(stated), 1)
    heights = [
        stated[n] if 0 <= n < len(stated) else ASSUMED_STOREY_HEIGHT_M for n in range(lowest, top)
    ]
    levels_m = np.cumsum([0, *heights])
    places_m = np.array([one.position_m or (0, 0) for one in placed.values()], float)
    half_m = 1.1 * np.abs(places_m).max(axis=0)
    half_m = np.where(half_m > 0.1 * half_m.max(), half_m, 0.6 * half_m.max())
    half_m = half_m if half_m.any() else np.full(2, 0.25 * levels_m[-1])
    axes = np.array(["xyz".index(one.direction or "x") for one in placed.values()])
    return SensorPlan(np.array(list(placed)), floors, axes, places_m, lowest, levels_m, half_m)


def draw_building(axes: Axes, plan: SensorPlan, shape: np.ndarray) -> None:
    """The building at rest in grey and displaced in blue, with a line for each sensor's motion."""
    levels_m, plan_m = plan.levels_m, _CORNERS * plan.half_plan_m
    scale = 0.13 * max(levels_m[-1], 2 * plan.half_plan_m.max())
    motion = plan.floor_motion(shape)
    measured = np.isfinite(motion).any(axis=1)
    # Between sensors the floors are joined by straight lines, and the base stands still.
    motion[0] = np.nan_to_num(motion[0])
    for one in motion.T:
        one[:] = np.interp(levels_m, levels_m[np.isfinite(one)], one[np.isfinite(one)])
    motion *= scale / max(float(np.abs(motion).max()), 1.0)
    turned = plan_m[:, ::-1] * (-1, 1) / np.hypot(*plan.half_plan_m)
    moved_m = plan_m + motion[:, None, :2] + motion[:, None, 2:] * turned

    def outline(corners_m: np.ndarray, colour: str, width: float) -> np.ndarray:
        points = corners_m @ _VIEW[:2] + levels_m[: len(corners_m), None, None] * _VIEW[2]
        axes.plot(*points.transpose(2, 0, 1), color=colour, linewidth=width)
        axes.plot(*points.transpose(2, 1, 0), color=colour, linewidth=width / 2.5)
        return np.asarray(points)

    outline(np.broadcast_to(plan_m, moved_m.shape), "0.78", 0.8)
    if measured.any():
        top = np.flatnonzero(measured)[-1] + 1
        for plate in outline(moved_m[:top], SHAPE_COLOUR, 1.3)[measured[:top]]:
            axes.fill(*plate.T, facecolor=(SHAPE_COLOUR, 0.22), edgecolor=SHAPE_COLOUR, zorder=3)
    at_m = np.column_stack((plan.places_m, levels_m[plan.floors - plan.lowest]))
    to_m = at_m + np.eye(3)[plan.axes] * scale * shape[plan.columns, None]
    lines = np.array([at_m, to_m]) @ _VIEW
    axes.plot(*lines.transpose(2, 0, 1), color=SENSOR_COLOUR, linewidth=1.2, zorder=4)
    axes.plot(*lines[1].T, ".", color=SENSOR_COLOUR, markersize=5, zorder=4)
    # Vertical sensors in a row show a span's bending.
    for row in np.unique(at_m[plan.axes == 2, 1:], axis=0):
        along = np.flatnonzero((at_m[:, 1:] == row).all(axis=1) & (plan.axes == 2))
        axes.plot(*lines[1, along[np.argsort(at_m[along, 0])]].T, color=SHAPE_COLOUR)
    for name, side in (("x", (0, -1)), ("y", (1, 0))):
        at = (side * (plan.half_plan_m + 0.7 * scale)) @ _VIEW[:2]
        axes.text(at[0], at[1], name, color="0.35", ha="center", va="top", style="italic")
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def draw_profile(axes: Axes, plan: SensorPlan, shape: np.ndarray) -> None:
    """Each measured floor's motion against its number."""
    motion = plan.floor_motion(shape)
    motion[0] = np.nan_to_num(motion[0])
    motion /= max(float(np.nanmax(np.abs(motion))), 1e-9)
    floors = plan.lowest + np.arange(len(motion))
    for name, one, style in zip(
        ("x", "y", "twist"), motion.T, ("C0o-", "C3s-", "C2^--"), strict=True
    ):
        if (known := np.isfinite(one))[1:].any():
            axes.plot(one[known], floors[known], style, markersize=3, linewidth=1, label=name)
    axes.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    axes.set(xlim=(-1.2, 1.2), xticks=(-1, 0, 1), ylabel="floor")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines[1:]:
        axes.figure.legend(loc="outside lower right", ncols=3, frameon=False, columnspacing=1)
