"""What a site must refuse from now on: cancelled or used tokens, and queries that have ended."""

import sqlite3
import threading
from pathlib import Path

from vaws_spark.errors import ConfigurationError
from vaws_spark.sites.tokens import Clock

FORMAT = 1


class Spent:
    """On disk before it is acknowledged, so that it survives a restart. It holds no token."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._clock, self._lock = clock, threading.Lock()
        try:
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            if (found := self._database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise sqlite3.DatabaseError(f"it has format {found}, which needs a later release")
            self._database.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA user_version = {FORMAT};"
                "CREATE TABLE IF NOT EXISTS spent (id TEXT PRIMARY KEY, until REAL NOT NULL)"
            )
        except sqlite3.DatabaseError as error:
            raise ConfigurationError(
                f"Cannot open the cancellations in {path}: {error}."
            ) from error

    def add(self, name: str, until: float) -> bool:
        """Whether it was not there yet. After `until`, its tokens have expired anyway."""
        with self._lock:
            insert = "INSERT OR IGNORE INTO spent VALUES (?, ?)"
            return self._database.execute(insert, (name, until)).rowcount == 1

    def __contains__(self, name: str) -> bool:
        with self._lock:
            return any(self._database.execute("SELECT 1 FROM spent WHERE id = ?", (name,)))

    def forget_expired(self) -> None:
        with self._lock:
            self._database.execute("DELETE FROM spent WHERE until < ?", (self._clock() - 60,))
