"""SQL across sites that may not see each other's data. See docs/sites.md."""

from importlib.util import find_spec

from vaws_spark.errors import ConfigurationError

if not all(map(find_spec, ["deltalake", "joserfc", "numba", "pydantic", "sqlglot", "tomli_w"])):
    raise ConfigurationError("Sites need the package's `sites` extra: pip install '.[sites]'")

from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.client import Answer, Client, explain, query
from vaws_spark.sites.describing import describe
from vaws_spark.sites.example import init
from vaws_spark.sites.keys import make_key
from vaws_spark.sites.planning.planner import Plan
from vaws_spark.sites.server import SiteServer, serve

__all__ = [
    "Answer",
    "Catalogue",
    "Client",
    "Plan",
    "SiteServer",
    "describe",
    "explain",
    "init",
    "make_key",
    "query",
    "serve",
]
