"""Whether an alarm would get through the broker, found out without sending one."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import msgspec
from msgspec import structs

from swaywatch import locks
from swaywatch.broker import rights
from swaywatch.broker.link import Answer, Delivery, Link, LinkError, new_client_id
from swaywatch.checks.result import Result, failure, ok, warning
from swaywatch.config import Config, MqttConfig
from swaywatch.mqtt.readback import ECHO_WITHIN_S, UPGRADE_ACL, Echo

NEEDED = ("alert", "state", "event", "status")
WANTED = ("history", "raw")
ANSWER_WITHIN_S = 10.0
ROLL_CALL_S = 0.5


class _Trial:
    """Sends an echo on the node's `echo` topic, and keeps what comes back. It has no will."""

    def __init__(self, config: Config, mqtt: MqttConfig) -> None:
        self.link = Link(mqtt, new_client_id("check"))
        self.answers: dict[str, Answer] = {}
        self.deliveries: list[Delivery] = []
        self._config, self._own = config, Echo("echo", secrets.token_hex(6))

    @property
    def echoed(self) -> bool:
        return self._own in self._echoes()

    @property
    def running_nodes(self) -> int:
        return len({echo.id for echo in self._echoes() if echo.type == "running"})

    @property
    def online(self) -> bool:
        status = (self._config.topic("status"), b"online")
        return any(delivery[:2] == status for delivery in self.deliveries)

    @property
    def like_mosquitto(self) -> bool:
        """It grants a subscription to a topic that its access list forbids."""
        granted, sent = self.answers.get("echo"), self.answers.get("publish")
        return bool(granted and not granted.refusal and sent and sent.refusal)

    def run(self) -> None:
        with closing(self.link) as link:
            link.open()
            with suppress(LinkError):  # some brokers hang up on what they forbid
                for leaf in ("status", "echo"):
                    link.subscribe([self._config.topic(leaf)], leaf, qos=0)
                self._wait(ANSWER_WITHIN_S, lambda: "echo" in self.answers)
                link.publish(self._config.topic("echo"), msgspec.json.encode(self._own), "publish")
                self._wait(ANSWER_WITHIN_S, lambda: "publish" in self.answers)
                if "publish" in self.answers and not self.answers["publish"].refusal:
                    self._wait(ECHO_WITHIN_S, lambda: self.echoed)
                    self._wait(ROLL_CALL_S * self.online, lambda: False)

    def _wait(self, timeout_s: float, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline:
            answers, deliveries = self.link.turn(0.05)
            self.answers |= {answer.tag: answer for answer in answers}
            self.deliveries += deliveries

    def _echoes(self) -> Iterator[Echo]:
        for delivery in self.deliveries:
            with suppress(ValueError, msgspec.DecodeError, RecursionError):
                yield msgspec.json.decode(delivery.payload, type=Echo)


def check(config: Config) -> list[Result]:
    mqtt = config.mqtt
    if mqtt is None:
        text, fix = "There is none, so alerts reach nobody.", "Add `mqtt:` with its `url`."
        return [warning("broker", text, fix, code="no_broker")]
    try:
        trial = _trial(config, mqtt)
    except LinkError as error:
        return [failure("broker", str(error), code=error.code)]
    shortcomings = trial.link.limits.shortcomings
    return [
        _delivery(config, trial),
        *(warning("broker", text, code=code) for code, text in shortcomings.items()),
        *_twins(config, trial),
    ]


def _trial(config: Config, mqtt: MqttConfig) -> _Trial:
    """Under MQTT 5 if the broker speaks it: the account is the same, and refusals are reported."""
    if mqtt.protocol != "5":
        with closing(Link(mqtt, new_client_id("check"))) as link:
            link.open()
        with suppress(LinkError):
            return _trial(config, structs.replace(mqtt, protocol="5"))
    trial = _Trial(config, mqtt)
    trial.run()
    return trial


def _delivery(config: Config, trial: _Trial) -> Result:
    mqtt, topics = trial.link.mqtt, [config.topic(leaf) for leaf in NEEDED]
    refusals = None
    if trial.link.reports_refusals and (trial.echoed or trial.like_mosquitto):
        harmless = config.topic("echo") if trial.echoed else None
        with suppress(LinkError):
            refusals = rights.refusals(mqtt, [*topics, *map(config.topic, WANTED)], harmless)
    if refusals:
        text = "; ".join(f"{topic} ({why})" for topic, why in refusals.items())
        fix = f"Let this node write its topics. {UPGRADE_ACL}"
        report = failure if refusals.keys() & topics else warning
        return report("broker", f"{mqtt.url} refuses {text}.", fix, code="denied")
    if refusals is None and not trial.echoed:
        text = f"{mqtt.url} takes the login, but nothing proves that an alert gets through."
        fix = f"Let this node read and write {config.topic('echo')}. {UPGRADE_ACL}"
        return failure("broker", text, fix, code="unproven")
    if refusals is None:
        text = f"{mqtt.url} carried an echo. Only a drill can show that it takes {topics[0]} too."
        return warning("broker", text, "Run `swaywatch test-alert`.", code="echo_only")
    if not trial.echoed:
        text = (
            f"{mqtt.url} takes this node's alerts, but lets it read nothing. So the node cannot "
            "get a lost alarm back, or notice another node of its name."
        )
        return warning("broker", text, UPGRADE_ACL, code="unreadable")
    return ok("broker", f"{mqtt.url} takes this node's alerts. `swaywatch test-alert` sends one.")


def _twins(config: Config, trial: _Trial) -> Iterator[Result]:
    name, fix = f"{config.site}/{config.node}", "Give each its own `node` name and account."
    here = locks.is_held(config.state_dir)
    if trial.running_nodes > here:
        yield failure("broker", f"Another node is running as {name}.", fix, code="twin")
    elif trial.online and not here:
        text = f"The broker has {name} as online, though no node runs here. Another may."
        yield warning("broker", text, fix, code="twin")
