"""Running a catalogue's sites as processes on this machine, for demos and tests."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from vaws_spark.errors import SiteError

READY = "is serving on"
_START_SECONDS, _STOP_SECONDS = 300, 30


class LocalSites:
    """Each writes SITE.log beside the catalogue. Use it in a `with` block."""

    def __init__(self, catalogue: Path, options: Mapping[str, Sequence[str]]) -> None:
        """`options` has each site's further arguments to `vaws sites serve`."""
        self.catalogue, self._options = catalogue, options
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, *sites: str) -> None:
        for site in sites:
            command = [
                sys.executable,
                "-m",
                "vaws_spark.cli",
                "sites",
                "serve",
                str(self.catalogue),
            ]
            with self.log(site).open("wb") as log:
                self.processes[site] = subprocess.Popen(
                    [*command, site, *self._options[site]], stdout=log, stderr=log
                )
        deadline = time.monotonic() + _START_SECONDS
        for site in sites:
            while READY not in (output := self.log(site).read_text(errors="replace")):
                if self.processes[site].poll() is not None or time.monotonic() > deadline:
                    raise SiteError(f"{site} did not start:\n{output[-2000:]}")
                time.sleep(0.1)

    def log(self, site: str) -> Path:
        return self.catalogue.with_name(f"{site}.log")

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()

    def __enter__(self) -> "LocalSites":
        try:
            self.start(*self._options)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
