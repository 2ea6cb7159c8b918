"""People with accounts, on a `Bench` or in a browser."""

import html
import re
from contextlib import contextmanager
from unittest.mock import patch

from argon2 import PasswordHasher, profiles

from swaywatch_dashboard.people import accounts
from testkit.broker import wait_for
from testkit.fleet import Bench

PASSWORD = "correct horse"


@contextmanager
def cheap_hashes():
    with patch.object(accounts, "HASHER", PasswordHasher.from_parameters(profiles.CHEAPEST)):
        yield


def add_account(fleet, name, role, *sites):
    with cheap_hashes():
        fleet.people.accounts.add(name, dict.fromkeys(sites or "*", role), PASSWORD)


def filled(page):
    """What a browser would send of the page's inputs and lists, untouched."""
    found = re.findall(r'<input (?!type="radio")[^>]*?name="(.+?)" value="(.*?)"', page)
    found += re.findall(
        r'<select name="([^"]+)"(?:(?!</select>).)*value="([^"]*)" selected', page, re.S
    )
    return {name: html.unescape(value) for name, value in found}


def answered(fleet, site):
    """The latest act on the dashboard, once its node has replied."""
    act = next(each for each in fleet.acts(site) if each.place == "dashboard")
    wait_for(lambda: act.id not in fleet.people.pending, what="the node's reply")
    return next(each for each in fleet.acts(site) if each.id == act.id)


class Served:
    """A running dashboard's pages, asked as a `Bench`'s are."""

    password, get = None, Bench.get

    def __init__(self, fleet):
        self.fleet = fleet


class Person:
    """Has an account, and is signed in."""

    def __init__(self, bench, role="inspector", *sites, name=None):
        self.bench, self.name = bench, name or f"The {role}"
        add_account(bench.fleet, self.name, role, *sites)
        reply = bench.get("/sign-in", {"name": self.name, "password": PASSWORD})
        self.headers = {"cookie": reply.headers["set-cookie"].partition(";")[0]}

    def get(self, address, form=None):
        return self.bench.get(address, form, self.headers)

    def open(self, address):
        """Gives a call that sends the form as it is now, with more fields."""
        page = self.get(address)
        assert page.status == 200, page.text
        return lambda **fields: self.get(address, filled(page.text) | fields)

    def inspect(self, site, placard, **fields):
        reply = self.open(f"/buildings/{site}/inspect")(placard=placard, **fields)
        assert reply.status == 303, reply.text
        return self.bench.fleet.acts(site)[0]


def sign_in(page, url, name):
    page.goto(f"{url}sign-in")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(url)
