"""Progress bars, for long work that somebody is watching."""

import sys
from typing import Any

from tqdm import tqdm


def bar(unit: str, title: str = "", total: int | None = None, *, hidden: bool = False) -> Any:
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    disable = hidden or not is_watched
    shown = {"desc": title, "total": total, "unit": f" {unit}"}
    return tqdm(delay=2, miniters=0, leave=False, disable=disable, **shown)  # type: ignore[call-overload]
