"""The `people` command."""

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from swaywatch.broker.connection import read_password
from swaywatch.errors import InputError
from swaywatch_dashboard import config as configuration
from swaywatch_dashboard.locating import folder_options
from swaywatch_dashboard.people.rights import EVERY_SITE, ROLES, Role

if TYPE_CHECKING:
    from swaywatch_dashboard.people.accounts import Account, Accounts

_PATH = click.Path(path_type=Path)
_PASSWORD_FILE = click.option(
    "--password-file", type=_PATH, help="Read the password from this file, and do not ask."
)


def _with_accounts(command: Callable[..., None]) -> Callable[..., None]:
    @folder_options
    @functools.wraps(command)
    def opened(folder: Path, **own: Any) -> None:
        from swaywatch_dashboard.people.accounts import Accounts
        from swaywatch_dashboard.people.store import PeopleStore

        with closing(PeopleStore(folder)) as store:
            command(Accounts(store), **own)

    return opened


def _site_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--site", "sites", multiple=True, help="A site's id. Repeat it for more.")
    @click.option("--all-sites", is_flag=True, help="Every site, also those still to come.")
    @functools.wraps(command)
    def checked(sites: tuple[str, ...], all_sites: bool, **own: Any) -> None:
        for site in sites:
            if not configuration.IDENTIFIER.fullmatch(site):
                raise InputError(f"{site!r} is no site's id. Write it as in the node's `site:`.")
        command(sites=[EVERY_SITE] if all_sites else list(sites), **own)

    return checked


@click.group()
def people() -> None:
    """Manage the dashboard's accounts and tokens. A running dashboard follows at once."""


@people.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES, case_sensitive=False), required=True)
@_site_options
@_PASSWORD_FILE
@_with_accounts
def add(
    accounts: "Accounts", name: str, role: Role, sites: list[str], password_file: Path | None
) -> None:
    """Add a person, or give one a role at more sites."""
    roles = dict.fromkeys(_required(sites), role)
    if accounts.find(name) is None:
        accounts.add(name, roles, _password(password_file))
    elif password_file:
        raise InputError(f"{name} has a password. Change it with: swaywatch people password")
    else:
        account = _person(accounts, name)
        accounts.set_roles(account, account.roles | roles)
    click.echo(f"{_described(_find(accounts, name))}  (in {accounts.store.path})")


@people.command()
@click.argument("name")
@_PASSWORD_FILE
@_with_accounts
def password(accounts: "Accounts", name: str, password_file: Path | None) -> None:
    """Change a password, and sign that person out everywhere."""
    accounts.set_password(_person(accounts, name), _password(password_file))
    click.echo("The password is changed.")


@people.command()
@click.argument("name")
@_site_options
@_with_accounts
def token(accounts: "Accounts", name: str, sites: list[str]) -> None:
    """Make a token with which a program can read. It is shown only now."""
    click.echo(accounts.add_token(name, _required(sites)))


@people.command("list")
@_with_accounts
def list_(accounts: "Accounts") -> None:
    """List the people and the tokens."""
    lines = map(_described, accounts.listed())
    click.echo("\n".join(lines) or f"There are no accounts in {accounts.store.path}.")


@people.command()
@click.argument("name")
@_site_options
@_with_accounts
def remove(accounts: "Accounts", name: str, sites: list[str]) -> None:
    """Remove a person or a token, or only their role at some sites."""
    account = _find(accounts, name)
    if set(sites) - account.roles.keys():
        raise InputError(f"That role was not given. {_described(account)}")
    if sites and (left := {at: role for at, role in account.roles.items() if at not in sites}):
        accounts.set_roles(account, left)
        click.echo(_described(_find(accounts, name)))
    else:
        accounts.remove(account)
        click.echo(f"Removed {account.name}. What they recorded stays.")


@people.command()
@_with_accounts
def key(accounts: "Accounts") -> None:
    """Print the public key that a node needs as its `command_key`."""
    click.echo(accounts.store.public_key)


def _required(sites: list[str]) -> list[str]:
    if not sites:
        raise InputError("Say where: give --site for each site, or --all-sites.")
    return sites


def _password(path: Path | None) -> str:
    if path:
        return read_password(path) or ""
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))


def _find(accounts: "Accounts", name: str) -> "Account":
    if (account := accounts.find(name)) is None:
        raise InputError(f"Nobody is named {name}. See: swaywatch people list")
    return account


def _person(accounts: "Accounts", name: str) -> "Account":
    if (account := _find(accounts, name)).password_hash is None:
        raise InputError(f"{account.name} is a token. Remove it, and make another.")
    return account


def _described(account: "Account") -> str:
    parts = [
        f"{role} of {', '.join('every site' if at == EVERY_SITE else at for at in sites)}"
        for role in ROLES
        if (sites := sorted(at for at, held in account.roles.items() if held == role))
    ]
    return f"{account.name}{'' if account.password_hash else ' (token)'}: {'; '.join(parts)}"
