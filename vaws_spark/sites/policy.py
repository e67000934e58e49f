"""What a site checks before it runs a fragment. It trusts no planner."""

from collections.abc import Iterable

from sqlglot import exp

from vaws_spark.errors import PolicyError
from vaws_spark.sites import dialect
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.labels import Label
from vaws_spark.sites.messages import Fragment


def label_of(
    fragment: Fragment, catalogue: Catalogue, leader: str, inputs: Iterable[tuple[str, Label]]
) -> Label:
    """The label of all that it may make, if all who would get any of that are allowed it.

    It comes from the columns that the fragment is shown, whatever its SQL does with them. The
    leader counts as a recipient, since it learns sizes and errors.
    """
    rules = {f"its input from {source}, {n}": label for n, (source, label) in enumerate(inputs, 1)}
    for name, columns in fragment.reads.items():
        table = catalogue.tables.get(name)
        if not table or fragment.site not in table.replicas or {*columns} - table.columns.keys():
            raise PolicyError(f"{fragment.site} has no catalogued table {name} with those columns.")
        rules |= catalogue.rules(name, columns)
    sieve_to = [fragment.sieve_out.to] if fragment.sieve_out else []
    for site in fragment.to, *sieve_to, leader, fragment.site:
        if site not in catalogue.sites:
            raise PolicyError(f"{fragment.site} knows no site {site}.")
        catalogue.require_lawful(rules, site, f"{fragment.site} refuses to send this to {site}")
    return Label.strictest(rules.values())


def checked_sql(fragment: Fragment) -> str:
    """The steps, as what follows WITH. It is written anew from what we parsed."""
    known, steps = {*fragment.reads, *fragment.inputs}, []
    for name, text in fragment.steps.items():
        # Twice, so that what is checked is the very text that Spark will get.
        query = dialect.parse(written := dialect.sql(dialect.parse(text)))
        if strangers := {table.name for table in query.find_all(exp.Table)} - known:
            raise PolicyError(f"The fragment reads {min(strangers):.60}, which it did not declare.")
        known.add(name)
        steps.append(f"{name} AS ({written})")
    if not steps:
        raise PolicyError("The fragment has no steps.")
    return ", ".join(steps[:-1] or ["_none AS (SELECT 1)"]) + f" {written}"
