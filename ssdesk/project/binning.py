"""Discretization of a project's columns: histograms, bins, cuts as text, and the binned export."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ssdesk.core.arrays import UNLABELLED, Floats, Ints
from ssdesk.core.binning import Binning, assign_bins, find_cuts, format_bin_names, format_cut
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.grouping import count_pairs
from ssdesk.core.histogram import Histogram, compute_histogram
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.data.encoding import encode_frame, infer_features
from ssdesk.data.export import write_table
from ssdesk.data.table import Table
from ssdesk.methods.discretizer import MAX_BIN_COUNT, to_binned_categorical
from ssdesk.project.project import Project

DEFAULT_BINNING = Binning("frequency")  # For a column with no binning of its own and no default.


@dataclass(frozen=True, eq=False)
class ColumnBins:
    feature: Feature
    classes: tuple[str, ...]
    histogram: Histogram
    cuts: Floats
    table: ResultTable  # One row per bin.


def get_binnable_columns(table: Table) -> list[str]:
    return [column.name for column in table.features if column.kind in ("number", "date")]


def with_binning(project: Project, column: str | None, binning: Binning | None) -> Project:
    """Set or clear the binning of `column`, or the default binning if `column` is None."""
    if column is None:
        return replace(project, binning=replace(project.binning, default=binning))
    if binning is not None and len(binning.cuts) >= MAX_BIN_COUNT:
        raise UserError(
            f"Column {quote_text(column)} would have {len(binning.cuts) + 1} bins; "
            f"the maximum is {MAX_BIN_COUNT}.",
            "Use fewer cuts.",
        )
    columns = {name: each for name, each in project.binning.columns.items() if name != column}
    columns.update({column: binning} if binning else {})
    return replace(project, binning=replace(project.binning, columns=dict(sorted(columns.items()))))


def compute_column_bins(project: Project, name: str) -> ColumnBins:
    y, classes = project.labels.given, project.labels.classes
    feature, values, cuts = _find_column_cuts(project, name, y)
    bin_indices, bin_names = assign_bins(values, cuts), format_bin_names(cuts, feature)
    bin_table = _build_bin_table(bin_indices, bin_names, y, classes)
    histogram = compute_histogram(values, y, len(classes), cuts)
    return ColumnBins(feature, classes, histogram, cuts, bin_table)


def export_binned(project: Project, path: Path, reporter: ProgressReporter = NULL_REPORTER) -> None:
    """Write the table with each feature's numbers or dates replaced by the names of their bins."""
    names, y, replaced = get_binnable_columns(project.table), project.labels.given, {}
    for index, name in enumerate(names):
        reporter.report_progress(0.3 * index / len(names), "Binning")
        feature, values, cuts = _find_column_cuts(project, name, y)
        replaced[name] = to_binned_categorical(values, cuts, feature)
    write_table(project.table, path, replaced=replaced, reporter=reporter.create_subrange(0.3, 1))


def _find_column_cuts(project: Project, name: str, y: Ints) -> tuple[Feature, Floats, Floats]:
    """Return the column's feature, its encoded values and its cuts."""
    frame = project.table.to_frame([name])
    features = infer_features(frame)
    values = encode_frame(frame, features)[:, 0]
    return (
        features[0],
        values,
        find_cuts(values, y, project.binning.get_binning(name) or DEFAULT_BINNING),
    )


def _build_bin_table(
    bin_indices: Ints, bin_names: list[str], y: Ints, classes: tuple[str, ...]
) -> ResultTable:
    # The first count of a bin is that of its unlabelled rows.
    counts = count_pairs(bin_indices, y - UNLABELLED, (len(bin_names), len(classes) + 1))
    rows: list[tuple[Cell, ...]] = []
    for name, bin_counts in zip(bin_names, counts, strict=True):
        class_counts = bin_counts[1:]
        labelled_count = int(class_counts.sum())
        majority_class = classes[class_counts.argmax()] if labelled_count else None
        purity = float(class_counts.max() / labelled_count) if labelled_count else None
        rows.append((name, int(bin_counts.sum()), labelled_count, majority_class, purity))
    if not rows[-1][1]:  # The bin of missing values is empty.
        rows.pop()
    header = ("Bin", "Rows", "Labelled", "Commonest class", "Its share")
    return ResultTable("Bins", header, tuple(rows), percent_columns=(4,))


def format_cuts(cuts: Floats, feature: Feature) -> str:
    return ", ".join(format_cut(cut, feature) for cut in cuts.tolist())


def parse_cuts(text: str, feature: Feature) -> list[float]:
    """The cuts that `text` lists, as `format_cuts` writes them."""
    parts = re.split(r"[,;]" if feature.kind == "date" else r"[,;\s]", text)
    return [_parse_cut(part.strip(), feature) for part in parts if part.strip()]


def _parse_cut(text: str, feature: Feature) -> float:
    is_date = feature.kind == "date"
    try:
        if is_date:
            frame = pd.DataFrame({feature.name: pd.to_datetime([text], format="ISO8601")})
            cut = float(encode_frame(frame, [feature])[0, 0])
        else:
            cut = float(text)
    except ValueError:
        cut = np.nan
    if not np.isfinite(cut):
        example = "2024-01-31, 2024-06-30 12:00" if is_date else "2.5, 10"
        raise UserError(
            f"In the cuts of column {quote_text(feature.name)}, "
            f"{quote_text(text)} is not a {feature.kind}.",
            f"Type cuts like this: {example}",
        )
    return cut
