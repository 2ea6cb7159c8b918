"""Named accounts for people, and tokens for programs."""

import hashlib
import secrets
import time
import unicodedata
from functools import cache

import msgspec
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from msgspec import Struct, structs

from swaywatch.errors import InputError
from swaywatch_dashboard.people.rights import Role, Visitor
from swaywatch_dashboard.people.store import PeopleStore

MIN_PASSWORD_LENGTH = 8
MAX_NAME_LENGTH = 80
SESSION_S = 7 * 86_400
TOKEN_PREFIX = "swaywatch_"
HASHER = PasswordHasher()


class Account(Struct, frozen=True, forbid_unknown_fields=True):
    """A token has no `password_hash`. A session lasts only while the `stamp` stays."""

    name: str
    roles: dict[str, Role]
    password_hash: str | None
    stamp: str

    @property
    def visitor(self) -> Visitor:
        return Visitor(self.name, self.roles)


_decode = msgspec.json.Decoder(Account).decode


class Accounts:
    """Nothing is cached, so a removal takes effect with the next request."""

    def __init__(self, store: PeopleStore) -> None:
        self.store = store

    @property
    def exist(self) -> bool:
        return bool(self.store.read("SELECT 1 FROM accounts LIMIT 1"))

    def listed(self) -> list[Account]:
        rows = self.store.read("SELECT body FROM accounts ORDER BY name")
        return [_decode(body) for (body,) in rows]

    def find(self, name: str) -> Account | None:
        return self._one("name", _folded(name))

    def add(self, name: str, roles: dict[str, Role], password: str) -> None:
        self._insert(name, roles, _hashed(password), None)

    def add_token(self, name: str, sites: list[str]) -> str:
        """It is long and random, so a fast hash is enough."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        self._insert(name, dict.fromkeys(sites, "viewer"), None, _digest(token))
        return token

    def set_roles(self, account: Account, roles: dict[str, Role]) -> None:
        self._update(structs.replace(account, roles=roles))

    def set_password(self, account: Account, password: str) -> None:
        stamp = secrets.token_hex(16)
        self._update(structs.replace(account, password_hash=_hashed(password), stamp=stamp))

    def remove(self, account: Account) -> None:
        with self.store.writing() as db:
            db.execute("DELETE FROM accounts WHERE name = ?", (_folded(account.name),))

    def with_token(self, token: str) -> Account | None:
        return self._one("token", _digest(token))

    def with_password(self, name: str, password: str) -> Account | None:
        """It takes as long for an unknown name, so that names cannot be found by timing."""
        account = self.find(name)
        try:
            HASHER.verify((account and account.password_hash) or _decoy(), _normal(password))
        except VerificationError:
            return None
        return account

    def has_ended(self, session_id: str) -> bool:
        return bool(self.store.read("SELECT 1 FROM ended_sessions WHERE id = ?", session_id))

    def end(self, session_id: str) -> None:
        """Only endings are stored, so that people can sign in with the disk full."""
        with self.store.writing() as db:
            db.execute("DELETE FROM ended_sessions WHERE ended_s < ?", (time.time() - SESSION_S,))
            db.execute("REPLACE INTO ended_sessions VALUES (?, ?)", (session_id, time.time()))

    def _one(self, column: str, value: str) -> Account | None:
        rows = self.store.read(f"SELECT body FROM accounts WHERE {column} = ?", value)
        return _decode(rows[0][0]) if rows else None

    def _insert(
        self, name: str, roles: dict[str, Role], password_hash: str | None, token: str | None
    ) -> None:
        name = " ".join(name.split())
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise InputError(f"A name has 1 to {MAX_NAME_LENGTH} printable characters.")
        if self.find(name):
            raise InputError(f"There is already an account or a token named {name}.")
        body = msgspec.json.encode(Account(name, roles, password_hash, secrets.token_hex(16)))
        with self.store.writing() as db:
            db.execute("INSERT INTO accounts VALUES (?, ?, ?)", (_folded(name), token, body))

    def _update(self, account: Account) -> None:
        with self.store.writing() as db:
            values = msgspec.json.encode(account), _folded(account.name)
            db.execute("UPDATE accounts SET body = ? WHERE name = ?", values)


def _normal(text: str) -> str:
    """Keyboards differ in how they encode one accented letter."""
    return unicodedata.normalize("NFKC", text)


def _folded(name: str) -> str:
    """A phone adds a capital and a space."""
    return " ".join(_normal(name).casefold().split())


def _hashed(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(
            f"The password is too short. Use {MIN_PASSWORD_LENGTH} characters or more."
        )
    return HASHER.hash(_normal(password))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    return HASHER.hash(secrets.token_hex())
