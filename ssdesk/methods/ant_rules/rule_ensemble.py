"""A rule ensemble: ridge regression of the one-hot labels on the rules' coverage."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from ssdesk.core.arrays import Bools, Floats, Ints, iter_row_blocks
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.ant_rules.bitsets import (
    Bitsets,
    compute_coverage,
    expand_prefixes,
    find_distinct_paths,
    pack_bits,
    stack_paths,
    subsample_evenly,
    unpack_bits,
)
from ssdesk.methods.ant_rules.training_set import TrainingSet

_REGULARIZATION = 2.0  # Times the summed variance of the rules' coverage.
_REFERENCE_LABEL_COUNT = 100  # Above this, the penalty decays so that small regions are learnt.
_MIN_RULE_COUNT, _MAX_RULE_COUNT = 800, 2400
_CELLS_PER_CLASS = 700_000  # Rules times labelled rows. Time is quadratic in either.
# Sums of multiples of this are exact, so predictions do not depend on batches or threads.
_COEFFICIENT_QUANTUM = 2.0**-18
_PROBABILITY_FLOOR = 1e-3


@serializable("rule-ensemble", eq=False)
class RuleEnsemble:
    """A row's class scores are `intercept` plus the `coefficients` of the paths that cover it."""

    paths: Ints = stored("paths")
    coefficients: NDArray[np.float32] = stored("coefficients")  # (paths, classes)
    intercept: Floats = stored("intercept")

    def predict_proba(
        self, term_matrix: Bools, reporter: ProgressReporter = NULL_REPORTER
    ) -> Floats:
        """(rows, classes) probabilities, from the (terms + 1, rows) `term_matrix`."""
        scores = np.empty((term_matrix.shape[1], len(self.intercept)))
        for block in iter_row_blocks(len(scores), len(self.paths) // 2 + 4 * len(self.intercept)):
            reporter.report_progress(block.start / len(scores), "Counting the votes")
            block_terms = term_matrix[:, block]
            coverage = unpack_bits(
                compute_coverage(pack_bits(block_terms), self.paths), block_terms.shape[1]
            )
            scores[block] = coverage.astype(np.float32).T @ self.coefficients
        scores = np.maximum(scores + self.intercept, _PROBABILITY_FLOOR / len(self.intercept))
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def fit_rule_ensemble(
    paths: Ints,
    training_set: TrainingSet,
    reporter: ProgressReporter,
    size_factor: float = 1,
    elite_paths: Sequence[Ints] = (),
) -> RuleEnsemble:
    """Ridge regression of the true labels on the paths, their prefixes and `elite_paths`.

    In a majority vote, near-duplicates of one rule would dominate; regularization divides one
    coefficient among them. `size_factor` scales the maximum number of rules.
    """
    paths = expand_prefixes(paths)
    paths = paths[find_distinct_paths(paths)]
    labelled_count = training_set.labelled_count
    rule_count = _CELLS_PER_CLASS * training_set.class_count // labelled_count
    rule_count = min(max(rule_count, _MIN_RULE_COUNT), _MAX_RULE_COUNT)
    rule_count = int(size_factor * rule_count)
    elite = [subsample_evenly(each, rule_count // 4) for each in elite_paths]
    paths = stack_paths([*elite, subsample_evenly(paths, rule_count - sum(map(len, elite)))])
    paths = paths[find_distinct_paths(paths)]
    coverage = compute_coverage(pack_bits(training_set.term_matrix[:, :labelled_count]), paths)
    labels = training_set.labels[:labelled_count]
    targets = np.eye(training_set.class_count, dtype=np.float32)[labels]
    prior = targets.mean(axis=0)
    decay = min(1, (_REFERENCE_LABEL_COUNT / labelled_count) ** 0.5)
    # The rules' variance is divided among the contrasts between classes, so each needs less.
    contrast_count = max(1 / float(prior @ prior) - 1, 1)
    regularization = _REGULARIZATION * decay / contrast_count**0.5
    coefficients, means = _solve_ridge(coverage, targets - prior, regularization, reporter)
    quantized = np.round(coefficients / _COEFFICIENT_QUANTUM) * _COEFFICIENT_QUANTUM
    coefficients = quantized.astype(np.float32)
    return RuleEnsemble(paths, coefficients, prior - means.astype(float) @ coefficients)


def _solve_ridge(
    coverage: Bitsets,
    targets: NDArray[np.float32],
    regularization: float,
    reporter: ProgressReporter,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the coefficients, and the fraction of rows that each rule covers."""
    design = unpack_bits(coverage, len(targets)).astype(np.float32)
    means = design.mean(axis=1)
    design -= means[:, None]
    penalty = regularization * max(float(means @ (1 - means)), 1e-3)
    is_dual = len(targets) < len(design)  # Solve whichever system is smaller.
    factor = design.T if is_dual else design
    gram = np.diag(np.full(len(factor), penalty, dtype=np.float32))
    for block in iter_row_blocks(factor.shape[1], len(factor) // 4):
        reporter.report_progress(0, "Weighing the rules")
        gram += factor[:, block] @ factor[:, block].T
    cholesky = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    if is_dual:
        return design @ cho_solve(cholesky, targets), means
    return cho_solve(cholesky, design @ targets), means
