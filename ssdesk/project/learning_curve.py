"""The learning curve's runs, and a stopping criterion by the stability of their predictions.

The estimate is too noisy to show a gain of a few points. But accuracy can change no more than the
predictions do, so their stability is evidence (Bloodgood and Vijay-Shanker, 2009).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.formatting import format_count, format_percent
from ssdesk.project.project import recode_classes
from ssdesk.project.runs import Run

_MIN_GROWTH_FACTOR = 1.25
_MIN_ADDED_LABELS = 20
_MAX_STABLE_FRACTION = 0.015


@dataclass(frozen=True)
class LabellingAdvice:
    added_count: int = 0  # 0 without an earlier run to compare with.
    changed_fraction: float = 1.0  # Of the predictions, by those labels.

    @property
    def should_stop(self) -> bool:
        return self.changed_fraction <= _MAX_STABLE_FRACTION

    @property
    def description(self) -> str:
        if not self.added_count:
            return "A point per run with the latest settings. Too few to tell what more labels add."
        advice = (
            "More labels of this kind add little." if self.should_stop else "More may still help."
        )
        return (
            f"The last {format_count(self.added_count, 'label')} changed "
            f"{format_percent(self.changed_fraction)} of the answers. {advice}"
        )


def select_comparable_runs(runs: Sequence[Run]) -> list[Run]:
    """The runs that differ from the last one only in their labels: the latest per label count."""
    comparable = (run for run in runs if _get_settings(run) == _get_settings(runs[-1]))
    runs_by_count = {run.labelled_count: run for run in comparable}
    return [runs_by_count[count] for count in sorted(runs_by_count)]


def _get_settings(run: Run) -> tuple[object, ...]:
    config = run.pipeline_config
    # A selector picks other features as the labels grow.
    names = None if config.selector else [feature.name for feature in run.predictor.features]
    return config, names, run.text_model, run.target, run.renames


def advise_on_labelling(runs: Sequence[Run]) -> LabellingAdvice:
    """Compare the last of the comparable `runs` with the last that has far fewer labels."""
    for earlier in reversed(runs[:-1]):
        latest = runs[-1]
        added_count = latest.labelled_count - earlier.labelled_count
        is_predicted = (latest.given == UNLABELLED) & (earlier.given == UNLABELLED)
        has_grown = latest.labelled_count >= _MIN_GROWTH_FACTOR * earlier.labelled_count
        if has_grown and added_count >= _MIN_ADDED_LABELS and is_predicted.any():
            y_earlier = earlier.predictions.y_pred[is_predicted].astype(np.intp)
            y_earlier = recode_classes(y_earlier, earlier.classes, latest.classes)
            is_changed = y_earlier != latest.predictions.y_pred[is_predicted]
            return LabellingAdvice(added_count, float(is_changed.mean()))
    return LabellingAdvice()
