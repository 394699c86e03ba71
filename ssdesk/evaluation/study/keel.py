"""Reading KEEL's predefined partitions: NAME-10-1tra.dat trains, and NAME-10-1tst.dat tests.

In a semi-supervised set, `tra` masks most labels and `trs` has the same rows fully labelled.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.read import read_table
from ssdesk.data.table import Table
from ssdesk.evaluation.study.splits import Split, StudyTable
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.baselines.base import RangedFeature

_FILE_NAME_PATTERN = re.compile(
    r"(?P<name>.+)-(?P<scheme>\d+\w*)-(?P<fold>\d+)(?:tra|trs|tst)\.dat"
)


def get_table_key(path: Path) -> Path:
    """Return the `find_partitions` key of the table that `path` holds, in part or whole."""
    match = _FILE_NAME_PATTERN.fullmatch(path.name)
    return path.parent / (match["name"] if match else path.name.removesuffix(".dat"))


def find_partitions(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Map each table's directory and name to its `tra` files, in fold order.

    If a table has several partitionings, the one with the most folds is used.
    """
    schemes: dict[tuple[Path, str], dict[int, Path]] = {}
    for path in paths:
        match = _FILE_NAME_PATTERN.fullmatch(path.name)
        if match and path.name.endswith("tra.dat") and _get_sibling_path(path, "tst").is_file():
            paths_by_fold = schemes.setdefault((get_table_key(path), match["scheme"]), {})
            paths_by_fold[int(match["fold"])] = path
    return {
        key: [paths_by_fold[fold] for fold in sorted(paths_by_fold)]
        for (key, _), paths_by_fold in sorted(schemes.items(), key=lambda item: len(item[1]))
    }


def read_partitions(
    name: str, training_paths: Sequence[Path], reporter: ProgressReporter
) -> StudyTable:
    """Concatenate the rows of all folds into one table, so that each fold keeps its row order."""
    frames, labels, splits, offset = [], [], [], 0
    first_table = read_table(training_paths[0])
    feature_names = [column.name for column in first_table.features]
    for fold, path in enumerate(training_paths):
        reporter.report_progress(fold / len(training_paths), f"Reading {name}")
        train, test = read_table(path), read_table(_get_sibling_path(path, "tst"))
        is_labelled, y_true = pd.notna(train.y), train.y
        labelled_path = _get_sibling_path(path, "trs")
        if not is_labelled.all() and labelled_path.is_file():
            y_matched = _match_labels(train.to_frame(feature_names), read_table(labelled_path))
            y_true = np.where(is_labelled, y_true, y_matched)
        frames += [train.to_frame(feature_names), test.to_frame(feature_names)]
        labels += [y_true, test.y]
        indices = offset + np.arange(train.row_count + test.row_count)
        test_indices = indices[train.row_count :][pd.notna(test.y)]
        splits.append(Split(indices[: train.row_count], test_indices, is_labelled))
        offset += len(indices)
    dataset = _with_ranges(encode_dataset(pd.concat(frames), np.concatenate(labels))[0])
    fraction = _infer_labelled_fraction(name, splits)
    if fraction is None:
        splits = [split._replace(is_labelled=None) for split in splits]
    target = first_table.target.name if first_table.target else ""
    return StudyTable(
        name, dataset, target=target, partitions=tuple(splits), labelled_fraction=fraction
    )


def _get_sibling_path(training_path: Path, kind: str) -> Path:
    return training_path.with_name(f"{training_path.name.removesuffix('tra.dat')}{kind}.dat")


def _match_labels(frame: pd.DataFrame, labelled_table: Table) -> Any:
    """Join on the rows' values, since some `trs` files lack one or two rows."""
    labelled_keys = _compute_row_keys(labelled_table.to_frame(frame.columns))
    labels = dict(zip(labelled_keys, labelled_table.y, strict=True))
    keys = _compute_row_keys(frame)
    return np.array([labels.get(key, labels.get((key[0], 0))) for key in keys], dtype=object)


def _compute_row_keys(frame: pd.DataFrame) -> list[tuple[int, int]]:
    """Return each row's hash, and the number of its duplicates that precede it."""
    hashes = pd.util.hash_pandas_object(frame, index=False)
    return list(zip(hashes, hashes.groupby(hashes).cumcount(), strict=True))


def _with_ranges(dataset: EncodedDataset) -> EncodedDataset:
    """KEEL scales by the ranges in the header, which are those of the whole table."""
    widths = np.fmax.reduce(dataset.values) - np.fmin.reduce(dataset.values)
    features = tuple(
        RangedFeature(feature.name, declared_range=width) if feature.kind == "number" else feature
        for feature, width in zip(dataset.features, widths.tolist(), strict=True)
    )
    return replace(dataset, features=features)


def _infer_labelled_fraction(name: str, splits: Sequence[Split]) -> float | None:
    """Return the fraction in `name`, else the measured one; None if no label is masked."""
    is_labelled = np.concatenate(
        [split.is_labelled for split in splits if split.is_labelled is not None]
    )
    if is_labelled.all():
        return None
    match = re.search(r"-ssl(\d\d?)$", name)
    return int(match[1]) / 100 if match else min(0.999, round(float(is_labelled.mean()), 3))
