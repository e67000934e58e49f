"""Sending the user's calls of PySpark's methods to us, in an application that is protected."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property, wraps
from types import FrameType
from typing import TYPE_CHECKING, Any

from pyspark import SparkContext

if TYPE_CHECKING:
    from vaws_spark.protection.guard import Guard

Function = Callable[..., Any]

_GO_BETWEENS = "pyspark.", "vaws_spark.protection."


def divert(owner: Any, names: str, replacement: Function) -> None:
    """`replacement` gets the guard and the plain function, and then the arguments of the call.

    Names that this release of PySpark lacks are passed over.
    """
    for name in names.split():
        if original := inspect.getattr_static(owner, name, None):
            setattr(owner, name, _diverted(name, original, replacement))


def _diverted(name: str, original: Any, replacement: Function) -> Any:
    is_property = isinstance(original, property | cached_property)

    def plain(*arguments: Any, **keywords: Any) -> Any:
        return (original.__get__ if is_property else original)(*arguments, **keywords)

    def method(*arguments: Any, **keywords: Any) -> Any:
        if guard := _guard_for(sys._getframe(1)):
            return replacement(guard, plain, *arguments, **keywords)
        return plain(*arguments, **keywords)

    plain.__name__ = name
    method.__code__ = method.__code__.replace(co_name=name)  # for tracebacks and stage names
    return property(method, doc=original.__doc__) if is_property else wraps(original)(method)


def _guard_for(frame: FrameType | None) -> "Guard | None":
    """None for our own calls, since verified objects are built on plain ones."""
    control = getattr(SparkContext._active_spark_context, "_vaws_controller", None)
    if not control or not control.guard:
        return None
    while frame and frame.f_globals.get("__name__", "").startswith(_GO_BETWEENS):
        frame = frame.f_back
    is_ours = frame and frame.f_globals.get("__name__", "").startswith("vaws_spark.")
    return None if is_ours or control.settings.mode == "off" else control.guard
