"""One spelling for the path of a Delta table."""

import os
import re

from vaws_spark.errors import ConfigurationError


def delta_location(path: "str | os.PathLike[str]") -> str:
    """As deltalake takes it. Hadoop's name for a local file is neither a path nor a URL.

    >>> delta_location("file:/data/a b"), delta_location("file:///data"), delta_location("s3://b/t")
    ('/data/a b', '/data', 's3://b/t')
    """
    location = os.path.expanduser(re.sub(r"^file:(//(?=/))?", "", os.fspath(path)))
    if "://" not in location and (found := re.search(r"[][|]", os.path.abspath(location))):
        raise ConfigurationError(f"deltalake cannot use a path with {found[0]} in it: {location}")
    return location
