"""Exporting a study: tidy data with one row per cell (CSV, XLSX), or LaTeX tables."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from ssdesk.core.errors import UserError
from ssdesk.core.result_table import ResultTable
from ssdesk.data.files import atomic_write
from ssdesk.data.writers.result_tables import write_result_tables
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.evaluation.study.result_tables import BEST_MARK, build_score_table

_SUFFIXES = (".csv", ".xlsx", ".tex")
_LATEX_HEADER = r"""% Needs \usepackage[T1]{fontenc} \usepackage{booktabs,graphicx}
% A letter that pdfLaTeX has not been set up for shows as its code, such as [U+3B1].
\DeclareRobustCommand\ssdeskchar[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}"""
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # Else parsed as arguments of "\\".
    **dict.fromkeys(map(chr, [*range(32), *range(127, 160)]), " "),
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "–": r"\textendash{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
}
_LIGATURE_PATTERN = re.compile(r"([-,'])(?=\1)")
_MAX_ROWS_PER_FLOAT = 30  # A LaTeX float cannot break across pages.


def check_export_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(
            f"The output file {path.name} has an unsupported extension.",
            "Use .csv or .xlsx for a row per cell, or .tex for a LaTeX table.",
        )


def export_study(result: StudyResult, path: Path) -> None:
    check_export_path(path)
    if path.suffix.lower() == ".tex":
        with atomic_write(path) as file:
            file.write(format_latex(result).encode("utf-8", "replace"))
    else:
        rows = tuple(tuple(record.values()) for record in get_cell_records(result))
        write_result_tables([ResultTable("Cells", tuple(result.frame.columns), rows)], path)


def get_cell_records(result: StudyResult) -> list[dict[str, Any]]:
    """Return built-in values, with None for a missing score. Repeats and folds count from 0."""
    frame = result.frame.astype(object)
    records: list[dict[str, Any]] = frame.where(frame.notna(), None).to_dict("records")
    return records


def format_latex(result: StudyResult) -> str:
    """Tabulate the primary metric by table and method, with each row's maximum in bold."""
    table = build_score_table(result.analysis, result.analysis.primary_metric)
    header = " & ".join(map(_escape_latex, (table.header[0], *table.header[2:])))
    lines = [_LATEX_HEADER]
    for budget in dict.fromkeys(row[1] for row in table.rows):
        row_indices = [index for index, row in enumerate(table.rows) if row[1] == budget]
        rows = [_format_latex_row(table, index) for index in row_indices]
        # The short caption omits the warnings: \listoftables may precede \ssdeskchar's definition.
        title = _escape_latex(f"{table.title}. Labels: {budget}.")
        caption = " ".join([title, *map(_escape_latex, result.warnings)])
        for start in range(0, len(rows), _MAX_ROWS_PER_FLOAT):
            lines += [
                r"\begin{table}",
                r"\centering\footnotesize",
                rf"\caption[{title}]{{{caption}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * len(result.plan.methods)}}}",
                *(r"\toprule", header + r" \\", r"\midrule"),
                *rows[start : start + _MAX_ROWS_PER_FLOAT],
                *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
            ]
    return "\n".join(lines) + "\n"


def _format_latex_row(table: ResultTable, row_index: int) -> str:
    name, _, *texts = (table.format_cell(row_index, column) for column in range(len(table.header)))
    cells = (
        rf"\textbf{{{_escape_latex(text.removeprefix(BEST_MARK))}}}"
        if text.startswith(BEST_MARK)
        else _escape_latex(text)
        for text in texts
    )
    return " & ".join([_escape_latex(name), *cells]) + r" \\"


def _escape_latex(text: str) -> str:
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return _LIGATURE_PATTERN.sub(r"\1{}", escaped)


def _escape_character(character: str) -> str:
    if character in _LATEX_ESCAPES or character <= "\xff":
        return _LATEX_ESCAPES.get(character, character)
    return rf"\ssdeskchar{{{character}}}{{{ord(character):X}}}"
