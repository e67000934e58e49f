"""`python -m vaws_spark.cli` is `vaws`."""

from vaws_spark.cli.main import app

if __name__ == "__main__":
    app(prog_name="vaws")
