"""Who may see the pages, and what a browser may do with them."""

import base64
import hmac
import time
from collections import OrderedDict
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from swaywatch.broker import connection
from swaywatch.config import is_loopback
from swaywatch.errors import InputError
from swaywatch_dashboard.config import WebConfig
from swaywatch_dashboard.people.rights import UNNAMED, Visitor

MIN_PASSWORD_LENGTH = 8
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


def read_password(web: WebConfig) -> bytes | None:
    """The pages' password. Without one they are served to this machine only."""
    fix = "Give --web-password-file, or `web.password_file` in the configuration."
    password = connection.read_password(web.password_file)
    if password is None:
        if not is_loopback(web.host):
            raise InputError(f"Serving on {web.host or 'every address'} needs a password. {fix}")
        if web.url and not is_loopback(urlsplit(web.url).hostname or ""):
            raise InputError(f"Serving as {web.url} needs a password. {fix}")
        return None
    if len(password) < MIN_PASSWORD_LENGTH:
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
    return password.encode()


def visitor(request: Request) -> Visitor:
    """Who is asking. A handler shows nothing of a site unless `visitor(request).sees(site)`."""
    asking: Visitor = request.scope["user"]
    return asking


class Guard:
    """ASGI middleware: HTTP Basic with any user name, and the headers of every response."""

    def __init__(self, app: ASGIApp, password: bytes | None) -> None:
        self._app, self._password = app, password
        self._guesses: OrderedDict[tuple[str, int], int] = OrderedDict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        scope["user"] = UNNAMED
        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        if request.scope["path"] == "/health":
            return None
        if request.method not in ("GET", "HEAD") and not _is_from_own_page(request):
            return PlainTextResponse("Use the form on the dashboard's own page.", 403)
        if self._password is None:
            # Another site could otherwise point its own name at 127.0.0.1, and read the pages.
            if is_loopback(_host_name(request)):
                return None
            return PlainTextResponse("Under this name the dashboard needs a password set.", 403)

        guesser = (request.client.host if request.client else "", int(time.monotonic() // 60))
        if self._guesses.get(guesser, 0) >= GUESSES_A_MINUTE:
            return PlainTextResponse("Too many wrong passwords. Wait a minute.", 429)
        if offered := request.headers.get("authorization"):
            if hmac.compare_digest(_password_in(offered), self._password):
                return None
            self._guesses[guesser] = self._guesses.get(guesser, 0) + 1
            if len(self._guesses) > MAX_GUESSERS:
                self._guesses.popitem(last=False)
        challenge = {"WWW-Authenticate": 'Basic realm="swaywatch", charset="UTF-8"'}
        return PlainTextResponse("Give any user name, and the password.", 401, challenge)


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


def _password_in(authorization: str) -> bytes:
    try:
        return base64.b64decode(authorization.partition(" ")[2]).partition(b":")[2]
    except ValueError:
        return b""
