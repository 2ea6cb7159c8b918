"""The figure that a result's `plot` draws on."""

import base64
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from matplotlib.figure import Figure

FigurePath = str | os.PathLike[str] | None


@contextmanager
def drawing(inches: tuple[float, float], path: FigurePath) -> Iterator[Figure]:
    """A figure that is then saved to `path`. With none it is pyplot's, to show or to change."""
    if path is None:
        from matplotlib import pyplot

        yield pyplot.figure(figsize=inches, layout="constrained")
    else:
        yield (figure := Figure(inches, layout="constrained"))
        figure.savefig(path, dpi=120)


def embedded(draw: Callable[[Figure], None], inches: tuple[float, float]) -> str:
    """A picture as the address of an image that is inside its page."""
    draw(figure := Figure(inches, layout="constrained"))
    figure.savefig(png := io.BytesIO(), format="png", dpi=170)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def plain(text: str) -> str:
    """A user's text as a label, in which a dollar sign would start a formula."""
    return text.replace("$", r"\$")
