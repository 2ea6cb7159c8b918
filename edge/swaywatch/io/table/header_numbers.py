"""Rows of numbers above a table that has no headings, such as a date, a rate and a count."""

import re
from collections.abc import Sequence

import numpy as np

from swaywatch.io.table.layout import NUMBER, SAMPLE_ROWS, Row

MOST_ROWS = 64
FAR = 10  # times the range of all the rows below


def header_rows(first: Sequence[Row], later: Sequence[Row], head: np.ndarray) -> int:
    """How many of the `first` rows are written unlike `later` ones, or lie far from all below.

    `head` has the values of the first rows, and of many more.
    """
    first = first[: min(MOST_ROWS, len(head) - SAMPLE_ROWS)] if len(head) > SAMPLE_ROWS else []
    width = max(map(len, later))
    forms = [{_decimals(row[n]) for row in later if n < len(row)} for n in range(width)]
    # Programs that write the fewest digits give a round number fewer, so only a fixed form tells.
    fixed = {n: form for n, form in enumerate(forms) if len(form) == 1 and form != {None}}

    def unlike(row: Row) -> bool:
        odd = sum(_decimals(row[n]) not in {None, *fixed[n]} for n in fixed if n < len(row))
        return any(row[width:]) or 2 * odd > len(row)

    def far(row: int, below: int) -> bool:
        low, high = np.fmin.reduce(head[below:]), np.fmax.reduce(head[below:])
        beyond = np.fmax(low - head[row], head[row] - high)
        # A logger may write zeros until its sensor answers.
        return bool(((beyond > FAR * (high - low)) & (high > low) & (head[row] != 0)).any())

    top = next((n for n in range(len(first)) if np.nan_to_num(head[n]).any()), None)
    if top is None or not (unlike(first[top]) or far(top, len(first))):
        return 0
    end = max((n + 1 for n in range(len(first)) if far(n, n + 1)), default=top)
    end = end if unlike(first[top]) or far(top, end) else top
    while end < len(first) and unlike(first[end]):
        end += 1
    # A form that goes on is the samples' own, as when large numbers are given fewer decimals.
    return end if top < end < len(first) else 0


def _decimals(cell: str) -> int | None:
    if not NUMBER.fullmatch(cell):
        return None
    return len(found[1]) if (found := re.search(r"[.,](\d*)", cell)) else 0
