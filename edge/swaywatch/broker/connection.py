"""The one place that makes MQTT clients: with their TLS and their password."""

import logging
import ssl
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from swaywatch.config import MqttConfig
from swaywatch.errors import InputError

log = logging.getLogger(__name__)

# Only the exceptions in callbacks are wanted. Its other errors repeat at every failed connection.
_paho_log = log.getChild("paho")
_paho_log.setLevel(logging.ERROR)
_paho_log.addFilter(lambda record: str(record.msg).startswith("Caught exception"))

MAX_PASSWORD_BYTES = 4096
CONNECT_TIMEOUT_S = 10.0


def build_client(mqtt: MqttConfig, client_id: str, *, persistent: bool = False) -> Client:
    """A client that is not yet connected. The broker keeps a `persistent` one's messages."""
    if mqtt.protocol == "5":
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTProtocolVersion.MQTTv5)
    else:
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=not persistent)
    # An exception in a callback is logged, and does not end the connection.
    client.suppress_exceptions = True
    client.enable_logger(_paho_log)
    client.connect_timeout = CONNECT_TIMEOUT_S
    if mqtt.tls:
        client.tls_set_context(_tls_context(mqtt))
    if mqtt.username:
        client.username_pw_set(mqtt.username, read_password(mqtt.password_file))
    return client


def _tls_context(mqtt: MqttConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=mqtt.ca_file)
    except OSError as error:
        raise InputError(
            f"{mqtt.ca_file}: {_unreadable(error)}. `ca_file` must be a PEM certificate."
        ) from None
    # As from Python 3.13, the file may hold the broker's own certificate. Enrolment pins that.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if mqtt.cert_file:
        try:
            # An empty passphrase, or OpenSSL would ask for one at the terminal.
            context.load_cert_chain(mqtt.cert_file, mqtt.key_file, password="")
        except OSError as error:
            raise InputError(
                f"{mqtt.cert_file}, {mqtt.key_file or 'with no key_file'}: {_unreadable(error)}. "
                "`cert_file` and `key_file` must be a matching PEM pair, with no passphrase."
            ) from None
    return context


def _unreadable(error: OSError) -> str:
    return "not understood" if isinstance(error, ssl.SSLError) else str(error.strerror)


def read_password(path: Path | None) -> str | None:
    if path is None:
        return None
    fix = "`password_file` must be readable, and hold the password on one line, in UTF-8."
    try:
        with path.open(encoding="utf-8-sig") as file:
            password = file.read(MAX_PASSWORD_BYTES + 1).strip("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {fix}") from None
    except UnicodeError:
        raise InputError(f"{path}: not text. {fix}") from None
    if not 0 < len(password) <= MAX_PASSWORD_BYTES or "\n" in password:
        raise InputError(f"{path}: not one password. {fix}")
    return password
