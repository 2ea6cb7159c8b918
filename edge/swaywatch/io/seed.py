"""What SEED's codes say of a channel. miniSEED, SeedLink and ObsPy's formats all name theirs so."""

import re

STATION = re.compile(r"[A-Za-z\d]{1,8}\.[A-Za-z\d-]{1,8}")
CHANNEL = re.compile(r"([A-Z\d]{0,8}\.)?[A-Z][A-Z][A-Z\d]")
SHAKE_NETWORK = "AM"
# A channel's second letter is its instrument.
ACCELEROMETER, VELOCITY = "N", "HP"
