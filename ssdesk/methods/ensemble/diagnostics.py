"""Ensemble diagnostics: out-of-fold accuracies, weights, and a sign test of unlabelled data."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.formatting import format_count, format_percent, quote_text
from ssdesk.core.progress import Snapshot
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored

_MIN_SIGN_TEST_ROWS = 10
_SIGNIFICANCE_LEVEL = 0.05


@serializable("auto-snapshot", eq=False)
class AutoSnapshot(Snapshot):
    learner_names: tuple[str, ...] = stored("learner_names")
    uses_unlabelled: Bools = stored("uses_unlabelled")
    prior_weights: Floats = stored("prior_weights")
    # Per base learner fitted so far: its out-of-fold predictions, and the correct ones.
    scored_counts: Ints = stored("scored_counts")
    correct_counts: Ints = stored("correct_counts")
    weights: Floats = stored("weights")  # Empty until all base learners are fitted.


def build_learner_table(snapshot: AutoSnapshot) -> ResultTable:
    rows = []
    for index in np.argsort(-snapshot.weights, kind="stable"):
        scored_count = int(snapshot.scored_counts[index])
        rows.append(
            (
                snapshot.learner_names[index],
                "all rows" if snapshot.uses_unlabelled[index] else "labelled rows",
                float(snapshot.correct_counts[index] / scored_count) if scored_count else None,
                scored_count,
                float(snapshot.prior_weights[index]),
                float(snapshot.weights[index]),
            )
        )
    header = "Member", "Learns from", "Right", "Labels scored", "Starting weight", "Weight"
    return ResultTable("Members", header, tuple(rows), percent_columns=(2, 4, 5))


def describe_weights(snapshot: AutoSnapshot) -> str:
    if len(snapshot.learner_names) == 1:
        return f"Auto uses one method here: {snapshot.learner_names[0]}."
    top_index = int(snapshot.weights.argmax())
    return (
        f"Auto tried {format_count(len(snapshot.learner_names), 'method')} and blends "
        f"{np.count_nonzero(snapshot.weights)}. {snapshot.learner_names[top_index]} has the most "
        f"weight, {format_percent(snapshot.weights[top_index])}."
    )


def describe_class_prior(priors: Floats, classes: Sequence[str]) -> str:
    codes = np.argsort(-priors, kind="stable")
    parts = [f"{quote_text(classes[code])} {format_percent(priors[code])}" for code in codes[:4]]
    parts += [f"and {len(codes) - len(parts):,} more"] * (len(codes) > len(parts))
    return (
        "Auto moved its predictions toward the class proportions that you gave or that spot "
        f"checks measured: {', '.join(parts)}."
    )


def run_sign_test(is_correct: Bools, is_correct_baseline: Bools) -> int:
    """1 if significantly more accurate than the baseline, -1 if significantly less, else 0."""
    win_count = int((is_correct & ~is_correct_baseline).sum())
    loss_count = int((is_correct_baseline & ~is_correct).sum())
    if bdtr(min(win_count, loss_count), win_count + loss_count, 0.5) > _SIGNIFICANCE_LEVEL:
        return 0
    return 1 if win_count > loss_count else -1


def describe_unlabelled_effect(is_correct: Bools, is_correct_supervised: Bools) -> str:
    """Compare the full ensemble with the ensemble of its supervised base learners."""
    if len(is_correct) < _MIN_SIGN_TEST_ROWS:
        return "There are too few labels to tell whether the unlabelled rows helped."
    effects = {1: "helped", 0: "made no clear difference", -1: "did not help"}
    return (
        f"The unlabelled rows {effects[run_sign_test(is_correct, is_correct_supervised)]}: "
        f"of {format_count(len(is_correct), 'held-out label')}, Auto gets "
        f"{is_correct.sum():,} right with the members that learn from them, and "
        f"{is_correct_supervised.sum():,} without. These counts use Auto's own members and folds, "
        "so they differ from the run's estimate and its baseline."
    )
