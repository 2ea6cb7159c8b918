"""Group commit: a recording gives windows faster than a card can sync, so they share a commit."""

import time
from collections.abc import Generator
from contextlib import closing

from swaywatch.errors import SwaywatchError
from swaywatch.protocol.messages import Message, StateMessage

MOST_STATES = 16
LONGEST_WAIT_S = 0.2


def gathered(
    batches: Generator[list[Message], None, None], most: int = MOST_STATES
) -> Generator[list[Message], None, None]:
    """Join the batches of routine states that come in quick succession. News never waits.

    Nothing is held while the caller has a batch, so it may then save the pipeline's state.
    """
    held: list[Message] = []
    state, due_s = None, 0.0
    with closing(batches):
        try:
            for batch in batches:
                routine = all(type(one) is StateMessage and one.state == state for one in batch)
                held += batch
                if routine and len(held) < most and time.monotonic() < due_s:
                    continue
                state = next((m.state for m in held[::-1] if type(m) is StateMessage), state)
                ready, held = held, []
                yield ready
                due_s = time.monotonic() + LONGEST_WAIT_S
        except (SwaywatchError, OSError):  # a file that goes bad leaves its earlier windows valid
            yield held
            raise
        yield held
