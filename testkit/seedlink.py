"""A SeedLink server of version 3 or 4 on loopback, with a ring of miniSEED records."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatch

import numpy as np
import pymseed

COUNTS_PER_M_S2 = 400_000


def records_of(codes, start_s, m_s2, rate_hz=100.0):
    """(end_s, codes, bytes) of 512-byte Steim-2 records, which are shorter in strong motion."""
    traces = pymseed.MS3TraceList()
    counts = np.round(m_s2 * COUNTS_PER_M_S2).astype(np.int32)
    name = pymseed.nslc2sourceid(*codes.split("."))
    traces.add_data(name, counts, "i", rate_hz, starttime_seconds=start_s)
    packed = traces.generate(
        max_record_length=512, encoding=pymseed.DataEncoding.STEIM2, format_version=2
    )
    return [(pymseed.MS3Record.parse(one).endtime_seconds, codes, one) for one in packed]


class SeedLinkServer:
    """A record is in the ring once the station's `clock` has passed its end."""

    def __init__(self, records, version=3, clock=time.time, time_windows=True):
        self.clock, self.up = clock, True
        self.commands = []
        self._records = sorted(records, key=lambda record: record[0])
        self._version, self._time_windows = version, time_windows
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.options = {"host": "127.0.0.1", "port": self._listener.getsockname()[1]}

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.up = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        station, selectors, since_s = None, [], None
        with client, suppress(OSError):
            for line in _lines(client):
                if not self.up:
                    return
                self.commands.append(line)
                verb, *words = line.split()
                answer = "OK"
                if verb == "HELLO":
                    offer = "SLPROTO:4.0 SLPROTO:3.1" if self._version == 4 else "SLPROTO:3.1 CAP"
                    answer = f"SeedLink v{self._version}.0 (test) :: {offer}\r\nA test"
                elif verb == "STATION":
                    station = ".".join(reversed(words)).replace("_", ".")
                    if not any(codes.startswith(f"{station}.") for _, codes, _ in self._records):
                        answer = "ERROR"
                elif verb == "SELECT":
                    selectors.append(f"{station}.*{words[0].replace('_', '')}")
                elif verb == "TIME" or words[:1] == ["ALL"]:
                    moment = datetime(*map(int, re.findall(r"\d+", words[-1])[:6]), tzinfo=UTC)
                    since_s = moment.timestamp()
                    if not self._time_windows:
                        since_s, answer = None, "ERROR"
                elif verb == "END":
                    self._stream(client, station, selectors, since_s or self.clock())
                    return
                client.sendall(f"{answer}\r\n".encode())

    def _stream(self, client, station, selectors, since_s):
        for number, (end_s, codes, record) in enumerate(self._records):
            if end_s < since_s or not any(fnmatch(codes, one) for one in selectors):
                continue
            while self.up and self.clock() < end_s:
                time.sleep(0.01)
            if not self.up:
                return
            name = station.replace(".", "_").encode()
            header = b"SE2D" + struct.pack("<IQB", len(record), number, len(name)) + name
            client.sendall((header if self._version == 4 else b"SL%06X" % number) + record)
        while self.up:
            time.sleep(0.01)


def _lines(client):
    held = b""
    while data := client.recv(1024):
        *lines, held = re.split(rb"[\r\n]", held + data)
        yield from (line.decode() for line in lines if line)
