"""The two schemes that the paper compares itself with, as it describes them."""

from vaws_spark.simulation.attackers import RIGHT
from vaws_spark.trust.case import Case, Tally
from vaws_spark.trust.dispute import Identified
from vaws_spark.trust.paper import PaperBallot

VIAF_SAMPLING = 0.2


class SecureMr(PaperBallot):
    """Random couples until one agrees. Nobody is ever identified."""

    def _count(self) -> bool:
        return True


class Viaf(SecureMr):
    """A trusted verifier recomputes a sample of agreed results, and excludes a couple that lied."""

    verifications = 0

    def _seal(self, case: Case, tally: Tally) -> None:
        is_sampled = self._jury.dice.random() < VIAF_SAMPLING
        self.verifications += is_sampled
        if is_sampled and tally.answer.digest != RIGHT:
            self.news.append(Identified(frozenset(tally.backers)))
            self._reschedule(case)
        else:
            super()._seal(case, tally)
