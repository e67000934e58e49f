"""`vaws windows plan`."""

from typing import Annotated

import typer

from vaws_spark.cli.messages import errors_as_messages

app = typer.Typer(no_args_is_help=True, help="Sliding windows over Delta tables.")


@app.command()
def plan(
    window: Annotated[str, typer.Option(help="Such as 1h.")],
    slide: Annotated[str | None, typer.Option(help="Such as 1m. By default, the window.")] = None,
    storage: Annotated[float | None, typer.Option(help="Copies of each event to allow.")] = None,
    flows: Annotated[int | None, typer.Option(help="Check this number of flows.")] = None,
) -> None:
    """Show the files that a window reads, against storage, for each number of flows."""
    from vaws_spark.durations import spelled
    from vaws_spark.windows.layout import STORAGE, Layout

    with errors_as_messages():
        layout = Layout.of(
            window, slide, flows=flows, storage=STORAGE if storage is None else storage
        )
    typer.echo(f"{'flows':>6}{'segment':>10}{'files per window':>18}{'storage':>10}")
    for k in layout.possible_flows:
        typer.echo(
            f"{k:>6,}{spelled(k * layout.slide):>10}{layout.slides // k:>18,}{k + 1:>9,}x"
            + "  <- chosen" * (k == layout.flows)
        )
