"""Mutated and oversized input, through the code that a node runs.

Seeded changes go to bytes, nested values and arrays, in a process that may grow by 512 MB and spend
10 s of CPU on a case. A fault is a traceback, a crash, a hang, or `normal` from garbage. Garbage is
noise in a sound or damaged wrapping; with the building in them, the same inputs must give `normal`.
Packets are handed over in memory, not through sockets.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
