"""`swaywatch.modes` and `swaywatch.compare`."""

from collections.abc import Callable, Sequence

from swaywatch.api.read import RecordingLike, read
from swaywatch.errors import InputError
from swaywatch.io.recording import Recording
from swaywatch.modal.comparison import SurveyComparison, compare_surveys
from swaywatch.modal.survey import Survey, analyse

MOST_WEATHER = 0.3


def modes(
    recording: RecordingLike,
    *,
    rate_hz: float | None = None,
    channels: Sequence[str | int] | None = None,
    progress: Callable[[float], object] | None = None,
) -> Survey:
    """Operational modal analysis: natural frequencies, damping and shapes from ambient vibration.

    Args:
        recording: Whatever `read` takes: a `Recording`, paths, or an array of shape (samples,
            channels). It is streamed, so memory does not grow with its length.
        rate_hz: The sample rate, where the recording does not state it.
        channels: The columns to use, by name or number from 0. They may be in any unit, such as
            a velocity's. By default, all acceleration.
        progress: Called now and then with the share that has been read, from 0 to 1.

    Returns:
        A `Survey`, whose `modes` are in order of frequency. Noise gives none.
    """
    return analyse(open_survey(recording, rate_hz, channels), progress)


def compare(
    before: Survey | RecordingLike,
    after: Survey | RecordingLike,
    *,
    rate_hz: float | None = None,
    channels: Sequence[str | int] | None = None,
    weather: float | None = None,
) -> SurveyComparison:
    """Say whether a building's modes have changed between two surveys.

    Args:
        before, after: Each a result of `modes`, or whatever `modes` takes.
        rate_hz, channels: As for `modes`, for both.
        weather: The relative change in frequency that the weather may explain, from 0 to 0.3.
            By default 0.03, or more when the recordings' dates or temperatures call for it.

    Returns:
        A `SurveyComparison`, whose `verdict` is "changed", "unchanged" or "unknown".
    """
    if weather is not None and not 0 <= weather <= MOST_WEATHER:
        raise InputError(f"`weather` is a ratio from 0 to {MOST_WEATHER}: 0.03 allows 3%.")
    first, second = (
        one if isinstance(one, Survey) else modes(one, rate_hz=rate_hz, channels=channels)
        for one in (before, after)
    )
    return compare_surveys(first, second, weather)


def open_survey(
    recording: RecordingLike, rate_hz: float | None, channels: Sequence[str | int] | None
) -> Recording:
    """Modes need no scale, so a column that is asked for counts as acceleration, in any unit."""
    wanted = [channels] if isinstance(channels, str) else () if channels is None else channels
    entries = [{"input": one, "unit": "unknown"} for one in wanted]
    unit = None if isinstance(recording, Recording) else "unknown"
    return read(recording, rate_hz=rate_hz, unit=unit, channels=entries or None)
