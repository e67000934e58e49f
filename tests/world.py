"""Simulated workers for tests of the protocol, whose executions end in a random order."""

import random
from collections import Counter

from vaws_spark.trust.ballot import Ballot, Rules
from vaws_spark.trust.case import Answer, Case
from vaws_spark.trust.dispute import Verdict
from vaws_spark.trust.jury import Jury
from vaws_spark.trust.roster import Roster

RIGHT, WRONG, FAIL, HANG = b"right", b"wrong", object(), object()


class World:
    """`behave(assignment, world)` returns a digest, an Answer, FAIL or HANG."""

    def __init__(
        self, domains, behave, *, seed=0, trusted=(), max_faulty=None, exact=True, **rules
    ):
        self.dice = random.Random(seed)
        self.roster = Roster()
        self.roster.update(dict.fromkeys(map(str, range(domains)), 1), frozenset(trusted))
        self.jury = Jury(self.roster, max_faulty, self.dice)
        self.behave, self.exact, self.rules = behave, exact, Rules(**rules)
        self.running, self.log, self.interruptions = {}, [], 0

    def run(self, partitions):
        """Return the sealed digests, or else the finding or the word that ended the run."""
        self.cases = cases = [Case(partition) for partition in range(partitions)]
        version = ending = None
        while version != self.roster.version or ending == "interrupted":
            version = self.roster.version
            ending = self._vote(Ballot(self.jury, cases, self.rules, Counter()))
            if ending not in (None, "interrupted"):
                return ending
        assert all(case.sealed.digest in case.copies for case in cases)
        return [case.sealed.digest for case in cases]

    def _vote(self, ballot):
        while ballot.open:
            if self.dice.random() < self.interruptions:
                self.running = {}
                return "interrupted"
            while ballot.findings:
                if not isinstance(finding := ballot.findings.popleft(), Verdict):
                    return type(finding)
                self.jury.convict(finding.tally)
                ballot.refresh()
            self.running = {d: job for d, job in self.running.items() if job[0] in ballot.agenda}
            for domain in self.dice.sample(self.roster.available, len(self.roster.available)):
                if domain not in self.running and (work := ballot.next_for(domain)):
                    self.log.append(work)
                    self.running[domain] = work, self.behave(work, self)
            if ending := [d for d, (_, reply) in self.running.items() if reply is not HANG]:
                work, reply = self.running.pop(self.dice.choice(ending))
                if reply is FAIL:
                    ballot.failed(work, None)
                else:
                    if not isinstance(reply, Answer):
                        reply = Answer(reply, work.canonical, work.canonical and self.exact)
                    ballot.answered(work, reply, None, "here" if work.keep else None)
            elif late := [work for work in ballot.agenda if not work.overdue]:
                ballot.overdue(late[0])
            elif ballot.open:
                return "stuck"
        return None
