"""Addresses, each in one spelling, and ports."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.logs.rows import Mask, map_distinct, mask

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_PLAIN_ADDRESS = rf"^{_OCTET}(?:\.{_OCTET}){{3}}$"
_IPV4 = re.compile(r"(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?::\d+)?")
_BRACKETED = re.compile(r"\[(.*)\](?::\d+)?")
_HOST_NAME = re.compile(r"(?:[\w-]+\.)*(?=[\w-]*[a-z])[\w-]+", re.ASCII)
_MAC_ADDRESS = re.compile(r"[0-9a-f]{2}(?::[0-9a-f]{2}){5}")

_PROTOCOL_NUMBERS_WITH_PORTS = {6, 17, 33, 132, 136}
_PROTOCOLS_WITHOUT_PORTS = re.compile(
    r".*icmp.*|r?arp|igmp|gre|esp|ah|ospf|pim|vrrp|ipv6|ipip|llc|man|unknown_transport"
)


def read_addresses(text: pa.Array) -> pa.Array:
    return read_values(text, _PLAIN_ADDRESS, _address, pa.string())


def read_ports(text: pa.Array) -> pa.Array:
    ports = read_values(text, r"^\d{1,5}$", _port, pa.int32())
    return pc.if_else(pc.less_equal(ports, 65535), ports, None)


def have_no_port(protocols: pa.Array) -> Mask:
    """Logs put other things in the port column of these flows, such as an ICMP code."""
    return mask(map_distinct(protocols, _has_no_port, pa.bool_()))


def whole_number(text: str) -> int | None:
    """
    >>> [whole_number(text) for text in ("443.0", "8,080", "443.5", "8.000")]
    [443, 8080, None, None]
    """
    if re.fullmatch(r"[1-9]\d?[.,]000", text):  # 8 or 8000
        return None
    parts = re.fullmatch(r"\+?(\d{1,9}|[1-9]\d?[,.'\u2019\s]\d{3})(?:[.,]0*)?", text)
    return int(re.sub(r"\D", "", parts[1])) if parts else None


def read_values(
    text: pa.Array, plain: str, read: Callable[[str], Any], kind: pa.DataType
) -> pa.Array:
    """Only the values that are not plain go through Python."""
    is_plain = pc.match_substring_regex(text, plain)
    others = map_distinct(pc.if_else(is_plain, None, text), read, kind)
    return pc.coalesce(pc.if_else(is_plain, text, None).cast(kind), others)


@lru_cache(maxsize=1 << 16)
def _port(text: str) -> int | None:
    return int(text, 16) if re.fullmatch(r"0[xX][0-9a-fA-F]{1,4}", text) else whole_number(text)


def _address(text: str) -> str | None:
    return _spelling(text.lower()) if len(text) < 256 else None


@lru_cache(maxsize=1 << 16)
def _spelling(text: str) -> str | None:
    if bracketed := _BRACKETED.fullmatch(text):
        text = bracketed[1]
    with suppress(ValueError):
        if octets := _IPV4.fullmatch(text):
            return str(IPv4Address(bytes(map(int, octets.groups()))))
        address = IPv6Address(text)
        return str(address.ipv4_mapped or address)
    text = text.removesuffix(".")
    return text if _HOST_NAME.fullmatch(text) or _MAC_ADDRESS.fullmatch(text) else None


def _has_no_port(protocol: str) -> bool:
    if (number := whole_number(protocol)) is not None:
        return number not in _PROTOCOL_NUMBERS_WITH_PORTS
    return bool(_PROTOCOLS_WITHOUT_PORTS.fullmatch(protocol.lower()))
