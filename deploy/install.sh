#!/bin/sh
# Install or upgrade swaywatch. Each release is an environment of its own under /opt/swaywatch,
# so the old one runs until the new one has worked, and comes back if the services then fail.
set -eu
umask 022

PREFIX=/opt/swaywatch
CURRENT=$PREFIX/current
CONFIG=/etc/swaywatch/node.yaml
DASHBOARD=/var/lib/swaywatch-dashboard
PYTHON=/usr/bin/python3
SERVICES="swaywatch swaywatch-forward swaywatch-dashboard"
# Long enough for a node to judge its first window.
TRIAL_S=${SWAYWATCH_TRIAL_S:-90}

# /tmp may be in memory, of which a Pi has little.
export TMPDIR=/var/tmp PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

usage() {
    cat <<END
Usage: sudo $0 [--dashboard] [WHEEL]

Installs or upgrades swaywatch from WHEEL, or else from the clone that holds this script.
The configuration in /etc/swaywatch and the state in /var/lib/swaywatch are kept.

  --dashboard  Install the dashboard too. Later upgrades keep it.
END
}

say() { echo "$*" >&2; }

refuse() {
    say "Error: $*"
    exit 2
}

read_arguments() {
    wheel='' extras=''
    for argument in "$@"; do
        case $argument in
        --dashboard) extras='[dashboard]' ;;
        -h | --help) usage && exit ;;
        *.whl)
            [ -z "$wheel" ] || refuse "$wheel, $argument: name one wheel."
            [ -f "$argument" ] || refuse "$argument: no such file. Check the path."
            wheel=$(realpath -- "$argument")
            ;;
        *) refuse "$argument: neither an option nor a wheel. See: $0 --help" ;;
        esac
    done
    clone=$(realpath "$(dirname "$0")/..")
    [ -n "$wheel" ] || [ -d "$clone/edge/swaywatch" ] ||
        refuse "this script is not in a clone of swaywatch. Name a wheel."
    if grep -qs dashboard "$CURRENT/identity"; then extras='[dashboard]'; fi
}

check_machine() {
    [ "$(id -u)" -eq 0 ] || refuse "this needs root. Run it with sudo."
    command -v dpkg >/dev/null && command -v systemctl >/dev/null ||
        refuse "this needs Raspberry Pi OS, Debian or Ubuntu, with systemd."
    # Not uname: the 32-bit Raspberry Pi OS runs a 64-bit kernel.
    case $(dpkg --print-architecture) in
    arm64 | amd64) ;;
    *) refuse "the TFLite runtime needs a 64-bit system. Write the 64-bit image to the card." ;;
    esac
}

install_packages() {
    missing=
    for package in python3-venv libportaudio2; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    if [ -n "$missing" ]; then
        say "Installing$missing"
        apt-get update -qq >&2
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            -o DPkg::Lock::Timeout=300 $missing >&2
    fi
    $PYTHON -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        refuse "this needs Python 3.11 or newer: Raspberry Pi OS Bookworm, or a later one."
}

pip() { "$new/bin/python" -I -m pip --quiet "$@" >&2; }

# Start from hard links to the old release's packages. pip replaces files and never edits them, so
# the old release stays whole, and only what has changed is fetched and compiled.
make_environment() {
    $PYTHON -m venv --without-pip "$new"
    packages=$(cd "$new" && echo lib/python3*/site-packages)
    if [ -d "$CURRENT/$packages" ]; then
        cp --archive --link "$CURRENT/$packages/." "$new/$packages"
    else
        $PYTHON -m venv "$new"
    fi
}

# The wheel brings its own pins and its own units.
install_wheel() {
    say "Installing $(basename "$wheel")$extras. The first time, this takes a while."
    pip install --force-reinstall --no-deps --compile "$wheel"
    pip install --prefer-binary --compile --constraint "$new/share/swaywatch/constraints.txt" \
        "$wheel$extras"
}

try_pipeline() {
    say "Trying it on a simulated building"
    cat >"$work/trial.yaml" <<END
{site: trial, node: trial, model: "builtin:g5", baseline: {minutes: 10},
 sources: [{type: sim, noise_ug: 2, minutes: 15}]}
END
    "$new/bin/swaywatch" replay -c "$work/trial.yaml" >/dev/null
    [ -z "$extras" ] || "$new/bin/python" -I -c 'import swaywatch_dashboard.service'
}

# Prints what a release cannot load of the configuration: the file itself, or a plug-in's sources.
# No device is touched. Every release has these names.
unloadable() {
    "$1/bin/python" -I - "$CONFIG" <<'END'
import contextlib, pathlib, sys

from msgspec import structs

from swaywatch import config
from swaywatch.sources import registry

failures, sys.stdout = sys.stdout, sys.stderr


@contextlib.contextmanager
def trying(what):
    try:
        yield
    except BaseException as error:
        print(what, file=failures)
        print(f"{what}: {type(error).__name__}: {error}")


with trying(sys.argv[1]):
    node = config.load(pathlib.Path(sys.argv[1]))
    for index, entry in enumerate(node.sources):
        if (name := str(entry.get("type")).strip().lower()) not in registry.SOURCES.own:
            with trying(f"sources[{index}] ({name})"):
                registry.open_sources(structs.replace(node, sources=(entry,)))
END
}

# What the old release cannot load either says nothing about the new one, and must not block it:
# after an upgrade of Python, a plug-in can only be installed again once a release is in place.
try_sources() {
    [ -f "$CONFIG" ] || return 0
    unloadable "$new" >"$work/new-failures"
    if [ -z "$old" ] || ! unloadable "$old" >"$work/old-failures" 2>/dev/null; then return 0; fi
    if broken=$(grep -vxFf "$work/old-failures" "$work/new-failures"); then
        say "The new release cannot load $broken. Upgrade the plug-in, or see CHANGELOG.md."
        return 1
    fi
}

# Before the release $2 takes over from $1, which may have migrated the state. A failure stops
# nothing: $1 may be broken, and $2 either reads the state, or refuses it and so fails its trial.
hand_back() {
    script=$1/share/swaywatch/systemd/hand-back
    [ -f "$script" ] || return 0
    for service in $SERVICES; do
        sh "$script" "$service" "$2" >&2 || say "Warning: the state of $service stays as it is."
    done
}

booted() { [ -d /run/systemd/system ]; }

# Each step is chained, as `set -e` does not hold inside a condition.
activate() {
    files=$1/share/swaywatch/systemd
    install -D -m 644 -t /usr/local/lib/systemd/system "$files"/*.service &&
        find "$files" -name '*.timer' -exec install -m 644 -t /usr/local/lib/systemd/system {} + &&
        install -D -m 644 "$files/swaywatch.sysusers" /etc/sysusers.d/swaywatch.conf &&
        install -D -m 644 "$files/swaywatch.tmpfiles" /etc/tmpfiles.d/swaywatch.conf &&
        install -D -m 644 "$files/swaywatch.rules" /etc/udev/rules.d/90-swaywatch.rules &&
        systemd-sysusers /etc/sysusers.d/swaywatch.conf &&
        systemd-tmpfiles --create /etc/tmpfiles.d/swaywatch.conf &&
        sync --file-system "$1" &&
        ln -sfn "$1" "$CURRENT.new" && mv -T "$CURRENT.new" "$CURRENT" &&
        ln -sfn "$CURRENT/bin/swaywatch" /usr/local/bin/swaywatch &&
        sync --file-system "$1" &&
        { ! booted || systemctl daemon-reload; }
}

apply_udev_rules() {
    [ -S /run/udev/control ] || return 0
    udevadm control --reload
    udevadm trigger --subsystem-match=spidev --subsystem-match=iio
}

# A service that was failing before says nothing about the new release, and restarts by itself.
find_running() {
    booted || return 0
    for service in $SERVICES; do
        if systemctl --quiet is-active "$service"; then running="$running $service"; fi
    done
}

# shellcheck disable=SC2086
stop_services() { [ -z "$running" ] || systemctl stop $running; }

# shellcheck disable=SC2086
try_services() {
    [ -n "$running" ] || return 0
    say "Restarting$running, and watching for $TRIAL_S s"
    systemctl restart $running
    started=$(systemctl show --property InvocationID,ActiveState $running)
    for _ in $(seq "$TRIAL_S"); do
        sleep 1
        [ "$(systemctl show --property InvocationID,ActiveState $running)" = "$started" ]
    done
}

# shellcheck disable=SC2086
finish() {
    # The terminal may have gone, and the way back must still be taken.
    trap '' HUP INT TERM PIPE
    set +e
    rm -rf "$work"
    if [ "$stage" = switched ] && [ -n "$old" ]; then
        for service in $running; do journalctl --no-pager --quiet --lines 10 --unit $service >&2; done
        stop_services
        hand_back "$new" "$old"
        activate "$old" >/dev/null 2>&1 && { [ -z "$running" ] || systemctl restart $running; } ||
            { say "Error: the old release did not come back. See: systemctl status$running" && exit 1; }
    fi
    [ "$(readlink "$CURRENT")" = "$new" ] || rm -rf "$new"
    [ "$stage" != finished ] || exit 0
    say "Error: the installation failed.${old:+ The release from before is still in use.}"
    exit 1
}

main() {
    read_arguments "$@"
    check_machine
    cd /
    mkdir -p $PREFIX/releases
    exec 9<$PREFIX
    flock --nonblock 9 || refuse "another installation is running. Wait for it to end."
    install_packages

    old=$(readlink "$CURRENT" || true)
    new=$PREFIX/releases/$(date -u +%Y%m%dT%H%M%S)-$$
    work=$(mktemp -d) stage=building running=''
    trap finish EXIT
    trap 'exit 1' HUP INT TERM PIPE

    make_environment
    if [ -z "$wheel" ]; then
        say "Building $clone"
        pip wheel --no-deps --wheel-dir "$work" "$clone"
        wheel=$(echo "$work"/*.whl)
    fi
    echo "$(sha256sum <"$wheel") $($PYTHON --version) $extras" >"$work/identity"
    if cmp -s "$work/identity" "$CURRENT/identity"; then
        stage=finished
        echo "Already installed: $("$CURRENT/bin/swaywatch" --version)"
        return
    fi
    install_wheel
    try_pipeline
    try_sources

    find_running
    stage=switched
    stop_services
    hand_back "$old" "$new"
    activate "$new" >&2
    apply_udev_rules
    # `invite` needs the dashboard's key, and a restore its folder, before it has ever run.
    [ -z "$extras" ] || install -d -m 750 -o swaywatch-dashboard -g swaywatch-dashboard $DASHBOARD
    try_services
    # Written last, so that an installation cut short by the power is done again.
    cp "$work/identity" "$new/identity"
    stage=finished

    # A command that was started before the switch still reads the old release.
    find $PREFIX/releases -mindepth 1 -maxdepth 1 ! -path "$new" ! -path "${old:-$new}" \
        -exec rm -rf {} +
    echo "Installed: $("$CURRENT/bin/swaywatch" --version)"
    [ -n "$old" ] || say "Next, configure it: see docs/tutorial.md, or docs/fleet.md for a fleet."
}

main "$@"
