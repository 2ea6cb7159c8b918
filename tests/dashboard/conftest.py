import pytest
from playwright.sync_api import expect

from testkit.broker import Broker
from testkit.dashboard import chromium
from testkit.fleet import Bench
from testkit.recipients import Receiver

expect.set_options(timeout=60_000)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path / "dashboard")
    yield bench
    bench.fleet.store.close()


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    receiver = Receiver()
    yield receiver
    receiver.close()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, persistence=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that may not fail, nor ask anything of another host."""
    page, troubles = browser.new_page(), []
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("console", lambda line: "Content Security" in line.text and troubles.append(line))
    page.on("request", lambda it: "//127.0.0.1:" in it.url or troubles.append(it))
    page.on("response", lambda it: it.status < 400 or troubles.append(it))
    yield page
    page.close()
    assert troubles == []
