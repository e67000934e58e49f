"""Each site and user has an Ed25519 identity: public in the catalogue, and private in `keys/`."""

import os
from pathlib import Path
from typing import Literal

from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from vaws_spark.errors import ConfigurationError
from vaws_spark.sites.catalogue import Catalogue


def make_key(path: str | os.PathLike[str]) -> str:
    """Write a new private key, and return its public half for the catalogue."""
    key = new_key()
    Path(path).parent.mkdir(0o700, parents=True, exist_ok=True)
    write_secret(path, key.as_pem(private=True), replaces=False)
    return public_half(key)


def write_secret(path: str | os.PathLike[str], content: bytes, *, replaces: bool) -> None:
    with open(path, "wb" if replaces else "xb", opener=lambda p, f: os.open(p, f, 0o600)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)


def new_key() -> OKPKey:
    return OKPKey.generate_key("Ed25519")


def public_half(key: OKPKey) -> str:
    return str(key.as_dict(private=False)["x"])


def from_public_half(text: str) -> OKPKey:
    return OKPKey.import_key({"kty": "OKP", "crv": "Ed25519", "x": text})


def key_path(home: Path, kind: Literal["site", "user"], name: str) -> Path:
    return home / "keys" / f"{kind}-{name}.pem"


def published(catalogue: Catalogue, principal: str) -> list[str]:
    """A principal is site:NAME or user:NAME."""
    kind, _, name = principal.partition(":")
    entry = (catalogue.sites if kind == "site" else catalogue.users).get(name)
    return entry.keys if entry and kind in ("site", "user") else []


def identity(catalogue: Catalogue, kind: Literal["site", "user"], name: str) -> OKPKey:
    path = key_path(catalogue.home, kind, name)
    try:
        key = OKPKey.import_key(path.read_bytes())
    except (OSError, ValueError, JoseError) as error:
        cause = getattr(error, "strerror", None) or "it is not an Ed25519 key in PEM"
        raise ConfigurationError(
            f"Cannot read {path}: {cause}. Make one with: vaws sites key {path}"
        ) from None
    if public_half(key) not in published(catalogue, f"{kind}:{name}"):
        raise ConfigurationError(
            f"{kind}s.{name}.keys in the catalogue does not list the public half of {path}."
        )
    return key
