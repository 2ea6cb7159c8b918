"""Services on loopback that take notifications: a webhook, an ntfy server and a mail server."""

import email
import email.policy
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from testkit.broker import free_port


class Receiver:
    """A webhook. It answers 500 on the paths in `failing`.

    `answer` may give another status than 200 for a request's bytes, and may take its time.
    """

    def __init__(self, answer=lambda data: None):
        self.received, self.failing, self.refused, self.answer = [], set(), 0, answer
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                data = self.rfile.read(int(self.headers["Content-Length"]))
                name = self.path.strip("/")
                status = 500 if name in receiver.failing else receiver.answer(data) or 200
                if status == 200:
                    body = json.loads(data)
                    receiver.received.append(
                        body | {"to": body.get("topic", name), "at_s": time.time()}
                    )
                else:
                    receiver.refused += 1
                with suppress(OSError):  # the sender may have gone
                    self.send_response(status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, name="all"):
        return f"json://127.0.0.1:{self.port}/{name}"

    def titles(self, name="all"):
        return [each["title"] for each in self.received if each["to"] == name]

    def text(self, name="all"):
        """All that it has, in order."""
        return "\n\n".join(
            f"{e['title']}\n{e['message']}" for e in self.received if e["to"] == name
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Ntfy(Receiver):
    """With the limits in ntfy's manual: 4,096 bytes, and 60 requests and then one every 5 s."""

    def __init__(self, clock=time.time):
        super().__init__(self._limit)
        self._clock, self._tokens, self._filled_s = clock, 60.0, clock()
        self.too_large = 0

    def url(self, name="all"):
        return f"ntfy://127.0.0.1:{self.port}/{name}?mode=private&image=no"

    def _limit(self, data):
        now_s = self._clock()
        self._tokens = min(self._tokens + (now_s - self._filled_s) / 5, 60.0)
        self._filled_s = now_s
        if self._tokens < 1:
            return 429
        self._tokens -= 1
        # A longer message is an attachment, which a server refuses unless it has a cache for them.
        if not data.startswith(b"{") or len(json.loads(data)["message"].encode()) > 4096:
            self.too_large += 1
            return 400
        return 200


class MailServer:
    """A real SMTP server, which knows no mailbox that is in `gone`."""

    def __init__(self, gone=(), **options):
        self.received, self.gone = [], set(gone)
        self._controller = Controller(self, "127.0.0.1", free_port(), **options)
        self._controller.start()

    def url(self, query):
        return f"mailto://127.0.0.1:{self._controller.port}?from=dashboard@example.org&{query}"

    titles, text = Receiver.titles, Receiver.text

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.gone:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        words = {"title": mail["Subject"], "message": mail.get_body().get_content()}
        self.received += [
            words | {"to": address, "at_s": time.time()} for address in envelope.rcpt_tos
        ]
        return "250 OK"

    def close(self):
        self._controller.stop()


def digests(receiver):
    words = ("Earthquake", "Aftershock")
    return [each for each in receiver.received if each["title"].startswith(words)]
