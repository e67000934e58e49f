"""The paper's analysis of random couples with nobody excluded.

r is the share of workers that are malicious, c the share of those that are in the one collusive
group, and b the chance that a group or a loner lies about a task.
"""


def papers_mismatch(r: float, c: float, b: float) -> float:
    """Equations 3 and 7."""
    return 2 * (1 - r) * r * b + 2 * r**2 * (1 - c) * (1 - (1 - b) ** 2)


def mismatch(r: float, c: float, b: float) -> float:
    """Equation 3, corrected.

    Both workers are malicious, and not both in the group, with chance r^2 (1 - c^2). The paper's
    2 r^2 (1 - c) counts a couple of two loners twice, so it is right only at c = 1.

    >>> mismatch(1, 0, 1), papers_mismatch(1, 0, 1)
    (1, 2)
    """
    return 2 * (1 - r) * r * b + r**2 * (1 - c**2) * (1 - (1 - b) ** 2)


def accuracy(r: float, c: float, b: float, mismatch_chance: float) -> float:
    """Equation 4."""
    return 1 - r**2 * c**2 * b / (1 - mismatch_chance)


def overhead(mismatch_chance: float) -> float:
    """Equation 5."""
    return 2 / (1 - mismatch_chance)


def guided_mismatch(r: float, c: float, b: float) -> float:
    """Equation 6: the chance that a couple chosen by Algorithm 2 disagrees."""
    collusive_set = r * c + (1 - r) * (1 - b) + r * (1 - c) * (1 - b) ** 2
    across = (1 - r) * (1 - b) * r * (1 - c) / (1 - r * c)
    return (r * c + across + r * (1 - c) * (1 - b) ** 2) / collusive_set * b
