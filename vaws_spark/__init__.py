"""Run PySpark jobs on machines that you do not fully trust.

Executors import this package for `vaws_spark.worker` alone, so its names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vaws_spark.api import (
        controller,
        delta_sink,
        doctor,
        local_cluster,
        once,
        protect,
        sql,
        verify,
    )
    from vaws_spark.audit.ledger import Ledger
    from vaws_spark.audit.report import Report
    from vaws_spark.control import Controller
    from vaws_spark.errors import (
        ClusterError,
        ConfigurationError,
        LogError,
        NondeterministicJobError,
        PolicyError,
        QueryError,
        SiteDownError,
        SiteError,
        SketchError,
        SourceChangedError,
        TokenError,
        TooFewDomainsError,
        UnsupportedOperationError,
        UnverifiableInputError,
        UnverifiedOutputError,
        VawsError,
        WriteError,
    )
    from vaws_spark.queries.frame import VerifiedDataFrame
    from vaws_spark.replication.rdd import VerifiedRDD
    from vaws_spark.windows.table import WindowTable

__version__ = "0.1.0"

__all__ = [
    "ClusterError",
    "ConfigurationError",
    "Controller",
    "Ledger",
    "LogError",
    "NondeterministicJobError",
    "PolicyError",
    "QueryError",
    "Report",
    "SiteDownError",
    "SiteError",
    "SketchError",
    "SourceChangedError",
    "TokenError",
    "TooFewDomainsError",
    "UnsupportedOperationError",
    "UnverifiableInputError",
    "UnverifiedOutputError",
    "VawsError",
    "VerifiedDataFrame",
    "VerifiedRDD",
    "WindowTable",
    "WriteError",
    "controller",
    "delta_sink",
    "doctor",
    "local_cluster",
    "once",
    "protect",
    "sql",
    "verify",
]

_HOMES = {
    "Controller": "control",
    "Ledger": "audit.ledger",
    "Report": "audit.report",
    "WindowTable": "windows.table",
    "VerifiedRDD": "replication.rdd",
    "VerifiedDataFrame": "queries.frame",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "errors" if name.endswith("Error") else _HOMES.get(name, "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
