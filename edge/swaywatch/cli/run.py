import ctypes

import click

from swaywatch.cli.options import config_option
from swaywatch.cli.stopping import stop_on_signal
from swaywatch.config import Config

M_ARENA_MAX = -8  # from glibc's malloc.h


@click.command("run")
@config_option
def command(config: Config) -> None:
    """Run the node: measure, judge, save and publish.

    It ends on SIGTERM or Ctrl-C. When every source is a finite recording, it ends once the broker
    has every message. The next run carries on where this one stopped.
    """
    stop = stop_on_signal()
    # glibc gives each thread a heap of its own, which costs the node 4 MB and gains nothing.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
    from swaywatch.runtime import daemon

    daemon.run(config, stop)
