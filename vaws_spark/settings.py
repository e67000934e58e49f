"""The `spark.vaws.*` configuration keys."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vaws_spark.durations import SECOND, microseconds
from vaws_spark.errors import ConfigurationError

PREFIX = "spark.vaws."


@dataclass(frozen=True)
class Settings:
    """See docs/configuration.md. Durations are in seconds."""

    mode: str = "enforce"
    policy: str = "quorum"
    replicas: int = 2
    max_faulty: int | None = None
    failure_domain: str | None = None
    trusted_hosts: frozenset[str] = frozenset()
    check_rate: float = 1
    ledger: str | None = None
    ledger_samples: bool = False
    executor_wait: float = 60
    straggler_wait: float = 10
    task_timeout: float = 12 * 3600

    @property
    def backers_needed(self) -> int:
        return 1 if self.mode == "off" else self.replicas

    @classmethod
    def parse(cls, conf: Mapping[str, str]) -> "Settings":
        """Read our keys from Spark's configuration.

        >>> Settings.parse({"spark.vaws.replicas": "3", "spark.master": "yarn"}).replicas
        3
        """
        values = {}
        for key, text in conf.items():
            if not key.lower().startswith(PREFIX):
                continue
            if key not in _KEYS:
                (nearest,) = difflib.get_close_matches(key, _KEYS, n=1, cutoff=0)
                raise ConfigurationError(
                    f"{key} is not a setting. Did you mean {nearest}? "
                    f"The settings are {', '.join(_KEYS)}."
                )
            field, read = _KEYS[key]
            try:
                values[field] = read(text.strip())
            except ValueError as expected:
                raise ConfigurationError(f"{key} is {text!r}, but must be {expected}.") from None
        settings = cls(**values)
        if settings.policy == "paper" and (settings.ledger or settings.check_rate < 1):
            raise ConfigurationError(
                "spark.vaws.policy=paper can convict honest executors, and is for comparison only. "
                "It goes with neither spark.vaws.ledger nor spark.vaws.checkRate."
            )
        return settings


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return text.lower()

    return read


def _at_least(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
            raise ValueError(f"a whole number, at least {least}")
        return int(text)

    return read


def _failure_domain(text: str) -> str:
    if text.lower() in ("host", "executor"):
        return text.lower()
    pair = r"\s*[^\s=,]+\s*=\s*[^\s=,]+\s*"
    if not re.fullmatch(rf"{pair}(,{pair})*|[\w.]+:[\w.]+", text):
        raise ValueError(
            "host, executor, pairs such as host1=rack1,host2=rack1, or module:function"
        )
    return text


def _rate(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= 1:
        raise ValueError("a number above 0, and at most 1")
    return float(text)


def _flag(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def _duration(text: str) -> float:
    if (length := microseconds(text) or 0) <= 0:
        raise ValueError("a duration above zero, such as 500ms, 30s, 10min or 2h")
    return length / SECOND


_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    PREFIX + "mode": ("mode", _one_of("enforce", "observe", "off")),
    PREFIX + "policy": ("policy", _one_of("quorum", "paper")),
    PREFIX + "replicas": ("replicas", _at_least(2)),
    PREFIX + "maxFaulty": ("max_faulty", _at_least(0)),
    PREFIX + "failureDomain": ("failure_domain", _failure_domain),
    PREFIX + "trustedHosts": ("trusted_hosts", _names),
    PREFIX + "checkRate": ("check_rate", _rate),
    PREFIX + "ledger": ("ledger", lambda text: text or None),
    PREFIX + "ledgerSamples": ("ledger_samples", _flag),
    PREFIX + "executorWait": ("executor_wait", _duration),
    PREFIX + "stragglerWait": ("straggler_wait", _duration),
    PREFIX + "taskTimeout": ("task_timeout", _duration),
}
