"""A made-up fleet's messages, and the measuring that the dashboard's benchmarks share."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from playwright.sync_api import CDPSession, Page

from swaywatch.protocol.fields import Bands, Damage, Mode, ModelFit
from swaywatch.protocol.messages import AlertMessage, BaselineSpan, Layout, StateMessage

FREQUENCIES_HZ = (1.213, 1.238, 1.486, 3.821, 3.874, 4.636)


def site_name(index: int) -> str:
    return f"site-{index:04}"


def state(site: str, seq: int, time_s: float) -> StateMessage:
    """With every field that a node with a model fills."""
    moment = datetime.fromtimestamp(int(time_s), UTC)
    learned = datetime(2026, 1, 1, tzinfo=UTC)
    scatter = (seq * 7919 % 101 - 50) / 50
    return StateMessage(
        site=site,
        node="pi-1",
        stream="7f3a9c",
        seq=seq,
        time=moment,
        state="normal",
        since=learned,
        reason="No change beyond this building's usual variation.",
        score=round(0.2 + 0.15 * scatter, 3),
        temperature_c=round(12 + scatter, 2),
        baseline=BaselineSpan("b41e", learned, learned),
        modes=tuple(Mode(round(hz * (1 + 0.003 * scatter), 3), hz, "x") for hz in FREQUENCIES_HZ),
        damage=Damage("D0", 0.98),
        opinions={"forest": "D0", "tflite": "D0"},
        model=ModelFit("g5", True, None, 0.12),
        bands=Bands(tuple(round(0.9 * 1.28**n, 2) for n in range(12)), (scatter,) * 12),
        db4_energies=(0.1234,) * 6,
        layout=Layout(6, {f"{axis}{floor}": floor for axis in "XY" for floor in (2, 3, 4, 6)}),
    )


def alert(site: str, reason: str) -> bytes:
    fields = msgspec.structs.asdict(state(site, int(time.time()), time.time() + 1))
    fields |= {"state": "alarm", "since": fields["time"], "reason": reason, "score": 2.0}
    return msgspec.json.encode(AlertMessage(**fields, previous="normal", cause="change"))


def seconds_until_shown(page: Page, words: str, from_s: float) -> float:
    """From `from_s` to the first frame that holds `words`, by the browser's own clock."""
    shown = page.evaluate(
        """words => new Promise(resolve => {
            const look = () => document.querySelector("main").textContent.includes(words)
                ? requestAnimationFrame(() => resolve(Date.now())) : setTimeout(look, 20);
            look();
        })""",
        words,
    )
    return float(shown) / 1000 - from_s


def seconds_to_load(page: Page, url: str) -> float:
    """From the start of navigation to the first frame after the load event."""
    page.goto(url)
    frame = "new Promise(done => requestAnimationFrame(() => done(performance.now())))"
    return float(page.evaluate(frame)) / 1000


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def browser_cpu_s(inspector: CDPSession) -> float:
    """Of every process of the browser."""
    processes = inspector.send("SystemInfo.getProcessInfo")["processInfo"]
    return float(sum(each["cpuTime"] for each in processes))


def peak_memory_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
