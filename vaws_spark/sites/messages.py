"""What users and sites send each other, as JSON. No token shows in any of their reprs."""

import hashlib
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_SECONDS = 86_400  # that a query may take

Internal = Annotated[str, Field(pattern=r"^_[a-z0-9_]{1,40}$")]  # so never a table's name
Token = Annotated[str, Field(repr=False)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    def encoded(self) -> bytes:
        return self.model_dump_json().encode()


class SieveOut(Message):
    column: str
    to: str


class SieveIn(Message):
    block: Internal
    column: str


class Fragment(Message):
    """One site's piece of a query. Its result is a block of the same name."""

    name: Internal
    site: str
    to: str
    reads: dict[str, list[str]] = {}  # the columns of the site's tables, which are all that it sees
    inputs: list[Internal] = []  # other fragments' results
    steps: dict[Internal, str] = {}  # each may select from earlier ones, and the last is the result
    sieve_in: SieveIn | None = None  # a Bloom filter that the result's rows must pass
    sieve_out: SieveOut | None = None  # one to make from the result, as a second block
    is_answer: bool = False

    @property
    def sieve_name(self) -> str:
        return f"{self.name}_sieve"

    @property
    def needs(self) -> list[str]:
        return self.inputs + ([self.sieve_in.block] if self.sieve_in else [])

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded()).hexdigest()


class Run(Message):
    token: Token = ""
    fragment: Fragment
    grants: Annotated[
        dict[str, str], Field(repr=False)
    ] = {}  # a block token for each that it needs


class Shipment(Message):
    source: str
    target: str
    bytes: int  # of Arrow data, before compression


class Ran(Message):
    grants: Annotated[dict[str, str], Field(repr=False)]  # for the blocks that it made
    received: list[Shipment]
    is_verified: bool


class Fetch(Message):
    token: Token = ""
    proof: Token = ""  # that the site which the token names is the one asking
    block: Internal


class Query(Message):
    token: Token = ""
    id: Token = ""  # a secret of the client's, with which it can give the query up
    sql: str
    planner: Literal["latency", "paper"] = "latency"
    now: datetime | None = None
    timeout: Annotated[float, Field(gt=0, le=MOST_SECONDS)] = 3600


class Receipt(Message):
    """How an answer came about."""

    plan: str
    shipments: list[Shipment]
    verified: dict[str, bool]  # for each site that computed, whether it did so under `verify`
    down: list[str]  # the sites that it was planned around

    @property
    def bytes_shipped(self) -> int:
        return sum(each.bytes for each in self.shipments)


class Presented(Message):
    """A token, or a proof of who is asking, or both."""

    token: Token = ""
    proof: Token = ""
