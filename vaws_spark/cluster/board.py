"""Running chosen partitions on chosen executors: the Python side of `java/Board.java`."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from vaws_spark.cluster.bridge import Bridge, read_served
from vaws_spark.errors import ClusterError
from vaws_spark.worker.orders import Flags, StageContext


@dataclass
class Ending:
    """How one execution ended. Only the driver's own records tie it to its ticket.

    kind        text
    done        Spark's id of the task
    failed      the error
    lost        why it was killed or preempted
    """

    kind: str = ""
    text: str = ""
    frames: list[bytes] = field(default_factory=list)
    updates: list[bytes] = field(default_factory=list)  # Spark's pickles of accumulator updates


class Board:
    """One Spark job. It runs nothing until it is ordered to, and then only where it is ordered."""

    def __init__(
        self,
        bridge: Bridge,
        rdd: Any,
        destination: Any,
        partitions: Iterable[int],
        context: StageContext,
        note: str,
    ) -> None:
        self._java = bridge.scheduler.open(
            rdd._jrdd.rdd(),
            destination,
            " ".join(map(str, partitions)),
            f"verified {context.name}",
            note,
            context.to_property(),
        )
        self._tickets = 0
        self._orders: list[str] = []
        self._endings: dict[int, Ending] = defaultdict(Ending)

    def order(self, partition: int, executor: str, flags: Flags) -> int:
        """Return the ticket of an execution, which starts with the next `exchange`."""
        self._tickets += 1
        self._orders.append(f"{self._tickets} {partition} {executor} {flags.to_property()}")
        return self._tickets

    def exchange(self, seconds: float) -> dict[int, Ending]:
        """Send the orders and wait for news. Raises Spark's error if the job was cancelled."""
        orders, self._orders = ";".join(self._orders), []
        events = self._java.exchange(orders, int(seconds * 1000))
        if events is None:
            self._raise_what_ended_it()
        ended = {}
        for event in events.split(";")[:-1]:
            number, kind, encoded = event.split(" ")
            ticket, body = int(number), b64decode(encoded)
            ending = self._endings[ticket]
            if kind == "frame":
                ending.frames.append(body)
            elif kind == "bulk":
                ending.frames = read_served(self._java.serveBulk(str(ticket)))
            elif kind == "update":
                ending.updates.append(body)
            else:
                ending.kind, ending.text = kind, body.decode()
                ended[ticket] = self._endings.pop(ticket)
        return ended

    def set_starved(self, starved: bool) -> None:
        """Whether to have dynamic allocation add executors."""
        self._java.setStarved(starved)

    def recall(self, ticket: int) -> bool:
        """Take back an order that has not started, and return whether that was in time."""
        return bool(self._java.recall(str(ticket)))

    def kill(self, ticket: int) -> None:
        self._java.kill(str(ticket))

    def seconds_running(self, ticket: int) -> float:
        """Zero while it waits for a slot."""
        return float(self._java.millisRunning(str(ticket))) / 1000

    def abort(self, ticket: int, message: str) -> NoReturn:
        """Fail the job with one execution's exception, and raise what plain Spark would."""
        self._java.abort(str(ticket), message)
        self._raise_what_ended_it()

    def raise_if_cancelled(self) -> None:
        if self._java.ended():
            self._raise_what_ended_it()

    def close(self) -> None:
        self._java.close()

    def _raise_what_ended_it(self) -> NoReturn:
        getattr(self._java, "await")()
        raise ClusterError("Spark ended a verified job early. Run it again.")
