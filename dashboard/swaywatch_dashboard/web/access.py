"""Who may see the pages, and what a browser may do with them."""

import base64
import hmac
import re
import secrets
import time
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swaywatch.broker import connection
from swaywatch.config import is_loopback
from swaywatch.errors import InputError
from swaywatch_dashboard.config import WebConfig
from swaywatch_dashboard.people.accounts import MIN_PASSWORD_LENGTH, SESSION_S, Accounts
from swaywatch_dashboard.people.rights import NOBODY, UNNAMED, Visitor
from swaywatch_dashboard.people.store import PeopleStore

SITE_IN_PATH = re.compile(r"^/(?:buildings|api/v1/sites)/([^/]+)")
GUESSES_A_MINUTE = 10
MAX_GUESSERS = 10_000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # The back button must not bring back yesterday's `normal`.
    "Cache-Control": "no-store",
}


def read_password(web: WebConfig, state_dir: Path) -> bytes | None:
    """The shared password. With neither it nor an account, only this computer is served."""
    password = connection.read_password(web.password_file)
    if password is None:
        if not (exposure := _exposure(web)):
            return None
        with closing(PeopleStore(state_dir)) as store:
            if not Accounts(store).exist:
                raise InputError(
                    f"Serving {exposure} needs a password. Add an account with `swaywatch people "
                    "add`, or give --web-password-file, or `web.password_file`."
                )
    elif len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(
            f"{web.password_file}: the password is too short. "
            f"Use {MIN_PASSWORD_LENGTH} characters or more."
        )
    public = urlsplit(web.url or "")
    direct = not (is_loopback(web.host) or web.cert_file)
    proxied = public.scheme == "http" and not is_loopback(public.hostname or "")
    if (direct or proxied) and not web.allow_cleartext_password:
        raise InputError(
            "The pages' password would travel unencrypted. Set `web.cert_file` and `web.key_file`, "
            "or serve on 127.0.0.1 behind an HTTPS proxy. On a network that you trust, give "
            "--allow-cleartext-web-password, or `web.allow_cleartext_password: true`."
        )
    return password.encode() if password else None


def visitor(request: Request) -> Visitor:
    """Who is asking. A handler shows nothing of a site unless `visitor(request).sees(site)`."""
    asking: Visitor = request.scope["user"]
    return asking


def guarded(app: ASGIApp, web: WebConfig, accounts: Accounts, password: bytes | None) -> ASGIApp:
    return SessionMiddleware(
        Guard(app, accounts, password, is_open=password is None and not _exposure(web)),
        accounts.store.session_key,
        session_cookie="swaywatch",
        max_age=SESSION_S,
        https_only=bool(web.cert_file) or urlsplit(web.url or "").scheme == "https",
    )


class Guard:
    """ASGI middleware: finds the visitor, hides others' sites, and sets every response's headers.

    A dashboard that `is_open` has no password, and shows itself to its own computer.
    """

    def __init__(
        self, app: ASGIApp, accounts: Accounts, password: bytes | None, is_open: bool
    ) -> None:
        self._app, self._accounts, self._password, self._is_open = app, accounts, password, is_open
        self._guesses: OrderedDict[tuple[str, int], int] = OrderedDict()
        self._hashing = anyio.CapacityLimiter(1)  # each hash takes 64 MB
        # It changes with the password, and so ends the sessions that the old one began.
        key = accounts.store.session_key.encode()
        self._shared_stamp = hmac.new(key, password or b"", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                if scope["path"].startswith("/static/"):
                    # Kept, but checked at each use, so that an upgrade shows at once.
                    MutableHeaders(scope=message)["Cache-Control"] = "no-cache"
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        scope["user"], scope["auth"] = NOBODY, self
        try:
            answer: ASGIApp = await self._refusal(Request(scope)) or self._app
        except HTTPException as error:
            answer = PlainTextResponse(error.detail, error.status_code)
        await answer(scope, receive, send_with_headers)

    @property
    def has_shared_password(self) -> bool:
        return self._password is not None

    async def sign_in(self, request: Request, name: str, password: str) -> bool:
        """With no name, the password is the shared one."""
        guesser = self._count_guess(request)
        if name.strip():
            check = self._accounts.with_password
            account = await anyio.to_thread.run_sync(check, name, password, limiter=self._hashing)
            session = account and {"name": account.name, "stamp": account.stamp}
        else:
            session = {"stamp": self._shared_stamp} if self._is_shared(password.encode()) else None
        if session:
            self._forgive(guesser)
            request.session.clear()
            request.session.update(session, id=secrets.token_hex(16), since=int(time.time()))
        return bool(session)

    async def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path == "/health" or path.startswith("/static/"):
            return None
        if request.method not in ("GET", "HEAD") and not _is_from_own_page(request):
            raise HTTPException(403, "Use the form on the dashboard's own page.")
        asking = request.scope["user"] = await self._identify(request)
        if asking == NOBODY and path != "/sign-in":
            return await self._challenge(request)
        sites = [*request.query_params.getlist("site"), *SITE_IN_PATH.findall(path)]
        if not all(map(asking.sees, sites)):
            request.scope["path"] = "/nothing"  # the same page as for a site that does not exist
        return None

    async def _identify(self, request: Request) -> Visitor:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            account = await run_in_threadpool(self._accounts.with_token, offered.strip())
            if account is None:
                raise HTTPException(401, "This token is not known.")
            return account.visitor
        if request.session and (known := await run_in_threadpool(self._resume, request.session)):
            return known
        if scheme and self._password:
            guesser = self._count_guess(request)
            if self._is_shared(_password_in(offered)):
                self._forgive(guesser)
                return UNNAMED
        # Another site could otherwise point its own name at 127.0.0.1, and read the pages.
        if not (self._is_open and is_loopback(_host_name(request))):
            return NOBODY
        is_proxied = "x-forwarded-for" in request.headers or "forwarded" in request.headers
        return NOBODY if is_proxied and await self._has_accounts() else UNNAMED

    def _resume(self, session: Mapping[str, Any]) -> Visitor | None:
        if time.time() - session["since"] > SESSION_S or self._accounts.has_ended(session["id"]):
            return None
        if "name" not in session:
            return UNNAMED if session["stamp"] == self._shared_stamp else None
        account = self._accounts.find(session["name"])
        return account.visitor if account and account.stamp == session["stamp"] else None

    async def _challenge(self, request: Request) -> Response:
        has_accounts = await self._has_accounts()
        if has_accounts and "text/html" in request.headers.get("accept", ""):
            asked = (
                quote(request.scope["path"]) + "?" + request.scope["query_string"].decode("latin-1")
            )
            return RedirectResponse(f"/sign-in?{urlencode({'next': asked.rstrip('?')})}", 303)
        if self._password:
            challenge = {"WWW-Authenticate": 'Basic realm="swaywatch", charset="UTF-8"'}
            return PlainTextResponse("Give any user name, and the password.", 401, challenge)
        if has_accounts:
            return PlainTextResponse(
                "Sign in, or give a token.", 401, {"WWW-Authenticate": "Bearer"}
            )
        return PlainTextResponse("Under this name the dashboard needs a password set.", 403)

    async def _has_accounts(self) -> bool:
        return await run_in_threadpool(lambda: self._accounts.exist)

    def _is_shared(self, offered: bytes) -> bool:
        return self._password is not None and hmac.compare_digest(offered, self._password)

    def _count_guess(self, request: Request) -> tuple[str, int]:
        """It counts before it is checked, so that many at once gain nothing."""
        guesser = (request.client.host if request.client else "", int(time.monotonic() // 60))
        if self._guesses.get(guesser, 0) >= GUESSES_A_MINUTE:
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.")
        self._guesses[guesser] = self._guesses.get(guesser, 0) + 1
        if len(self._guesses) > MAX_GUESSERS:
            self._guesses.popitem(last=False)
        return guesser

    def _forgive(self, guesser: tuple[str, int]) -> None:
        self._guesses[guesser] = self._guesses.get(guesser, 1) - 1


def _exposure(web: WebConfig) -> str | None:
    """How other computers reach the pages, if they do."""
    if not is_loopback(web.host):
        return f"on {web.host or 'every address'}"
    if web.url and not is_loopback(urlsplit(web.url).hostname or ""):
        return f"as {web.url}"
    return None


def _host_name(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_from_own_page(request: Request) -> bool:
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback.
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


def _password_in(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
