"""`invite` and `enrol`, through a real Mosquitto with the shipped set-up."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from swaywatch import config
from swaywatch.broker import enrolment
from swaywatch.cli import swaywatch
from swaywatch.config import yamltree
from swaywatch.errors import InputError
from swaywatch.mqtt import uploader
from swaywatch.protocol.enrolment import Code
from swaywatch.storage import reading
from swaywatch_dashboard.enrolment.mosquitto import Mosquitto
from swaywatch_dashboard.people.store import PeopleStore
from testkit.broker import TIMEOUT_S, Certificates, refusal, wait_for
from testkit.dashboard import running
from testkit.needs import ROOT
from testkit.running import Home, cli
from testkit.shipped_broker import ShippedBroker


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ShippedBroker(tmp_path_factory.mktemp("fleet")) as broker:
        yield broker


@contextmanager
def inviting(broker, account, *options):
    """The code, and the command, which waits for it to be used."""
    words = [sys.executable, "-m", "swaywatch", "invite", account, "--address", "127.0.0.1"]
    with subprocess.Popen(
        [*words, *map(str, options)],
        env=os.environ | broker.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.terminate()


def enrol(path, text, code=0):
    result = CliRunner().invoke(swaywatch, ["enrol", "-c", path], text, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def can_log_in(broker, code, folder):
    (folder / "secret").write_text(code.secret.hex())
    return refusal(broker.config(username=code.login, password_file=folder / "secret")) is None


@pytest.mark.parametrize("version", ["2.0", "2.1"])
def test_a_code_makes_a_working_node_once_and_leaves_no_secret_about(tmp_path, version):
    path = tmp_path / "pi" / "etc" / "node.yaml"
    with closing(PeopleStore(tmp_path / "dashboard")) as people:
        key = people.public_key
    options = "--reads", "ground", "--state-dir", tmp_path / "dashboard"
    with ShippedBroker(tmp_path, version) as broker:
        with inviting(broker, "a/roof", *options) as (text, server):
            assert broker.accounts()["a/roof"][:2] == ["node", "invited"]
            said = enrol(path, text)
            assert server.wait(TIMEOUT_S) == 0
            said += server.stderr.read()
        node, code = config.load(path), Code.parse(text)
        assert (node.site, node.node, node.command_key) == ("a", "roof", key)
        assert refusal(node.mqtt) is None
        assert broker.accounts() == {"a/roof": ["node", "active", "reads", "ground"]}
        assert not can_log_in(broker, code, tmp_path)
        assert "has been used" in enrol(tmp_path / "second.yaml", text, code=2)
        assert refusal(node.mqtt) is None and not (tmp_path / "second.yaml").exists()
    assert node.mqtt.password_file.stat().st_mode & 0o007 == 0
    said += "".join(p.read_text("latin-1") for p in broker.folder.rglob("*") if p.is_file())
    secrets = node.mqtt.password_file.read_text().strip(), code.secret.hex(), text
    assert not any(secret in said for secret in secrets)


def test_a_replaced_card_has_its_settings_rights_baseline_and_alarm(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(uploader, "FIRST_PATIENCE_S", 20.0)  # a busy machine
    fleet.add("dashboard"), fleet.add("s/n", "--reads", "ground")
    old = Home(tmp_path / "old", mqtt=fleet.node_settings("s/n") | {"keepalive_s": 77})
    old.add_day((45, 1.0), (30, 0.92))
    new = tmp_path / "new" / "node.yaml"
    with running(fleet, tmp_path, login=fleet.login("dashboard")):
        old.cli("run")
        fleet.script("revoke", "s/n")
        with inviting(fleet, "s/n") as (text, _):
            enrol(new, text)
    node, before = config.load(new), config.load(old.path)
    assert (node.sources, node.baseline) == (before.sources, before.baseline)
    assert node.mqtt.keepalive_s == 77 and refusal(node.mqtt) is None
    assert refusal(before.mqtt).code == "login"
    assert fleet.accounts()["s/n"] == ["node", "active", "reads", "ground"]
    now, then = (reading.overview(one.state_dir).saved.latest.state() for one in (node, before))
    assert (now.state, now.baseline) == ("alarm", then.baseline)

    # With the dashboard away, a new card is not left to start empty.
    shutil.rmtree(new.parent)
    with inviting(fleet, "s/n") as (text, _):
        monkeypatch.setattr("swaywatch.runtime.offsite.ANSWER_WITHIN_S", 1.0)
        assert "--from-dashboard" in enrol(new, text, code=2)
    with pytest.raises(InputError, match="sources"):
        config.load(new)
    with running(fleet, tmp_path, login=fleet.login("dashboard")):
        cli("restore", "--from-dashboard", "-c", new)
    assert config.load(new).sources == before.sources


def test_mistakes_do_not_use_a_code_up(fleet, tmp_path):
    home = Home(tmp_path / "other", site="elsewhere")
    home.add_day((1, 1.0)), home.cli("run")
    before = home.path.read_text()
    with inviting(fleet, "b/ground") as (text, _), ShippedBroker(tmp_path) as another:
        code = Code.parse(text)
        assert "elsewhere" in enrol(home.path, text, code=2)
        assert home.path.read_text() == before

        astray = replace(code, address=f"127.0.0.1:{another.port}")
        assert "not the server" in enrol(tmp_path / "node.yaml", astray.text, code=2)
        assert code.login not in another.log and "not authorised" not in another.log
        assert text not in cli("enrol", "-c", tmp_path / "node.yaml", text, code=2).output

        shutil.copy(ROOT / "deploy/examples/ground.yaml", tmp_path / "node.yaml")
        enrol(tmp_path / "node.yaml", f' "{text.upper()}"\r\n')
    assert (tmp_path / "node.yaml").read_text().startswith("# A forwarder")
    node = config.load(tmp_path / "node.yaml")
    assert (node.site, node.sources[0]["type"], refusal(node.mqtt)) == ("b", "adxl355", None)


def test_a_certificate_from_a_public_authority_needs_no_ca_file(tmp_path, monkeypatch):
    broker, public = ShippedBroker(tmp_path), Certificates(tmp_path)
    monkeypatch.setenv("MOSQUITTO_DIR", str(broker.folder))
    assert Mosquitto().host() == "broker.example.org"
    for path, name in zip(public.issue("broker"), ("broker.crt", "broker.key"), strict=True):
        shutil.copyfile(path, broker.folder / "swaywatch" / name)
    monkeypatch.setenv("SSL_CERT_FILE", str(public.ca))
    with broker, inviting(broker, "a/roof") as (text, _):
        enrol(tmp_path / "node.yaml", text)
        mqtt = config.load(tmp_path / "node.yaml").mqtt
        assert (mqtt.ca_file, refusal(mqtt)) == (None, None)


def test_a_code_reaches_nothing_but_its_own_enrolment(fleet, tmp_path):
    with inviting(fleet, "c/roof") as (text, _):
        code = Code.parse(text)
        fleet.login(code.login)["password_file"].write_text(code.secret.hex())
        wait_for(lambda: can_log_in(fleet, code, tmp_path))
        with fleet.writer(code.login) as accepted:
            others = "swaywatch/c/roof/state", f"swaywatch/{code.login}/state"
            assert not any(map(accepted, (*others, "swaywatch-enrol/enrol.1/request")))
            for bad in ('{"password": "a\\nb:c"}', "[" * 3000, "x"):
                assert accepted(f"swaywatch-enrol/{code.login}/request", bad)
        assert enrolment.EnrolmentClient(code, tmp_path).ask().node == "roof"
        assert fleet.accounts()["c/roof"][1] == "invited"
        fleet.script("revoke", "c/roof")
        wait_for(lambda: not can_log_in(fleet, code, tmp_path))


def test_a_code_expires_and_a_later_one_ends_it(fleet, tmp_path):
    with inviting(fleet, "d/roof") as (first, _):
        with inviting(fleet, "d/roof", "--hours", 0.0005) as (second, server):
            assert server.wait(TIMEOUT_S) == 2
        for text in (first, second):
            assert "expired" in enrol(tmp_path / "node.yaml", text, code=2)
    assert "d/roof" not in fleet.accounts()


@pytest.mark.parametrize(
    "words", ["a", "a/+", "a/b --reads #", "a/b --address a@b", "a/b --command-key x", "--hours 1"]
)
def test_a_bad_invitation_changes_nothing(fleet, monkeypatch, words):
    for name, value in fleet.environment.items():
        monkeypatch.setenv(name, value)
    before = fleet.accounts()
    cli("invite", *words.split(), code=2)
    assert fleet.accounts() == before


@given(st.binary(min_size=32, max_size=32), st.integers(0, 77), st.sampled_from("a7.-/ "))
def test_a_mistyped_code_is_never_taken_for_another(body, place, letter):
    code = Code("example.org:8883", body[:16], body[16:])
    assert Code.parse(code.text.replace("-", " ")) == code
    try:
        assert Code.parse(code.text[:place] + letter + code.text[place + 1 :]) == code
    except InputError as error:
        assert code.text[-8:] not in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "site: x # old\nmqtt:\n  url: a\n\n  protocol: 5\n# Ours\nsources: [1]",
        "{site: x, sources: [1], mqtt: {url: a}}",
        "\ufeffsite: x\r\nsources:\r\n- 1\r\n",
        "---\n  sources: [1]\n  site: x\n...\n",
    ],
)
def test_settings_are_replaced_however_the_file_is_laid_out(text):
    settings = {"site": "010", "mqtt": {"url": "b"}}
    edited = yamltree.replaced(text.encode(), settings, "node.yaml")
    assert yamltree.parse(edited, "node.yaml") == settings | {"sources": [1]}
