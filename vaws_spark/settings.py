"""The `spark.vaws.*` configuration keys."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vaws_spark.errors import ConfigurationError

PREFIX = "spark.vaws."

_SECONDS_IN = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class Settings:
    """See docs/configuration.md. Durations are in seconds."""

    mode: str = "enforce"
    replicas: int = 2
    max_faulty: int | None = None
    failure_domain: str | None = None
    trusted_hosts: frozenset[str] = frozenset()
    executor_wait: float = 60
    straggler_wait: float = 10
    task_timeout: float = 12 * 3600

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
        return cls(**values)


def _mode(text: str) -> str:
    if text.lower() not in ("enforce", "observe", "off"):
        raise ValueError("enforce, observe or off")
    return text.lower()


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


def _names(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def _duration(text: str) -> float:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]*)", text.lower())
    if not found or found[2] not in _SECONDS_IN or not float(found[1]):
        raise ValueError("a duration above zero, such as 500ms, 30s, 10min or 2h")
    return float(found[1]) * _SECONDS_IN[found[2]]


_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    PREFIX + "mode": ("mode", _mode),
    PREFIX + "replicas": ("replicas", _at_least(2)),
    PREFIX + "maxFaulty": ("max_faulty", _at_least(0)),
    PREFIX + "failureDomain": ("failure_domain", _failure_domain),
    PREFIX + "trustedHosts": ("trusted_hosts", _names),
    PREFIX + "executorWait": ("executor_wait", _duration),
    PREFIX + "stragglerWait": ("straggler_wait", _duration),
    PREFIX + "taskTimeout": ("task_timeout", _duration),
}
