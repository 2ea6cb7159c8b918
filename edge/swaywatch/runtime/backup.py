"""A whole node as one zip file, and back."""

import re
import shutil
import sqlite3
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import structs

from swaywatch import atomic, versions, zips
from swaywatch.config import Config, overrides
from swaywatch.errors import InputError
from swaywatch.protocol.files import MANIFEST, BackupManifest, Lineage
from swaywatch.runtime import carry, compose
from swaywatch.runtime.pipeline import Pipeline
from swaywatch.storage import actions, database, folder, migrations, reading, salvage
from swaywatch.storage.migrations import STATE
from swaywatch.storage.retention import WINDOWS_A_DAY
from swaywatch.storage.rows import Action, Head
from swaywatch.storage.store import Store

CONFIG = "node.yaml"
MAX_FILES = 100_000
MAX_BYTES = 32 << 30
KEPT_BASELINES = 3
ESTABLISHED_WINDOWS = 30 * WINDOWS_A_DAY
STATE_FILE = re.compile(
    r"node\.db|(model|sent-\w{16})\.swm|settings\.json|(spare|events)/\w[\w.:+-]{0,200}", re.ASCII
)
STATE_ENTRIES = (folder.SNAPSHOT, folder.MODEL, overrides.FILE, folder.DATABASE)
FORWARDER = Lineage("", (), 0, established=False)


def make(config: Config, target: Path) -> None:
    """Keys and password files are left out, so that a backup holds no secret."""
    state_dir = config.state_dir
    reading.require_state(state_dir)
    zips.check_backup_target(target, read_manifest)
    with _writing(target) as archive:
        _describe(archive, config, config.path.read_bytes())
        # The snapshot goes first, so that it is the later one only if the disk is failing.
        _add(archive, state_dir, sorted(state_dir.glob("*/*")))
        with tempfile.TemporaryDirectory(dir=target.parent) as temporary:
            archive.write(_copy_database(state_dir, Path(temporary)), folder.DATABASE)


def make_small(config: Config, settings: bytes, target: Path, mark: bytes, judges: bool) -> None:
    """For the dashboard, which has the history and the records. `mark` is the zip's comment."""
    with _writing(target) as archive:
        archive.comment, lineage = mark, FORWARDER
        if judges:
            copy = target.with_name(f".{folder.DATABASE}.small")
            copy.unlink(missing_ok=True)
            try:
                with closing(database.connect_new(copy)) as db:
                    lineage = _copy_essentials(config.state_dir, db)
                archive.write(copy, folder.DATABASE)
            except sqlite3.Error as error:
                raise InputError(f"{copy}: {error}. No backup.") from None
            finally:
                copy.unlink(missing_ok=True)
        _describe(archive, config, settings, lineage)


def read_manifest(source: Path) -> BackupManifest:
    with _opened(source) as archive:
        data = zips.read_text(archive, MANIFEST)
        STATE.check(versions.stated(data, "format"), source)
        return msgspec.json.decode(data, type=BackupManifest)


def read_config(source: Path) -> bytes:
    read_manifest(source)
    with _opened(source) as archive:
        return zips.read_text(archive, CONFIG)


def restore(config: Config, source: Path, action: Action, force: bool) -> Path | None:
    """Returns the folder in which the state that was there before is kept, if there was one."""
    manifest, state_dir = read_manifest(source), config.state_dir
    if manifest.site != config.site and not force:
        raise InputError(
            f"{source}: is a backup of the site {manifest.site[:64]!r}, but {config.path} says "
            f"{config.site}. If it is the same building under a new name, add --force."
        )
    if manifest.lineage == FORWARDER:
        return None
    state_dir.mkdir(parents=True, exist_ok=True)
    lock, staging = folder.FolderLock(state_dir), state_dir / ".restoring"
    try:
        if not force and _is_in_alarm(state_dir):
            raise InputError(
                f"{state_dir}: this node is in alarm, which the backup would replace. "
                "If that is meant, add --force."
            )
        shutil.rmtree(staging, ignore_errors=True)
        _unpack(source, folder.make(staging))
        _prepare(config, source, staging, action)
        return _swap(staging, state_dir)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()


@contextmanager
def _writing(target: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with (
            atomic.replacing(target) as scratch,
            zipfile.ZipFile(scratch, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        ):
            yield archive
    except OSError as error:
        raise InputError(f"{error.filename or target}: {error.strerror}. No backup.") from None


def _describe(
    archive: zipfile.ZipFile, config: Config, settings: bytes, lineage: Lineage | None = None
) -> None:
    now, state_dir = compose.moment(time.time()), config.state_dir
    manifest = BackupManifest(STATE.version, config.site, config.node, now, lineage)
    archive.writestr(MANIFEST, msgspec.json.encode(manifest))
    archive.writestr(CONFIG, settings)
    sent = [path for path in state_dir.glob("sent-*.swm") if str(path) == config.model]
    _add(archive, state_dir, [state_dir / folder.MODEL, state_dir / overrides.FILE, *sent])


def _add(archive: zipfile.ZipFile, state_dir: Path, paths: list[Path]) -> None:
    for path in paths:
        name = path.relative_to(state_dir).as_posix()
        if STATE_FILE.fullmatch(name) and path.is_file() and not path.is_symlink():
            with suppress(FileNotFoundError):
                archive.write(path, name)


def _copy_essentials(state_dir: Path, db: sqlite3.Connection) -> Lineage:
    """The saved state, the last message, what people did, and the latest kept baselines."""
    saved = reading.overview(state_dir).saved
    if saved.lost or saved.latest is None:
        raise InputError(f"{state_dir}: its state is not on the disk. No backup.")
    parts = migrations.stamped(migrations.upgrade_parts(saved.parts, state_dir))
    database.write_parts(db, parts, STATE.version)
    database.write_rows(db, [structs.replace(saved.latest, waiting=False)])
    # Whoever knows the token can take over the node's connection.
    head = structs.replace(saved.head, client_token=Head().client_token, part_names=(*parts,))
    database.write_head(db, head)
    record = (reading.query(state_dir, actions.read) or {}).items()
    done = {n: one for n, one in record if one.action not in (actions.UPGRADE, actions.ROLLBACK)}
    kept = [number for number, action in done.items() if action.kept_baseline][-KEPT_BASELINES:]
    for number, action in done.items():  # one at a time, for memory
        read = partial(actions.archive, number=number)
        actions.write(db, action, (number in kept and reading.query(state_dir, read)) or {})
    state = saved.latest.state()
    baselines = [action.kept_baseline for action in done.values()]
    baselines.append(state.baseline.id if state.baseline else None)
    asked = any(action.action == "rebaseline" for action in done.values())
    established = bool(state.baseline) and (asked or state.seq >= ESTABLISHED_WINDOWS)
    return Lineage(state.stream, tuple(filter(None, baselines)), state.seq, established)


def _copy_database(state_dir: Path, temporary: Path) -> Path:
    path, copy = state_dir / folder.DATABASE, temporary / folder.DATABASE
    try:
        with closing(database.open_readable(path)) as db, closing(sqlite3.connect(copy)) as new:
            db.backup(new)
    except database.FAILURES as error:
        if not database.is_damage(error):
            raise InputError(f"{path}: could not be copied ({error}). No backup.") from None
        return path  # a restore saves what it can of it
    return copy


@contextmanager
def _opened(source: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source) as archive:
            yield archive
    except (*zips.UNREADABLE, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a whole swaywatch backup"
        raise InputError(
            f"{source}: {cause}. Give a file that `swaywatch backup` wrote. Nothing was changed."
        ) from None


def _unpack(source: Path, staging: Path) -> None:
    with _opened(source) as archive:
        archive.getinfo(folder.DATABASE)
        members = [info for info in archive.infolist() if STATE_FILE.fullmatch(info.filename)]
        size = sum(info.file_size for info in members)
        room = min(MAX_BYTES, shutil.disk_usage(staging).free)
        if len(members) > MAX_FILES or size > room:
            raise InputError(
                f"{source}: holds {size >> 20:,} MB in {len(members):,} files; there is room for "
                f"{room >> 20:,} MB in {MAX_FILES:,}. Free some space. Nothing was changed."
            )
        for info in members:
            path = staging / info.filename
            folder.make(path.parent)
            with archive.open(info) as packed, path.open("xb") as file:
                shutil.copyfileobj(packed, file)
            atomic.adopt(path)
            atomic.sync(path)


def _prepare(config: Config, source: Path, staging: Path, action: Action) -> None:
    """Prove that the copy can run, and give it a new stream."""
    with Store(staging, config.storage, queue=config.mqtt is not None) as store:
        if store.lost:
            raise InputError(f"{source}: its state is corrupt. Use an earlier backup.")
        pipeline = Pipeline(config, None, store.take_parts(), store.latest)
        pipeline.checkpoint.site, pipeline.checkpoint.model_source = config.site, config.model
        store.start_afresh()
        _take_over_record(store, config.state_dir)
        messages = carry.after_rollback(pipeline, store.rolled_back())
        messages += pipeline.keep_from(carry.present_parts(config.state_dir))
        store.commit(messages, pipeline.parts(), action)
        if store.failure:
            raise InputError(f"{config.state_dir}: {store.failure}. Nothing was changed.")


def _take_over_record(store: Store, state_dir: Path) -> None:
    """What people did stays on record, and an alert that has not been sent still will be."""
    if not reading.has_state(state_dir):
        return
    saved = reading.overview(state_dir).saved
    done = reading.query(state_dir, actions.with_archives) or []
    news = "WHERE waiting AND type != 'state' ORDER BY id"
    unsent = reading.query(state_dir, lambda db: list(database.read_rows(db, news))) or []
    store.take_over(
        [*done, *((action, {}) for action in saved.actions)],
        [*unsent, *(row for row in saved.rows if row.waiting)],
    )


def _is_in_alarm(state_dir: Path) -> bool:
    latest = reading.has_state(state_dir) and reading.overview(state_dir).saved.latest
    return bool(latest and latest.state().state == "alarm")


def _swap(staging: Path, state_dir: Path) -> Path | None:
    replaces = any((state_dir / name).exists() for name in STATE_ENTRIES)
    aside = folder.make_dated(state_dir, folder.REPLACED) if replaces else None
    for model in staging.glob("sent-*.swm"):  # before the settings that name it
        model.rename(state_dir / model.name)
    # One at a time, so that a kill leaves a whole snapshot or a whole database, with the placard.
    for name in STATE_ENTRIES:
        if aside:
            salvage.set_aside(state_dir / name, aside)
        with suppress(FileNotFoundError):
            (staging / name).rename(state_dir / name)
    for record in staging.glob(f"{folder.EVENTS}/*"):
        target = folder.make(state_dir / folder.EVENTS) / record.name
        if not target.exists():
            record.rename(target)
    atomic.sync(state_dir)
    return aside
