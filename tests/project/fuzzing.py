"""Random edits of a saved project, and the operations that must survive them."""

from collections import defaultdict
from contextlib import suppress
from copy import deepcopy

import numpy as np

from ssdesk import UserError
from ssdesk.project.export import export_columns, export_labels
from ssdesk.project.final_labels import get_final_labels
from ssdesk.project.inference import apply_to_file, get_inherited_options
from ssdesk.project.review import summarize_spot_checks
from ssdesk.project.row_explanation import compute_reasons, describe_label, describe_learnt_rule
from ssdesk.project.storage import open_project
from ssdesk.project.table_summary import format_value_range
from ssdesk.report.build import build_report
from tests.project.documents import list_records, read_document, write_document

WRONG_TYPE_VALUES = [None, True, -1, 0.5, "text", [], [1], {"map": {}}, {}]
SAME_TYPE_VALUES = {
    bool: [True, False],
    int: [-1, 0, 1, 2, 7, 10**6, 10**30],
    float: [-1.0, 0.0, 2.5, 1e308, {"float": "nan"}, {"float": "inf"}],
    str: ["", "unknown", "ash", "height", "number", "text", "date", "target", "feature", "mrmr"],
}


def choose_item(rng, items):
    return items[rng.integers(len(items))]


@np.errstate(over="ignore")  # In half precision.
def edit_array(rng, array):
    edited = array.copy()
    if array.size and array.dtype.kind in "if" and rng.random() < 0.5:
        is_float = array.dtype.kind == "f"
        values = [np.nan, np.inf, -1e30, 0, 7] if is_float else [-2, -1, 0, 1, 7, 127]
        edited.flat[rng.integers(array.size)] = choose_item(rng, values)
        return edited
    candidates = [
        array[:0],
        array[:1],
        array[1:],
        array[..., 1:],
        array.ravel(),
        array[:, None],
        np.concatenate([array, array]),
        np.zeros_like(array),
        np.zeros(array.shape, choose_item(rng, ["f2", "f8", "i1", "i8", "u1", "?", "M8[s]"])),
    ]
    return choose_item(rng, candidates)


def edit_value(rng, value, arrays):
    """A replacement for the JSON `value`, usually of the same type."""
    if value is None or rng.random() < 0.1:
        return choose_item(rng, WRONG_TYPE_VALUES)
    match value:
        case {"array": name} | {"bytes": name}:
            arrays["edited"] = edit_array(rng, arrays[name])
            return dict.fromkeys(value, "edited")
        case {"map": items} if items:
            key = choose_item(rng, list(items))
            new_key = choose_item(rng, [key, key, "unknown"])
            return {"map": {**items, new_key: edit_value(rng, items[key], arrays)}}
        case [*items] if items:
            index = rng.integers(len(items))
            if rng.random() < 0.5:
                return choose_item(rng, [[], items[1:], items[:-1], [*items, items[index]]])
            return [*items[:index], edit_value(rng, items[index], arrays), *items[index + 1 :]]
    return choose_item(rng, SAME_TYPE_VALUES.get(type(value), [None, *WRONG_TYPE_VALUES[:5]]))


def edit_document(rng, document, arrays, record_ids=None):
    """Change or delete a field of a uniformly drawn (record id, key), and describe the edit."""
    fields_by_key = defaultdict(list)
    for record in list_records(document):
        if record_ids is None or record["type"] in record_ids:
            for key in record["fields"]:
                fields_by_key[record["type"], key].append(record["fields"])
    type_id, key = choose_item(rng, sorted(fields_by_key))
    fields = choose_item(rng, fields_by_key[type_id, key])
    if rng.random() < 0.05:
        del fields[key]
        return f"{type_id}.{key} deleted"
    fields[key] = edit_value(rng, fields[key], arrays)
    return f"{type_id}.{key} = {fields[key]!r:.100} {arrays.get('edited', '')!r:.200}"


def run_operations(project, table_path, directory):
    """Run the operations of the CLI and the GUI. Only UserError may be raised."""
    output_path = directory / "output.csv"
    for column in project.table.columns:
        format_value_range(column)
    with suppress(UserError):
        project.encode_dataset()
    with suppress(UserError):
        build_report(project, [*project.all_runs, *project.studies], with_rows=True)
    for run in project.runs:
        row_index = project.table.row_count - 1
        describe_label(project, get_final_labels(project, run), row_index)
        describe_learnt_rule(run, row_index)
        with suppress(UserError):
            compute_reasons(project, run, row_index)
        summarize_spot_checks(project, run)
        with suppress(UserError):
            export_labels(project, run, output_path, probabilities=True)
        with suppress(UserError):
            applied = apply_to_file(run, table_path, get_inherited_options(project))
            assert np.isfinite(applied.predictions.confidence).all()
    for selection in project.selections:
        with suppress(UserError):
            export_columns(project, selection, output_path)


def check_random_edits(path, table_path, seed, edit_count, record_ids=None):
    """Each edit of the project at `path` is refused or harmless, and both outcomes occur."""
    original, rng = read_document(path), np.random.default_rng(seed)
    refused_count = 0
    for _ in range(edit_count):
        document, arrays = deepcopy(original)
        print(edit_document(rng, document, arrays, record_ids))
        write_document(path, document, arrays)
        try:
            edited = open_project(path)
        except UserError:
            refused_count += 1
        else:
            with np.errstate(all="ignore"):
                run_operations(edited, table_path, path.parent)
    assert 0 < refused_count < edit_count
