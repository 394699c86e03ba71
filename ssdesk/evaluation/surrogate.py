"""A global surrogate model: a decision list fitted to another method's predictions."""

from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import Ints
from ssdesk.core.binning import BinningPlan
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.formatting import format_percent
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.predictor import Diagnostics, Predictor

_MAX_TRAINING_ROWS = 12_000
_MAX_TERM_COUNT = 7  # Predictions have no label noise, so longer rules do not overfit.


@serializable("surrogate-rules", eq=False)
class SurrogateRules:
    # Its classes are the dataset's, and its model is a GroupingModel.
    predictor: Predictor = stored("predictor")
    diagnostics: Diagnostics = stored("diagnostics")
    # Fidelity: the fraction of all rows on which the rules reproduce the explained prediction.
    agreement: float = stored("agreement")


def fit_surrogate_rules(
    dataset: EncodedDataset,
    y_pred: Ints,
    *,
    binning: BinningPlan | None = None,
    seed: int = 0,
    reporter: ProgressReporter = NULL_REPORTER,
) -> SurrogateRules:
    """Fit rules to `y_pred`, a class code for every row. The rule table counts `dataset.y`."""
    reporter = reporter.without_snapshots("Explaining with rules")
    classifier = AntRuleClassifier(
        max_terms=_MAX_TERM_COUNT,
        binning=binning,
        random_state=seed,
        max_rows=_MAX_TRAINING_ROWS,
        rounds=0,  # Every row has a label, so self-training would add none.
    )
    predictor, diagnostics = classifier.fit_surrogate(
        dataset, y_pred, reporter.create_subrange(0, 0.8)
    )
    y_surrogate = predictor.predict(dataset.values, reporter.create_subrange(0.8, 1))
    agreement = float(np.mean(y_surrogate == y_pred))
    note = (
        f"These rules give the same label as the result for {format_percent(agreement)} of the "
        "rows."
    )
    diagnostics = replace(diagnostics, notes=(note, *diagnostics.notes))
    return SurrogateRules(predictor, diagnostics, agreement)
