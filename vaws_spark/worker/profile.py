"""What a process says of itself, for `vaws doctor`."""

import json
import locale
import platform
import time
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from typing import Any

_WINTER, _SUMMER = 1_736_000_000, 1_752_000_000


def profile() -> dict[str, Any]:
    offsets = (time.strftime("%z", time.localtime(moment)) for moment in (_WINTER, _SUMMER))
    # The first on the path is the one that gets imported.
    installed = reversed([each.metadata for each in distributions()])
    return {
        "Python": platform.python_version(),
        "time zone": "/".join(dict.fromkeys(offsets)),
        "hash seed": f"{hash('vaws') % 2**32:08x}",
        "text encoding": locale.getpreferredencoding(False).upper(),
        "processor": platform.machine(),
        "libraries": {str(each["Name"]).lower(): each["Version"] for each in installed},
    }


def answer_probe(_: int, lines: Iterable[bytes]) -> Iterator[bytes]:
    """It follows `java/Probe.java`."""
    for line in lines:
        jvm = zip(["executor", "Spark", "Java"], line.decode().split(), strict=True)
        yield json.dumps({**dict(jvm), **profile()}).encode()
