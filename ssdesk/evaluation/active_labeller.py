"""ActiveLabeller: active learning, then spot checks until a target accuracy is verified."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.duplicates import hash_rows
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressCallback, ProgressReporter
from ssdesk.data.encoding import encode_labels, format_label
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.evaluation.active_learning import check_query_size, compute_margins, select_batch
from ssdesk.evaluation.error_bound import SamplingPlan, draw_checks, plan_sampling
from ssdesk.evaluation.fast_model import FastModel, fit_fast_model
from ssdesk.evaluation.verification import (
    MAX_ERROR_LOGIT,
    MIN_ERROR_LOGIT,
    Attempt,
    ErrorCalibration,
    LabellingState,
    QueryKind,
    QueryLog,
    Verification,
    VerifiedAccuracy,
)
from ssdesk.methods.base import encode_dataset

_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 10, 200
_BATCH_FRACTION = 0.07  # Of the labels so far. Fewer new labels hardly change the model.
_MIN_FINAL_ROWS = 3  # Near the finish, queries are shorter so as not to overshoot it.
_POOL_SIZE = 10_000  # The rows that a plan is made from, and that a refit predicts again.
_MAX_SEARCH_ROWS = 100_000
_BACKGROUND_ROW_COUNT = 100
# After so many labels, correcting errors gains more than exploring.
_MIN_EXPLORATION_LABELS, _EXPLORATION_LABELS_PER_CLASS = 200, 8
_MIN_LABELS_TO_FREEZE = 40
_MIN_QUERIES_TO_FREEZE = 20  # The given labels may lack whole classes, which queries reveal.
# An attempt starts when the plan has so few learning rows per check. Earlier bets are too noisy.
_FREEZE_RATIO = 0.3
_RESTART_COST_RATIO = 0.7
_MIN_ERROR_PROBABILITY = 0.002
_MODEL_VOTE_COUNT = 4  # The model's probabilities weigh as much as so many identical labelled rows.
# A plan assumes a fixed model, but each refit exposes more errors. Without this offset to the error
# logits, plans label too many rows.
_PLANNING_OFFSET = -0.3
# Of the rows queried as likely errors. Random ones calibrate the confident rows, and find clusters
# of errors among them.
_RANDOM_FRACTION = 0.2
_STAGE = "Choosing rows"


class RowQuery(NamedTuple):
    """Classes are names in the dataset, or None. A spot check has none, which would bias it.

    Checks favour likely errors, so their labels must never be scored as a uniform sample.
    """

    row_index: int
    is_spot_check: bool
    suggestion: str | None
    runner_up: str | None


class ActiveLabeller:
    """Chooses the rows for a person to label, and labels the others.

    With `target_accuracy`, queries end once that fraction of all rows is right, with 95%
    confidence. `classes` lists names to suggest before any row has them.

    No method mutates an array or a record, so `copy.copy` gives an independent snapshot, for undo
    or for another thread.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        classes: Iterable[Any] | None = None,
        target_accuracy: float | None = None,
        random_state: int = 0,
        *,
        text_model: str = DEFAULT_TEXT_MODEL,
        progress: ProgressCallback | None = None,
    ) -> None:
        if isinstance(classes, str):
            raise UserError(f"classes={classes!r} is invalid.", "Expected a list of classes.")
        self._configure(target_accuracy, random_state)
        y = np.full(len(X), UNLABELLED) if y is None else y
        dataset, values = encode_dataset(X, y, text_model, ProgressReporter(progress))
        self._class_values = dict(zip(dataset.classes, values.tolist(), strict=True))
        self.set_dataset(dataset, state=LabellingState())
        if classes is not None:
            self._encode_classes(list(classes))

    @classmethod
    def from_dataset(
        cls,
        dataset: EncodedDataset,
        is_weak: Bools | None = None,
        state: LabellingState | None = None,
        target_accuracy: float | None = None,
        random_state: int = 0,
    ) -> Self:
        """Start on an encoded dataset, or resume from a saved `state`. See `set_dataset`."""
        labeller = cls.__new__(cls)
        labeller._configure(target_accuracy, random_state)
        labeller.set_dataset(dataset, is_weak, state or LabellingState())
        return labeller

    def _configure(self, target_accuracy: Any, random_state: Any) -> None:
        is_fraction = isinstance(target_accuracy, Real) and 0 < float(target_accuracy) <= 1
        if target_accuracy is not None and not is_fraction:
            raise UserError(
                f"target_accuracy={target_accuracy!r} is invalid.",
                "Expected a fraction above 0 and at most 1, such as 0.95.",
            )
        if not isinstance(random_state, Integral) or int(random_state) < 0:
            raise UserError(
                f"random_state={random_state!r} is invalid.", "Use an integer, 0 or more."
            )
        self.target_accuracy = None if target_accuracy is None else float(target_accuracy)
        self.random_state = int(random_state)
        self._class_values = {}
        self._model: FastModel | None = None

    @property
    def state(self) -> LabellingState:
        """With the dataset's labels, all that is needed to resume."""
        return self._verification.state

    @property
    def pending_indices(self) -> Ints:
        """The rows that were queried and await an answer, in the order to ask for them."""
        return self._verification.pending_indices

    @property
    def pending_count(self) -> int:
        """The number of rows that `query_rows` can return without a refit."""
        return len(self._verification.pending_indices)

    def set_dataset(
        self,
        dataset: EncodedDataset,
        is_weak: Bools | None = None,
        state: LabellingState | None = None,
    ) -> None:
        """Take in labels that changed elsewhere, and optionally another state, without a refit.

        `is_weak` marks the bulk and rule labels in `dataset.y`. They teach the model and are kept,
        but may be wrong, so they are checked like predictions. Other labels count as right.
        """
        is_weak = np.zeros(len(dataset.y), dtype=bool) if is_weak is None else is_weak
        state = (state or self.state).align_to_table(dataset.classes, len(dataset.y))
        self.dataset = dataset
        self._verification = Verification(state, dataset.y, is_weak & (dataset.y != UNLABELLED))

    def query_rows(self, n: int = 20) -> Ints:
        """The indices of up to `n` rows to label next. Empty once the target is verified.

        A row is returned again until it is labelled or skipped.
        """
        n = check_query_size(n)
        if self.get_estimate().is_verified:
            return np.empty(0, dtype=np.intp)
        if self.pending_count < n:
            self.prefetch_rows(n - self.pending_count)
        if (planned_count := self.state.planned_count) is not None:
            remaining_count = planned_count - self._verification.verified_count
            n = min(n, max(remaining_count // 2, _MIN_FINAL_ROWS))
        return self._verification.pending_indices[:n].copy()

    @limit_native_threads()
    def prefetch_rows(self, min_count: int = 1, reporter: ProgressReporter = NULL_REPORTER) -> None:
        """Refit, and queue a batch behind the pending rows. This is the slow part of a query."""
        if not self._verification.is_eligible.any() or self.get_estimate().is_verified:
            return
        model = self.refit_model(reporter.create_subrange(0, 0.5))
        rng = np.random.default_rng([self.random_state, len(self.state.log)])
        reporter = reporter.create_subrange(0.5, 1)
        planner = _BatchPlanner(self._verification, model, rng, reporter, min_count)
        state = planner.extend_state(self.target_accuracy)
        self._verification = replace(self._verification, state=state)

    def merge_prefetched(self, snapshot: ActiveLabeller) -> None:
        """Take the queries of a copy that called `prefetch_rows`, and keep the answers since."""
        if len(snapshot.state.log) > len(self.state.log) and not self.get_estimate().is_verified:
            state = replace(snapshot.state, skipped_indices=self.state.skipped_indices)
            self.set_dataset(self.dataset, self._verification.is_weak, state)
            self._model = snapshot._model

    def get_query(self, row_index: int) -> RowQuery:
        """How to present a row that `query_rows` returned."""
        log = self.state.log
        if not len(positions := np.flatnonzero(log.row_indices == row_index)):
            raise UserError(f"Row {row_index} was not queried.", "Pass an index from query_rows.")
        position, names = positions[0], (*self.dataset.classes, None)
        if log.kinds[position] == QueryKind.CHECK:
            return RowQuery(int(row_index), True, None, None)
        codes = log.suggestions[position], log.runners_up[position]
        return RowQuery(int(row_index), False, names[codes[0]], names[codes[1]])

    def add_labels(self, row_indices: Any, labels: Any) -> None:
        """Record a person's labels for any rows. A missing label, as in `y`, skips its row."""
        indices = self._check_row_indices(row_indices)
        if np.ndim(labels) != 1 or len(labels) != len(indices):
            raise UserError(
                f"row_indices has {len(indices):,} items, and labels has shape {np.shape(labels)}.",
                "Give one label per row, with None to skip it.",
            )
        codes = self._encode_classes(labels)
        is_given = codes != UNLABELLED
        y, is_weak = self.dataset.y.copy(), self._verification.is_weak.copy()
        y[indices[is_given]], is_weak[indices[is_given]] = codes[is_given], False
        self.set_dataset(replace(self.dataset, y=y), is_weak)
        if not is_given.all():
            self.skip_rows(indices[~is_given])

    def skip_rows(self, row_indices: Any) -> None:
        """Stop querying these rows. Until they get a label, they count as wrong."""
        skipped = np.union1d(self.state.skipped_indices, self._check_row_indices(row_indices))
        state = replace(self.state, skipped_indices=skipped)
        self._verification = replace(self._verification, state=state)

    def restore_skipped_rows(self) -> None:
        """Query the skipped rows again."""
        state = replace(self.state, skipped_indices=self.state.skipped_indices[:0])
        self._verification = replace(self._verification, state=state)

    def get_estimate(self) -> VerifiedAccuracy:
        """What the checks prove of `get_labels`. It stays valid however often it is read."""
        return self._verification.estimate_accuracy(self.target_accuracy)

    def get_labels(self) -> NDArray[Any]:
        """One label per row, or None where no class is known yet."""
        codes = self.get_label_codes()
        values = [self._class_values.get(name, name) for name in self.dataset.classes]
        if (codes == UNLABELLED).any() or any(isinstance(value, str) for value in values):
            lookup = np.array([*values, None], dtype=object)
        else:
            lookup = np.array(values)
        labels: NDArray[Any] = lookup[codes]
        return labels

    def get_label_codes(self) -> Ints:
        """Per row, its given label, else its frozen label, else the refitted model's prediction."""
        codes, attempt = self.dataset.y, self.state.attempt
        codes = np.where(codes == UNLABELLED, attempt.labels, codes) if attempt else codes.copy()
        if len(missing := np.flatnonzero(codes == UNLABELLED)) and self.dataset.classes:
            model = self.refit_model()
            if model.has_predictions:
                for block, probabilities in model.iter_predictions(missing, NULL_REPORTER):
                    codes[missing[block]] = probabilities.argmax(axis=1)
        return codes

    def refit_model(self, reporter: ProgressReporter = NULL_REPORTER) -> FastModel:
        """The model of the current labels. It is fitted again only if those have changed."""
        model, is_weak = self._model, self._verification.is_weak
        if model is None or not model.is_fitted_on(self.dataset, is_weak):
            model = self._model = fit_fast_model(self.dataset, is_weak, self.random_state, reporter)
        return model

    def find_rows(
        self, label: Any, n: int = 20, reporter: ProgressReporter = NULL_REPORTER
    ) -> Ints:
        """Up to `n` unlabelled rows in descending order of the probability of `label`."""
        n, name, dataset = check_query_size(n), format_label(label), self.dataset
        if name not in dataset.classes:
            raise UserError(
                f"The class {quote_text(name)} is unknown.", "Label a row of it, or list it."
            )
        rng = np.random.default_rng([self.random_state, self._verification.verified_count])
        is_candidate = self._verification.is_open & ~self._verification.is_weak
        candidates = sample_indices(np.flatnonzero(is_candidate), max(n, _MAX_SEARCH_ROWS), rng)
        code, fitting = dataset.classes.index(name), reporter.create_subrange(0, 0.5)
        if dataset.class_counts[code] == len(dataset.labelled_indices) > 0:
            # Positive-unlabelled learning: random rows stand in for the other classes.
            y = dataset.y.copy()
            y[sample_indices(candidates, min(_BACKGROUND_ROW_COUNT, len(candidates) // 4), rng)] = (
                len(dataset.classes)
            )
            dataset = replace(dataset, y=y, classes=(*dataset.classes, ""))
            model = fit_fast_model(dataset, self._verification.is_weak, self.random_state, fitting)
        else:
            model = self.refit_model(fitting)
        if not model.has_predictions:
            raise UserError(f"No row has the class {quote_text(name)}.", "Label one first.")
        scores = np.empty(len(candidates))
        for block, probabilities in model.iter_predictions(
            candidates, reporter.create_subrange(0.5, 1)
        ):
            scores[block] = probabilities[:, code]
        return candidates[np.argsort(-scores, kind="stable")[:n]]

    def _check_row_indices(self, row_indices: Any) -> Ints:
        indices, row_count = np.asarray(row_indices), len(self.dataset.y)
        is_valid = indices.dtype.kind in "iu" and ((indices >= 0) & (indices < row_count)).all()
        if indices.ndim != 1 or (indices.size and not is_valid):
            raise UserError(
                "row_indices is invalid.", f"Expected a list of integers from 0 to {row_count - 1}."
            )
        return indices.astype(np.intp)

    def _encode_classes(self, labels: Sequence[Any]) -> Ints:
        """The codes of `labels`, after appending their new classes to the dataset's."""
        values, codes = encode_labels(labels)
        new_values = {format_label(value): value for value in values.tolist()}
        classes = tuple(dict.fromkeys([*self.dataset.classes, *new_values]))
        if classes != self.dataset.classes:
            self._class_values = new_values | self._class_values
            self.set_dataset(replace(self.dataset, classes=classes), self._verification.is_weak)
        return np.array([*map(classes.index, new_values), UNLABELLED])[codes]


@dataclass(frozen=True, eq=False)
class _BatchPlanner:
    """Computes the next state from the current one and a model."""

    verification: Verification
    model: FastModel
    rng: np.random.Generator
    reporter: ProgressReporter
    min_count: int

    @cached_property
    def calibration(self) -> ErrorCalibration:
        return self.verification.fit_error_calibration()

    @cached_property
    def eligible_indices(self) -> Ints:
        return np.flatnonzero(self.verification.is_eligible)

    @cached_property
    def pool(self) -> Ints:
        return sample_indices(self.eligible_indices, max(_POOL_SIZE, self.min_count), self.rng)

    @cached_property
    def pool_probabilities(self) -> Floats:
        return self.model.predict_rows(self.pool, self.reporter)

    @cached_property
    def pool_votes(self) -> Floats:
        return self.model.count_votes(self.pool, self.reporter)

    def extend_state(self, target_accuracy: float | None) -> LabellingState:
        self.reporter.report_progress(0, _STAGE)
        verification, state = self.verification, self.verification.state
        size = int(_BATCH_FRACTION * verification.verified_count)
        size = max(self.min_count, min(max(size, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE))
        if target_accuracy is None or not self.model.has_predictions:
            return self._append_diverse_rows(replace(state, planned_count=None), size)
        # Skipped rows use up the allowance; the plan assumes that those beyond it get a label.
        allowed_count = verification.count_allowed_errors(target_accuracy)
        allowed_count -= int(np.count_nonzero(verification.is_skipped))
        plan = self._plan_attempt(replace(state, attempt=None), max(allowed_count, 0))
        assert plan is not None
        exploration_count = _EXPLORATION_LABELS_PER_CLASS * len(state.classes)
        is_exploring = verification.verified_count < max(_MIN_EXPLORATION_LABELS, exploration_count)
        current_plan = self._plan_attempt(state, allowed_count) if state.attempt else None
        if current_plan and plan.label_count >= _RESTART_COST_RATIO * current_plan.label_count:
            plan = current_plan
        elif (
            allowed_count >= 0
            and plan.certain_count <= _FREEZE_RATIO * plan.check_count
            and verification.verified_count >= _MIN_LABELS_TO_FREEZE
            and len(state.log) >= _MIN_QUERIES_TO_FREEZE
        ):
            state = replace(state, attempt=self._freeze_labels())
        elif allowed_count >= 0:
            state = replace(state, attempt=None)
        remaining_count = round(plan.label_count) + len(verification.pending_indices)
        remaining_count += max(-allowed_count, 0)
        state = replace(state, planned_count=verification.verified_count + remaining_count)
        size = min(size, max(self.min_count, _MIN_BATCH_SIZE, round(plan.label_count / 3)))
        if state.attempt is None and is_exploring:
            return self._append_diverse_rows(state, size)
        if state.attempt is None or allowed_count < 0 or not plan.check_count:
            return self._append_likely_errors(state, size)
        learning_count = round(size * plan.certain_count / plan.label_count)
        state = self._append_likely_errors(state, learning_count)
        return self._append_checks(state, plan, size - learning_count)

    def _plan_attempt(self, state: LabellingState, allowed_count: int) -> SamplingPlan | None:
        """The plan for the attempt of `state`, or for a new one. None if it cannot succeed."""
        verification = replace(self.verification, state=state)
        if state.attempt:
            is_uncovered = verification.is_eligible & ~verification.is_covered
            allowed_count -= int(np.count_nonzero(is_uncovered))
        if allowed_count < 0:
            return None
        logits = self._compute_pool_logits(state)
        alpha = state.attempt.alpha if state.attempt else state.next_alpha
        return plan_sampling(
            logits, len(self.eligible_indices), allowed_count, verification.checks, alpha
        )

    def _freeze_labels(self) -> Attempt:
        verification = self.verification
        state = replace(verification.state, attempt=None)
        labels, logits = verification.y.astype(np.int32), np.zeros(len(verification.y), np.float16)
        row_indices = np.flatnonzero(~verification.is_verified)
        for block, probabilities in self.model.iter_predictions(row_indices, self.reporter):
            entries = self._describe_rows(state, row_indices[block], probabilities)
            labels[entries.row_indices] = entries.assigned
            logits[entries.row_indices] = entries.error_logits
        return Attempt(labels, logits, verification.is_eligible, len(state.log), state.next_alpha)

    def _describe_rows(
        self,
        state: LabellingState,
        row_indices: Ints,
        probabilities: Floats | None = None,
        votes: Floats | None = None,
    ) -> QueryLog:
        """Log entries for `row_indices` as learning rows."""
        entries = QueryLog.from_rows(row_indices, QueryKind.LEARNING)
        if not self.model.has_predictions:
            return entries
        if probabilities is None:
            probabilities = self.model.predict_rows(row_indices, self.reporter)
        if votes is None:
            votes = self.model.count_votes(row_indices, self.reporter)
        positions, suggestions = np.arange(len(row_indices)), probabilities.argmax(axis=1)
        others = probabilities.copy()
        others[positions, suggestions] = 0
        is_weak = self.verification.is_weak[row_indices]
        assigned = np.where(is_weak, self.verification.y[row_indices], suggestions)
        if state.attempt:
            assigned = state.attempt.labels[row_indices].astype(np.intp)
        return replace(
            entries,
            suggestions=suggestions,
            runners_up=np.where(others.any(axis=1), others.argmax(axis=1), UNLABELLED),
            assigned=assigned,
            is_weak=is_weak,
            error_logits=_compute_error_logits(votes + _MODEL_VOTE_COUNT * probabilities, assigned),
        )

    def _describe_pool(self, state: LabellingState) -> QueryLog:
        return self._describe_rows(state, self.pool, self.pool_probabilities, self.pool_votes)

    def _calibrate_logits(self, row_indices: Ints, error_logits: Floats) -> Floats:
        weak_labels = self.verification.get_weak_labels(row_indices)
        logits = self.calibration.calibrate_logits(error_logits, weak_labels)
        # A few labels cannot show that errors are rare.
        floor = max(_MIN_ERROR_PROBABILITY, 0.3 / (self.verification.verified_count + 1))
        calibrated: Floats = np.logaddexp(logits, np.log(floor)) + _PLANNING_OFFSET
        return calibrated

    def _compute_pool_logits(self, state: LabellingState) -> Floats:
        return self._calibrate_logits(self.pool, self._describe_pool(state).error_logits)

    def _append_diverse_rows(self, state: LabellingState, count: int) -> LabellingState:
        """Append the rows that the model learns most from."""
        verification, dataset = self.verification, self.model.dataset

        def score_rows(row_indices: Ints) -> Floats:
            probabilities = self.model.predict_rows(row_indices, self.reporter)
            margins, is_weak = compute_margins(probabilities), verification.is_weak[row_indices]
            entries = self._describe_rows(state, row_indices[is_weak], probabilities[is_weak])
            logits = self._calibrate_logits(entries.row_indices, entries.error_logits)
            margins[is_weak] = 1 - 2 * expit(logits)
            return margins

        y = np.where(verification.is_verified, verification.y, UNLABELLED)
        y[verification.pending_indices] = 0  # Their neighbourhoods are about to get a label.
        row_indices = select_batch(
            replace(dataset, y=y),
            score_rows if self.model.is_discriminative else None,
            count,
            self.rng,
            np.flatnonzero(verification.is_skipped),
        )
        return replace(state, log=state.log + self._describe_rows(state, row_indices))

    def _append_likely_errors(self, state: LabellingState, count: int) -> LabellingState:
        """Append the rows most probably wrong. Duplicates wait, since one label may correct all."""
        logits = self._compute_pool_logits(state)
        order = np.argsort(-logits)
        pool = self.pool[order]
        if not state.attempt:
            # The Gumbel-max trick samples the other rows in proportion to their probabilities.
            keys = log_expit(logits[order[count:]]) + self.rng.gumbel(size=len(pool[count:]))
            drawn = count + np.argsort(-keys)[: round(_RANDOM_FRACTION * count)]
            pool = np.append(pool[drawn], np.delete(pool, drawn))
            hashes = hash_rows(self.model.dataset.values, row_indices=pool[: 10 * count])
            first_positions = np.sort(np.unique(hashes, return_index=True)[1])
            pool = np.append(pool[first_positions], np.delete(pool, first_positions))
        return replace(state, log=state.log + self._describe_rows(state, pool[:count]))

    def _append_checks(
        self, state: LabellingState, plan: SamplingPlan, count: int
    ) -> LabellingState:
        attempt, verification = state.attempt, replace(self.verification, state=state)
        assert attempt is not None
        is_unlogged = attempt.is_in_population & ~verification.is_logged
        population = np.flatnonzero(is_unlogged & verification.is_open)
        if not (count := min(count, len(population))):
            return state
        logits = attempt.error_logits.astype(float)
        logits[self.pool] = self._describe_pool(state).error_logits
        calibrated = self._calibrate_logits(population, logits[population])
        positions, stakes, stake_ratios = draw_checks(plan, calibrated, count, self.rng)
        external_indices = np.flatnonzero(is_unlogged & ~verification.is_open)
        entries = replace(
            self._describe_rows(state, population[positions]),
            kinds=np.full(count, int(QueryKind.CHECK)),
            stakes=stakes,
            stake_ratios=stake_ratios,
        )
        is_first = QueryKind.CHECK not in state.log.kinds[attempt.first_position :]
        return replace(
            state,
            log=state.log + QueryLog.from_rows(external_indices, QueryKind.EXTERNAL) + entries,
            attempt_count=state.attempt_count + is_first,
        )


def _compute_error_logits(class_weights: Floats, assigned: Ints) -> Floats:
    """Uncalibrated log odds that `assigned` is wrong, from (rows, classes) `class_weights`.

    They average the odds of all other classes and of the best one. With many classes, the first
    alone would mostly measure the softmax's tail.
    """
    others, cells = class_weights + 1e-12, (np.arange(len(assigned)), assigned)
    own = others[cells]
    others[cells] = 1e-12
    logits = np.log(others.sum(axis=1) * others.max(axis=1)) / 2 - np.log(own)
    clipped: Floats = np.clip(logits, MIN_ERROR_LOGIT, MAX_ERROR_LOGIT)
    return clipped
