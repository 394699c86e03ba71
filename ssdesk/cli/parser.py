"""The argument parser. This imports no numeric library, so that --help is fast."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ssdesk import __version__
from ssdesk.data.text.known_models import ENGLISH_MODEL, KNOWN_MODELS

LABELLER_IDS = ("auto", "ant-rules", "two-phase", "cluster-label")
SELECTOR_IDS = ("cuckoo", "mrmr")
_TABLE_FORMATS = ".csv, .tsv, .xlsx, .parquet or .jsonl"
_REPORT_FORMATS = ".html, .pdf or .xlsx"
COMMANDS = {
    "inspect": "show how a table is read: its columns, its class and any notices",
    "label": "fill in the missing labels, and estimate how many are right",
    "select": "find the columns that matter",
    "apply": "label another file with a saved run",
    "report": "write the report of a saved run",
    "queue": "write the rows that a person should label next",
    "merge": "take a filled-in queue or an edited export into a project",
    "append": "add a file's rows to a project",
    "study": "compare methods on fully labelled tables",
}


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    if not arguments or (len(arguments) == 1 and _is_file_argument(arguments[0])):
        return argparse.Namespace(command="window", file=Path(arguments[0]) if arguments else None)
    return build_parser().parse_args(arguments)


def _is_file_argument(argument: str) -> bool:
    """Distinguish a path from an option or a command, which may be mistyped."""
    is_path = not argument.isalpha() or Path(argument).exists()
    return is_path and argument not in COMMANDS and not argument.startswith("-")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ssdesk",
        usage="ssdesk [FILE]\n       ssdesk COMMAND ...",
        description="Label a whole table from a few labelled rows. With no command, ssdesk opens "
        "its window, on FILE (a table or a project) if one is given.",
        epilog="ssdesk COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"ssdesk {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog="ssdesk"
    )
    inspect, label, select, apply, report, queue, merge, append, study = (
        commands.add_parser(
            name, help=text, description=text.capitalize() + ".", allow_abbrev=False
        )
        for name, text in COMMANDS.items()
    )
    for command in (inspect, label, select):
        command.add_argument("file", type=Path, metavar="FILE", help="a table or a project")
    _add_run_options(label, LABELLER_IDS, "your table with a label, status and confidence per row")
    _add_run_options(select, SELECTOR_IDS, "your table with only the chosen columns and the class")
    _add_apply_options(apply)
    _add_report_options(report)
    _add_queue_options(queue)
    _add_import_options(merge, append)
    _add_study_options(study)
    for command in (label, apply):
        add_option = command.add_argument
        add_option(
            "--threshold",
            type=_parse_probability,
            metavar="P",
            help="rows under this confidence are unsure (the project's, else 0.5)",
        )
        add_option(
            "--probabilities", action="store_true", help="add each class's probability to --out"
        )
        add_option(
            "--keep-workbook",
            action="store_true",
            help="write --out as a copy of the source workbook, with the added columns",
        )
        add_option(
            "--fill",
            action="store_true",
            help="also write the predictions into the class column's empty cells",
        )
    label.add_argument("--explain", action="store_true", help="fit a list of rules to the result")
    for command, prefix in ((label, "--report-"), (report, "--")):
        command.add_argument("--total", metavar="COL", help="total this number by class")
        add_flag = partial(command.add_mutually_exclusive_group().add_argument, action="store_true")
        add_flag(f"{prefix}summary", dest="report_summary", help="only the report's first page")
        add_flag(f"{prefix}rows", dest="report_rows", help="list rows in the report")
    for command, prefix in ((label, "--report-"), (select, "--report-"), (report, "--")):
        command.add_argument(
            f"{prefix}without-words",
            dest="report_without_words",
            action="store_true",
            help="leave out of the report the rules and clusters that quote words from cells",
        )
    for command in (label, select, queue, study):
        command.add_argument(
            "--seed", type=_parse_non_negative_int, default=0, metavar="N", help="default: 0"
        )
    for command in (label, select, study):
        command.add_argument("--report", type=Path, metavar="FILE", help=_REPORT_FORMATS)
        command.add_argument(
            "--text-model",
            type=_parse_text_model,
            metavar="NAME|DIRECTORY|none",
            help="the model2vec model that reads text, or none for n-grams alone "
            f"(the project's, else {ENGLISH_MODEL.id})",
        )
    for command in (label, select):
        command.add_argument(
            "--rule",
            action="append",
            default=[],
            metavar="'QUERY => CLASS'",
            help="label the rows that match QUERY",
        )
    for command in (inspect, label, select, apply, append):
        _add_read_options(command, has_role_options=command not in (apply, append))
    for command in commands.choices.values():
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _add_read_options(command: argparse.ArgumentParser, *, has_role_options: bool) -> None:
    group = command.add_argument_group("reading FILE (each is found by itself if left out)")
    add_option = group.add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    if has_role_options:
        add_option("--target", metavar="COL", help="the class column")
        add_option("--ignore", metavar="COL", help="do not learn from this column", **repeatable)
        add_option(
            "--use", metavar="COL", help="learn from a column that was set aside", **repeatable
        )
        add_option("--group", metavar="COL", help="keep rows that share this value in one fold")
        add_option(
            "--kind", metavar="COL=KIND", help="number, category, date or text", **repeatable
        )
    add_option("--sheet", metavar="NAME", help="of a workbook")
    add_option("--encoding", metavar="E", help="such as utf-8 or cp1252")
    add_option("--separator", metavar="S", help="one character, tab or space")
    add_option("--decimal", metavar="D", help=". or ,")
    add_option("--date-order", choices=("day", "month"), help="which comes first in 01/02/2024")
    add_option("--spellings", choices=("merge", "keep"), help="of a rare travel beside many Travel")
    add_option(
        "--header-row",
        type=_parse_non_negative_int,
        metavar="N",
        help="counted from 1; 0 for no header",
    )
    add_option(
        "--missing", metavar="TEXT", help="a text that means a gap, such as NA", **repeatable
    )
    add_option(
        "--not-missing",
        metavar="TEXT",
        help="a text that stays a value or a class, such as NA",
        **repeatable,
    )


def _add_run_options(
    command: argparse.ArgumentParser, methods: Sequence[str], output_help: str
) -> None:
    add_option = command.add_argument
    add_option("--method", choices=methods, default=methods[0], help=f"default: {methods[0]}")
    add_option(
        "--preset",
        choices=("default", "paper"),
        default="default",
        help="the settings to start from",
    )
    add_option(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change one setting"
    )
    add_option("--out", type=Path, metavar="FILE", help=f"write {output_help} ({_TABLE_FORMATS})")
    add_option(
        "--save", type=Path, metavar="FILE.ssdesk", help="save a project that holds this run"
    )


def _add_apply_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument
    add_option("project", type=Path, metavar="PROJECT.ssdesk")
    add_option("file", type=Path, metavar="FILE", help="the table to label")
    add_option(
        "--run", type=_parse_non_negative_int, metavar="N", help="default: the latest labelling run"
    )
    add_option("--out", type=Path, required=True, metavar="FILE", help=_TABLE_FORMATS)


def _add_report_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument
    add_option("project", type=Path, metavar="PROJECT.ssdesk")
    add_option(
        "--run", type=_parse_non_negative_int, metavar="N", help="default: the latest labelling run"
    )
    add_option("--title", metavar="TEXT", help="default: the project's, else the table's name")
    add_option(
        "--out", dest="report", type=Path, required=True, metavar="FILE", help=_REPORT_FORMATS
    )


def _add_queue_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument
    add_option("project", type=Path, metavar="PROJECT.ssdesk")
    add_option(
        "--kind",
        choices=("next", "spot-check", "doubtful", "unsure"),
        required=True,
        help="rows that teach most, random rows, labels that may be wrong, or the unsure rows",
    )
    add_option("--class", dest="class_name", metavar="NAME", help="look for rows of this class")
    add_option(
        "--count",
        type=_parse_positive_int,
        metavar="N",
        help="default: 20; for a spot check, 40; of the unsure rows, all",
    )
    add_option("--out", type=Path, required=True, metavar="FILE", help=_TABLE_FORMATS)


def _add_import_options(merge: argparse.ArgumentParser, append: argparse.ArgumentParser) -> None:
    for command in (merge, append):
        command.add_argument("project", type=Path, metavar="PROJECT.ssdesk")
        command.add_argument("file", type=Path, metavar="FILE")
    merge.add_argument("--replace", action="store_true", help="in a conflict, take FILE's label")
    append.add_argument(
        "--duplicates",
        choices=("skip", "keep"),
        help="what to do with rows that the project already has",
    )


def _add_study_options(command: argparse.ArgumentParser) -> None:
    add_option = command.add_argument
    add_option("files", type=Path, nargs="+", metavar="FILE_OR_FOLDER", help="or sample:ID")
    add_option("--methods", metavar="ID,...", help="such as auto,ant-rules:paper,forest")
    add_option(
        "--sweep",
        metavar="NAME[=VALUE,...]",
        help="run the methods that have this setting at each value, such as alpha=0,1,2",
    )
    add_budget = command.add_mutually_exclusive_group().add_argument
    add_budget("--labelled", metavar="10%,20%", help="shares of the training rows to label")
    add_budget("--per-class", metavar="1,4", help="numbers of labels per class")
    add_option(
        "--protocol", metavar="ID", help="a paper's: ant-rules, two-phase, cluster-label or cuckoo"
    )
    add_option("--test", metavar="HOW", help="folds, a share such as 10%% to hold out, or none")
    add_option("--folds", type=int, metavar="N", help="default: 10")
    add_option("--repeats", type=int, metavar="N", help="default: 1")
    add_option("--jobs", type=int, metavar="N", help="processes; default: one per core")
    add_option("--scheduler", metavar="ADDRESS", help="send the cells to this Dask cluster")
    add_option(
        "--resume", type=Path, metavar="FOLDER", help="keep finished cells here, and reuse them"
    )
    add_option(
        "--out", type=Path, metavar="FILE", help="a row per cell (.csv, .xlsx), or a table (.tex)"
    )


def _parse_non_negative_int(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative integer")
    return int(text)


def _parse_positive_int(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_text_model(text: str) -> str:
    """A directory becomes absolute, so that a saved project finds it from anywhere."""
    if not text:
        raise argparse.ArgumentTypeError("'' is not a model's name, a directory or none")
    is_directory = text not in ("none", *KNOWN_MODELS) and Path(text).is_dir()
    return str(Path(text).resolve()) if is_directory else text


def _parse_probability(text: str) -> float:
    try:
        fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        fraction = -1
    if not 0 <= fraction <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a fraction from 0 to 1")
    return fraction
