"""What the node is measured beside."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pywt
from scipy import signal, stats
from sklearn.ensemble import RandomForestClassifier

from benchmarks.scratch import kept, uv
from swaywatch_train.training import paper_forest

PYOMA_VERSION = "1.4.3"
BAND_EDGES_HZ = (0.6, 2.2, 5.2, 8.5, 12.0, 15.0)
HEIGHTS_M = (0.0, 6.0, 9.0, 12.0, 18.0, 24.0)


class PyOma:
    """pyOMA2's automatic SSI, in a process and an environment of its own."""

    def __init__(self, folder: Path) -> None:
        self.environment = kept("peers")
        python = self.environment / "bin" / "python"
        uv("venv", "--allow-existing", "--python", sys.executable, self.environment)
        uv("pip", "install", "--python", python, f"pyoma-2=={PYOMA_VERSION}")
        self._window, self._log = folder / "window.npz", folder / "pyoma.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [python, "-I", Path(__file__).with_name("pyoma_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def identify(
        self, samples: np.ndarray, rate_hz: float, decimation: int = 1
    ) -> tuple[float, list[float]]:
        """The CPU seconds that it took, and the frequencies that it found."""
        cpu_s, found_hz, _ = self.survey([samples], rate_hz, decimation=decimation)
        return cpu_s, found_hz.tolist()

    def survey(
        self, setups: list[np.ndarray], rate_hz: float, references: int = 0, decimation: int = 1
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The same with the shapes, of set-ups whose first columns are the `references`."""
        assert self.process.stdin and self.process.stdout
        np.savez(self._window, *setups)
        request = json.dumps([str(self._window), rate_hz, references, decimation])
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self._log.read_text()[-2000:]
        cpu_s, found_hz, real, imaginary = json.loads(answer)
        return cpu_s, np.array(found_hz), np.array(real) + 1j * np.array(imaginary)

    def close(self) -> None:
        self.process.communicate()


class PaperPipeline:
    """The frame study's 42 features and forest, as a careful user of the libraries writes them."""

    def __init__(self, windows: list[np.ndarray], labels: list[int], rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._forest: RandomForestClassifier = paper_forest(0)
        self._forest.fit([self._features(samples) for samples in windows], labels)

    def classify(self, samples: np.ndarray) -> int:
        return int(self._forest.predict([self._features(samples)])[0])

    def _features(self, samples: np.ndarray) -> np.ndarray:
        x = samples[:, :4].T.astype(float)
        rms, peak = np.sqrt((x**2).mean(axis=1)), np.abs(x).max(axis=1)
        moments = x.mean(axis=1), x.std(axis=1), stats.skew(x, 1), stats.kurtosis(x, 1)

        hertz, cross = signal.csd(x[:, None], x[None], self._rate_hz, nperseg=4096)
        low = hertz < BAND_EDGES_HZ[-1]
        vectors, values, _ = np.linalg.svd(cross[..., low].transpose(2, 0, 1))
        edges = np.searchsorted(hertz, BAND_EDGES_HZ)
        peaks = [start + values[start:end, 0].argmax() for start, end in pairwise(edges)]
        shape = (vectors[peaks[0], :, 0] / vectors[peaks[0], -1, 0]).real
        steps = np.diff(HEIGHTS_M)
        slopes = np.diff([0, *shape, shape[-2]]) / steps
        curvatures = 2 * np.diff(slopes) / (steps[1:] + steps[:-1])

        energies = np.array([(d**2).sum() for d in pywt.wavedec(x, "db4", level=5)[1:]])
        return np.concatenate(
            [rms, peak, peak / rms, *moments, hertz[peaks], curvatures, energies / energies.sum()]
        )
