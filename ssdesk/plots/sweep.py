"""Figures of a hyperparameter sweep: each metric against the hyperparameter's value."""

from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats
from ssdesk.evaluation.study.analysis import StudyAnalysis
from ssdesk.evaluation.study.method_names import (
    Sweep,
    find_sweep,
    format_method_title,
)
from ssdesk.evaluation.study.plan import METRICS, format_budget
from ssdesk.methods.hyperparameters import NumericSpec
from ssdesk.plots.figure import Axis, Figure, Layer, Line, ReferenceLine, Segments

_COST_METRICS = ("rules", "columns", "seconds")
_MIN_SPACING_FRACTION = 0.03  # Of the range. Closer values are spaced evenly, not to scale.


def build_sweep_figures(analysis: StudyAnalysis) -> list[Figure]:
    """The primary metric overall, by label budget and by table, and then the cost metrics."""
    sweep, cells = find_sweep(analysis.plan.methods), analysis.paired_cells
    if sweep is None:
        return []
    subsets = [("Whole study", cells)]
    for key, format_key in (("labelled", format_budget), ("table", str)):
        if len(groups := cells.groupby(key, observed=True)) > 1:
            subsets += [(format_key(value), group) for value, group in groups]
    swept_cells = cells[cells["method"].isin(sweep.methods)]
    return [
        *(
            _build_figure(analysis, sweep, subset, analysis.primary_metric, "Accuracy", variant)
            for variant, subset in subsets
        ),
        *(
            _build_figure(analysis, sweep, swept_cells, metric, "Cost", METRICS[metric].title)
            for metric in _COST_METRICS
            if swept_cells[metric].notna().any()
        ),
    ]


def _build_figure(
    analysis: StudyAnalysis,
    sweep: Sweep,
    cells: pd.DataFrame,
    metric: str,
    subject: str,
    variant: str,
) -> Figure:
    means, errors = _compute_means_and_errors(analysis, cells, metric)
    x, x_axis = _build_value_axis(sweep)
    layers: list[Layer] = []
    for colour, (base, methods_by_value) in enumerate(sweep.series.items()):
        methods = [methods_by_value.get(value, "") for value in sweep.values]
        y, error = means.reindex(methods).to_numpy(), errors.reindex(methods).to_numpy()
        layers += [
            Segments(x, y - error, x, y + error, opacities=0.5, colour=colour),
            Line(x, y, has_markers=True, name=format_method_title(base), colour=colour),
        ]
    baselines = means.drop(sweep.methods, errors="ignore").dropna()
    layers += [
        ReferenceLine(mean, is_vertical=False, name=analysis.titles[method], colour=colour)
        for colour, (method, mean) in enumerate(baselines.items(), len(sweep.series))
    ]
    return Figure(
        f"{subject} sweep",
        "Each dot is a mean over the same splits, with a bar of one standard error each way."
        + " Dashed methods are not swept." * bool(len(baselines)),
        x_axis,
        Axis(
            METRICS[metric].title, tick_format="percent" if METRICS[metric].is_fraction else "any"
        ),
        layers,
        variant=variant,
    )


def _compute_means_and_errors(
    analysis: StudyAnalysis, cells: pd.DataFrame, metric: str
) -> tuple[pd.Series, pd.Series]:
    """By method: the mean with equal table weights, and its standard error from the splits."""
    split_means = analysis.compute_split_means(cells, metric)
    block_keys = [key for key in split_means.index.names if key != "labelled"]
    blocks = split_means.groupby(block_keys, observed=True).mean()
    tables = blocks.groupby("table", observed=True)
    return tables.mean().mean(), np.sqrt((tables.sem() ** 2).sum()) / len(tables)


def _build_value_axis(sweep: Sweep) -> tuple[Floats, Axis]:
    values: list[Any] = sweep.values
    title = f"{sweep.spec.label} ({sweep.hyperparameter})"
    if isinstance(sweep.spec, NumericSpec) and None not in values:
        x = np.array(values, dtype=np.float64)
        if np.diff(x).min() >= _MIN_SPACING_FRACTION * np.ptp(x):
            return x, Axis(title, tick_format="any" if sweep.spec.decimals else "whole")
    names = [sweep.spec.describe_value(value) for value in values]
    return np.arange(len(values), dtype=np.float64), Axis(title, names)
