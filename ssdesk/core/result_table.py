"""A small table of results, shared by the GUI, reports and exports."""

from ssdesk.core.serialization import serializable, stored

Cell = str | int | float | None


@serializable("result-table")
class ResultTable:
    title: str = stored("title")
    header: tuple[str, ...] = stored("header")
    rows: tuple[tuple[Cell, ...], ...] = stored("rows")
    # Indices of the columns that hold fractions, which are shown as a percentage and a bar.
    percent_columns: tuple[int, ...] = stored("percent_columns", default=())

    def format_cell(self, row_index: int, column_index: int) -> str:
        cell = self.rows[row_index][column_index]
        if cell is None:
            return "–"
        if isinstance(cell, str):
            return cell
        if column_index in self.percent_columns:
            return f"{cell:.1%}"
        return f"{cell:.4g}" if isinstance(cell, float) and abs(cell) < 1000 else f"{cell:,.0f}"
