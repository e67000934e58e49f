"""One site's checks of the tokens that it is shown, and the life of its users' tokens."""

import hashlib
from dataclasses import dataclass, replace

from vaws_spark.errors import TokenError
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.labels import Label
from vaws_spark.sites.messages import Fetch, Presented, Run
from vaws_spark.sites.spent import Spent
from vaws_spark.sites.tokens import DAY, Claims, Kind, Signer, Verifier

MAX_LIFETIME = 7 * DAY  # of a delegation token, however often it is renewed


def purpose(action: str, token: str = "") -> str:
    return f"{action} {hashlib.sha256(token.encode()).hexdigest()}"


@dataclass(frozen=True)
class Gate:
    """A query's id starts with the site that leads it, so no other can speak for it."""

    catalogue: Catalogue
    site: str
    signer: Signer
    verifier: Verifier
    spent: Spent

    # Delegation tokens, which only the user's own site issues and takes

    def login(self, request: Presented) -> str:
        user = self._prover(request.proof, purpose("login"))
        now = self.signer.clock()
        claims = {"sub": self._own_user(user), "max": int(now + MAX_LIFETIME)}
        return self.signer.sign("delegation", self.signer.principal, now + DAY, **claims)

    def renew(self, request: Presented) -> str:
        """It takes the user's key as well, so a stolen token lasts a day at most."""
        old = self.delegation(request.token)
        if self._prover(request.proof, purpose("renew", request.token)) != old["sub"]:
            raise TokenError("Only its own user can renew a delegation token.")
        expires = min(self.signer.clock() + DAY, old["max"])
        kept = {name: old[name] for name in ("sub", "max", "jti")}
        return self.signer.sign("delegation", self.signer.principal, expires, **kept)

    def cancel(self, request: Presented) -> None:
        """Its renewals go with it, since they have the same id. So an expired one will do."""
        timeless = replace(self, verifier=replace(self.verifier, clock=lambda: 0))
        claims = timeless._own(request.token, "delegation")
        self.spent.add(f"delegation {claims['jti']}", claims["max"])

    def delegation(self, token: str) -> Claims:
        claims = self._own(token, "delegation")
        self._own_user(claims["sub"])
        self.require_not_cancelled(claims)
        return claims

    def require_not_cancelled(self, delegation: Claims) -> None:
        if f"delegation {delegation['jti']}" in self.spent:
            raise TokenError("The delegation token has been cancelled.")

    # A query's tokens

    def task(self, request: Run) -> Claims:
        claims = self._from_leader(request.token, "task")
        if claims.get("fragment") != request.fragment.digest or request.fragment.site != self.site:
            raise TokenError("The task token is for another fragment.")
        self.require_running(claims["query"])
        if not self.spent.add(f"task {claims['iss']} {claims['jti']}", claims["exp"]):
            raise TokenError("The task token has been used already.")
        return claims

    def ending(self, request: Presented) -> str:
        """The query that its leader wants ended."""
        return str(self._from_leader(request.token, "end")["query"])

    def note_end(self, query: str) -> None:
        self.spent.add(f"query {query}", self.signer.clock() + 2 * DAY)

    def has_ended(self, query: str) -> bool:
        return f"query {query}" in self.spent

    def block_token(self, task: Claims, block: str, key: str, recipient: str, label: Label) -> str:
        sites = None if label.sites is None else sorted(label.sites)
        claims = {"query": task["query"], "block": block, "jti": key, "sub": f"site:{recipient}"}
        claims |= {"level": label.level, "sites": sites}
        return self.signer.sign("block", self.signer.principal, task["exp"], **claims)

    def grant(self, token: str, query: str, block: str) -> Claims:
        """Another site's block token, which this one is about to use."""
        claims = self.verifier.claims(token, "block", None)
        given = claims.get("query"), claims.get("block"), claims.get("sub")
        if given != (query, block, self.signer.principal):
            raise TokenError("The block token is for another query, block or site.")
        return claims

    def fetch(self, request: Fetch) -> Claims:
        """The leader carries block tokens between sites, so holding one must not be enough."""
        claims = self._own(request.token, "block")
        if claims["block"] != request.block:
            raise TokenError("The block token is for another block.")
        if self._prover(request.proof, purpose("fetch", request.token)) != claims["sub"]:
            raise TokenError("The block token is for another site.")
        self.require_running(claims["query"])
        return claims

    def require_running(self, query: str) -> None:
        if self.has_ended(query):
            raise TokenError("The query has ended, and its tokens with it.")

    def _own(self, token: str, kind: Kind) -> Claims:
        claims = self.verifier.claims(token, kind, self.signer.principal)
        if claims["iss"] != self.signer.principal:
            raise TokenError(f"The {kind} token was not issued by {self.site}.")
        return claims

    def _own_user(self, principal: str) -> str:
        user = self.catalogue.users.get(principal.removeprefix("user:"))
        if not user or user.site != self.site:
            raise TokenError(f"{principal} is not a user of {self.site}.")
        return principal

    def _from_leader(self, token: str, kind: Kind) -> Claims:
        claims = self.verifier.claims(token, kind, self.signer.principal)
        leader = claims["iss"].removeprefix("site:")
        if not any(user.site == leader for user in self.catalogue.users.values()):
            raise TokenError(f"{leader} has no users, so it cannot lead a query.")
        if not str(claims.get("query")).startswith(f"{leader}/"):
            raise TokenError(f"The {kind} token is for a query that another site leads.")
        if claims["exp"] > self.signer.clock() + 2 * DAY:
            raise TokenError(f"The {kind} token would last longer than any query may.")
        return claims | {"leader": leader}

    def _prover(self, proof: str, expected: str) -> str:
        claims = self.verifier.claims(proof, "proof", self.signer.principal)
        is_fresh = self.spent.add(f"proof {claims['iss']} {claims['jti']}", claims["exp"])
        if claims.get("purpose") != expected or not is_fresh:
            raise TokenError("The proof token is for another request.")
        return str(claims["iss"])
