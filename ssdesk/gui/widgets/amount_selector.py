"""The choice of the number that a run totals by class."""

from dataclasses import replace

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import create_combo_box, set_combo_items
from ssdesk.project.runs import Run
from ssdesk.project.totals import list_amount_columns

_NO_AMOUNT_TEXT = "Rows only"
_MAX_LISTED_COLUMNS = 500


class AmountSelector(QObject):
    """`box` edits the shown run's `amount_column`."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session
        self._run_number: int | None = None
        self.box = create_combo_box("A number to total by class, such as spending.", 18)
        self.box.activated.connect(self._store_amount_column)

    def show_run(self, run: Run | None) -> None:
        self._run_number, project = run.number if run else None, self._session.project
        names = list_amount_columns(project.table)[:_MAX_LISTED_COLUMNS] if project and run else []
        selected_name = (run and run.amount_column) or _NO_AMOUNT_TEXT
        set_combo_items(self.box, [_NO_AMOUNT_TEXT, *names], selected_name)
        self.box.setEnabled(bool(names))

    def _store_amount_column(self, index: int) -> None:
        project, name = self._session.project, self.box.currentText() if index else None
        assert project is not None
        for run in project.runs:  # The shown run may be provisional, or have an earlier threshold.
            if run.number == self._run_number:
                updated = project.with_run(replace(run, amount_column=name))
                self._session.apply_edit(updated, "Total a column")
