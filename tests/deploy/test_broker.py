"""The shipped configuration, ACL and script, on a real Mosquitto."""

import shutil
import ssl
import uuid

import pytest
from paho.mqtt.publish import multiple

from swaywatch.broker import connection
from swaywatch.broker.link import Link, LinkError
from swaywatch.broker.subscription import READERS_ECHO
from swaywatch.mqtt import homeassistant
from swaywatch.sources import raw
from testkit.broker import TIMEOUT_S, refusal, wait_for
from testkit.running import Home
from testkit.shipped_broker import LEAVES, ShippedBroker


@pytest.fixture(scope="module", params=["2.0", "2.1"])
def fleet(tmp_path_factory, request):
    broker = ShippedBroker(tmp_path_factory.mktemp("fleet"), request.param)
    broker.add("a/roof", "--reads", "floor-2", "--home-assistant")
    for account in ("a/floor-2", "a/floor-3", "b/roof", "dashboard"):
        broker.add(account)
    broker.add("homeassistant", "--home-assistant")
    broker.add("second", "--dashboard")
    with broker:
        yield broker


def discovery_topic(site, node):
    return next(iter(homeassistant.discovery(site, node, version="1")))


def test_a_node_writes_its_own_topics_and_no_others(fleet):
    with fleet.writer("a/roof") as accepted:
        assert all(accepted(f"swaywatch/a/roof/{leaf}") for leaf in LEAVES)
        for other in ("a/floor-2", "b/roof", "a/roof2", "a/roof/a/roof"):
            assert not any(accepted(f"swaywatch/{other}/{leaf}") for leaf in LEAVES)


def test_a_node_announces_only_itself_to_home_assistant_and_only_if_allowed(fleet):
    with fleet.writer("a/roof") as accepted:
        assert accepted(discovery_topic("a", "roof"))
        assert not accepted(discovery_topic("b", "roof"))
    with fleet.writer("b/roof") as accepted:
        assert not accepted(discovery_topic("b", "roof"))


def test_only_a_dashboard_sends_to_a_node_and_reads_its_files(fleet):
    inward, outward = ("command", "download"), ("reply", "upload", "health")
    with (
        fleet.subscribe("#", **fleet.login("a/floor-3")) as node,
        fleet.subscribe("#", **fleet.login("homeassistant")) as reader,
        fleet.subscribe("#", **fleet.login("second")) as dashboard,
    ):
        for account in ("homeassistant", "a/floor-3", "a/roof", "dashboard", "second"):
            with fleet.writer(account) as accepted:
                taken = {
                    leaf for leaf in inward + outward if accepted(f"swaywatch/a/floor-3/{leaf}")
                }
            allowed = {"dashboard": inward, "second": inward, "a/floor-3": outward}
            assert taken == set(allowed.get(account, ()))
        wait_for(lambda: len(node.texts("download")) == 2)
        wait_for(lambda: reader.texts("health") and dashboard.texts("health"))
    for heard, leaves in ((node, inward), (reader, ["health"]), (dashboard, outward)):
        assert {message.topic.split("/")[-1] for message in heard.received} == set(leaves)


@pytest.mark.parametrize(("command", "listed"), [("revoke", "revoked"), ("remove", None)])
def test_an_account_that_is_ended_is_cut_off_at_once(fleet, command, listed):
    fleet.add("c/roof", "--reads", "ground")
    login = fleet.config(**fleet.login("c/roof"))
    wait_for(lambda: refusal(login) is None)
    assert fleet.accounts()["c/roof"] == ["node", "active", "reads", "ground"]
    stolen, other = Link(login, "stolen"), Link(fleet.config(**fleet.login("b/roof")), "other")
    stolen.open(), other.open()
    fleet.script(command, "c/roof")
    with pytest.raises(LinkError):
        wait_for(lambda: stolen.turn(0.1) is None)
    assert refusal(login).code == "login"
    assert fleet.accounts().get("c/roof", [None, None])[1] == listed
    if command == "revoke":
        # A certificate needs no password. This one stands in for it.
        passwords = fleet.folder / "swaywatch" / "passwords"
        line = next(each for each in passwords.read_text().splitlines() if "b/roof:" in each)
        passwords.write_text(f"{passwords.read_text()}{line.replace('b/', 'c/', 1)}\n")
        shutil.copy(fleet.login("b/roof")["password_file"], login.password_file)
        fleet.script("upgrade")
        wait_for(lambda: refusal(login) is None)
        with fleet.writer("c/roof") as accepted:
            assert not accepted("swaywatch/c/roof/alert")
    other.publish("swaywatch/b/roof/echo", b"x", "tag")
    assert wait_for(lambda: other.turn(0.1)[0])[0].refusal is None
    stolen.close(), other.close()


@pytest.mark.parametrize("account", ["dashboard", "homeassistant"])
def test_a_reader_speaks_for_no_node(fleet, account):
    with fleet.writer(account) as accepted:
        for node in ("a/roof", account, f"{account}/{account}"):
            assert not any(accepted(f"swaywatch/{node}/{leaf}") for leaf in LEAVES)


def test_each_account_reads_only_what_it_needs(fleet):
    with (
        fleet.subscribe("#", **fleet.login("a/roof")) as judge,
        fleet.subscribe("#", **fleet.login("dashboard")) as dashboard,
        fleet.subscribe("#", **fleet.login("homeassistant")) as assistant,
    ):
        for account in ("a/floor-3", "a/floor-2"):
            with fleet.writer(account) as accepted:
                assert all(accepted(f"swaywatch/{account}/{leaf}") for leaf in LEAVES)
        with fleet.writer("a/roof") as accepted:
            assert accepted(discovery_topic("a", "roof"))
            assert accepted("swaywatch/a/roof/alert", "last")
        wait_for(lambda: judge.texts("alert") and assistant.texts("config"))
        wait_for(lambda: "last" in dashboard.texts("alert"))
    assert [message.topic for message in judge.received] == [
        "swaywatch/a/floor-2/raw",
        "swaywatch/a/roof/alert",
    ]
    assert {message.topic.split("/")[-1] for message in dashboard.received} == set(LEAVES) - {"raw"}


def test_a_will_cannot_speak_for_another_node(fleet):
    with fleet.subscribe(**fleet.login("dashboard")) as heard:
        for node in ("a/floor-3", "b/roof"):
            mqtt = fleet.config(**fleet.login("b/roof"))
            client = connection.build_client(mqtt, uuid.uuid4().hex)
            client.will_set(f"swaywatch/{node}/status", f"will of {node}", qos=1)
            client.connect(mqtt.host, mqtt.port)
            wait_for(lambda c=client: c.loop(0.1) or c.is_connected())
            client.socket().close()
        heard.wait(lambda: "will of b/roof" in heard.texts("status"))
    assert "will of a/floor-3" not in heard.texts("status")


def test_connecting_needs_the_accounts_password_on_both_ports(fleet):
    wrong = fleet.login("a/roof") | {"username": "b/roof"}
    for way in ({}, {"url": f"mqtt://127.0.0.1:{fleet.plain_port}", "ca_file": None}):
        assert refusal(fleet.config(**way, **fleet.login("a/roof"))) is None
        assert refusal(fleet.config(**way, **wrong)).code == "login"
        assert refusal(fleet.config(**way)).code == "login"


def test_the_certificate_passes_the_strict_check_of_python_3_13(fleet):
    context = ssl.create_default_context(cafile=fleet.config().ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        ssl.create_connection(("127.0.0.1", fleet.port)) as plain,
        context.wrap_socket(plain, server_hostname="broker.example.org") as secured,
    ):
        assert ("IP Address", "192.0.2.1") in secured.getpeercert()["subjectAltName"]


def test_the_largest_block_of_samples_fits(fleet):
    with fleet.writer("a/floor-2") as accepted:
        assert accepted("swaywatch/a/floor-2/raw", bytes(raw.MAX_BYTES))


def test_a_real_node_delivers_under_its_account(fleet, tmp_path):
    mqtt = fleet.node_settings("a/roof") | {"home_assistant": True}
    home = Home(tmp_path, site="a", node="roof", mqtt=mqtt)
    home.add_day((3, 1.0))
    with fleet.subscribe("#", **fleet.login("homeassistant")) as heard:
        with home.running() as node:
            node.join(TIMEOUT_S)
        heard.wait(lambda: len(heard.json("state", "history")) >= 3 and heard.texts("config"))
    assert home.status()["waiting"] == 0
    assert not heard.json("state")[-1]["problems"]
    with fleet.subscribe("unused", **fleet.login("a/roof")) as cleaner:
        for topic in {message.topic for message in heard.received}:
            wait_for(cleaner.client.publish(topic, b"", qos=1, retain=True).is_published)


def test_an_alert_behind_a_days_states_outlasts_a_restart_of_the_broker(tmp_path):
    broker = ShippedBroker(tmp_path)
    broker.add("a/roof"), broker.add("dashboard")
    password = broker.login("a/roof")["password_file"].read_text().strip()
    messages = [("swaywatch/a/roof/state", "x", 1)] * 1440 + [("swaywatch/a/roof/alert", "!", 1)]
    with broker, broker.subscribe(persistent=True, **broker.login("dashboard")) as heard:
        heard.leave()
        login = {"username": "a/roof", "password": password}
        multiple(messages, "127.0.0.1", broker.plain_port, auth=login)
        broker.restart()
        heard.come_back()
        heard.wait(lambda: heard.texts("alert"))
    assert len(heard.texts("state")) == 1440


def test_accounts_change_without_a_restart_and_outlast_a_second_setup(tmp_path):
    broker = ShippedBroker(tmp_path)
    broker.add("a/roof", "--home-assistant"), broker.add("a/roof-2", "--home-assistant")
    authority = broker.config().ca_file.read_text()
    broker.script("setup", "another.example.org")
    assert broker.config().ca_file.read_text() == authority
    with broker:
        assert broker.script("add", "a/roof-2", "--keep-password") == ""
        broker.script("remove", "a/roof")
        wait_for(lambda: refusal(broker.config(**broker.login("a/roof"))))
        with broker.writer("a/roof-2") as accepted:
            assert accepted("swaywatch/a/roof-2/state")
            assert not accepted(discovery_topic("a", "roof-2"))


@pytest.mark.parametrize("version", ["2.0", "2.1"])
def test_an_upgrade_gives_an_enrolled_fleet_its_rights_and_keeps_the_rest(tmp_path, version):
    broker = ShippedBroker(tmp_path, version)
    for account in ("a/roof", "a/floor-2", "dashboard"):
        broker.add(account)
    own = "# Ours\nuser a/roof\ntopic read swaywatch/a/floor-2/raw\ntopic write lamp\n"
    broker.enrol_as_first_released(f"{own}\npattern write extra/%u")
    acl = broker.folder / "swaywatch" / "acl"
    before = acl.read_text()
    with broker:
        with broker.writer("a/floor-2") as accepted:
            assert accepted("swaywatch/a/floor-2/alert") == (version == "2.0")
        broker.script("upgrade")
        with broker.writer("a/floor-2") as accepted:
            wait_for(lambda: accepted("swaywatch/a/floor-2/echo"))
            assert accepted("swaywatch/a/floor-2/alert")
            assert accepted("extra/a/floor-2")
            for leaf in ("health", "reply", "upload"):
                assert accepted(f"swaywatch/a/floor-2/{leaf}")
            assert not accepted("lamp")
        with broker.writer("a/roof") as accepted:
            assert accepted("lamp")
            assert accepted("swaywatch/a/floor-2/receipt")
            assert not accepted("swaywatch/a/floor-2/echo")
        with broker.writer("dashboard") as accepted:
            assert accepted(READERS_ECHO)
            assert accepted("swaywatch/a/roof/command") and accepted("swaywatch/a/roof/download")
    upgraded = acl.read_text()
    assert upgraded.startswith(before)
    broker.script("upgrade")
    assert acl.read_text() == upgraded


@pytest.mark.parametrize(
    "arguments",
    [
        ("add", "a/+"),
        ("add", "a/b/c"),
        ("add", "a/b\ntopic readwrite #"),
        ("add", "--home-assistant"),
        ("add", "a/b", "--reads", "#"),
        ("add", "a/b", "--reads"),
        ("add", "dashboard", "--reads", "b"),
        ("add", "a/b", "--dashboard"),
        ("remove", "nobody"),
        ("revoke", "a/nobody"),
        ("setup", "mqtts://host:8883"),
    ],
)
def test_the_script_refuses_a_bad_name_and_changes_nothing(fleet, arguments):
    def files():
        return {path: path.read_bytes() for path in (fleet.folder / "swaywatch").iterdir()}

    before = files()
    assert fleet.script(*arguments, code=2).startswith("Error: ")
    assert files() == before
