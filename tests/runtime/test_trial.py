"""New settings are tried, kept, and found again."""

import numpy as np

from swaywatch import config
from swaywatch.config import overrides
from swaywatch.runtime import daemon
from swaywatch.runtime.commands.configure import Configure
from swaywatch.runtime.service import Service
from testkit.running import RATE_HZ, Home


def test_a_trial_that_an_earthquake_interrupts_ends_only_after_the_shaking(tmp_path, monkeypatch):
    home = Home(tmp_path)
    samples = np.load(path := home.add_day((8, 1.0)))
    steps = np.arange(40 * RATE_HZ)
    samples[100 * RATE_HZ + steps] += (3 * np.hanning(len(steps)) * np.sin(0.19 * steps))[:, None]
    np.save(path, samples)
    orders, shaking = [(tmp_path / "reply", Configure(who="x", building={"type": "masonry"}))], []

    def receive(_):
        return [orders.pop()] if orders and home.status().get("seq") else []

    def execute(service, command, real=Service.execute):
        shaking.append((service.pipeline.checkpoint.shaking, service.pipeline.checkpoint.event_s))
        return real(service, command)

    monkeypatch.setattr(daemon, "HOUSEKEEPING_EVERY_S", 0)
    monkeypatch.setattr(daemon, "MOST_STATES", 1)
    monkeypatch.setattr(daemon.mailbox, "receive", receive)
    monkeypatch.setattr(Service, "execute", execute)
    home.cli("run")
    ((goes_on, ended_s),) = shaking
    assert not goes_on and ended_s > 130
    assert config.load(home.path).building.type == "masonry"


def test_a_channel_s_place_stays_with_its_sensor_when_another_source_is_added(tmp_path):
    home, placed = Home(tmp_path, sources=[{"type": "adxl355"}]), [{"name": "x", "floor": 6}]
    home.state_dir.mkdir()
    written = config.load(home.path)
    overrides.save(overrides.changed(written, {overrides.channels_key(written, 0): placed}))
    home.configure(sources=[{"type": "ds18b20"}, {"type": "adxl355"}])
    assert [one.get("channels") for one in config.load(home.path).sources] == [None, placed]
