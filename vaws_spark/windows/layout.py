"""Multi-flow rolling, as arithmetic. Times are microseconds since the epoch.

Slides are numbered from the epoch plus the offset. A window or a segment has the number of its
first slide, so segment s is in flow s mod K, and window w is the segments w, w + K, w + 2K, ...
"""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from vaws_spark.durations import Duration, microseconds, spelled
from vaws_spark.errors import ConfigurationError

Times = TypeVar("Times", bound=Any)  # an int, or an array of them

STORAGE = 3  # copies of each event, by default
MOST_SLIDES = 50_000
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_LONGEST = timedelta(days=3660) // timedelta(microseconds=1)


@dataclass(frozen=True)
class Layout:
    window: int
    slide: int
    flows: int = 1
    offset: int = 0

    def __post_init__(self) -> None:
        window, slide = spelled(self.window), spelled(self.slide)
        if self.window > MOST_SLIDES * self.slide:
            raise ConfigurationError(
                f"A window of {window} has more than {MOST_SLIDES:,} slides of {slide}. "
                "Use a longer slide."
            )
        if self.window % self.slide:
            whole = self.window - self.window % self.slide
            windows = [spelled(each) for each in (whole, whole + self.slide) if each]
            unit = 1000 if self.window % 10**6 or self.slide % 10**6 else 10**6
            slides = [self.window // n for n in _divisors(self.window // unit)]
            raise ConfigurationError(
                f"A window of {window} is not a whole number of slides of {slide}. The nearest "
                f"that work are a window of {' or '.join(windows)}, or a slide of "
                f"{' or '.join(map(spelled, _nearest(slides, self.slide)))}."
            )
        if type(self.flows) is not int or self.flows not in self.possible_flows:
            wish = self.flows if isinstance(self.flows, int | float) else 1
            raise ConfigurationError(
                f"The flows must divide the {self.slides} slides of a window, and {self.flows!r} "
                f"does not. Use {' or '.join(map(str, _nearest(self.possible_flows, wish)))}."
            )

    @classmethod
    def of(
        cls,
        window: Duration,
        slide: Duration | None = None,
        *,
        flows: int | None = None,
        storage: float = STORAGE,
        offset: Duration = "0s",
    ) -> "Layout":
        """With no `flows`, take the most that keep at most `storage` copies of each event.

        >>> layout = Layout.of("1h", "1m", storage=11)
        >>> layout.flows, layout.segments(123)
        (10, range(123, 183, 10))
        """
        length = duration("window", window)
        step = length if slide is None else duration("slide", slide)
        shift = duration("offset", offset, least=-_LONGEST) % step
        if flows is None:
            if not isinstance(storage, int | float) or not storage >= 2:
                raise ConfigurationError(
                    f"storage is {storage!r}, but must be 2 or more: one copy of each event, and "
                    "one for each flow."
                )
            flows = max(k for k in cls(length, step).possible_flows if k + 1 <= storage)
        return cls(length, step, flows, shift)

    @property
    def slides(self) -> int:
        """N, the number in a window."""
        return self.window // self.slide

    @property
    def possible_flows(self) -> list[int]:
        return _divisors(self.slides)

    def slide_at(self, time: Times) -> Times:
        slide: Times = (time - self.offset) // self.slide
        return slide

    def start(self, slide: Times) -> Times:
        time: Times = slide * self.slide + self.offset
        return time

    def bounds(self, window: int) -> tuple[datetime, datetime]:
        return as_datetime(self.start(window)), as_datetime(self.start(window + self.slides))

    def segments(self, window: int) -> range:
        return range(window, window + self.slides, self.flows)

    def flow(self, segment: int) -> int:
        return segment % self.flows


def duration(name: str, value: Duration, *, least: int = 1) -> int:
    """Whole milliseconds, since Delta's statistics are no finer."""
    length = microseconds(value)
    if length is None or length % 1000 or not least <= length <= _LONGEST:
        raise ConfigurationError(
            f"{name} is {value!r}, but must be a duration such as 500ms, 30s, 10m, 1h or 7d: "
            f"whole milliseconds, {'above zero, ' * (least > 0)}and at most ten years."
        )
    return length


def as_datetime(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(time))


def as_time(moment: datetime) -> int:
    """A naive datetime is local time, as it is to PySpark."""
    return (moment.astimezone(timezone.utc) - EPOCH) // timedelta(microseconds=1)


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, min(number, MOST_SLIDES) + 1) if number % n == 0]


def _nearest(choices: list[int], wish: float) -> list[int]:
    """The one on each side."""
    return sorted(c for c in choices if c < wish)[-1:] + sorted(c for c in choices if c >= wish)[:1]
