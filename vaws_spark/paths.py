"""Hadoop's paths and storage settings, as deltalake takes them."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from vaws_spark.errors import ConfigurationError

_S3_OPTIONS = {
    "access.key": "aws_access_key_id",
    "secret.key": "aws_secret_access_key",
    "session.token": "aws_session_token",
    "endpoint.region": "aws_region",
}
_S3_CIPHERS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}


def delta_location(path: "str | os.PathLike[str]") -> str:
    """Hadoop's name for a local file is neither a path nor a URL.

    >>> delta_location("file:/data/a b"), delta_location("file:///data"), delta_location("s3://b/t")
    ('/data/a b', '/data', 's3://b/t')
    """
    location = os.path.expanduser(re.sub(r"^file:(//(?=/))?", "", os.fspath(path)))
    if re.match(r"[A-Za-z][\w+.-]+:/(?!/)", location):
        raise ConfigurationError(
            f"{location} is neither a local path nor a URL with a host or bucket. Give a URL as "
            "text, since pathlib drops one of its slashes."
        )
    if "://" not in location and (found := re.search(r"[][|]", os.path.abspath(location))):
        raise ConfigurationError(f"deltalake cannot use a path with {found[0]} in it: {location}")
    return location


def storage_options(location: str, hadoop: Callable[[], Any]) -> dict[str, str]:
    """What Hadoop's configuration leaves out, deltalake takes from the environment."""
    if "://" not in location:
        return {}
    url, conf = urlsplit(location), hadoop()

    def setting(*keys: str) -> str:
        found = (conf.getPassword(key) for key in keys)  # which asks credential stores too
        return "".join(next(filter(None, found), "")).strip()

    if url.scheme in ("s3", "s3a"):
        prefixes = f"fs.s3a.bucket.{url.netloc}.", "fs.s3a."
        options = _for_s3(lambda *keys: setting(*(p + key for p in prefixes for key in keys)))
    elif url.scheme in ("abfs", "abfss"):
        key = setting(f"fs.azure.account.key.{url.hostname}", "fs.azure.account.key")
        options = {"azure_storage_account_key": key}
    elif url.scheme == "gs":
        options = {"google_service_account": setting("fs.gs.auth.service.account.json.keyfile")}
    else:
        options = {}
    return {name: value for name, value in options.items() if value}


def _for_s3(setting: Callable[..., str]) -> dict[str, str]:
    options = {ours: setting(theirs) for theirs, ours in _S3_OPTIONS.items()}
    if (endpoint := setting("endpoint")) and "://" not in endpoint:
        is_secure = setting("connection.ssl.enabled").lower() != "false"
        endpoint = f"http{'s' * is_secure}://{endpoint}"
    # Hadoop still honours the older names.
    if cipher := setting("encryption.algorithm", "server-side-encryption-algorithm"):
        if cipher not in _S3_CIPHERS:
            raise ConfigurationError(
                f"fs.s3a.encryption.algorithm is {cipher}, which the driver cannot use for a Delta "
                f"log. It can use {', '.join(_S3_CIPHERS)}."
            )
        options["aws_server_side_encryption"] = _S3_CIPHERS[cipher]
        options["aws_sse_kms_key_id"] = setting("encryption.key", "server-side-encryption.key")
    allow_http = "true" * endpoint.startswith("http:")
    return {**options, "aws_endpoint_url": endpoint, "aws_allow_http": allow_http}
