"""The result of applying a run to another file: its rows, before anything is written."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from ssdesk.data.table import ReadOptions
from ssdesk.gui.appending import READ_OPTIONS_ACTION
from ssdesk.gui.pages.label.rows import show_final_labels
from ssdesk.gui.widgets.basic import Banner, create_button, create_hbox, create_label, create_vbox
from ssdesk.gui.widgets.rows_view import RowsView
from ssdesk.project.final_labels import combine_final_labels
from ssdesk.project.inference import InferenceResult


class AppliedFile(NamedTuple):
    path: Path
    options: ReadOptions
    result: InferenceResult


class AppliedView(QWidget):
    def __init__(
        self,
        *,
        export: Callable[[], None],
        append: Callable[[], None],
        read_again: Callable[[], None],
        close: Callable[[], None],
    ) -> None:
        super().__init__()
        self.file: AppliedFile | None = None
        self.summary = create_label(role="summary")
        self.warnings = Banner("warning")
        self.view = RowsView()
        tooltip = "Write that file's rows with these labels."
        self.export_button = create_button("Export these labels…", tooltip, export, "primary")
        tooltip = "Add these rows to your table, where you can correct them."
        self.append_button = create_button("Append to the table", tooltip, append)
        tooltip = "Choose another sheet, separator or header row."
        self.options_button = create_button(READ_OPTIONS_ACTION, tooltip, read_again)
        self.close_button = create_button("Back to the table", "Close this result.", close)
        buttons = create_hbox(
            self.close_button, None, self.options_button, self.append_button, self.export_button
        )
        layout = create_vbox(self.summary, self.warnings, self.view, buttons)
        layout.setStretch(2, 1)
        self.setLayout(layout)

    def show_file(self, file: AppliedFile | None) -> None:
        self.file = file
        self.view.reset()
        if file is not None:
            result = file.result
            self.summary.setText(result.summary)
            self.warnings.show_messages(result.warnings)
            labels = combine_final_labels(result.project.labels, result.run, result.predictions)
            show_final_labels(self.view, result.project.table, labels)
