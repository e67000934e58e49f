"""Tokens: two JWTs joined by `~`.

The second has the claims, and is signed by a key that lives for a day. The first is that key,
signed by its owner's identity. So any site can check any token from the catalogue alone, and a
token outlives both a roll of the key and a restart.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from joserfc import jws, jwt
from joserfc.errors import ExpiredTokenError, JoseError
from joserfc.jwk import OKPKey

from vaws_spark.errors import TokenError
from vaws_spark.sites import keys
from vaws_spark.sites.catalogue import Catalogue

Kind = Literal["delegation", "task", "block", "end", "proof"]
Claims = dict[str, Any]
Clock = Callable[[], float]

DAY = 86_400  # the life of a signing key, and the longest of a token
PROOF_SECONDS = 300
_ALGORITHM = "Ed25519"
_MOST_CHARACTERS = 16_384


class Signer:
    def __init__(self, principal: str, identity: OKPKey, clock: Clock = time.time) -> None:
        self.principal, self._identity, self.clock = principal, identity, clock
        self.roll()

    def roll(self) -> None:
        """Sign with a new key from now on. It happens by itself each day."""
        key, now = keys.new_key(), self.clock()
        claims = {"kind": "key", "key": keys.public_half(key), "exp": int(now) + 2 * DAY + 1}
        self._current = key, self._encode(claims, self._identity), now + DAY

    def sign(self, kind: Kind, audience: str, expires: float, **claims: Any) -> str:
        if self.clock() >= self._current[2]:
            self.roll()
        key, certificate, _ = self._current
        own = {"kind": kind, "aud": audience, "exp": int(expires), "jti": secrets.token_hex(16)}
        return f"{certificate}~{self._encode(own | claims, key)}"

    def prove(self, site: str, purpose: str) -> str:
        """Says who is asking this site, for this one thing."""
        return self.sign("proof", f"site:{site}", self.clock() + PROOF_SECONDS, purpose=purpose)

    def _encode(self, claims: Claims, key: OKPKey) -> str:
        header = {"alg": _ALGORITHM, "kid": self.principal}
        return jwt.encode(header, claims, key, algorithms=[_ALGORITHM])


@dataclass(frozen=True)
class Verifier:
    catalogue: Catalogue
    clock: Clock = field(default=time.time)

    def claims(self, token: str, kind: Kind, audience: str | None) -> Claims:
        """With `iss`, who signed it. With no `audience`, it may be for anybody."""
        if not token:
            raise TokenError(f"The {kind} token is missing.")
        try:
            issuer, claims = self._open(token)
        except ExpiredTokenError:
            raise TokenError(f"The {kind} token has expired.") from None
        except (JoseError, ValueError, LookupError, TypeError):
            raise TokenError(
                f"The {kind} token has been altered, or its signer's key is not in the catalogue."
            ) from None
        if claims.get("kind") != kind:
            raise TokenError(f"A {kind} token is needed, and this is another kind.")
        if audience and claims.get("aud") != audience:
            raise TokenError(f"The {kind} token is for another site than {audience[5:]}.")
        if kind != "proof" and not issuer.startswith("site:"):
            raise TokenError(f"Only a site can issue a {kind} token.")
        return claims | {"iss": issuer}

    def _open(self, token: str) -> tuple[str, Claims]:
        certificate, body = token[: _MOST_CHARACTERS + 1].split("~")
        issuer = str(jws.extract_compact(certificate.encode()).protected["kid"])
        problem: Exception = LookupError(issuer)
        for public in keys.published(self.catalogue, issuer):
            try:
                vouched = self._decode(
                    certificate, public, kind={"essential": True, "value": "key"}
                )
            except ExpiredTokenError:
                raise
            except JoseError as error:
                problem = error
            else:
                return issuer, self._decode(body, vouched["key"], jti={"essential": True})
        raise problem

    def _decode(self, text: str, public: str, **wanted: Any) -> Claims:
        claims = jwt.decode(text, keys.from_public_half(public), algorithms=[_ALGORITHM]).claims
        # `decode` checks only the signature.
        jwt.JWTClaimsRegistry(int(self.clock()), exp={"essential": True}, **wanted).validate(claims)
        return claims
