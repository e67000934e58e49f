"""`vaws simulate` and `vaws evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vaws_spark.cli.messages import errors_as_messages
from vaws_spark.simulation.scenario import Attack, Policy, Result, Scenario


def simulate(
    workers: int = 100,
    malicious: Annotated[int, typer.Option(help="How many of the workers lie.")] = 30,
    misbehave: Annotated[float, typer.Option(help="The chance b of lying about a task.")] = 0.5,
    attack: Attack = "collusive",
    groups: Annotated[int, typer.Option(help="How many groups the colluders form.")] = 1,
    trusted: Annotated[int, typer.Option(help="How many workers are trusted hosts.")] = 0,
    policy: Policy = "quorum",
    tasks: int = 5000,
    seed: int = 0,
    max_faulty: Annotated[int | None, typer.Option(help="As spark.vaws.maxFaulty.")] = None,
    k: Annotated[int, typer.Option(help="The paper's couples for each identification.")] = 10,
    epsilon: Annotated[float, typer.Option(help="The paper's switch to random couples.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Run the real protocol on simulated workers, some of which lie."""
    from vaws_spark.simulation import cluster

    with errors_as_messages():
        crowd = workers, malicious, misbehave, attack, groups, trusted
        scenario = Scenario(*crowd, policy, tasks, seed, max_faulty, k, epsilon)
        result = cluster.simulate(scenario)
    typer.echo(
        json.dumps(asdict(scenario) | asdict(result)) if as_json else _text(scenario, result)
    )


def evaluate(
    directory: Annotated[Path, typer.Argument(file_okay=False, help="Where the plots go.")],
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs for each point.")] = 3,
) -> None:
    """Redraw the paper's Figures 4 to 14, with our default policy beside its own."""
    with errors_as_messages():
        from vaws_spark.simulation import figures, plots

        for path in plots.draw(figures.Evaluation(seeds).figures(), directory):
            typer.echo(path)


def _text(scenario: Scenario, result: Result) -> str:
    found = f"{result.liars_found} of {scenario.malicious}"
    if result.tasks_to_detect_all:
        found += f", after {result.tasks_to_detect_all:,} tasks"
    overhead = f"{result.overhead:.3f}"
    if result.verifier_overhead:
        overhead += f", and {result.verifier_overhead:.3f} on the verifier"
    return (
        f"Liars found:             {found}\n"
        f"Wrong results accepted:  {result.wrong_accepted:,} of {scenario.tasks:,}\n"
        f"Honest workers excluded: {result.honest_excluded}\n"
        f"Executions per task:     {overhead}\n"
        f"Waves:                   {result.waves:,}"
    )
