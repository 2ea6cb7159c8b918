"""python -m benchmarks.operations: /metrics, the System page, and a backup and a restore.

The nodes are made up, each at a site of its own. Their messages are handed over in memory, and the
pages are asked for in this process. The backup and the restore are of a running dashboard.
"""

import json
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import click

from swaywatch.broker.link import Delivery
from swaywatch_dashboard.backup import jobs
from swaywatch_dashboard.config import DashboardConfig, WebConfig
from swaywatch_dashboard.fleet.decoding import read
from swaywatch_dashboard.fleet.history import point_of
from swaywatch_dashboard.service import Dashboard
from swaywatch_dashboard.serving import serve
from testkit.broker import Broker, wait_for
from testkit.fleet import Bench, health, state, topic


def timed(what: str, work: Callable[[], object]) -> None:
    began_s = time.process_time()
    work()
    click.echo(f"{what:<46}{time.process_time() - began_s:7.3f} s of CPU")


def fill(bench: Bench, nodes: int, points: int) -> None:
    messages = [
        message
        for number in range(nodes)
        for message in (
            state(f"s{number}", points, time_s=bench.now_s, version="0.2.0"),
            health(f"s{number}", bench.now_s),
        )
    ]
    deliveries = [Delivery(topic(m), json.dumps(m).encode(), False, 0) for m in messages]
    bench.fleet.take("present", deliveries)
    for seq in range(points):
        earlier = state("s", seq, time_s=bench.now_s - 60 * (points - seq))
        point = point_of(read("s", "pi", "state", json.dumps(earlier).encode()))
        for tracker in bench.fleet.trackers:
            bench.fleet.store.add_point(tracker.id, point)
    bench.fleet.store.commit()


@click.command()
@click.option("--nodes", default=10_000, show_default=True)
@click.option("--points", default=20, show_default=True, help="Of history, for each node.")
def main(nodes: int, points: int) -> None:
    with tempfile.TemporaryDirectory() as name, Broker(name) as broker:
        bench, file = Bench(Path(name, "state")), Path(name, "backup.zip")
        fill(bench, nodes, points)
        for address in ("/metrics", "/system"):
            lines = bench.get(address).text.count("\n")
            timed(f"{address}, {lines:,} lines", lambda a=address: bench.get(a))
        bench.close()

        stop, opened = threading.Event(), list[Dashboard]()
        config = DashboardConfig(state_dir=bench.folder, web=WebConfig(port=0))
        thread = threading.Thread(target=serve, args=(config, broker.config(), stop, opened.append))
        thread.start()
        try:
            wait_for(lambda: opened and opened[0].connected)
            size = bench.fleet.store.path.stat().st_size
            timed(f"backup of {size / 1e6:.0f} MB", lambda: jobs.back_up(bench.folder, file, 1))
            restoring = threading.Thread(target=jobs.restore, args=(bench.folder, file))
            restoring.start()
            wait_for((bench.folder / jobs.RESTORING).exists, 600)
            timed("the pause of a restore", lambda: wait_for(lambda: opened[1:], 600))
            restoring.join()
        finally:
            stop.set()
            thread.join()


if __name__ == "__main__":
    main()
