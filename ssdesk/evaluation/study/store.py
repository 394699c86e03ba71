"""An on-disk cache of finished cells, from which a study resumes after a cancel or a crash.

A cache key is the SHA-256 of explicit JSON. That JSON's keys are a stored format: changing one
invalidates every cached cell.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import ssdesk
from ssdesk.core.errors import UserError
from ssdesk.data.files import make_write_error
from ssdesk.evaluation.study.cells import Cell, Scores, build_study_estimator
from ssdesk.evaluation.study.plan import METRICS, StudyPlan
from ssdesk.evaluation.study.splits import StudyTable
from ssdesk.methods.expansion import needs_expansion
from ssdesk.methods.hyperparameters import get_hyperparameter_specs

# Their scores differ from those of release 0.1.0, except with the paper's preset.
_CHANGED_METHOD_IDS = frozenset({"auto", "ant-rules", "two-phase", "cuckoo", "mrmr"})


class CellStore:
    """A JSON Lines file with one `[key, scores]` record per cell.

    Keys hash all of a cell's inputs, so studies can share a directory without stale hits.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / "cells.jsonl"
        if directory.exists() and not directory.is_dir():
            raise UserError(f"The resume directory {directory} is a file.", "Give a directory.")

    def read_scores(self) -> dict[str, Scores]:
        """Also create the directory, so that an unwritable one fails before any cell runs."""
        scores_by_key: dict[str, Scores] = {}
        self._append_text("\n")  # Terminates a line that a crash truncated.
        with self._path.open(encoding="utf-8", errors="replace") as file:
            for line in file:
                with suppress(ValueError, TypeError, AttributeError):  # That cell runs again.
                    key, scores = json.loads(line)
                    names = scores.keys() & METRICS
                    scores_by_key[str(key)] = {name: float(scores[name]) for name in names}
        return scores_by_key

    def add_scores(self, key: str, scores: Scores) -> None:
        self._append_text(json.dumps([key, scores]) + "\n")

    def _append_text(self, text: str) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise make_write_error(self._path, error) from error


class MethodDescription(NamedTuple):
    id: str
    hyperparameters: dict[str, object]  # Including the defaults.


def describe_method(name: str) -> MethodDescription:
    estimator = build_study_estimator(name)
    specs = get_hyperparameter_specs(type(estimator))
    return MethodDescription(estimator.id, {key: getattr(estimator, key) for key in specs})


def compute_cell_key(
    table: StudyTable, method: MethodDescription, plan: StudyPlan, cell: Cell
) -> str:
    """Hash every input of the cell's scores. JSON distinguishes the budgets 1 and 1.0."""
    return _hash_with_plan(
        plan,
        {
            "table": table.fingerprint,
            "method": method.id,
            "settings": method.hyperparameters,
            "labelled": cell.budget,
            "repeat": cell.repeat,
            "fold": cell.fold,
        },
    )


def compute_study_key(tables: Sequence[StudyTable], plan: StudyPlan) -> str:
    content: dict[str, object] = {
        "tables": [table.fingerprint for table in tables],
        "methods": plan.methods,
        "labelled": plan.label_budgets,
        "repeats": plan.repeat_count,
    }
    return _hash_with_plan(plan, content)[:32]  # It names a directory.


def _hash_with_plan(plan: StudyPlan, content: dict[str, object]) -> str:
    common = {
        "version": ssdesk.__version__,
        "protocol": plan.protocol,
        "scheme": plan.scheme,
        "folds": plan.fold_count,
        "test_share": plan.test_fraction,
        "seed": plan.seed,
    }
    return hashlib.sha256(json.dumps(common | content, sort_keys=True).encode()).hexdigest()


def create_legacy_lookup(
    stored_scores: Mapping[str, Scores],
    tables: Sequence[StudyTable],
    methods: Mapping[str, MethodDescription],
    plan: StudyPlan,
) -> Callable[[Cell], Scores | None]:
    """Return a function that finds a cell's scores in `stored_scores` under its legacy key.

    Release 0.1.0 hashed Python literals instead of JSON, so the text that is hashed here must not
    change. Exclude a method here once its scores change.
    """
    key_length = 32
    if not any(len(key) == key_length for key in stored_scores):
        return lambda _: None

    @cache
    def hash_table(index: int) -> str:
        dataset = tables[index].dataset
        features = ", ".join(
            f"Feature(name={feature.name!r}, kind={feature.kind!r}, levels={feature.levels!r})"
            for feature in dataset.features
        )
        features += "," * (len(dataset.features) == 1)  # As in the literal of a tuple.
        return tables[index].compute_digest(f"(({features}), {dataset.classes!r})")

    @cache
    def format_method(name: str) -> str:
        method_id, hyperparameters = methods[name]
        hyperparameters = hyperparameters | {"random_state": 0}
        if method_id in ("ant-rules", "cuckoo", "genetic", "pso"):
            hyperparameters["binning"] = None
        return repr((method_id, dict(sorted(hyperparameters.items()))))

    def get_scores(cell: Cell) -> Scores | None:
        if needs_expansion(tables[cell.table_index].dataset.features):
            return None  # That release used dates as plain numbers.
        if methods[cell.method].id in _CHANGED_METHOD_IDS and not cell.method.endswith(":paper"):
            return None
        split = plan.protocol, plan.scheme, plan.fold_count, plan.test_fraction, plan.seed
        coordinates = cell.budget, cell.repeat, cell.fold
        parts = hash_table(cell.table_index), format_method(cell.method), (*split, *coordinates)
        text = repr(("0.1.0", parts))
        return stored_scores.get(hashlib.sha256(text.encode()).hexdigest()[:key_length])

    return get_scores
