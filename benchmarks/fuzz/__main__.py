"""python -m benchmarks.fuzz"""

import logging
import multiprocessing
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import NamedTuple

import click

from benchmarks.fuzz import files, network, oversized
from swaywatch.errors import SwaywatchError

MORE_MEMORY_BYTES = 512 * 2**20
CPU_LIMIT_S = 10
WALL_LIMIT_S = 120
QUICK_S = 2.0
READERS = ("recording", "oversized")
SOUND = ("refused", "survived")

Case = Callable[[Path], object]


class Target(NamedTuple):
    """`attempt` returns the states that garbage led to."""

    attempt: Callable[[Random, Path], list[str]]
    share: float
    inputs_a_case: int = 1


class Outcome(NamedTuple):
    kind: str
    cpu_s: float
    detail: str = ""


TARGETS = {
    "configuration": Target(files.configuration, 0.2),
    "model": Target(files.model, 0.1),
    "recording": Target(files.recording, 0.2),
    "datagram": Target(network.datagram, 0.15, network.SPOILED_A_STREAM),
    "raw": Target(network.raw_block, 0.15, network.SPOILED_A_STREAM),
    "message": Target(network.message, 0.2, network.SPOILED_A_STREAM),
}


def attempt(case: Case, folder: Path) -> Outcome:
    began_s = time.process_time()
    try:
        states = case(folder)
        kind, detail = "normal" if isinstance(states, list) and "normal" in states else SOUND[1], ""
    except SwaywatchError as error:
        kind, detail = SOUND[0], str(error)
    except Exception as error:
        # The command line words an error about a named file, and exits 2.
        kind = SOUND[0] if isinstance(error, OSError) and error.filename else "traceback"
        detail = traceback.format_exc(limit=-3)[:2000]
    return Outcome(kind, time.process_time() - began_s, detail)


def _work(cases: list[Case], scratch: str, results: Connection, reads: bool) -> None:
    if reads:  # here, as the parser's threads would not survive the fork
        files.check_unspoiled(Path(scratch))
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + MORE_MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for case in cases:
        # Both signals kill, which also ends a loop inside a library.
        signal.setitimer(signal.ITIMER_PROF, CPU_LIMIT_S)
        signal.alarm(WALL_LIMIT_S)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            results.send(attempt(case, Path(folder)))


def outcomes(cases: list[Case], scratch: str, reads: bool = False) -> Iterator[Outcome]:
    """From a child under the limits. When it dies, another goes on with the next case."""
    done, forking = 0, multiprocessing.get_context("fork")
    while done < len(cases):
        receiver, sender = forking.Pipe(duplex=False)
        child = forking.Process(target=_work, args=(cases[done:], scratch, sender, reads))
        child.start()
        sender.close()
        try:
            while done < len(cases):
                outcome = receiver.recv()
                done += 1
                yield outcome
        except EOFError:
            child.join()
            done += 1
            hung = child.exitcode in (-signal.SIGPROF, -signal.SIGALRM)
            yield Outcome("hang" if hung else "crash", 0.0, f"exit code {child.exitcode}")
        child.join()


def seeded(name: str, seed: str) -> Case:
    return lambda folder: TARGETS[name].attempt(Random(seed), folder)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*TARGETS, "oversized"]))
@click.option("--inputs", default=10_000, show_default=True, help="In all the targets together.")
@click.option("--seed", default=0, show_default=True)
@click.option("--case", "only", multiple=True, metavar="SEED:TARGET:N", help="Repeat a case.")
def main(names: tuple[str, ...], inputs: int, seed: int, only: tuple[str, ...]) -> None:
    """Exits 1 on a traceback, a crash, a hang, or `normal` from garbage."""
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        network.check_unspoiled()
        faults = 0
        for name in names or (*TARGETS, "oversized"):
            cases, count = _cases(name, inputs, seed, only)
            results = list(outcomes(list(cases.values()), scratch, name in READERS))
            for title, (kind, cpu_s, detail) in zip(cases, results, strict=True):
                if kind not in SOUND or (name == "oversized" and cpu_s > QUICK_S):
                    faults += 1
                    click.echo(f"FAULT {title}: {kind} in {cpu_s:.1f} s\n{detail}", err=True)
            if results:
                kinds = dict(Counter(outcome.kind for outcome in results))
                times = [outcome.cpu_s for outcome in results]
                click.echo(
                    f"{name}: {count} inputs in {len(results)} cases, {kinds}; "
                    f"slowest {max(times):.2f} s, {sum(times):.0f} s in all"
                )
    sys.exit(1 if faults else 0)


def _cases(name: str, inputs: int, seed: int, only: tuple[str, ...]) -> tuple[dict[str, Case], int]:
    if name == "oversized":
        return ({}, 0) if only else (oversized.CASES, len(oversized.CASES))
    _, share, inputs_a_case = TARGETS[name]
    titles = [f"{seed}:{name}:{n}" for n in range(round(inputs * share / inputs_a_case))]
    titles = [title for title in only if f":{name}:" in title] if only else titles
    return {title: seeded(name, title) for title in titles}, len(titles) * inputs_a_case


if __name__ == "__main__":
    main()
