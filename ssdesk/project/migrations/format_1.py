"""Migration of projects and recovery journals from format 1. Only this package knows that format.

The stages of `migrate_format_1` edit the JSON document in place. All but the last, which renames,
read and write the record ids and keys of format 1.
"""

import hashlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import Arrays, deserialize, serialize
from ssdesk.data.row_ids import RowIds
from ssdesk.project.migrations.layout import apply_layout, restore_layout
from ssdesk.project.migrations.notices import parse_notice
from ssdesk.project.project import Project
from ssdesk.project.runs import Run, SelectionRun

type Record = dict[str, Any]  # {"type": id, "fields": {key: value}}
type Fields = dict[str, Any]

# Format 1 record id -> format 2 record id. An id that is not listed stays.
RENAMED_RECORD_IDS: dict[str, str] = {
    "answers": "predictions",
    "auto-graph": "auto-label-spreading",
    "auto-kernel": "auto-gaussian-process",
    "auto-levels": "level-vocabulary",
    "auto-lines": "auto-additive-logistic",
    "auto-mixture": "auto-naive-bayes",
    "auto-view": "rank-scaler",
    "explanation": "surrogate-rules",
    "familiarity": "ood-detector",
    "findings": "diagnostics",
    "grid": "result-table",
    "levels-condition": "category-condition",
    "method-choice": "estimator-config",
    "profile": "drift-reference",
    "recipe": "pipeline-config",
    "rule-vote": "rule-ensemble",
    "space": "feature-encoder",
    "trees": "packed-forest",
    "typed-label": "annotation",
    "weighted-space": "weighted-encoder",
}

# Per format 1 record id, format 1 key -> format 2 key. A key that is not listed stays.
RENAMED_KEYS: dict[str, dict[str, str]] = {
    "answers": {"predicted": "y_pred", "oddity": "anomaly_reason"},
    "auto-graph": {"shares": "node_probabilities", "softness": "temperature"},
    "auto-kernel": {"zoom": "inverse_length_scales", "shares": "class_priors"},
    "auto-levels": {"numbers": "numeric_count", "starts": "offsets", "places": "level_indices"},
    "auto-lines": {"numbers": "numeric_count"},
    "auto-mixture": {
        "levels": "vocabulary",
        "by_number": "numeric_coefficients",
        "by_level": "level_log_probabilities",
    },
    "auto-model": {"view": "scaler", "parts": "base_models"},
    "auto-networks": {
        "hidden": "hidden_weights",
        "output": "output_weights",
        "bias": "output_bias",
    },
    "auto-snapshot": {
        "members": "learner_names",
        "start": "prior_weights",
        "scored": "scored_counts",
        "right": "correct_counts",
    },
    "auto-view": {
        "space": "encoder",
        "heights": "knot_values",
        "gap_columns": "missing_indicator_columns",
        "centre": "mean",
    },
    "calibration": {"shift": "intercept"},
    "cluster-model": {"space": "encoder", "lines": "group_indices"},
    "cluster-snapshot": {
        "rows": "points",
        "cluster_of": "cluster_indices",
        "labelled_rows": "labelled_points",
        "moves": "swaps",
        "class_of": "cluster_classes",
        "cuts": "pruning_thresholds",
    },
    "colony-snapshot": {"labelled": "labelled_counts", "rows": "row_count"},
    "constant-model": {"shares": "class_probabilities"},
    "cuckoo-snapshot": {
        "names": "feature_names",
        "best": "best_fitness",
        "mean": "mean_fitness",
        "iterations": "iteration_count",
        "scored": "evaluation_count",
        "sizes": "best_subsets",
        "kept": "selected_size",
    },
    "estimate": {
        "labels_only": "baseline_accuracy",
        "majority": "majority_accuracy",
        "folds": "fold_count",
        "rows": "row_indices",
        "truth": "y_true",
        "answers": "y_pred",
        "shares": "class_priors",
    },
    "explanation": {"findings": "diagnostics"},
    "familiarity": {"space": "encoder", "rows": "row_indices", "reach": "distance_threshold"},
    "findings": {"grids": "result_tables"},
    "grid": {"shares": "percent_columns"},
    "label-edits": {"hidden": "hidden_row_ids", "typed": "annotations"},
    "levels-condition": {"excluded": "is_negated", "gaps": "includes_missing"},
    "method-choice": {"settings": "hyperparameters"},
    "mrmr-snapshot": {"names": "feature_names", "signed": "is_signed", "chosen": "selected_subset"},
    "paired-clusters": {
        "space": "encoder",
        "class_of": "cluster_classes",
        "heights": "log_peaks",
        "classes": "class_count",
        "pooled": "sums_votes",
    },
    "profile": {
        "space": "encoder",
        "cuts": "cut_points",
        "shares": "indicator_rates",
        "size": "row_count",
        "low": "column_minimums",
        "high": "column_maximums",
    },
    "project": {"edits": "stored_edits", "brought_back": "restored_features"},
    "range-condition": {"gaps": "includes_missing"},
    "read-options": {"usual_decimal": "default_decimal"},
    "rule-list": {"shares": "class_probabilities"},
    "rule-vote": {"says": "coefficients", "base": "intercept"},
    "rule-vote-model": {"vote": "ensemble"},
    "run": {
        "recipe": "pipeline_config",
        "options": "read_arguments",
        "familiarity": "ood_detector",
        "profile": "drift_reference",
        "answers": "predictions",
        "findings": "diagnostics",
        "selection": "selection_diagnostics",
        "explanation": "surrogate",
        "explanation_groups": "surrogate_groups",
    },
    "selection-cost": {
        "judge": "evaluator_name",
        "all_columns": "all_columns_accuracy",
        "subset": "subset_accuracy",
    },
    "selection-result": {
        "offered": "candidate_count",
        "findings": "diagnostics",
        "picked": "ranked_columns",
        "pick_shares": "selection_frequencies",
        "resamples": "resample_count",
    },
    "selection-run": {"options": "read_arguments"},
    "sized-subset": {"tree": "tree_accuracy", "bayes": "bayes_accuracy"},
    "space": {"numbers": "numeric_columns", "limits": "clip_limits"},
    "study-plan": {
        "amounts": "label_budgets",
        "folds": "fold_count",
        "repeats": "repeat_count",
        "test_share": "test_fraction",
    },
    "study-table": {"amounts": "label_budgets", "folds": "fold_count"},
    "svm": {"zoom": "inverse_length_scale", "vectors": "support_vectors"},
    "table": {"notices": "notice_records", "reviewed": "reviewed_labels"},
    "trees": {
        "test_axes": "test_features",
        "test_limits": "test_thresholds",
        "leaf_answers": "leaf_distributions",
        "classes": "class_count",
        "answer_starts": "distribution_offsets",
        "answer_classes": "distribution_classes",
        "answer_shares": "distribution_probabilities",
    },
    "two-phase-part": {"rows": "points", "trails": "trajectories"},
    "two-phase-snapshot": {"class_of": "cluster_classes"},
    "typed-label": {"row": "row_id", "name": "class_name"},
    "weighted-space": {"space": "encoder"},
}

# The keys that format 1 may omit, by record id. A dtype stands for an empty array of that dtype.
_DEFAULTS: dict[str, Fields] = {
    "binning": {"bins": 10, "cuts": []},
    "binning-plan": {"default": None, "columns": {"map": {}}},
    "calibration": {"slope": 1.0, "shift": 0.0},
    "cluster-snapshot": {
        "label_counts": np.dtype(np.int64),
        "class_of": np.dtype(np.int64),
        "silhouettes": np.dtype(np.float64),
        "cuts": np.dtype(np.float64),
    },
    "column": {"levels": []},
    "cuckoo-snapshot": {"all_columns": None, "kept": 0},
    "estimate": {"shares": None, "disagreement": 0.0},
    "feature": {"kind": "number", "levels": []},
    "findings": {
        "snapshot": None,
        "notes": [],
        "warnings": [],
        "groups": None,
        "grids": [],
        "rules": [],
    },
    "grid": {"shares": []},
    "label-edits": {"renames": {"map": {}}, "hidden": None, "typed": []},
    "levels-condition": {"excluded": False, "gaps": False},
    "method-choice": {"settings": {"map": {}}, "seed": 0},
    "mrmr-snapshot": {"subsets": [], "scores": [], "chosen": []},
    "project": {
        "edits": {"type": "label-edits", "fields": {}},
        "binning": {"type": "binning-plan", "fields": {}},
        "selector": None,
        "runs": [],
        "selections": [],
        "studies": [],
        "report": {"type": "report-notes", "fields": {}},
        "brought_back": [],
    },
    "range-condition": {"low": {"float": "-inf"}, "high": {"float": "inf"}, "gaps": False},
    "read-options": {
        "sheet": None,
        "encoding": None,
        "separator": None,
        "decimal": None,
        "header_row": None,
        "missing": [],
        "kinds": {"map": {}},
        "date_order": None,
        "usual_decimal": None,
        "applies_conventions": False,  # Format 1 had none, so its sources are read without them.
    },
    "recipe": {"selector": None, "binning": None},
    "report-notes": {"title": "", "notes": ""},
    "run": {"threshold": 0.5, "explanation": None, "explanation_groups": None},
    "sized-subset": {"tree": None, "bayes": None},
    "space": {"limits": None},
    "study": {"errors": [], "notices": []},
    "study-plan": {
        "amounts": [0.1],
        "scheme": "folds",
        "folds": 10,
        "repeats": 1,
        "test_share": 0.1,
        "seed": 0,
        "protocol": "",
    },
    "table": {"notices": [], "sheets": [], "group": None, "reviewed": []},
    "two-phase-snapshot": {
        "classes": [],
        "labelled": None,
        "unlabelled": None,
        "labels": None,
        "class_of": None,
        "partners": None,
        "distances": None,
    },
}


def migrate_format_1(content: Any, arrays: Arrays) -> str | None:
    """Convert the JSON value `content` and its `arrays` to format 2, in place.

    If `content` is a project, returns its format 1 fingerprint, for `finalize_format_1_project`.
    """
    _convert_journal(content, arrays)
    _fill_defaults(content, arrays)
    old_fingerprint = _compute_format_1_fingerprint(content, arrays)
    _convert_notices(content)
    _convert_row_indices(content, arrays)
    _convert_sources(content, arrays)
    for run in _find_fields(content, "run"):
        run.pop("row_map", None)  # The map is now computed when it is drawn.
    _rename_ids_and_keys(content)
    return old_fingerprint


def finalize_format_1_project(
    project: Project, old_fingerprint: str, reporter: ProgressReporter
) -> Project:
    """Add the values that are derived from the deserialized, valid `project`."""
    project = apply_layout(project, restore_layout(project.table, reporter))
    return _update_fingerprints(project, old_fingerprint)


def _iter_records(value: Any) -> Iterator[Record]:
    """Every record in `value`, in pre-order. Fields that the caller adds are visited too."""
    match value:
        case {"type": str(), "fields": dict()}:
            yield value
            children = value["fields"].values()
        case {"map": dict(items)}:
            children = items.values()
        case list() if dict in map(type, value) or list in map(type, value):
            children = value
        case _:
            return
    for child in children:
        yield from _iter_records(child)


def _add_array(arrays: Arrays, array: np.ndarray) -> dict[str, str]:
    """Add `array` under a name that format 1 never uses, and return the reference to it."""
    name = f"migrated-{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def _create_record(type_id: str, **fields: Any) -> Record:
    return {"type": type_id, "fields": fields}


def _find_fields(content: Any, type_id: str) -> list[Fields]:
    return [record["fields"] for record in _iter_records(content) if record["type"] == type_id]


def _convert_journal(content: Any, arrays: Arrays) -> None:
    """A journal had copies of its project's fields, and of each column only the role."""
    for journal in _find_fields(content, "journal"):
        no_values = _add_array(arrays, np.empty(0))
        no_bytes = {"bytes": _add_array(arrays, np.empty(0, np.uint8))["array"]}
        table = _create_record(
            "table",
            source=_create_record("source", name=journal.pop("name"), data=no_bytes),
            options=journal.pop("options"),
            used=_create_record("read-options"),
            columns=[
                _create_record("column", name=name, kind="number", role=role, values=no_values)
                for name, role in journal.pop("roles")["map"].items()
            ],
            group=journal.pop("group"),
        )
        keys = ("edits", "binning", "selector", "report", "brought_back")
        project_fields = {key: journal.pop(key) for key in keys}
        journal["project"] = _create_record("project", table=table, **project_fields)
        journal["source_checksums"] = [journal.pop("checksum")]


def _convert_notices(content: Any) -> None:
    for table in _find_fields(content, "table"):
        names = [column["fields"]["name"] for column in table["columns"]]
        table["notices"], _ = serialize([parse_notice(text, names) for text in table["notices"]])


def _convert_row_indices(content: Any, arrays: Arrays) -> None:
    """Until `apply_layout`, a row's id is its index plus 1."""

    def create_row_ids(row_indices: np.ndarray) -> Record:
        bitmaps = RowIds.from_array(row_indices + 1).bitmaps
        return _create_record("row-ids", bitmaps=[_add_array(arrays, each) for each in bitmaps])

    for annotation in _find_fields(content, "typed-label"):
        annotation["row"] += 1
    for edits in _find_fields(content, "label-edits"):
        if edits["hidden"] is not None:
            edits["hidden"] = create_row_ids(np.flatnonzero(arrays[edits["hidden"]["array"]]))
    for run in _find_fields(content, "run"):
        run["row_ids"] = create_row_ids(np.arange(len(arrays[run["given"]["array"]])))


def _convert_sources(content: Any, arrays: Arrays) -> None:
    for table in _find_fields(content, "table"):
        source = _create_record(
            "table-source",
            file=table.pop("source"),
            row_count=len(arrays[table["columns"][0]["fields"]["values"]["array"]]),
            **{key: table.pop(key) for key in ("options", "used", "sheets")},
        )
        table["sources"] = [source]


def _fill_defaults(content: Any, arrays: Arrays) -> None:
    for record in _iter_records(content):
        fields = record["fields"]
        for key, default in _DEFAULTS.get(record["type"], {}).items():
            if key in fields:
                continue
            if isinstance(default, np.dtype):
                fields[key] = _add_array(arrays, np.empty(0, default))
            else:
                fields[key] = deepcopy(default)


def _compute_format_1_fingerprint(content: Any, arrays: Arrays) -> str | None:
    """Format 1 hashed the text of a tuple, with strings written as Python literals."""
    if not isinstance(content, dict) or content["type"] != "project":
        return None
    table, edits = content["fields"]["table"]["fields"], content["fields"]["edits"]["fields"]
    source_bytes = arrays[table["source"]["fields"]["data"]["bytes"]]
    used = table["used"]["fields"]
    options_text = (
        f"ReadOptions(sheet={used['sheet']!r}, encoding={used['encoding']!r}, "
        f"separator={used['separator']!r}, decimal={used['decimal']!r}, "
        f"header_row={used['header_row']!r}, missing={tuple(used['missing'])!r}, kinds={{}})"
    )
    columns = [
        (column["name"], column["kind"], column["role"])
        for column in (record["fields"] for record in table["columns"])
        if column["role"] in ("feature", "target")
    ]
    label_texts = [
        f"TypedLabel(row={label['row']!r}, name={label['name']!r}, origin={label['origin']!r})"
        for label in (record["fields"] for record in edits["typed"])
    ]
    labels_text = f"({', '.join(label_texts)}{',' if len(label_texts) == 1 else ''})"
    text = (
        f"('{hashlib.sha256(source_bytes.data).hexdigest()}', {options_text}, {columns!r}, "
        f"{table['group']!r}, {edits['renames']['map']!r}, {labels_text})"
        f"{table['options']['fields']['date_order'] or ''}"
    )
    digest = hashlib.sha256(text.encode())
    if edits["hidden"] is not None:
        digest.update(np.packbits(arrays[edits["hidden"]["array"]]).tobytes())
    return digest.hexdigest()


def _rename_ids_and_keys(content: Any) -> None:
    for record in _iter_records(content):
        type_id = record["type"]
        record["type"] = RENAMED_RECORD_IDS.get(type_id, type_id)
        keys = RENAMED_KEYS.get(type_id, {})
        record["fields"] = {keys.get(key, key): value for key, value in record["fields"].items()}


def _update_fingerprints(project: Project, old_fingerprint: str) -> Project:
    """Keep current runs current. A stale run keeps a fingerprint that matches no project."""
    fingerprint = project.fingerprint

    def update_run[R: (Run, SelectionRun)](run: R) -> R:
        return replace(run, fingerprint=fingerprint) if run.fingerprint == old_fingerprint else run

    return replace(
        project,
        runs=tuple(map(update_run, project.runs)),
        selections=tuple(map(update_run, project.selections)),
    )


def load_study_record(document: Any) -> Any:
    """Deserialize the record of an unfinished study, which format 1 stored without a header."""
    if isinstance(document, dict):
        return deserialize(document["content"], {})
    migrate_format_1(document, {})
    return deserialize(document, {})
