"""Redaction of the words from cells in diagnostics and warnings, before they enter a report."""

from collections.abc import Sequence
from dataclasses import replace

from ssdesk.core.dataset import Feature
from ssdesk.core.progress import Snapshot
from ssdesk.core.result_table import ResultTable
from ssdesk.methods.ant_rules.diagnostics import ColonySnapshot
from ssdesk.plots.figure import Figure
from ssdesk.plots.registry import build_snapshot_figures
from ssdesk.project.runs import Run, SelectionRun
from ssdesk.report.tables import drop_columns

_SKIPPED_FILE_SUFFIX = "” is left out"
_REDACTED_TERM = "Condition"
_QUOTING_OPTIONS = ("--rule=", "--missing=", "--not-missing=")
_RULE_COLUMN = "Rule"
_PROFILE_COLUMN = "What sets it apart"


def build_redacted_figures(snapshot: Snapshot | None, features: Sequence[Feature]) -> list[Figure]:
    """Omit the figures that would show a word or category of a colony's terms.

    Most terms are in no rule, so no report may have them. A figure that changes without them shows
    them.
    """
    figures = build_snapshot_figures(snapshot)
    if not isinstance(snapshot, ColonySnapshot):
        return figures
    terms = tuple(
        tuple(_REDACTED_TERM if _may_quote_cell(term, features) else term for term in class_terms)
        for class_terms in snapshot.terms
    )
    redacted_figures = build_snapshot_figures(replace(snapshot, terms=terms))
    pairs = zip(figures, redacted_figures, strict=True)
    return [redacted for figure, redacted in pairs if repr(figure) == repr(redacted)]


def _may_quote_cell(term: str, features: Sequence[Feature]) -> bool:
    """A term starts with the name of its feature."""
    candidates = (feature for feature in features if term.startswith(feature.name))
    feature = max(candidates, key=lambda candidate: len(candidate.name), default=None)
    return feature is None or feature.is_category


def redact_read_arguments[R: Run | SelectionRun](run: R) -> R:
    """If an option quotes cells, the run's command reads the saved project instead."""
    quotes_cells = any(each.startswith(_QUOTING_OPTIONS) for each in run.read_arguments or ())
    return replace(run, read_arguments=None) if quotes_cells else run


def redact_study_warning(warning: str) -> str:
    """Remove the reason that a file was skipped: it is a read error, which may quote any cell."""
    prefix, suffix, _ = warning.partition(_SKIPPED_FILE_SUFFIX)
    return f"{prefix}{suffix}, since it could not be studied." if suffix else warning


def redact_table(table: ResultTable) -> ResultTable | None:
    """Return None for a table of rules, and any other table without its cluster descriptions."""
    return None if _RULE_COLUMN in table.header else drop_columns(table, _PROFILE_COLUMN)
