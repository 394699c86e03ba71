"""Figures of the Auto ensemble: out-of-fold accuracy and stacking weight per base learner."""

from collections.abc import Sequence

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.formatting import format_percent
from ssdesk.methods.ensemble.diagnostics import AutoSnapshot
from ssdesk.plots.figure import Axis, Figure, Layer, Points, TextLabels, build_grouped_bars


def build_ensemble_figures(snapshot: AutoSnapshot) -> list[Figure]:
    return [_build_accuracy_figure(snapshot), _build_weight_figure(snapshot)]


def _build_accuracy_figure(snapshot: AutoSnapshot) -> Figure:
    accuracies = snapshot.correct_counts / np.maximum(snapshot.scored_counts, 1)
    names, layers = snapshot.learner_names, _build_learner_bars(snapshot, accuracies)
    counts = zip(snapshot.correct_counts, snapshot.scored_counts, strict=True)
    texts = [
        f"{correct_count:,} of {scored_count:,}" if scored_count else "not scored"
        for correct_count, scored_count in counts
    ]
    inside, outside = np.flatnonzero(accuracies > 0.5), np.flatnonzero(accuracies <= 0.5)
    inside_texts = [texts[index] for index in inside]
    outside_texts = [texts[index] for index in outside]
    layers += [
        TextLabels(accuracies[inside], inside, inside_texts, (1, 0.5), colour="surface"),
        TextLabels(accuracies[outside], outside, outside_texts, colour="ink"),
    ]
    if len(accuracies) < len(names):
        layers.append(TextLabels([0], [len(accuracies)], ["running…"], colour="ink"))
    return Figure(
        "Members",
        "How often each method is right on labels that it did not see. With few labels, small "
        "differences are luck.",
        Axis("Right on held-out labels", limits=(0, 1), tick_format="percent"),
        _build_learner_axis(names),
        layers,
    )


def _build_weight_figure(snapshot: AutoSnapshot) -> Figure:
    prior_weights, positions = snapshot.prior_weights, np.arange(len(snapshot.learner_names))
    tooltips = [
        f"{name} starts at {format_percent(prior_weights[index])}"
        for index, name in enumerate(snapshot.learner_names)
    ]
    prior_markers = Points(
        prior_weights,
        positions,
        "diamond",
        9,
        tooltips=tooltips,
        name="Starting weight",
        colour="ink",
    )
    max_weight = max(prior_weights.max(), snapshot.weights.max(initial=0))
    return Figure(
        "Weights",
        "Each method's share of the vote. It moves from its starting weight only as far as the "
        "labels give reason to.",
        Axis("Share of the vote", limits=(0, min(1, 1.15 * max_weight)), tick_format="percent"),
        _build_learner_axis(snapshot.learner_names),
        [*_build_learner_bars(snapshot, snapshot.weights), prior_markers],
    )


def _build_learner_axis(names: Sequence[str]) -> Axis:
    return Axis("Member", tick_labels=names, limits=(-0.6, len(names) - 0.4), is_inverted=True)


def _build_learner_bars(snapshot: AutoSnapshot, lengths: Floats) -> list[Layer]:
    """One bar per entry of `lengths`, coloured by whether the learner is semi-supervised."""
    uses_unlabelled = snapshot.uses_unlabelled[: len(lengths)]
    return build_grouped_bars(
        lengths,
        ("Labelled rows only", "muted", ~uses_unlabelled),
        ("Unlabelled rows too", "accent", uses_unlabelled),
    )
