"""Does a node lose anything when it is killed or cut off?

python -m benchmarks.endurance kills | outage

Each trial runs the real `swaywatch run` on the simulated benchmark building, against a private
Mosquitto. The stream has 8 channels at 50 Hz, a quarter of the usual rate, to save time.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from testkit.broker import Broker, Subscriber, wait_for
from testkit.running import Home, Manager

DAY = 1440
PATIENCE_S = 3600
QUAKE_EVERY_MINUTES = 40
WINDOWS_A_KILL = 15
FLEET_QUEUE = "max_queued_messages 1000000"

Figures = dict[str, Any]


def simulated(folder: Path, url: str, minutes: int, learn: int, events: list[Figures]) -> Home:
    source = {"type": "sim", "seed": 7, "noise_ug": 2, "rate_hz": 50, "speed": 0}
    return Home(
        folder,
        url,
        sources=[source | {"minutes": minutes, "temperature": True, "events": events}],
        baseline={"minutes": learn},
        building={"storey_heights_m": [3] * 6, "drift_limit": 0.001},
    )


def damage(at_minute: int) -> Figures:
    return {"type": "damage", "at_minute": at_minute, "scenario": "D7"}


def distinct(heard: Subscriber, *leaves: str) -> dict[int, Figures]:
    """By `seq`. A repeat must be the same message."""
    found: dict[int, Figures] = {}
    for message in heard.json(*leaves):
        assert found.setdefault(message["seq"], message) == message, message
    return found


def gaps(messages: dict[int, Figures], expected: int) -> int:
    return len(set(range(1, expected + 1)) - set(messages))


def kills(folder: Path, count: int, seed: int = 0) -> Figures:
    """Kill the node at random moments. Damage and earthquakes give it alerts to lose."""
    chance, minutes = random.Random(seed), 80 + WINDOWS_A_KILL * count
    quakes = [
        {"type": "earthquake", "at_minute": minute, "peak_g": 0.3}
        for minute in range(70, minutes - 2, QUAKE_EVERY_MINUTES)
    ]
    killed = restarts = 0
    with (
        Broker(folder, FLEET_QUEUE, persistence=True) as broker,
        broker.subscribe(persistent=True) as heard,
    ):
        home = simulated(folder, broker.url, minutes, 20, [damage(40), *quakes])
        start_s, life_s = 0.0, 0.1
        while killed < count:
            down = chance.random() < 0.15 or killed == 1
            if down:
                broker.stop()
            with Manager() as manager, home.forked(NOTIFY_SOCKET=manager.address) as node:
                began = time.monotonic()
                if chance.random() < 0.1:
                    time.sleep(chance.uniform(0.5, 1) * start_s)
                else:
                    wait_for(lambda m=manager, n=node: m.heard()[1:] or not n.is_alive())
                    start_s = time.monotonic() - began
                    time.sleep(chance.uniform(0, 2 * life_s))
                code = node.exitcode
                assert not code, home.log
                killed += code is None
            if down:
                broker.start()
                restarts += 1
            if code == 0:
                break
            # Spread the kills over the whole stream, however fast the machine is.
            done = home.status()["seq"] if (home.state_dir / "node.db").exists() else 0
            life_s *= 0.7 if done > 0.9 * minutes * killed / count else 1.2
        with home.forked() as node:
            node.join(PATIENCE_S)
            assert node.exitcode == 0, home.log
        broker.publish("swaywatch/end", "end")
        heard.wait(lambda: heard.texts("end"))

    states, alerts = distinct(heard, "state", "history"), distinct(heard, "alert")
    unbroken = [json.loads(line) for line in home.cli("replay", "--json").stdout.splitlines()]
    saved = {
        kind: len(home.cli("export", "--type", kind).stdout.splitlines()) - 1
        for kind in ("state", "alert", "event")
    }
    names = [states[seq]["state"] for seq in sorted(states)]
    # A restarted broker sends again what the subscriber had not acknowledged, and marks it so.
    fresh = [one for one in heard.received if not one.redelivered]
    present = [json.loads(one.payload)["seq"] for one in fresh if one.topic.endswith("/state")]
    windows = {m["time"] for m in unbroken if m["type"] == "state" and m["time"].endswith(":00Z")}
    drifted = [alert for alert in alerts.values() if alert["cause"] == "drift"]
    return {
        "kills": killed,
        "broker restarts": restarts,
        "states": saved["state"],
        "states lost": gaps(states, saved["state"]),
        "windows never judged": len(windows - {message["time"] for message in states.values()}),
        "alerts": saved["alert"],
        "alerts lost": gaps(alerts, saved["alert"]),
        "earthquakes": len(quakes),
        # One alerts while it goes on, and again at its end if that is graver.
        "earthquakes that alerted": sum(
            any(event["id"] == cause["id"] for alert in drifted for cause in alert["alarms"])
            for event in distinct(heard, "event").values()
            if event["event"] == "start"
        ),
        "events": saved["event"],
        "events lost": gaps(distinct(heard, "event"), saved["event"]),
        "repeats": len(heard.json("state", "history", "alert")) - len(states) - len(alerts),
        "redelivered by the broker": len(heard.received) - len(fresh),
        "streams": len({message["stream"] for message in states.values()}),
        "state went back": sum(a > b for a, b in pairwise(present)),
        "alarm held": set(names[names.index("alarm") :]) == {"alarm"},
    }


def outage(folder: Path, minutes: int) -> Figures:
    """The broker, with Mosquitto's default queue, is away for the whole stream."""
    with Broker(folder, persistence=True) as broker, broker.subscribe(persistent=True) as heard:
        heard.client.reconnect_delay_set(1, 1)
        broker.stop()
        home = simulated(folder, broker.url, minutes, minutes // 7, [damage(minutes * 2 // 3)])
        with home.process() as node:
            wait_for(lambda: "data have ended" in home.log or node.poll(), PATIENCE_S)
            broker.start()
            began = time.monotonic()
            heard.wait(lambda: heard.json("state") and heard.json("alert"))
            alert_s = time.monotonic() - began
            assert node.wait(PATIENCE_S) == 0, home.log
            heard.wait(lambda: "offline" in heard.texts("status"))
            all_s = time.monotonic() - began
    history = [message["seq"] for message in heard.json("history")]
    return {
        "states": minutes,
        "states lost": gaps(distinct(heard, "state", "history"), minutes),
        "on state": [(message["seq"], message["state"]) for message in heard.json("state")],
        "history in order": history == sorted(history),
        "alerts": len(heard.json("alert")),
        "seconds to the state and the alert": round(alert_s, 1),
        "seconds to everything": round(all_s, 1),
    }


def report(trial: Callable[[Path], Figures]) -> None:
    # Not the temporary folder, which may be in memory and would then count no writes.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name, value in trial(Path(folder)).items():
            click.echo(f"{name}: {value}")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("kills", help=kills.__doc__)
@click.option("--count", default=200, show_default=True)
@click.option("--seed", default=0, show_default=True)
def kills_command(count: int, seed: int) -> None:
    report(lambda folder: kills(folder, count, seed))


@main.command("outage", help=outage.__doc__)
@click.option("--days", default=7, show_default=True)
def outage_command(days: int) -> None:
    report(lambda folder: outage(folder, days * DAY))


if __name__ == "__main__":
    main()
