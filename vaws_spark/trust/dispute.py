"""Steps 5 to 7 of the protocol: what to do next about answers that differ."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle, islice

from vaws_spark.trust.case import Case, Tally
from vaws_spark.trust.jury import Jury

_RUNS_FOR_EVIDENCE = 16


@dataclass(frozen=True)
class Verdict:
    """The dissenters are wrong, provided that all had the same input."""

    case: Case
    tally: Tally


@dataclass(frozen=True)
class Nondeterminism:
    """More domains dissent than can be faulty."""

    case: Case
    tally: Tally


@dataclass(frozen=True)
class Mismatch:
    """Under the paper's policy a couple disagreed. This is the case as it was then."""

    case: Case


@dataclass(frozen=True)
class Identified:
    """Under the paper's policy Algorithm 1 has found these domains, which are to be convicted."""

    domains: frozenset[str]


@dataclass(frozen=True)
class Round:
    """Executions to ask for, all in the canonical encoding."""

    again: list[str] = field(default_factory=list)
    newcomers: int = 0
    otherwise: list[str] = field(default_factory=list)  # if no newcomer can be drawn


def next_step(
    case: Case, tally: Tally, jury: Jury, can_run: Callable[[str], bool]
) -> Round | Verdict | Nondeterminism:
    """Decide, once the previous round has answered or is overdue."""
    trusted, canonical = jury.roster.trusted, case.canonical_votes
    heard = {vote.domain for vote in canonical}
    if unasked := sorted(filter(can_run, case.voters - heard)):
        return Round(unasked)

    referees = tally.backers.keys() & trusted
    decided = tally.answer.canonical and jury.is_decided(tally)
    # Until there is a quorum the leader may be a lie, against which first answers prove nothing.
    dissenters = tally.dissenters if decided else tally.dissenters & heard
    tolerated = jury.max_faulty if decided else jury.quorum - 1
    voters = sorted(filter(can_run, case.voters))
    if dissenters & trusted or (len(dissenters) > tolerated and not referees):
        alike = len({vote.answer for vote in canonical}) == 1
        if alike and voters and len(canonical) < _RUNS_FOR_EVIDENCE:
            return Round(voters)  # to have two outputs whose records can be compared
        return Nondeterminism(case, tally)

    if not decided:
        if referee := next(filter(can_run, sorted(trusted - heard)), None):
            return Round([referee])
        # With nobody left to ask, repeats can still show that the job is at fault.
        repeats = voters if len(canonical) < tally.runs_needed() else []
        wanted = jury.quorum - len(tally.backers)
        if len(tally.dissenters) > 1:  # there may be more, and a full panel catches them at once
            wanted = 2 * jury.quorum - 1 - len(case.voters)
        return Round(newcomers=max(1, wanted), otherwise=repeats)

    # A whole couple taking back what it sealed points to something that the task reads changing.
    sealers = {vote.domain for vote in case.votes if vote.answer == case.sealed} & dissenters
    if len(sealers) > 1 and any(
        v.domain in sealers and v.answer == tally.answer for v in canonical
    ):
        return Nondeterminism(case, tally)

    judges = referees or tally.backers.keys()
    missing = tally.runs_needed() - sum(tally.backers[judge] for judge in judges)
    if missing <= 0:
        return Verdict(case, tally)
    if not (able := sorted(filter(can_run, judges))):
        return Round(newcomers=1)
    # A first answer has no sketch, so a dissenter gets some chances to show its records.
    shown = {vote.domain for vote in canonical if vote.answer != tally.answer}
    unshown = sorted(filter(can_run, tally.dissenters - shown))
    return Round([*islice(cycle(able), missing), *unshown * min(missing // len(able), 8)])
