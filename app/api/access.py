"""Who is calling, and whether they may."""

import hashlib
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from app.api.problems import NoKeyError, NotLocalError

DEFAULT_OWNER = "default"
_FORWARDING_PREFIXES = (
    b"forwarded",
    b"x-forwarded-",
    b"x-real-ip",
    b"via",
    b"cf-connecting-ip",
    b"true-client-ip",
)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Caller(NamedTuple):
    owner: str | None = None
    """None on a route that needs no key."""
    key: int | None = None
    """Its place in the setting, from 1."""


class Access:
    def __init__(self, owners_by_key: Mapping[str, str]) -> None:
        # Looking up a digest takes no time that depends on how much of a key was right.
        self._callers = {
            _digest(key.encode()): Caller(owner, number)
            for number, (key, owner) in enumerate(owners_by_key.items(), start=1)
        }

    def caller(self, path: str, peer: str, headers: Mapping[bytes, bytes]) -> Caller:
        if not self._callers:
            if cause := _why_not_local(peer, headers):
                detail = (
                    f"With no keys set, only local callers are served, and {cause}. Set PYRAFILL_API_KEYS."
                )
                raise NotLocalError("local_only", detail)
            return Caller(DEFAULT_OWNER)
        if "/v1/" not in path:  # Anywhere in it, since a proxy may put a prefix first.
            return Caller()
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (caller := self._callers.get(_digest(key.strip()))):
            return caller
        raise NoKeyError("unauthorized", "Send a valid key, in the header `Authorization: Bearer KEY`.")


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _why_not_local(peer: str, headers: Mapping[bytes, bytes]) -> str | None:
    host = headers.get(b"host", b"").lower()
    name, colon, port = host.rpartition(b":")
    if not (colon and port.isdigit()):
        name = host
    if not is_loopback(peer):
        return "this call came from another machine"
    if not is_loopback(name.strip(b"[]").decode("latin-1")):
        return "this call's Host is not a local name"
    if b"origin" in headers and headers[b"origin"].lower() not in (b"http://" + host, b"https://" + host):
        return "this call came from a page of another origin"
    if any(header.startswith(_FORWARDING_PREFIXES) for header in headers):
        return "this call came through a proxy"
    return None
