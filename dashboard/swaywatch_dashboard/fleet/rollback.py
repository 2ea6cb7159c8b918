"""Return a stopped dashboard's state folder to version 1. The installer's rollback runs this."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click
from msgspec import structs

from swaywatch.errors import InputError
from swaywatch_dashboard.fleet import migrations
from swaywatch_dashboard.fleet.placards import as_inspected
from swaywatch_dashboard.fleet.store import FILE_NAME, FleetStore
from swaywatch_dashboard.fleet.tracker import NodeTracker, is_restricted
from swaywatch_dashboard.people import store as people
from swaywatch_dashboard.people.journal import Journal


@click.command()
@click.argument("state_dir", type=click.Path(file_okay=False, path_type=Path))
def roll_back(state_dir: Path) -> None:
    path = state_dir / FILE_NAME
    if not path.exists():
        return
    try:
        if (state_dir / people.FILE_NAME).exists():
            _carry_placards(state_dir)
        with closing(sqlite3.connect(path)) as db:
            migrations.downgrade(db, path)
    except InputError as error:
        raise click.ClickException(str(error)) from error
    except sqlite3.DatabaseError as error:
        raise click.ClickException(f"{path}: {error}. Nothing was changed.") from error


def _carry_placards(folder: Path) -> None:
    """Version 1 knows no placard that a node has not taken, so each becomes a carried alarm."""
    standing = {}
    try:
        with closing(people.PeopleStore(folder)) as store:
            standing = Journal(store).standing
    except InputError as error:  # it may be why the release is being given up
        click.echo(f"Warning: no placard is carried over. {error}", err=True)
    if not standing:
        return
    with closing(FleetStore(folder)) as history:
        for tracker in history.values("trackers", NodeTracker):
            report = as_inspected(tracker, act := standing.get(tracker.site)).report
            if act and report and report is not tracker.report and is_restricted(report):
                # With a `since` of its own, it does not pass for the node's alarm.
                since = datetime.fromtimestamp(act.time_s, UTC)
                tracker.keep_apart(structs.replace(report, since=since))
                history.put("trackers", tracker.id, tracker)
        if not history.commit():
            raise InputError(f"{history.path}: {history.problem}. Nothing was changed.")


if __name__ == "__main__":
    roll_back()
