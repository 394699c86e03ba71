"""Reading FILE as a table. This imports no estimator, so that `inspect` starts quickly."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.core.out_of_memory import can_allocate
from ssdesk.core.parallel import start_jobs
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.edit import RoleOverrides
from ssdesk.data.read import read_file
from ssdesk.data.table import Kind, ReadOptions, Table
from ssdesk.project.archive import is_project

LAYOUT_OPTIONS = ("sheet", "encoding", "separator", "decimal", "date_order", "header_row")
# With less, a prefetch could take the memory that OpenBLAS maps on import, and abort the process.
_MIN_PREFETCH_FREE_BYTES = 2 << 30


def load_table(args: argparse.Namespace, reporter: ProgressReporter) -> Table:
    options = parse_read_options(args, ReadOptions(kinds=parse_kinds(args)))
    return read_file(args.file, options, parse_role_overrides(args), reporter)


@contextmanager
def prefetch_table(
    args: argparse.Namespace,
) -> Iterator[Callable[[ProgressReporter], Table] | None]:
    """Read FILE in a thread while the estimators are imported, which occupies only one core.

    Yields a function that waits for the table and raises any read error, or None for a project.
    """
    read_table = partial(load_table, args)
    if is_project(args.file):
        yield None
    elif not can_allocate(_MIN_PREFETCH_FREE_BYTES):
        yield read_table
    else:
        with start_jobs([read_table]) as wait_for_results:
            yield lambda reporter: wait_for_results(reporter)[0]


def parse_read_options(args: argparse.Namespace, defaults: ReadOptions) -> ReadOptions:
    names = (*LAYOUT_OPTIONS, "spellings")
    overrides = {name: value for name in names if (value := getattr(args, name)) is not None}
    for name in ("missing", "not_missing"):
        overrides[name] = tuple(dict.fromkeys([*getattr(defaults, name), *getattr(args, name)]))
    return replace(defaults, **overrides)


def parse_role_overrides(args: argparse.Namespace) -> RoleOverrides:
    for name in args.use:
        if name in (*args.ignore, args.group):
            option = "--group" if name == args.group else "--ignore"
            raise UserError(f"--use and {option} both name {quote_text(name)}.", "Omit one.")
    return RoleOverrides(args.target, args.ignore, args.group, args.use)


def parse_kinds(args: argparse.Namespace) -> dict[str, Kind]:
    return dict(map(_parse_kind, args.kind))


def _parse_kind(text: str) -> tuple[str, Any]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in get_args(Kind):
        raise UserError(
            f"--kind {text} is invalid.",
            f"Write COL=KIND, where KIND is one of {', '.join(get_args(Kind))}.",
        )
    return name, kind
