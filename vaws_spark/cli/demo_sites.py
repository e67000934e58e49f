"""`vaws demo sites`: a join that an ordinary optimiser would send through a public site."""

import tempfile

from vaws_spark import sites
from vaws_spark.cli import answers
from vaws_spark.sites.example import QUERY
from vaws_spark.sites.processes import LocalSites


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="vaws-sites-") as directory:
        catalogue = sites.Catalogue.load(path := sites.init(directory))
        print("A clinic has patients, a lab has their results, and a public cloud has postcodes.")
        print(f"\n{QUERY}\n\n== An ordinary optimiser, which knows no labels\n")
        print(sites.explain(_unlabelled(catalogue), QUERY))
        print(f"\n== Ours\n\n{sites.explain(catalogue, QUERY)}")
        print("\nStarting the three sites, each with a Spark of its own.\n", flush=True)
        with LocalSites(path, dict.fromkeys(catalogue.sites, ())):
            answer = sites.query(catalogue, QUERY)
    print(f"{answers.shown(answer.table, len(answer.table))}\n")
    for each in answer.receipt.shipments:
        print(f"{each.source} sent {each.bytes:,} bytes to {each.target}.")
    received = sum(each.bytes for each in answer.receipt.shipments if each.target == "cloud")
    print(f"The cloud was sent {received:,} bytes of data.\n{answers.summary(answer)}")


def _unlabelled(catalogue: sites.Catalogue) -> sites.Catalogue:
    entries = catalogue.model_dump()
    for table in entries["tables"].values():
        for entry in table, *table["columns"].values():
            entry |= {"level": 0, "sites": None}
    return sites.Catalogue.of(entries)
