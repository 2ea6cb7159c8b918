"""Stands in for the engineer's phone: a webhook on loopback that prints an earthquake's digest."""

import json
import os
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import click

from swaywatch_sim.demo.broker import LOOPBACK


class DigestPrinter(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if sent["title"].startswith(("Earthquake", "Aftershock")):
            text = textwrap.indent(f"{sent['title']}\n{sent['message']}", "  | ")
            click.echo(f"\nThe city's engineer is sent this:\n{text}\n")
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def phone() -> Iterator[str]:
    """Gives its Apprise URL."""
    os.environ["no_proxy"] = LOOPBACK  # the demo speaks to nothing else
    with HTTPServer((LOOPBACK, 0), DigestPrinter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
