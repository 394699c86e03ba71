"""Progress reporting and cooperative cancellation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple


class Snapshot:
    """The state that a method's plots draw: a frozen, serializable type that holds copies.

    Each snapshot includes the history so far, so only the latest is drawn, and the last is stored
    with the run.
    """


class Step(NamedTuple):
    fraction: float  # Of the whole job, from 0 to 1.
    stage: str
    snapshot: Snapshot | None = None


ProgressCallback = Callable[[Step], None]  # Called once per iteration; may raise Cancelled.


class Cancelled(BaseException):
    """Not an Exception, which cross-validation would record as one failed fold."""


@dataclass(frozen=True)
class ProgressReporter:
    """Maps a subtask's progress to the range `start` to `stop` of the job, for `callback`."""

    callback: ProgressCallback | None = None
    start: float = 0.0
    stop: float = 1.0
    fixed_stage: str | None = None

    def report_progress(
        self, fraction: float, stage: str, snapshot: Callable[[], Snapshot] | None = None
    ) -> None:
        """Invoke `callback`, which may raise Cancelled. `snapshot` is evaluated lazily."""
        if self.callback is None:
            return
        overall_fraction = self._to_overall_fraction(fraction)
        if self.fixed_stage is not None:
            self.callback(Step(overall_fraction, self.fixed_stage))
        else:
            self.callback(Step(overall_fraction, stage, snapshot() if snapshot else None))

    def create_subrange(self, start: float, stop: float) -> ProgressReporter:
        """Create a reporter for the fractions `start` to `stop` of this one's range."""
        return replace(
            self, start=self._to_overall_fraction(start), stop=self._to_overall_fraction(stop)
        )

    def create_equal_subrange(self, index: int, count: int) -> ProgressReporter:
        """Create a reporter for subrange `index` of `count` equal ones."""
        return self.create_subrange(index / count, (index + 1) / count)

    def without_snapshots(self, stage: str) -> ProgressReporter:
        """Create a reporter for nested fits, which always reports `stage` and no snapshot."""
        return replace(self, fixed_stage=self.fixed_stage or stage)

    def _to_overall_fraction(self, fraction: float) -> float:
        return self.start + (self.stop - self.start) * min(max(fraction, 0.0), 1.0)


NULL_REPORTER = ProgressReporter()
