"""Commands from the page to a real node, whose recording has no dates, as with no clock."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pytest
from nacl.signing import SigningKey

from swaywatch import config, models
from swaywatch.broker.link import Delivery
from swaywatch.mqtt import orders
from swaywatch.protocol.orders import Order, OrderReply
from swaywatch.runtime import daemon, mailbox
from swaywatch.runtime.commands.inspect import Inspect
from swaywatch_dashboard.people.dispatch import EXPIRES_S, Dispatcher
from swaywatch_dashboard.people.store import PeopleStore
from testkit.broker import wait_for
from testkit.dashboard import running
from testkit.people import Person, Served, answered, filled
from testkit.running import Home


@pytest.fixture(scope="module")
def alarmed(tmp_path_factory):
    """In an alarm for a measured change, with hours of the same to come."""
    home = Home(tmp_path_factory.mktemp("alarmed"))
    home.add_day((20, 1.0), (12, 0.9))
    home.cli("run")
    assert home.status()["state"] == "alarm"
    home.add_day((1500, 0.9))
    return home


@dataclass
class Scene:
    home: Home
    served: Served
    admin: Person

    @contextmanager
    def node(self):
        def seq():
            nodes = self.served.fleet.sites.get("s", {})
            report = nodes["n"].report if nodes else None
            return report and (report.stream, report.seq)

        before = seq()
        with self.home.running():
            wait_for(lambda: seq() != before)
            yield

    def send(self, action, **fields):
        assert self.admin.open(f"/buildings/s/{action}")(**fields).status == 303
        return answered(self.served.fleet, "s")

    def actions(self):
        return [action["action"] for action in self.home.status()["actions"]]


@pytest.fixture
def scene(alarmed, broker, tmp_path):
    shutil.copytree(alarmed.folder, tmp_path / "node")
    with running(broker, tmp_path) as dashboard:
        served, key = Served(dashboard.fleet), dashboard.fleet.people.store.public_key
        home = Home(tmp_path / "node", broker.url, command_key=key)
        home.configure(source={"speed": 600})
        yield Scene(home, served, Person(served, "administrator"))


def test_each_command_works_once_and_no_copy_works_after_a_restore(scene, broker, tmp_path):
    home, fleet, topic = scene.home, scene.served.fleet, "swaywatch/s/n/command"
    home.cli("backup", tmp_path / "in-alarm.zip")

    def replay(copies):
        for payload in copies:
            broker.publish(topic, payload)
        assert scene.send("drill").status == "done"  # by now the node has read them all

    with broker.subscribe(topic) as tapped:
        with scene.node():
            assert scene.send("rebaseline").status == "refused"  # nobody has acknowledged it
            assert [scene.send(name).status for name in ("ack", "rebaseline")] == ["done"] * 2
            wait_for(lambda: fleet.statuses("s")[0].condition != "alarm")
            copies = [each.payload for each in tapped.received]
            replay(copies)
            assert scene.actions() == ["ack", "rebaseline", "test-alert"]
        home.cli("restore", "--force", tmp_path / "in-alarm.zip")
        with scene.node():
            replay(copies)
            status = home.status()
    assert (status["state"], status["acknowledged"]) == ("alarm", False)
    assert {act.place for act in fleet.acts("s") if act.action != "restore"} == {"dashboard"}


def test_a_command_waits_for_its_node_and_is_bound_to_what_its_sender_saw(scene):
    def at_the_node(placard):
        mailbox.send(home.state_dir, Inspect(who="pi", placard=placard, wait_s=0), 60)

    home, fleet = scene.home, scene.served.fleet
    with scene.node():
        stale = [scene.admin.open(f"/buildings/s/{name}") for name in ("ack", "inspect", "inspect")]
        at_the_node("yellow")
        wait_for(lambda: fleet.people.standing)
        stale[0]()
        assert answered(fleet, "s").status == "refused"
        stale[1](placard="red")  # a restriction is taken all the same
        assert answered(fleet, "s").status == "done"
        stale[2](placard="green")
        assert fleet.acts("s")[0].overruled and home.status()["inspection"]["placard"] == "red"
        at_the_node("yellow")  # the node had the red one, so this lifts it
        wait_for(lambda: fleet.people.standing["s"].placard == "yellow")
    act = scene.admin.inspect("s", "green", findings="Sound.")
    assert 'data-status="pending"' in scene.admin.get("/buildings/s").text
    assert fleet.statuses("s")[0].inspection.placard == "green"
    with scene.node():
        assert answered(fleet, "s").status == "done"
    posted = msgspec.convert(home.status()["inspection"], type(act.inspection))
    assert posted == act.inspection
    assert sorted((each.place, each.placard) for each in fleet.acts("s") if each.placard) == [
        *(("dashboard", colour) for colour in ("green", "green", "red")),
        *[("node", "yellow")] * 2,
    ]


def test_green_from_before_an_earthquake_does_not_clear_it_though_its_date_is_later(scene):
    home, fleet = scene.home, scene.served.fleet
    samples = np.load(home.folder / "day-2.npy")
    samples[2400:3200] += (8 * np.hanning(800) * np.sin(0.19 * np.arange(800)))[:, None]
    np.save(home.folder / "day-2.npy", samples)
    home.configure(building={"type": "masonry", "storeys": 6})
    home.cli("ack")
    wait_for(lambda: fleet.statuses("s") and fleet.statuses("s")[0].report)
    send = scene.admin.open("/buildings/s/inspect")

    def causes():
        return {one["cause"] for one in home.status()["alarms"]}

    with scene.node():
        wait_for(lambda: "end" in [one.message.event for one in fleet.sites["s"]["n"].events.felt])
        send(placard="green")
        assert answered(fleet, "s").status == "refused" and "drift" in causes()
        assert fleet.statuses("s")[0].rank == "inspect"
        assert scene.send("inspect", placard="green").status == "done" and "drift" not in causes()


def test_settings_are_checked_tried_announced_and_kept(scene, broker):
    home = scene.home
    with broker.subscribe("swaywatch/s/n/alert") as heard, scene.node():
        assert scene.admin.open("/buildings/s/settings")(storeys="many").status == 400
        for bad in ({"storeys": "5"}, {"model": "builtin:none"}, {"floor-0": "5"}):
            assert scene.send("settings", **bad).status == "refused"
        assert not (home.state_dir / "settings.json").exists()
        good = {"type": "masonry", "storey_heights_m": "4, 3 3 3 3 3", "x-1": "2.5"}
        assert scene.send("settings", **good).status == "done"
        (alert,) = wait_for(lambda: heard.json("alert"))
        assert (alert["reason_code"], alert["state"]) == ("settings_changed", "alarm")
        assert home.status()["state"] == "alarm" and "settings.json" in home.cli("status").stdout

        scene.send("ack"), scene.send("rebaseline")
        wait_for(lambda: scene.served.fleet.statuses("s")[0].condition == "normal")
        assert scene.send("settings", **{"direction-0": "-x", "floor-0": "5"}).status == "done"
        wait_for(lambda: home.status()["layout"]["sensors"]["X"] == 5)
        assert home.status()["reason_code"] != "channels_changed"
    kept = config.load(home.path)
    assert (kept.building.type, kept.building.heights_m[0]) == ("masonry", 4)
    x, y = kept.sources[0]["channels"]
    assert (x["floor"], x["direction"], y["position_m"]) == (5, "-x", [2.5, 0])
    home.configure(building={"type": "timber"})  # the later edit wins
    assert config.load(home.path).building.type == "timber"
    assert config.load(home.path).sources == kept.sources
    (home.state_dir / "settings.json").write_text("{")
    assert config.load(home.path).override_problem


def test_a_node_goes_back_from_settings_that_fail(scene, monkeypatch):
    def open_sources(settings, real=daemon.open_sources):
        assert settings.building is None, "a fault that no check foresaw"
        return real(settings)

    monkeypatch.setattr(daemon, "open_sources", open_sources)
    with scene.node():
        assert scene.send("settings", type="masonry").status == "refused"
        assert scene.send("ack").status == "done"
    assert config.load(scene.home.path).building is None


def test_a_model_file_is_sent_in_parts_and_outlasts_a_restore(scene, tmp_path):
    home, fleet, path = scene.home, scene.served.fleet, models.locate("builtin:g5")
    channels = [msgspec.to_builtins(one) for one in models.load(path).manifest.channels]
    noise = np.random.default_rng(0).normal(0, 1e-3, (30 * 60 * 200, len(channels)))
    np.save(home.folder / "g5.npy", noise.astype("f4"))
    shutil.rmtree(home.state_dir)
    home.configure(source={"path": "g5.npy", "rate_hz": 200, "channels": channels, "speed": 60})
    with scene.node():
        form = filled(scene.admin.get("/buildings/s/settings").text)
        scene.admin.get("/buildings/s/settings", form | {"model_file": path})
        assert answered(fleet, "s").status == "done"
    assert fleet.people.store.read("SELECT id FROM files") == []
    home.cli("backup", tmp_path / "card.zip")
    shutil.rmtree(home.state_dir)
    home.cli("restore", tmp_path / "card.zip")
    assert Path(config.load(home.path).model).read_bytes() == path.read_bytes()


def test_only_this_key_s_orders_for_this_node_pass_and_only_for_a_minute(tmp_path, monkeypatch):
    store = PeopleStore(tmp_path)
    gate = orders.OrderGate("s", "n", store.public_key)

    def signed(order, key=store.signing_key):
        return bytes(key.sign(msgspec.json.encode(order)))

    order = Order("1", "s", "n", command={"action": "ack"})
    assert gate.verified(signed(order)) == order
    others = [signed(Order("1", "s", "m")), signed(Order("1", "t", "n"))]
    others += [signed(order, SigningKey.generate()), signed(order).replace(b"ack", b"act")]
    assert not any(map(gate.verified, [*others, msgspec.json.encode(order), b""]))
    assert not gate.admit(order)
    first, second = (Order(name, "s", "n", gate.outbox[0].challenge) for name in "12")
    assert [gate.admit(first), gate.admit(first)] == [True, False]
    monkeypatch.setattr(orders, "CHALLENGE_LASTS_S", -1)
    assert not gate.admit(second)


def test_an_order_is_signed_for_one_run_of_its_own_node_and_expires(bench):
    key = bench.fleet.people.store.public_key[:8]
    for site in "abc":
        bench.state(site, 1, "alarm", command_key=key, command_mark="m")
        Person(bench, name=site).open(f"/buildings/{site}/ack")()
    bench.state("keyless", 1, "alarm")
    assert Person(bench).open("/buildings/keyless/ack")(note="").status == 400
    Person(bench, name="d").inspect("c", "red")

    def reply(order, challenge, site=None):
        payload = msgspec.json.encode(OrderReply(order.id, "again", challenge=challenge))
        topic = f"swaywatch/{site or order.site}/pi/reply"
        return Dispatcher(bench.fleet).take(Delivery(topic, payload, False, 0))

    first = Dispatcher(bench.fleet).due()[0]
    assert first.command is None and reply(first, "run1.x", site="b") is None
    assert reply(first, "run1.x").marks == reply(first, "run1.y").marks == ("m",)
    bench.restart()
    assert reply(first, "run2.x") is None
    bench.now_s += EXPIRES_S + 1
    Dispatcher(bench.fleet).due()
    statuses = [[act.status for act in bench.fleet.acts(site)] for site in "abc"]
    assert statuses == [["lost"], ["expired"], ["pending", "expired"]]
