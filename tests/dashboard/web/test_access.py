import signal
import socket
import ssl
import threading
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
from click.testing import CliRunner

from swaywatch.cli import swaywatch
from swaywatch.errors import InputError
from swaywatch_dashboard import cli
from swaywatch_dashboard.config import WebConfig
from swaywatch_dashboard.web.access import read_password
from testkit.broker import Broker, Certificates, wait_for
from testkit.dashboard import command, publish, running
from testkit.fleet import state

RIGHT = {"Authorization": "Basic YW55OmNvcnJlY3QgaG9yc2U="}  # any:correct horse


def get(url, headers=None, data=None):
    try:
        with build_opener(ProxyHandler({})).open(Request(url, data, headers or {})) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, ""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "stop_on_signal", threading.Event)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def refusal(text):
        (tmp_path / "dashboard.yaml").write_text(text)
        result = CliRunner().invoke(swaywatch, ["dashboard", "-c", tmp_path / "dashboard.yaml"])
        assert result.exit_code == 2, result.output
        return result.output

    return refusal


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("web: {host: 0.0.0.0}", "needs a password"),
        ("web: {host: ''}", "needs a password"),
        ("web: {url: 'https://example.org'}", "needs a password"),
        ("web: {password_file: short}", "too short"),
        ("web: {password_file: absent}", "absent"),
        ("web: {prot: 80}", "prot"),
        ("web: {port: 0, cert_file: short, key_file: short}", "PEM"),
        ("sites: {Tower A: {}}", "no site's id"),
        ("web: {port: 0}\nnotify: [nonsense]", "notify[0]"),
    ],
)
def test_bad_configuration_exits_2_with_the_fix(refusal, broker, tmp_path, text, says):
    (tmp_path / "short").write_text("abc\n")
    assert says in refusal(f"mqtt: {{url: '{broker.url}'}}\n{text}")


@pytest.mark.parametrize("exposed", [{"host": "192.0.2.1"}, {"url": "http://example.org"}])
def test_password_travels_unencrypted_only_when_allowed(tmp_path, exposed):
    (path := tmp_path / "password").write_text("correct horse\n")
    with pytest.raises(InputError, match="unencrypted"):
        read_password(WebConfig(password_file=path, **exposed), tmp_path)
    for allowed in ({"allow_cleartext_password": True, **exposed}, {"url": "https://example.org"}):
        web = WebConfig(password_file=path, **allowed)
        assert read_password(web, tmp_path) == b"correct horse"


def test_missing_broker_or_busy_port_exits_2(refusal, broker):
    assert "--broker" in refusal("web: {port: 0}")
    assert "--port" in refusal(f"mqtt: {{url: '{broker.url}'}}\nweb: {{port: {broker.port}}}")


def test_password_guards_every_address_and_guessing_is_slowed(broker, tmp_path):
    (tmp_path / "password").write_text("correct horse\n")
    with running(
        broker, tmp_path, web=WebConfig(port=0, password_file=tmp_path / "password")
    ) as served:
        publish(broker, [state("a", 1)])
        wait_for(lambda: served.fleet.sites)
        for path in ("", "system", "revision", "fleet.csv", "buildings/a/history.csv"):
            assert get(served.url + path)[0] == 401
            assert get(served.url + path, RIGHT)[0] == 200
        assert get(served.url + "health") == (200, "ok")
        answers = {get(served.url, {"Authorization": "Basic é"})[0] for _ in range(25)}
        assert answers == {401, 429}


def test_other_sites_can_neither_read_nor_close(broker, tmp_path):
    with running(broker, tmp_path) as served:
        publish(broker, [state("a", 1, "alarm"), state("a", 1, "learning", stream="new")])
        wait_for(lambda: any(node.carried for node in served.fleet.statuses("a")))
        assert get(served.url, {"Host": "elsewhere.example"})[0] == 403
        close, own = served.url + "buildings/a/close", {"Origin": served.url.rstrip("/")}
        for headers in (
            {},
            {"Origin": "http://elsewhere.example"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert get(close, headers, b"who=x&why=y")[0] == 403
        assert get(close, own, b"who=+&why=y")[0] == 400
        assert served.fleet.statuses("a")[0].carried


def test_pages_are_served_over_https_with_a_certificate(broker, tmp_path):
    authority = Certificates(tmp_path)
    certificate, key = authority.issue("dashboard")
    trusting = HTTPSHandler(context=ssl.create_default_context(cafile=authority.ca))
    with running(
        broker, tmp_path, web=WebConfig(port=0, cert_file=certificate, key_file=key)
    ) as served:
        assert served.url.startswith("https://")
        assert build_opener(ProxyHandler({}), trusting).open(served.url + "health").read() == b"ok"


def test_systemd_hears_that_it_is_ready_and_alive(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    monkeypatch.setenv("WATCHDOG_USEC", "1000000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(60)
        with running(broker, tmp_path):
            assert b"READY=1" in systemd.recv(4096)
            wait_for(lambda: b"WATCHDOG=1" in systemd.recv(4096))


def test_command_with_a_configuration_file_uses_tls_and_ends_on_sigterm(tmp_path):
    authority = Certificates(tmp_path)
    with Broker(tmp_path, tls=(authority.ca, *authority.issue("broker"))) as broker:
        (tmp_path / "dashboard.yaml").write_text(
            f"mqtt: {{url: '{broker.url}', ca_file: {authority.ca.relative_to(tmp_path)}}}\n"
            "state_dir: kept\nweb: {port: 0}\nsites: {a: {name: Tower A}}"
        )
        publish(broker, [state("a", 1, "alarm")])
        with command("dashboard", "-c", tmp_path / "dashboard.yaml") as (process, url):
            wait_for(lambda: "Inspect Tower A first" in get(url)[1])
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
    assert (tmp_path / "kept" / "history.sqlite").exists()
