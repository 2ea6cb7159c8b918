"""One notice, one address or one limit never holds back another alarm."""

import logging
import random
import threading
from contextlib import closing

import apprise
import pytest

from swaywatch.errors import InputError
from swaywatch_dashboard.config import SiteConfig
from swaywatch_dashboard.notify import outbox, services
from swaywatch_dashboard.notify.sender import Sender
from testkit.broker import free_port, wait_for
from testkit.recipients import MailServer, Ntfy

LONG = "The natural frequencies fell, and have stayed low. " * 8
GOOD, GONE = "good@example.org", "gone@example.org"


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """The bench's clock stands still, so Apprise's own pauses between requests are left out."""
    monkeypatch.setattr(apprise.URLBase, "throttle", lambda *_, **__: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def start(bench, *urls, **settings):
    bench.restart(notify=urls, silent_after_s=1e6, **settings)


def raise_alarms(bench, count, reason=LONG):
    for number in range(count):
        bench.alert(f"s{number}", 1, reason=f"{reason}Mark-{number}.")
    return [f"Mark-{number}." for number in range(count)]


def failures(bench):
    recipients = bench.fleet.outbox.recipients.values()
    return [each.failure.code if each.failing else None for each in recipients]


def system_page(bench):
    return bench.get("/system").text


@pytest.mark.parametrize(
    "reason", [LONG, "建物の固有振動数が下がりました。" * 30], ids=["ascii", "cjk"]
)
def test_burst_of_alarms_stays_under_ntfys_size(bench, reason):
    with closing(Ntfy(lambda: bench.now_s)) as ntfy:
        start(bench, ntfy.url())
        marks = raise_alarms(bench, 12, reason)
        bench.wait(5)
    assert [ntfy.text().count(mark) for mark in marks] == [1] * 12
    assert ntfy.too_large == 0


def test_ntfys_rate_limit_is_waited_out_with_full_digests(bench):
    with closing(Ntfy(lambda: bench.now_s)) as ntfy:
        start(bench, ntfy.url())
        marks = raise_alarms(bench, 520)
        bench.wait(120, step_s=1)
    assert [ntfy.text().count(mark) for mark in marks] == [1] * 520
    assert ntfy.refused > 0
    assert len(ntfy.received) <= 80


@pytest.mark.parametrize("status", [413, 400, 500])
def test_webhook_with_an_unstated_size_limit_gets_every_alarm_whole(bench, receiver, status):
    receiver.answer = lambda data: status if len(data) > 1300 else 200
    start(bench, receiver.url())
    marks = raise_alarms(bench, 30)
    bench.wait(1)
    assert [receiver.text().count(mark) for mark in marks] == [1] * 30


@pytest.mark.parametrize(("status", "within_s"), [(413, 1), (500, 90)])
def test_alarm_that_is_too_long_by_itself_arrives_in_brief(bench, receiver, status, within_s):
    receiver.answer = lambda data: status if len(data) > 300 else 200
    start(bench, receiver.url())
    raise_alarms(bench, 1)
    bench.wait(within_s, step_s=1)
    assert (receiver.titles(), failures(bench)) == (["Alarm: s0"], [None])


@pytest.mark.parametrize("status", [403, 500])
def test_notice_that_is_always_refused_holds_back_no_other(bench, receiver, status):
    receiver.answer = lambda data: status if b"s0" in data else 200
    start(bench, receiver.url())
    marks = raise_alarms(bench, 12)
    bench.wait(10, step_s=1)
    assert [receiver.text().count(mark) for mark in marks] == [0] + [1] * 11
    bench.wait(600)
    bench.alert("later", 1)
    bench.wait(3, step_s=1)
    assert receiver.titles()[-1] == "Alarm: later"
    assert failures(bench) == [f"http_{status}"]


def test_refused_notice_holds_back_no_alarm_of_its_own_building(bench, receiver):
    receiver.answer = lambda data: 403 if b"Drill" in data else 200
    start(bench, receiver.url())
    bench.alert("a", 1, "normal", cause="drill")
    bench.wait(600)
    bench.alert("a", 2)
    bench.wait(3, step_s=1)
    assert receiver.titles() == ["Alarm: a"]


def test_flaky_webhook_gets_each_alarm_once(bench, receiver):
    chance = random.Random(1)
    receiver.answer = lambda _: chance.choice([200, 200, 500, 503])
    start(bench, receiver.url())
    marks = raise_alarms(bench, 60)
    bench.wait(600, step_s=2)
    assert [receiver.text().count(mark) for mark in marks] == [1] * 60


def test_gravest_alarms_go_first(bench, receiver):
    start(bench, receiver.url())
    bench.alert("drill", 1, "normal", cause="drill")
    for grade in ("slight", "complete"):
        bench.alert(
            grade, 1, earthquake={"grade": grade, "id": "e", "time": "2026-03-01T10:00:00Z"}
        )
    bench.wait(1)
    assert receiver.titles() == ["Alarm: complete", "Alarm: slight", "Drill: drill"]


@pytest.mark.parametrize(
    "query", [f"to={GOOD},{GONE}", f"to={GOOD}&cc={GONE}", f"to={GONE}&bcc={GOOD}"]
)
def test_mailbox_that_is_gone_costs_the_others_nothing(bench, query):
    with closing(MailServer(gone=[GONE])) as mail:
        start(bench, mail.url(query))
        for site in "ab":
            bench.alert(site, 1)
            bench.wait(30)
            bench.restart()
        bench.wait(5)
        assert sorted(failures(bench), key=bool) == [None, "smtp_550"]
        assert GONE in system_page(bench)
        mail.gone.clear()
        bench.wait(60)
    assert mail.titles(GOOD) == mail.titles(GONE) == ["Alarm: a", "Alarm: b"]


def test_taking_a_mailbox_out_of_the_url_repeats_nothing(bench):
    with closing(MailServer(gone=[GONE])) as mail:
        start(bench, mail.url(f"to={GOOD},{GONE}"))
        bench.alert("a", 1)
        bench.wait(5)
        start(bench, mail.url(f"to={GOOD}"))
        bench.wait(5)
    assert mail.titles(GOOD) == ["Alarm: a"]


def test_mail_server_with_a_size_limit_gets_every_alarm(bench):
    with closing(MailServer(data_size_limit=2500)) as mail:
        start(bench, mail.url(f"to={GOOD}"))
        marks = raise_alarms(bench, 12)
        bench.wait(1)
    assert [mail.text(GOOD).count(mark) for mark in marks] == [1] * 12


def test_forbidden_topic_costs_the_others_nothing(bench):
    with closing(Ntfy()) as ntfy:
        ntfy.answer = lambda data: 403 if b"private" in data else 200
        start(bench, ntfy.url("open/private"))
        raise_alarms(bench, 2)
        bench.wait(60)
    assert ntfy.titles("open") == ["Alarm: s0", "Alarm: s1"]
    assert "private" not in system_page(bench), "a topic is a secret"


@pytest.mark.parametrize(
    ("url", "count"),
    [
        ("tgram://123456789:abcdefg_hijklmnop/100/200", 2),
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/#a/#b/#c", 3),
        (f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001/15551230002", 2),
        ("matrix://user:password@127.0.0.1/#a/#b", 2),
        ("json://127.0.0.1/a/b?retry=3", 1),
    ],
)
def test_url_is_split_into_its_addresses(url, count):
    assert len({each.url for each in services.addresses(url, "notify[0]")}) == count


@pytest.fixture
def held(receiver):
    """The webhook answers no request about a building named `slow` until this is set."""
    release = threading.Event()
    receiver.answer = lambda data: 200 if b"slow" not in data or release.wait(60) else 500
    yield release
    release.set()


def test_webhook_that_answers_after_five_seconds_gets_each_alarm_once(bench, receiver, held):
    start(bench, receiver.url())
    bench.alert("slow", 1)
    bench.alert("b", 1)
    threading.Timer(5, held.set).start()
    bench.wait(30)
    assert receiver.titles() == ["Alarm: slow", "Alarm: b"]


def test_webhook_that_never_answers_in_time_still_gets_every_alarm(bench, receiver, held):
    start(bench, receiver.url() + "?rto=0.05")
    for number in range(3):
        bench.alert(f"slow{number}", 1)
    bench.wait(15)
    assert failures(bench) == ["timeout"]
    held.set()
    wait_for(lambda: set(receiver.titles()) == {f"Alarm: slow{number}" for number in range(3)})


def test_requests_that_hang_hold_back_no_other_building_or_address(bench, receiver, held):
    sites = {f"slow{n}": SiteConfig(notify=(receiver.url(f"own{n}"),)) for n in range(20)}
    start(bench, sites=sites | {"b": SiteConfig(notify=(receiver.url("own0"),))})
    sender = Sender(bench.fleet)
    for site in sites:
        bench.alert(site, 1)
    sender.dispatch(outage_spreading=False)
    bench.alert("b", 1)
    bench.now_s += 2
    sender.dispatch(outage_spreading=False)
    wait_for(lambda: receiver.titles("own0") == ["Alarm: b"])
    held.set()
    sender.close()


def test_dead_address_that_fills_the_outbox_costs_the_others_nothing(bench, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_NOTICES", 20)
    receiver.failing.add("dead")
    start(bench, receiver.url(), receiver.url("dead"))
    raise_alarms(bench, 20)
    bench.wait(5)
    bench.alert("s0", 2, "normal", previous="alarm")
    bench.wait(5)
    assert receiver.titles()[-1] == "Alarm ended: s0"


def test_system_page_says_why_and_which_alarm_waits_and_no_secret(bench, receiver, caplog):
    receiver.answer = lambda _: 401
    login = "json://user:hunter2@127.0.0.1"
    urls = (f"{login}:{receiver.port}/token9", f"{login}:{free_port()}/token9")
    start(bench, *urls, sites={"a": SiteConfig("Tower A")})
    bench.alert("a", 1)
    with caplog.at_level(logging.DEBUG, "swaywatch"):
        bench.wait(10)
    assert failures(bench) == ["http_401", "unreachable"]
    page = system_page(bench)
    assert "401" in page
    assert page.count('Alarm: <a href="/buildings/a">Tower A</a>') == 2
    assert not any(secret in page + caplog.text for secret in ("hunter2", "token9"))


@pytest.mark.parametrize(
    "url",
    [
        "nosuch://user:Qhunter2Z@127.0.0.1",
        "mailtos://user:Qhun/ter2Z@",
        "json://user:Qhunter2Z@[::1",
        "user:Qhunter2Z@127.0.0.1",
    ],
)
def test_malformed_url_is_refused_with_no_letter_of_its_password(bench, caplog, capfd, url):
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError, match=r"notify\[0\]") as refusal:
        start(bench, url)
    assert not set("QZ") & set(str(refusal.value) + caplog.text + "".join(capfd.readouterr()))
