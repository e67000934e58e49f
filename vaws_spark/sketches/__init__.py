"""Bloom filters for sets of unknown size, and filters for heavy flows. See docs/sketches.md."""

from importlib.util import find_spec

from vaws_spark.errors import ConfigurationError

if not all(map(find_spec, ["numba", "pandas", "pyarrow"])):
    raise ConfigurationError(
        "Sketches need the package's `sketches` extra: pip install '.[sketches]'"
    )

from vaws_spark.sketches.bloom import BloomFilter
from vaws_spark.sketches.counting import CountingBloomFilter
from vaws_spark.sketches.groups import Estimate, FilterGroup
from vaws_spark.sketches.heavy import ParallelFilter, SerialFilter, heavy_flows

__all__ = [
    "BloomFilter",
    "CountingBloomFilter",
    "Estimate",
    "FilterGroup",
    "ParallelFilter",
    "SerialFilter",
    "heavy_flows",
]
