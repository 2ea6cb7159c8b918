"""Accounts, tokens, and who may see and do what."""

import base64
import io
import re
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from starlette.routing import Route

from swaywatch_dashboard.config import SiteConfig, WebConfig
from swaywatch_dashboard.people import accounts, acting
from swaywatch_dashboard.people.cli import people
from swaywatch_dashboard.web import access, app
from testkit.fleet import START_S, Bench, assessment, earthquake, health, placard
from testkit.people import PASSWORD, Person, add_account, cheap_hashes
from testkit.uploads import hand_over, saved_record

AFAR = {"host": "city.example"}
FORMS = {
    "inspector": ("inspect", "ack", "close"),
    "administrator": ("rebaseline", "drill", "settings", "retire"),
}


@pytest.fixture(autouse=True)
def _quick():
    with cheap_hashes():
        yield


@pytest.fixture
def manage(bench):
    def manage(*words, code=0, typed=f"{PASSWORD}\n" * 2):
        result = CliRunner().invoke(people, [*words, "--state-dir", str(bench.folder)], typed)
        assert bool(result.exit_code) == bool(code), result.output
        return str(result.exception) if code else result.stdout

    return manage


def cookie(reply):
    return AFAR | {"cookie": reply.headers["set-cookie"].partition(";")[0]}


def test_an_account_works_from_its_making_until_its_removal(bench, manage):
    bench.state("a", 1), bench.state("b", 1)
    manage("add", "Ingénieur 1", "--role", "viewer", "--site", "a")
    assert bench.get("/sign-in", {"name": "Ingénieur 1", "password": "wrong"}).status == 400
    reply = bench.get("/sign-in", {"name": "inge\u0301nieur 1 ", "password": PASSWORD})
    assert "httponly" in reply.headers["set-cookie"]
    signed_in = cookie(reply)

    def statuses():
        paths = ("/buildings/a", "/buildings/b", "/buildings/b/inspect")
        return [bench.get(path, headers=signed_in).status for path in paths]

    assert statuses() == [200, 404, 404]
    manage("add", "Ingénieur 1", "--role", "inspector", "--site", "b")
    assert statuses() == [200, 200, 200]
    assert manage("list") == "Ingénieur 1: viewer of a; inspector of b\n"
    manage("remove", "Ingénieur 1", "--site", "a")
    assert statuses() == [404, 200, 200]
    manage("password", "Ingénieur 1")
    assert statuses() == [401, 401, 401]
    signed_in = cookie(bench.get("/sign-in", {"name": "Ingénieur 1", "password": PASSWORD}))
    manage("remove", "Ingénieur 1")
    manage("add", "Ingénieur 1", "--role", "viewer", "--all-sites")
    assert statuses() == [401, 401, 401]


def test_a_copied_cookie_is_useless_after_signing_out_or_a_week(bench, monkeypatch):
    first, second = Person(bench), Person(bench, "viewer")
    first.get("/sign-out", {"": ""})
    assert [bench.get("/", headers=AFAR | one.headers).status for one in (first, second)] == [
        401,
        200,
    ]
    monkeypatch.setattr(access, "SESSION_S", -1)
    assert bench.get("/", headers=AFAR | second.headers).status == 401


def test_a_token_reads_its_sites_and_changes_nothing(bench, manage):
    bench.state("a", 1), bench.state("b", 1)
    token = manage("token", "gis", "--site", "a").strip()
    bearer = {"authorization": f"Bearer {token}"}
    paths = ("/buildings/a/log.csv", "/buildings/b/log.csv", "/buildings/a/close")
    assert [bench.get(path, headers=bearer).status for path in paths] == [200, 404, 403]
    assert bench.get("/sign-in", {"name": "gis", "password": token}).status == 400
    manage("add", "gis", "--role", "administrator", "--all-sites", code=2)
    kept = b"".join(path.read_bytes() for path in bench.folder.glob("people.sqlite*"))
    assert token.encode() not in kept
    assert bench.fleet.people.store.path.stat().st_mode & 0o077 == 0
    manage("remove", "gis")
    assert bench.get("/", headers=bearer).status == 401  # also on loopback


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (("add", "x", "--role", "viewer"), "--all-sites"),
        (("add", "x", "--role", "viewer", "--site", "Tower A"), "no site's id"),
        (("add", " ", "--role", "viewer", "--all-sites"), "1 to 80"),
        (("remove", "x"), "Nobody"),
    ],
)
def test_bad_input_names_its_cause(manage, words, says):
    assert says in manage(*words, code=2)


def test_passwords_are_long_and_hashed_with_argon2(bench, manage):
    assert "short" in manage("add", "x", "--role", "viewer", "--all-sites", code=2, typed="a\na\n")
    manage("add", "x", "--role", "viewer", "--all-sites")
    assert accounts.Accounts(bench.fleet.people.store).find("x").password_hash[:9] == "$argon2id"


def test_each_form_takes_its_role_at_that_site(bench):
    bench.state("a", 1, "alarm")
    roles = {"viewer": 0, "inspector": 1, "administrator": 2}
    for role, rank in roles.items():
        person = Person(bench, role, "a")
        for needed, actions in FORMS.items():
            for action in actions:
                for form in (None, {"x": ""}):
                    refused = person.get(f"/buildings/a/{action}", form).status == 403
                    assert refused == (rank < roles[needed]), (role, action)


@pytest.mark.parametrize("shared", [None, b"open sesame"])
def test_the_shared_password_and_loopback_keep_their_rights_and_gain_none(bench, shared):
    bench.state("a", 1, "alarm")
    add_account(bench.fleet, "x", "administrator")
    bench.password = shared
    ways = [{}]
    if shared:
        assert bench.get("/").status == 401
        ways = [cookie(bench.get("/sign-in", {"name": "", "password": shared}))]
        ways.append({"authorization": "Basic " + base64.b64encode(b"x:" + shared).decode()})
    for headers in ways:
        assert bench.get("/buildings/a", headers=headers).status == 200
        for action in (*FORMS["inspector"], *FORMS["administrator"]):
            reply = bench.get(f"/buildings/a/{action}", {"placard": "green"}, headers)
            assert (reply.status == 403) == (action not in ("close", "retire"))
    bench.password = b"another password"
    assert [bench.get("/", headers=headers).status for headers in ways] == [401] * len(ways)


def test_a_dashboard_that_others_reach_is_never_open(bench, manage):
    manage("add", "x", "--role", "viewer", "--all-sites")
    assert bench.get("/", headers={"x-forwarded-for": "192.0.2.1"}).status == 401
    bench.restart(web=WebConfig(url="https://city.example"))
    assert access.read_password(bench.fleet.config.web, bench.folder) is None
    reply = bench.get("/buildings/a?node=pi", headers={"accept": "text/html"})
    assert reply.headers["location"] == "/sign-in?next=%2Fbuildings%2Fa%3Fnode%3Dpi"
    login = {"name": "x", "password": PASSWORD}
    for wanted, given in (("/a?b=c", "/a?b=c"), ("//b.example", "/"), ("/%5Cb.example", "/")):
        reply = bench.get(f"/sign-in?next={wanted}", login)
        assert reply.headers["location"] == given and "secure" in reply.headers["set-cookie"]
    manage("remove", "x")
    assert bench.get("/").status == 403


def test_another_site_s_page_cannot_send_a_form(bench):
    bench.state("a", 1)
    headers = Person(bench).headers | {"sec-fetch-site": "cross-site"}
    for path in ("/buildings/a/inspect", "/sign-out", "/sign-in"):
        assert bench.get(path, {"placard": "red"}, headers).status == 403


def everything_in(reply):
    text = f"{reply.headers} {reply.body.decode(errors='replace')}"
    if zipfile.is_zipfile(body := io.BytesIO(reply.body)):
        with zipfile.ZipFile(body) as archive:
            text += " ".join(f"{name} {archive.read(name)}" for name in archive.namelist())
    return text


def test_no_address_shows_a_site_to_an_account_without_it(tmp_path):
    """Whoever adds a route is held to this too."""
    places = {"latitude": 41.9, "longitude": 12.5}
    sites = {
        "mine": SiteConfig("Mine", **places),
        "secret": SiteConfig(
            "Secret Hall", "Secret Street", ("json://127.0.0.1:1/secret",), **places
        ),
        "secret-unheard": SiteConfig("Secret Annex", **places),
    }
    bench = Bench(tmp_path, sites=sites)
    event_id = "20260301T095930Z"
    record = Path(saved_record(tmp_path / "events", seconds=30).record)
    for site in ("mine", "secret"):
        bench.send(health(site, bench.now_s))
        for path in (record.with_suffix(".json"), record):
            hand_over(bench.fleet.files, (site, "pi"), path, event_id + path.suffix)
        said = {"reason": f"The words of {site}.", "problems": [f"The problem of {site}."]}
        bench.event(site, 1, id=event_id, assessment=assessment("moderate"))
        bench.alert(site, 1, **said, **earthquake("moderate", START_S, event_id))
        bench.state(site, 1, "alarm", **said, **placard("red", START_S))
        bench.state(site, 5, "alarm", **said)
        bench.deliver(f"swaywatch/{site}/pi/state", b"{")
        bench.status(site, "offline", "retired")
        acting.retire(
            bench.fleet, bench.fleet.sites[site]["retired"], f"Somebody of {site}", "Gone."
        )
        Person(bench, "inspector", site, name=f"Inspector of {site}").inspect(site, "red")
        bench.fleet.people.keep_file(site, f"{site}.jpg", site.encode())
    bench.now_s += 5

    everybody, limited = Person(bench, "viewer"), Person(bench, "administrator", "mine")
    routes = [route for route in app.ROUTES if isinstance(route, Route) and "GET" in route.methods]
    pages = " ".join(everybody.get(route.path).text for route in routes if "{" not in route.path)
    ids = {event_id, "mine.jpg", "secret.jpg", *re.findall(r"/earthquakes/([\w.-]+)", pages)}
    addresses = {
        re.sub(r"\{.*?\}", name, route.path.replace("{site}", site).replace("{node}", "pi"))
        for route in routes
        for site in sites
        for name in ids
    }
    zips = " ".join(everything_in(everybody.get(one)) for one in addresses if "/api/" in one)
    assert "Secret Hall" in pages and re.search(r"secret\S+\.mseed", zips)
    assert all(one.path.startswith("/static") for one in app.ROUTES if not isinstance(one, Route))
    for address in sorted(addresses):
        is_theirs = "/secret" in address
        for query in ("", "?site=secret", "?order=name&show=alarm"):
            reply = limited.get(address + query)
            assert reply.status == 404 if is_theirs else reply.status < 500, address
            assert "secret" not in everything_in(reply).lower(), address
        stranger = bench.get(address, headers=AFAR)
        assert stranger.status == 401 or address in ("/health", "/sign-in"), address
        assert "mine" not in stranger.text.lower()
    bench.close()
