"""The catalogue: sites, the links between them, tables and users. See docs/sites.md."""

import ipaddress
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
)

from vaws_spark.errors import ConfigurationError, PolicyError
from vaws_spark.sites.labels import Label

MOST_SITES = 64
MEGABIT = 2**20 / 8  # in bytes
_USUAL_MBPS = 100
_EARTH_MILES, _MS_PER_MILE, _BASE_MS = 3958.8, 0.022, 4.862  # the fit that QueryGuard cites
_SYNONYMS = {"long": "bigint", "integer": "int", "short": "smallint", "byte": "tinyint"}
_TYPES = (
    "boolean tinyint smallint int bigint float double string binary date timestamp timestamp_ntz"
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("grpc", "grpc+tls") or not url.hostname or not url.port:
        raise ValueError("an address is like grpc+tls://HOST:PORT")
    if url.scheme == "grpc" and not is_loopback(url.hostname):
        raise ValueError("a site on another machine needs TLS, so write grpc+tls://")
    return text


def _type(text: str) -> str:
    name = _SYNONYMS.get(plain := text.lower().replace(" ", ""), plain)
    if name not in _TYPES.split() and not re.fullmatch(r"decimal\(\d\d?,\d\d?\)", name):
        raise ValueError(f"the types are {', '.join(_TYPES.split())} and decimal(P,S)")
    return name


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", text):
        raise ValueError("a name is a lower-case letter, and then such letters, digits or _")
    return text


Name = Annotated[str, AfterValidator(_name)]
Level = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, le=1e18, strict=True)]
PublicKey = Annotated[str, Field(pattern=r"^[\w-]{43}$")]
Bound = Annotated[float, Field(strict=True, allow_inf_nan=False)] | datetime | date


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Site(Entry):
    address: Annotated[str, AfterValidator(_address)]
    level: Level
    keys: list[PublicKey] = []
    coordinates: (
        tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
        | None
    ) = None
    mbps: Positive | None = None  # its own connection, which all its links share
    rows_per_second: Positive = 1e8


class Link(Entry):
    between: tuple[Name, Name]
    latency_ms: Annotated[float, Field(ge=0, le=1e9, strict=True)]
    mbps: Positive | None = None


class Column(Entry):
    type: Annotated[str, AfterValidator(_type)]
    level: Level | None = None
    sites: list[Name] | None = None
    distinct: Positive | None = None
    bytes: Positive | None = None
    min: Bound | None = None
    max: Bound | None = None


class Table(Entry):
    level: Level
    sites: list[Name] | None = None
    replicas: Annotated[dict[Name, str], Field(min_length=1)]
    columns: Annotated[
        dict[
            str, Annotated[Column, BeforeValidator(lambda v: {"type": v} if type(v) is str else v)]
        ],
        Field(min_length=1),
    ]
    rows: Annotated[float, Field(ge=0, le=1e18, strict=True)] = 1e6
    time: str | None = None
    rows_per_minute: Positive | None = None


class User(Entry):
    site: Name
    keys: list[PublicKey] = []


class Route(NamedTuple):
    seconds: float
    seconds_per_byte: float
    miles: float | None


class Catalogue(Entry):
    format: Literal[1] = 1
    authority: str | None = None  # a file of the certificates that sites' own are signed with
    sites: Annotated[dict[Name, Site], Field(min_length=1, max_length=MOST_SITES)]
    links: list[Link] = []
    tables: dict[Name, Table] = {}
    users: dict[Name, User] = {}
    _home: Path = PrivateAttr(default_factory=Path.cwd)

    @classmethod
    def load(cls, path: "Catalogue | str | os.PathLike[str]") -> "Catalogue":
        if isinstance(path, Catalogue):
            return path
        try:
            return cls.of(tomli.loads(Path(path).read_text("utf-8-sig")), Path(path).parent)
        except (tomli.TOMLDecodeError, UnicodeError, OSError, ConfigurationError) as error:
            raise ConfigurationError(f"Cannot use the catalogue {path}: {error}") from None

    @classmethod
    def of(cls, entries: Mapping[str, Any], home: str | os.PathLike[str] = ".") -> "Catalogue":
        """Relative paths, and the directories `keys` and `state`, start from `home`."""
        try:
            catalogue = cls.model_validate(entries)
            mistakes = list(catalogue._mistakes())
        except ValidationError as error:
            mistakes = [
                (".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, "))
                for each in error.errors()
            ]
        if mistakes:
            raise ConfigurationError("; ".join(f"{key}: {why}" for key, why in mistakes[:10]) + ".")
        catalogue._home = Path(home).resolve()
        return catalogue

    @property
    def home(self) -> Path:
        return self._home

    def rules(self, table: str, columns: Iterable[str]) -> dict[str, Label]:
        """The labels that govern these columns, by their keys in the catalogue."""
        entry = self.tables[table]
        rules = {f"tables.{table}": Label.of(entry.level, entry.sites)}
        for name in columns:
            if (column := entry.columns[name]).level or column.sites is not None:
                rules[f"tables.{table}.columns.{name}"] = Label.of(column.level or 0, column.sites)
        return rules

    def objections(self, rules: Mapping[str, Label], site: str) -> list[str]:
        found = {key: label.objection(site, self.sites[site].level) for key, label in rules.items()}
        return [f"{key} {why}" for key, why in found.items() if why]

    def require_lawful(self, rules: Mapping[str, Label], site: str, what: str) -> None:
        if objections := self.objections(rules, site):
            raise PolicyError(f"{what}: {'; '.join(objections)}.")

    def route(self, source: str, target: str) -> Route:
        """A measured link, or else an estimate from the distance."""
        ends = self.sites[source], self.sites[target]
        link = next((each for each in self.links if set(each.between) == {source, target}), None)
        miles = _miles(ends[0].coordinates, ends[1].coordinates)
        milliseconds = link.latency_ms if link else _BASE_MS + _MS_PER_MILE * (miles or 0)
        limits = [each.mbps for each in (*ends, link) if each and each.mbps]
        mbps = min(limits, default=_USUAL_MBPS)
        return Route(milliseconds / 1000, 1 / (mbps * MEGABIT), miles)

    def choose(self, kind: Literal["site", "user"], name: str | None) -> str:
        """There is no need to name the only one."""
        known = list(self.sites if kind == "site" else self.users)
        if name in known or (name is None and len(known) == 1):
            return name or known[0]
        problem = f"Name a {kind}" if name is None else f"There is no {kind} {name!r}"
        raise ConfigurationError(f"{problem}. The catalogue has {', '.join(known) or 'none'}.")

    def _mistakes(self) -> Iterator[tuple[str, str]]:
        named: dict[str, Iterable[str] | None] = {}
        named |= {f"users.{name}.site": [user.site] for name, user in self.users.items()}
        named |= {f"links.{n}.between": link.between for n, link in enumerate(self.links)}
        for name, table in self.tables.items():
            named |= {
                f"tables.{name}.replicas": table.replicas,
                f"tables.{name}.sites": table.sites,
            }
            named |= {f"tables.{name}.columns.{c}.sites": v.sites for c, v in table.columns.items()}
        strangers = [
            (k, s) for k, sites in named.items() for s in sites or () if s not in self.sites
        ]
        if strangers:
            yield from ((key, f"there is no site {site}") for key, site in strangers)
            return
        pairs = [set(link.between) for link in self.links]
        for number, pair in enumerate(pairs):
            if len(pair) < 2 or pair in pairs[:number]:
                yield f"links.{number}.between", "each pair of two sites has at most one link"
        for (a, first), (b, second) in itertools.combinations(self.sites.items(), 2):
            if first.address == second.address:
                yield f"sites.{b}.address", f"{a} has it too"
            if not (first.coordinates and second.coordinates) and {a, b} not in pairs:
                lacking = b if first.coordinates else a
                yield f"sites.{lacking}.coordinates", f"give them, or a link between {a} and {b}"
        for name in self.tables:
            yield from self._mistakes_in(name)

    def _mistakes_in(self, name: str) -> Iterator[tuple[str, str]]:
        table, key = self.tables[name], f"tables.{name}"
        for site in table.replicas:
            for objection in self.objections(self.rules(name, []), site):
                yield f"{key}.replicas.{site}", objection
        if len({column.lower() for column in table.columns}) < len(table.columns):
            yield f"{key}.columns", "two names differ only in their case"
        for each, column in table.columns.items():
            if column.level is not None and column.level < table.level:
                yield f"{key}.columns.{each}.level", "a column can only be stricter than its table"
            if column.sites and table.sites is not None and {*column.sites} - {*table.sites}:
                yield f"{key}.columns.{each}.sites", "a column can only be stricter than its table"
        time = table.columns.get(table.time or "")
        if table.time and not (time and time.type.startswith("timestamp")):
            yield f"{key}.time", "it must name a column of timestamps"


def _miles(a: tuple[float, float] | None, b: tuple[float, float] | None) -> float | None:
    if not a or not b:
        return None
    north_a, east_a, north_b, east_b = map(math.radians, (*a, *b))
    across = math.cos(north_a) * math.cos(north_b) * math.sin((east_b - east_a) / 2) ** 2
    haversine = min(1, math.sin((north_b - north_a) / 2) ** 2 + across)
    return 2 * _EARTH_MILES * math.asin(math.sqrt(haversine))
