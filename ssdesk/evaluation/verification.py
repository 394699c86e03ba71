"""The immutable, serializable state of an ActiveLabeller, and the accuracy that it verifies.

A row is verified if a person labelled it. An attempt freezes a label for every other row, and then
checks those at random. Answers are not part of the state: they are read from the dataset, so that a
correction or an undone label takes effect at once.

Why the statement holds. An attempt's labels and alpha are fixed before its first draw, so given all
that came before, its bound is ever wrong with probability at most alpha (see `error_bound`). That
needs nothing of the model, of the calibration or of the moment of freezing. Rule and bulk labels
are frozen and checked like predictions, and unverified rows outside the attempt count as wrong. The
alphas of a table's attempts sum to 1 - CONFIDENCE, so by the union bound that is the probability of
any false statement about it. Appended rows make another table, which has its own alphas.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_number
from ssdesk.core.serialization import serializable, stored
from ssdesk.evaluation.error_bound import Checks

CONFIDENCE = 0.95
_FIRST_ALPHA = 0.04  # Most tables need one attempt.
_CALIBRATION_WINDOW = 400  # Learning rows. Earlier ones were predicted by a much weaker model.
_KNOTS = np.array([-14, -10, -7, -5, -3.5, -2, -1, 0, 2, 6])  # Error logits.
MIN_ERROR_LOGIT, MAX_ERROR_LOGIT = _KNOTS[[0, -1]]
_KNOT_DISTANCES = abs(np.subtract.outer(np.arcsinh(_KNOTS / 2), np.arcsinh(_KNOTS / 2)))
# The prior of the offsets: an intercept, a slope, and local deviations from that line.
_KNOT_COVARIANCE = 0.3**2 + 0.2**2 * np.outer(_KNOTS, _KNOTS) + 0.5**2 * np.exp(-_KNOT_DISTANCES)
_WEAK_CLASS_STD = 2.0


class QueryKind(IntEnum):
    LEARNING = 0
    CHECK = 1
    EXTERNAL = 2  # Labelled or skipped without a query. Its entry records when it left the pool.


@serializable("query-log", eq=False)
class QueryLog:
    """One entry per query, in the order of the draws. Classes are codes, or UNLABELLED."""

    row_indices: Ints = stored("row_indices")
    kinds: Ints = stored("kinds")
    suggestions: Ints = stored("suggestions")
    runners_up: Ints = stored("runners_up")
    assigned: Ints = stored("assigned")  # The label that the row would have kept.
    is_weak: Bools = stored("is_weak")  # Whether that was a bulk or rule label.
    error_logits: Floats = stored("error_logits")  # Of that label, uncalibrated.
    stakes: Floats = stored("stakes")  # Zero unless the entry is a check.
    stake_ratios: Floats = stored("stake_ratios")

    @classmethod
    def from_rows(cls, row_indices: Ints, kind: QueryKind) -> QueryLog:
        """Entries without a prediction."""
        count = len(row_indices)
        codes, zeros = np.full(count, UNLABELLED), np.zeros(count)
        kinds, is_weak = np.full(count, int(kind)), np.zeros(count, dtype=bool)
        return cls(row_indices, kinds, codes, codes, codes, is_weak, zeros, zeros, zeros)

    def __len__(self) -> int:
        return len(self.row_indices)

    def __add__(self, other: QueryLog) -> QueryLog:
        names = [entry.name for entry in fields(self)]
        return QueryLog(*(np.append(getattr(self, name), getattr(other, name)) for name in names))


@serializable("verification-attempt", eq=False)
class Attempt:
    """The labelling that is being checked. Each array has an element per row."""

    labels: NDArray[np.int32] = stored("labels")
    error_logits: NDArray[np.float16] = stored("error_logits")
    is_in_population: Bools = stored("is_in_population")  # Neither verified, queried nor skipped.
    first_position: int = stored("first_position")  # In the log.
    alpha: float = stored("alpha")


def _create_indices() -> Ints:
    return np.empty(0, dtype=np.intp)


@serializable("labelling-state", eq=False)
class LabellingState:
    classes: tuple[str, ...] = stored("classes", default=())  # What the codes here refer to.
    log: QueryLog = stored(
        "log", default_factory=lambda: QueryLog.from_rows(_create_indices(), QueryKind.LEARNING)
    )
    skipped_indices: Ints = stored("skipped_indices", default_factory=_create_indices)
    attempt: Attempt | None = stored("attempt", default=None)
    attempt_count: int = stored("attempt_count", default=0)  # Those that have drawn a check.
    # The number of verified rows at which the last plan expected to finish.
    planned_count: int | None = stored("planned_count", default=None)

    @property
    def next_alpha(self) -> float:
        """Alpha spending: the levels of all attempts sum to 1 - CONFIDENCE."""
        if not (count := self.attempt_count):
            return _FIRST_ALPHA
        return (1 - CONFIDENCE - _FIRST_ALPHA) / (count * (count + 1))

    def with_renamed_classes(self, new_names: Mapping[str, str]) -> LabellingState:
        return replace(self, classes=tuple(new_names.get(name, name) for name in self.classes))

    def align_to_table(self, classes: tuple[str, ...], row_count: int) -> LabellingState:
        """The state with codes into `classes`. Appended rows or a lost class end the attempt."""
        self._check_consistency(row_count)
        state = replace(self, classes=classes)
        if self.attempt and len(self.attempt.labels) != row_count:
            state = replace(state, attempt=None, attempt_count=0, planned_count=None)
        if classes[: len(self.classes)] == self.classes:
            return state
        codes = {name: code for code, name in enumerate(classes)}
        lookup = np.array([*(codes.get(name, UNLABELLED) for name in self.classes), UNLABELLED])
        if attempt := state.attempt:
            labels = lookup[attempt.labels].astype(np.int32)
            is_lost = attempt.is_in_population & (labels == UNLABELLED)
            attempt = None if is_lost.any() else replace(attempt, labels=labels)
        log = replace(
            self.log,
            suggestions=lookup[self.log.suggestions],
            runners_up=lookup[self.log.runners_up],
            assigned=lookup[self.log.assigned],
        )
        return replace(state, log=log, attempt=attempt)

    def _check_consistency(self, row_count: int) -> None:
        log, attempt = self.log, self.attempt
        indices = np.append(log.row_indices, self.skipped_indices)
        codes = [log.suggestions, log.runners_up, log.assigned]
        shapes = [{getattr(log, entry.name).shape for entry in fields(log)}]
        if attempt:
            codes.append(attempt.labels)  # type: ignore[arg-type]
            arrays = attempt.labels, attempt.error_logits, attempt.is_in_population
            shapes.append({each.shape for each in arrays})
        if (
            any(len(each) > 1 for each in shapes)
            or ((indices < 0) | (indices >= row_count)).any()
            or any(((each < UNLABELLED) | (each >= len(self.classes))).any() for each in codes)
        ):
            raise UserError(
                f"The labelling state does not fit a table of {row_count:,} rows.",
                "Pass the state that was saved with this table, or none.",
            )


@serializable("verified-accuracy")
class VerifiedAccuracy:
    """What the checks prove of one label per row. Fractions are of all rows."""

    target_accuracy: float | None = stored("target_accuracy")
    confidence: float = stored("confidence")
    lower_bound: float = stored("lower_bound")
    accuracy: float | None = stored("accuracy")  # The point estimate; None before any check.
    is_verified: bool = stored("is_verified")  # Whether `lower_bound` meets the target.
    row_count: int = stored("row_count")
    label_count: int = stored("label_count")  # Verified rows, checks included.
    check_count: int = stored("check_count")
    skipped_count: int = stored("skipped_count")  # These rows count as wrong.
    remaining_count: int | None = stored("remaining_count")  # A forecast of the labels to come.

    def __str__(self) -> str:
        if self.is_verified and self.target_accuracy is not None:
            percent = round(100 * self.target_accuracy, 8)
        else:
            percent = math.floor(1_000 * self.lower_bound) / 10
        return (
            f"At least {format_number(percent)}% of all rows are right, "
            f"with {self.confidence:.0%} confidence."
        )


@dataclass(frozen=True, eq=False)
class ErrorCalibration:
    """A piecewise linear correction of error logits, and an offset for each class's weak labels."""

    knot_offsets: Floats
    weak_offsets: Floats  # Per class, then 0 for the rows without a weak label.

    def calibrate_logits(self, error_logits: NDArray[Any], weak_labels: Ints) -> Floats:
        offsets = np.interp(error_logits, _KNOTS, self.knot_offsets)
        return np.asarray(error_logits + offsets + self.weak_offsets[weak_labels])


@dataclass(frozen=True, eq=False)
class Verification:
    """A state beside the current labels `y`, whose codes index `state.classes`."""

    state: LabellingState
    y: Ints
    is_weak: Bools

    @cached_property
    def is_verified(self) -> Bools:
        return np.asarray((self.y != UNLABELLED) & ~self.is_weak)

    @cached_property
    def verified_count(self) -> int:
        return int(np.count_nonzero(self.is_verified))

    @cached_property
    def is_skipped(self) -> Bools:
        is_skipped = np.zeros(len(self.y), dtype=bool)
        is_skipped[self.state.skipped_indices] = True
        return is_skipped & ~self.is_verified

    @cached_property
    def is_open(self) -> Bools:
        return ~(self.is_verified | self.is_skipped)

    @cached_property
    def pending_indices(self) -> Ints:
        """The rows that were queried and await an answer, in the order of their draws."""
        row_indices = self.state.log.row_indices
        return row_indices[self.is_open[row_indices]]

    @cached_property
    def is_logged(self) -> Bools:
        is_logged = np.zeros(len(self.y), dtype=bool)
        is_logged[self.state.log.row_indices] = True
        return is_logged

    @cached_property
    def is_eligible(self) -> Bools:
        """Whether a row can be queried."""
        return self.is_open & ~self.is_logged

    @cached_property
    def is_covered(self) -> Bools:
        """The open rows that the checks speak for. Other unverified rows count as wrong."""
        attempt = self.state.attempt
        if attempt is None:
            return np.zeros(len(self.y), dtype=bool)
        is_overridden = self.is_weak & (self.y != attempt.labels)
        return np.asarray(attempt.is_in_population & self.is_open & ~is_overridden)

    @cached_property
    def checks(self) -> Checks:
        """The checks before the first pending query, so that the order of answers selects none."""
        attempt, log = self.state.attempt, self.state.log
        if attempt is None:
            return Checks(np.empty(0), np.empty(0), np.empty(0, dtype=bool), _create_indices())
        is_found = attempt.is_in_population & self.is_verified & (self.y != attempt.labels)
        row_indices = log.row_indices[attempt.first_position :]
        found_counts = np.count_nonzero(is_found) - np.cumsum(is_found[row_indices])
        found_counts += is_found[row_indices]
        is_answered = np.logical_and.accumulate(~self.is_open[row_indices])
        is_check = log.kinds[attempt.first_position :] == QueryKind.CHECK
        offsets = np.flatnonzero(is_answered & is_check)
        positions, checked = attempt.first_position + offsets, row_indices[offsets]
        is_error = is_found[checked] | self.is_skipped[checked]
        return Checks(
            log.stakes[positions], log.stake_ratios[positions], is_error, found_counts[offsets]
        )

    def get_weak_labels(self, row_indices: Ints) -> Ints:
        return np.where(self.is_weak[row_indices], self.y[row_indices], UNLABELLED)

    def count_allowed_errors(self, target_accuracy: float) -> int:
        return math.floor(round((1 - target_accuracy) * len(self.y), 6))

    def estimate_accuracy(self, target_accuracy: float | None) -> VerifiedAccuracy:
        attempt, row_count = self.state.attempt, len(self.y)
        covered_count = int(np.count_nonzero(self.is_covered))
        uncovered_count = row_count - self.verified_count - covered_count
        error_bound, accuracy = uncovered_count, None
        if attempt:
            error_bound += self.checks.compute_upper_bound(covered_count, attempt.alpha)
        if check_count := len(self.checks.stakes):
            error_count = min(self.checks.estimate_error_count() + uncovered_count, error_bound)
            accuracy = 1 - error_count / row_count
        is_verified = target_accuracy is not None and (
            error_bound <= self.count_allowed_errors(target_accuracy)
        )
        remaining_count = 0 if is_verified else None
        if not is_verified and self.state.planned_count is not None:
            remaining_count = max(1, self.state.planned_count - self.verified_count)
        return VerifiedAccuracy(
            target_accuracy=target_accuracy,
            confidence=CONFIDENCE,
            lower_bound=(row_count - error_bound) / row_count,
            accuracy=accuracy,
            is_verified=is_verified,
            row_count=row_count,
            label_count=self.verified_count,
            check_count=check_count,
            skipped_count=int(np.count_nonzero(self.is_skipped)),
            remaining_count=remaining_count,
        )

    def fit_error_calibration(self) -> ErrorCalibration:
        """MAP logistic regression on the answered queries, each predicted before its answer."""
        log, class_count = self.state.log, len(self.state.classes)
        is_scored = self.is_verified[log.row_indices] & (log.assigned != UNLABELLED)
        is_recent = np.arange(len(log)) >= len(log) - _CALIBRATION_WINDOW
        used = is_scored & (is_recent | log.is_weak | (log.kinds == QueryKind.CHECK))
        logits, is_error = log.error_logits[used], (self.y[log.row_indices] != log.assigned)[used]
        groups = np.where(log.is_weak, log.assigned, class_count)[used]
        weak_stds = np.append(np.full(class_count, _WEAK_CLASS_STD), 0)
        knot_factor = np.linalg.cholesky(_KNOT_COVARIANCE)
        basis = np.array([np.interp(logits, _KNOTS, column) for column in knot_factor.T])

        def create_calibration(deviations: Floats) -> ErrorCalibration:
            of_knots, of_classes = np.split(deviations, [len(_KNOTS)])
            return ErrorCalibration(knot_factor @ of_knots, weak_stds * of_classes)

        def compute_loss(deviations: Floats) -> tuple[float, Floats]:
            calibrated = create_calibration(deviations).calibrate_logits(logits, groups)
            residuals = expit(calibrated) - is_error
            by_group = np.bincount(groups, residuals, class_count + 1)
            gradient = np.append(basis @ residuals, weak_stds * by_group)
            log_likelihood = log_expit(np.where(is_error, calibrated, -calibrated)).sum()
            return deviations @ deviations / 2 - log_likelihood, gradient + deviations

        start = np.zeros(len(_KNOTS) + len(weak_stds))
        best = minimize(compute_loss, start, jac=True, method="L-BFGS-B")
        return create_calibration(best.x)
