"""Takes a node through its story on a broker that is running and lets anybody in.

python -m benchmarks.brokers mqtt://127.0.0.1:1883 [PROTOCOL]

The story is `check`, a drill, 75 states with an alarm, a new card that must take that alarm up,
and `check` beside a twin. Off Mosquitto, `check` can only warn `echo_only`.
"""

import json
import logging
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from swaywatch import config
from swaywatch.checks import broker as broker_check
from testkit.broker import Subscriber, wait_for
from testkit.running import Home


def story(folder: Path, url: str, protocol: str) -> dict[str, object]:
    site, mqtt = f"trial-{secrets.token_hex(3)}", {"url": url, "protocol": protocol}
    home = Home(folder / "node", site=site, mqtt=mqtt)
    settings = config.load(home.path)
    assert settings.mqtt
    found: dict[str, object] = {"check": [one.code or "ok" for one in broker_check.check(settings)]}
    with Subscriber(settings.mqtt, f"swaywatch/{site}/n/+") as heard:
        home.cli("test-alert")
        home.add_day((45, 1.0), (30, 0.92))
        home.cli("run")
        wait_for(lambda: "offline" in heard.texts("status"))
        found["states of 75"] = len({one["seq"] for one in heard.json("state", "history")})
        found["alerts"] = [one["cause"] for one in heard.json("alert")]
        found["problems"] = heard.json("state")[-1]["problems"]

    shutil.rmtree(home.state_dir)
    (home.folder / "day-1.npy").unlink()
    home.add_day((3, 1.0))
    home.cli("run")
    found["on a new card"] = home.status()["state"]

    home.configure(source={"speed": 0.01})
    home.add_day((1, 1.0))
    twin = config.load(Home(folder / "twin", site=site, mqtt=mqtt).path)
    with home.running():
        wait_for(lambda: broker_check.check(twin)[-1].code == "twin", 20)
        found["check beside a twin"] = broker_check.check(twin)[-1].outcome
    return found


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(story(Path(scratch), *[*sys.argv[1:], "5"][:2])))
