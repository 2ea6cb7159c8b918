"""Runs in pyOMA2's own environment. Each line of input names set-ups, and their settings."""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from pyoma2.algorithms import SSI, SSI_MS
from pyoma2.algorithms.data.run_params import Clustering
from pyoma2.setup import MultiSetup_PreGER, SingleSetup

# The quickest of the four presets tried (Kvaale, Neu, Dederichs, hier_avg), so the hardest to beat.
PRESET = "Kvaale"


def modes(
    setups: list[np.ndarray], rate_hz: float, references: int, decimation: int
) -> tuple[np.ndarray, np.ndarray]:
    if len(setups) > 1:
        setup = MultiSetup_PreGER(rate_hz, [list(range(references))] * len(setups), setups)
    else:
        setup = SingleSetup(setups[0], fs=rate_hz)
    if decimation > 1:
        setup.decimate_data(q=decimation)
    ssi = (SSI_MS if len(setups) > 1 else SSI)(name="ssi", method="cov", br=20, ordmax=40)
    setup.add_algorithms(ssi)
    setup.run_by_name("ssi")
    ssi.add_clustering(Clustering(name=PRESET, quick=PRESET))
    ssi.run_clustering(PRESET)
    found = ssi.result.clustering_results[PRESET]
    return np.asarray(found.Fn), np.asarray(found.Phi)


def main() -> None:
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        path, *settings = json.loads(line)
        setups = [one.astype(float) for one in np.load(Path(path)).values()]
        began_s = time.process_time()
        found_hz, shapes = modes(setups, *settings)
        cpu_s, arrays = time.process_time() - began_s, (found_hz, shapes.real, shapes.imag)
        print(json.dumps([cpu_s, *(one.tolist() for one in arrays)]), flush=True)


if __name__ == "__main__":
    main()
