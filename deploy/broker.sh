#!/bin/sh
# Set up Mosquitto for a fleet, and keep its accounts.
set -eu
umask 027

ETC=${MOSQUITTO_DIR:-/etc/mosquitto}
OWN=$ETC/swaywatch
# A file for each open enrolment, named by its login: `1 ACCOUNT UNTIL KEY OPTION...`, where 1 is
# the format's version, and KEY the dashboard's public key.
ENROLMENTS=$OWN/enrolments
SHIPPED=$(dirname "$0")/mosquitto
NAME='[A-Za-z0-9_-]{1,64}'
# The nodes are left alone for years, and an expired certificate would silence them all.
VALID_DAYS=7300

usage() {
    cat <<END
Usage: sudo $0 COMMAND

  setup HOST...    Configure Mosquitto, with a certificate for the names or addresses
                   by which the nodes reach this machine. Accounts are kept.
  add SITE/NODE [--home-assistant] [--reads NODE]...
                   Make a node's account, and print its password. --reads lets it read
                   the samples of a forwarder at the same site.
  add NAME [--home-assistant] [--dashboard]
                   Make an account that reads every site. Only the one named dashboard,
                   or one with --dashboard, also sends commands and receives files.
  list             Show every account, and every open enrolment.
  revoke ACCOUNT   Cut an account off at once. Its rights wait for its next enrolment.
  remove ACCOUNT   Cut an account off at once, and forget it.
  upgrade          Give every account the rights that this version needs. Passwords and
                   your own rules are kept.

Adding an account again replaces its rights and its password; --keep-password keeps that.
To enrol a node with no password to carry over, run: sudo swaywatch invite SITE/NODE
END
}

refuse() {
    echo "Error: $*" >&2
    exit 2
}

# The whole text must match, not one of its lines.
matches() { printf %s "$1" | grep -Eqzx -e "$2"; }

booted() { [ -z "${MOSQUITTO_DIR:-}" ] && [ -d /run/systemd/system ]; }

# The broker reads these after it has given up root.
share() {
    chmod 640 "$@"
    [ -n "${MOSQUITTO_DIR:-}" ] || chown mosquitto:mosquitto "$@"
}

certify() {
    subject=$1 file=$2
    shift 2
    log=$(openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -days $VALID_DAYS -subj "/CN=$subject" -keyout "$OWN/$file.key" -out "$OWN/$file.crt" \
        -addext subjectKeyIdentifier=hash "$@" 2>&1) || refuse "no certificate was made: $log"
}

# A broker that runs out of memory is killed, and then carries no alert. So a full queue, at
# 2.8 kB a message, may take half of it.
queue_limit() {
    awk '$1 == "max_queued_messages" { most = $2 } $1 == "MemTotal:" { fits = int($2 / 2 / 2.8) }
        END { printf "%d", fits < most ? fits : most }' "$SHIPPED/swaywatch.conf" /proc/meminfo
}

setup() {
    [ $# -gt 0 ] || refuse "name this machine as the nodes will: setup broker.example.org"
    names=DNS:localhost,IP:127.0.0.1
    for host in "$@"; do
        if matches "$host" '[0-9]+(\.[0-9]+){3}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*'; then
            names=$names,IP:$host
        elif matches "$host" '[A-Za-z0-9][A-Za-z0-9.-]*'; then
            names=$names,DNS:$host
        else
            refuse "$host: give a bare name or address, with no scheme or port."
        fi
    done
    install -d -m 755 "$OWN" "$ETC/conf.d"
    [ -f "$OWN/ca.key" ] || certify "swaywatch fleet" ca \
        -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
    certify "swaywatch broker" broker -CA "$OWN/ca.crt" -CAkey "$OWN/ca.key" \
        -addext "subjectAltName=$names" -addext extendedKeyUsage=serverAuth \
        -addext authorityKeyIdentifier=keyid
    [ -f "$OWN/acl" ] || cp "$SHIPPED/acl" "$OWN/acl"
    touch "$OWN/passwords"
    share "$OWN/acl" "$OWN/passwords" "$OWN/broker.key" "$OWN/broker.crt"
    chmod 600 "$OWN/passwords" "$OWN/ca.key"
    chmod 644 "$OWN/ca.crt"
    conf=$ETC/conf.d/swaywatch.conf
    [ -f "$conf" ] || sed -e "s|/etc/mosquitto/swaywatch|$OWN|" \
        -e "s|^max_queued_messages .*|max_queued_messages $(queue_limit)|" \
        "$SHIPPED/swaywatch.conf" >"$conf"
    chmod 644 "$conf"
    upgrade
    if booted; then systemctl restart mosquitto; fi
    echo "The broker listens on port 8883. Enrol each node with: swaywatch invite SITE/NODE"
}

lock() {
    [ -f "$OWN/acl" ] || refuse "the broker is not set up. Run: $0 setup HOST"
    exec 9<"$OWN"
    flock 9
    now=$(date +%s)
    end_enrolments '$3 <= now'
}

read_account() {
    account=${1:-}
    matches "$account" "$NAME(/$NAME)?" && ! matches "$account" '-.*' ||
        refuse "'$account': an account is SITE/NODE or NAME, of letters, digits, _ and -."
}

# No account's name has a dot, so these logins are never taken for one.
read_login() {
    login=${1:-}
    matches "$login" 'enrol\.[0-9a-f]{16}' || refuse "'$login': not an enrolment's login."
}

# From the standard input, as arguments show in the list of processes.
read_password() {
    read -r password && matches "$password" '[0-9a-f]{32,64}' ||
        refuse "the password must be 32 to 64 hexadecimal digits, on one line."
}

has_password() { cut -d: -f1 "$OWN/passwords" | grep -qxF "$1"; }

grant() { rights="$rights
topic $*"; }

# The rules of the account $1, each after a new line, less those that revoked it.
rights_of() {
    awk -v own="user $1" '{ sub(/\r$/, "") } $1 == "user" { mine = $0 == own }
        mine && $1 == "topic" && $0 != "topic deny #" { printf "\n%s", $0 }' "$OWN/acl"
}

# Replace the paragraph of the account $1 by the rules $2.
write_rights() {
    awk -v RS= -v ORS='\n\n' -F '\n' -v own="user $1" '$1 != own' "$OWN/acl" >"$OWN/acl.new"
    [ -z "$2" ] || echo "user $1$2" >>"$OWN/acl.new"
    install_acl
}

upgrade() {
    lock
    cp "$OWN/acl" "$OWN/acl.new"
    install_acl
}

# Complete the new list, and put it to use.
install_acl() {
    missing=$(awk -f "$SHIPPED/missing-rights.awk" \
        part=shipped "$SHIPPED/acl" part=passwords "$OWN/passwords" part=acl "$OWN/acl.new")
    [ -z "$missing" ] || printf '\n%s\n' "$missing" >>"$OWN/acl.new"
    share "$OWN/acl.new"
    sync "$OWN/acl.new"
    mv "$OWN/acl.new" "$OWN/acl"
    reload
}

# Mosquitto then checks every open connection again, and ends those whose password has changed.
reload() {
    if booted; then
        # Not `systemctl reload`, which needs a /bin/kill that a minimal system lacks.
        ! systemctl --quiet is-active mosquitto || systemctl kill --signal HUP mosquitto
        return
    fi
    file=$(awk '$1 == "pid_file" { print $2 }' "$ETC/mosquitto.conf" 2>/dev/null) || true
    pid=$(cat "$file" 2>/dev/null) || true
    # The file outlasts a broker that was killed, and its number may be another program's by now.
    if grep -qs mosquitto "/proc/${pid:-0}/cmdline"; then kill -HUP "$pid"; fi
}

# Give the account $1 the password $2, or none. Mosquitto hashes a file, which keeps the password
# out of the list of processes.
write_password() {
    (
        umask 077
        : >"$OWN/passwords.new"
        if [ -n "$2" ]; then
            echo "$1:$2" >"$OWN/passwords.new"
            mosquitto_passwd -U "$OWN/passwords.new" >&2
        fi
        awk -F: -v own="$1" '$1 != own' "$OWN/passwords" >>"$OWN/passwords.new"
    )
    share "$OWN/passwords.new"
    chmod 600 "$OWN/passwords.new"
    sync "$OWN/passwords.new"
    mv "$OWN/passwords.new" "$OWN/passwords"
}

forget() {
    write_password "$1" ''
    write_rights "$1" ''
}

# Sets `rights` and `keep` from the options of `account`.
read_options() {
    site=${account%/*} node=${account#*/} rights='' keep=''
    if [ "$site" = "$account" ]; then
        for leaf in state history alert event status; do grant read "swaywatch/+/+/$leaf"; done
        # The nodes' patterns hold for every account.
        grant deny "swaywatch/$account/+"
    fi
    while [ $# -gt 0 ]; do
        case $1:$account in
        --keep-password:*) keep=yes ;;
        --home-assistant:*/*) grant write "homeassistant/device/$site/swaywatch-$node/config" ;;
        --home-assistant:*) grant readwrite 'homeassistant/#' ;;
        "--dashboard:$site") grant write 'swaywatch/+/+/command' ;;
        --reads:*/*)
            matches "${2:-}" "$NAME" || refuse "--reads takes the name of a node at the site $site."
            grant read "swaywatch/$site/$2/raw"
            shift
            ;;
        *) refuse "$1: not an option for this account. See: $0 --help" ;;
        esac
        shift
    done
}

add() {
    lock
    read_account "$@"
    shift
    read_options "$@"
    password=
    if [ -z "$keep" ] || ! has_password "$account"; then
        password=$(openssl rand -hex 16)
        write_password "$account" "$password"
    fi
    write_rights "$account" "$rights"
    [ -z "$password" ] || echo "$password"
}

list() {
    lock
    cat "$ENROLMENTS"/* 2>/dev/null | awk -v now="$now" -f "$SHIPPED/list-accounts.awk" \
        part=passwords "$OWN/passwords" part=acl "$OWN/acl" part=enrolments - | LC_ALL=C sort
}

read_known_account() {
    read_account "$@"
    list | cut -d' ' -f1 | grep -qxF "$account" || refuse "$account: there is no such account."
}

# The rule also stops a node that logs in by a certificate.
revoke() {
    read_known_account "$@"
    lock
    end_enrolments '$2 == account'
    rights=$(rights_of "$account")
    grant deny '#'
    write_password "$account" ''
    write_rights "$account" "$rights"
}

remove() {
    read_known_account "$@"
    lock
    end_enrolments '$2 == account'
    forget "$account"
}

# End the enrolments whose line meets the awk condition $1.
end_enrolments() {
    for open in "$ENROLMENTS"/*; do
        [ -f "$open" ] || continue
        if awk -v now="$now" -v account="${account:-}" "{ exit !($1) }" "$open"; then
            rm "$open"
            forget "${open##*/}"
        fi
    done
}

# The last three commands serve `swaywatch invite`.

# invite LOGIN UNTIL KEY ACCOUNT [OPTION]...: a login that can only ask for that account.
invite() {
    read_login "$1"
    until=$2 key=$3
    read_account "$4"
    shift 4
    read_options "$@"
    read_password
    lock
    end_enrolments '$2 == account'
    mkdir -p "$ENROLMENTS"
    echo "1 $account $until $key $*" >"$ENROLMENTS/$login"
    rights=''
    grant write "swaywatch-enrol/$login/request"
    grant read "swaywatch-enrol/$login/answer"
    grant deny "swaywatch/$login/+"
    write_password "$login" "$password"
    write_rights "$login" "$rights"
}

# claim LOGIN: end the enrolment, and give its account the password. With no options in the
# enrolment, the account keeps its rights, as a new card must still read its forwarders.
claim() {
    read_login "$1"
    read_password
    lock
    [ -f "$ENROLMENTS/$login" ] || refuse "this enrolment has expired, or has been used."
    read -r _ account _ _ options <"$ENROLMENTS/$login"
    # shellcheck disable=SC2086
    read_options $options
    [ -n "$options" ] || rights=$(rights_of "$account")
    end_enrolments '$2 == account'
    write_password "$account" "$password"
    write_rights "$account" "$rights"
}

# Print a new password for the login that answers enrolments.
listen() {
    lock
    password=$(openssl rand -hex 16) rights=''
    grant read 'swaywatch-enrol/+/request'
    grant write 'swaywatch-enrol/+/answer'
    write_password enrol.server "$password"
    write_rights enrol.server "$rights"
    echo "$password"
}

case ${1:-} in
setup | add | list | revoke | remove | upgrade | invite | claim | listen)
    command -v mosquitto_passwd >/dev/null && command -v openssl >/dev/null ||
        refuse "install the broker first: sudo apt-get install mosquitto openssl"
    [ -w "$OWN" ] || [ -w "$ETC" ] || refuse "$ETC cannot be written. Run this with sudo."
    "$@"
    ;;
-h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
