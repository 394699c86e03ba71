"""An editor for `ReadOptions`, with a live preview of the parsed table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from PySide6.QtCore import QModelIndex, QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QGridLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from ssdesk.core.errors import UserError
from ssdesk.core.result_table import ResultTable
from ssdesk.data.read import Preview, get_sheet_names, read_preview
from ssdesk.data.readers.decoding import EncodingError, preview_encodings
from ssdesk.data.source import load_source
from ssdesk.data.table import ReadOptions, Source
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.widgets.basic import (
    Banner,
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.project.table_summary import READ_OPTION_LABELS, get_option_label


class ReadOptionsPanel(QWidget):
    accepted = Signal(object)  # ReadOptions

    def __init__(self, button_text: str) -> None:
        super().__init__()
        self._source: Source | None = None
        self._load_source: Callable[[], Source] | None = None
        self._offered_encodings: list[str] = []
        self._options = ReadOptions()
        self._preview_task = BackgroundTask(self)
        self._debounce_timer = QTimer(self, singleShot=True, interval=250)
        self._debounce_timer.timeout.connect(self._update_preview)
        self.boxes = {
            "sheet": create_combo_box("Which sheet of the workbook holds the table."),
            "encoding": create_combo_box(
                "How bytes become letters. Change it if accents look wrong."
            ),
            "separator": create_combo_box("What stands between the cells of a row."),
            "decimal": create_combo_box("Whether one and a half is written 1.5 or 1,5."),
            "date_order": create_combo_box(
                "How to read dates such as 01/02/2024, if no day is over 12."
            ),
        }
        self.header_row = QSpinBox(minimum=-1, maximum=1_000_000)
        self.header_row.setSpecialValueText("Automatic")
        with_tooltip(
            self.header_row, "The line that holds the columns' names. 0 means there is none."
        )
        self.missing = QLineEdit(placeholderText="Such as NA; -999")
        with_tooltip(self.missing, "More missing-value markers, with semicolons between them.")
        self.not_missing = with_tooltip(
            QLineEdit(placeholderText="Such as Uncategorized"),
            "Texts that stay values or classes, such as NA, Uncategorized or -999.",
        )
        fields = (*self.boxes.values(), self.header_row, self.missing, self.not_missing)
        titles = (
            "Sheet",
            "Encoding",
            "Separator",
            "Decimal mark",
            "Dates",
            "Header row",
            "Also missing",
            "Not missing",
        )
        grid = QGridLayout()
        for index, (title, field) in enumerate(zip(titles, fields, strict=True)):
            field.setAccessibleName(title)
            grid.addWidget(create_label(title, wrap=False), index // 3, index % 3 * 2)
            grid.addWidget(field, index // 3, index % 3 * 2 + 1)
            grid.setColumnStretch(index % 3 * 2 + 1, 1)
        self.keep_spellings = with_tooltip(
            QCheckBox("Keep spellings apart"),
            "Do not merge a rare “travel” into a frequent “Travel”, in any column.",
        )
        grid.addWidget(self.keep_spellings, 2, 4, 1, 2)
        self.keep_spellings.clicked.connect(self._update_preview)
        for combo_box in self.boxes.values():
            combo_box.activated.connect(self._update_preview)
        self.header_row.valueChanged.connect(lambda: self._debounce_timer.start())
        for line_edit in (self.missing, self.not_missing):
            line_edit.textEdited.connect(lambda: self._debounce_timer.start())
        self.error_banner = Banner("error")
        self.preview = ResultTableView()
        self.preview.clicked.connect(self._choose_offered_encoding)
        self.preview.activated.connect(self._choose_offered_encoding)
        self.apply_button = create_button(
            button_text, "Read the whole file in this way.", self._emit_options, "primary"
        )
        self._status_label = create_label(role="muted")
        self.footer = create_hbox(self._status_label, self.apply_button)
        self.footer.setStretch(0, 1)
        self.setLayout(create_vbox(grid, self.error_banner, self.preview, self.footer))

    @property
    def is_busy(self) -> bool:
        return self._preview_task.is_busy or self._debounce_timer.isActive()

    def show_source(self, source: Source, options: ReadOptions) -> None:
        if source is self._source and options == self._options:
            return
        self._source = source
        self._show_options(lambda: source, options)

    def show_path(self, path: Path, options: ReadOptions) -> None:
        """The file is loaded in the background, since it may have to be decompressed."""
        self._show_options(cache(partial(load_source, path)), options)

    def _show_options(self, load: Callable[[], Source], options: ReadOptions) -> None:
        self._load_source, self._options = load, options
        for name, combo_box in self.boxes.items():
            _populate_combo_box(combo_box, READ_OPTION_LABELS.get(name, {}), getattr(options, name))
        self.header_row.setSpecialValueText("Automatic")
        self.header_row.setValue(-1 if options.header_row is None else options.header_row)
        self.missing.setText("; ".join(options.missing))
        self.not_missing.setText("; ".join(options.not_missing))
        self.keep_spellings.setChecked(options.spellings == "keep")
        self._update_preview()

    def clear_source(self) -> None:
        self._source = self._load_source = None

    def get_options(self) -> ReadOptions:
        return replace(
            self._options,
            **{name: combo_box.currentData() for name, combo_box in self.boxes.items()},
            header_row=None if self.header_row.value() < 0 else self.header_row.value(),
            missing=_split_texts(self.missing),
            not_missing=_split_texts(self.not_missing),
            spellings="keep" if self.keep_spellings.isChecked() else None,
        )

    def _emit_options(self) -> None:
        self.accepted.emit(self.get_options())

    def _update_preview(self) -> None:
        self._debounce_timer.stop()
        load, options = self._load_source, replace(self.get_options(), kinds={})
        if load is None:
            return

        def load_preview() -> tuple[Preview | UserError, tuple[str, ...], dict[str, str]]:
            sheets: tuple[str, ...] = ()
            try:
                sheets = get_sheet_names(load())
                return read_preview(load(), options), sheets, {}
            except EncodingError as error:
                return error, sheets, preview_encodings(load(), READ_OPTION_LABELS["encoding"])
            except UserError as error:
                return error, sheets, {}

        self._preview_task.run(load_preview, lambda result: self._show_preview(*result))

    def _choose_offered_encoding(self, index: QModelIndex) -> None:
        if self._offered_encodings:
            combo_box = self.boxes["encoding"]
            combo_box.setCurrentIndex(combo_box.findData(self._offered_encodings[index.row()]))
            self._update_preview()

    def _show_preview(
        self, result: Preview | UserError, sheets: tuple[str, ...], text_by_encoding: dict[str, str]
    ) -> None:
        self._offered_encodings = list(text_by_encoding)
        sheet_box = self.boxes["sheet"]
        _populate_combo_box(sheet_box, {name: name for name in sheets}, sheet_box.currentData())
        sheet_box.setEnabled(bool(sheets))
        self.apply_button.setEnabled(not isinstance(result, UserError))
        if isinstance(result, UserError):
            self.error_banner.show_messages([str(result)])
            rows = tuple(
                (get_option_label("encoding", encoding), text)
                for encoding, text in text_by_encoding.items()
            )
            self._status_label.setText(
                "Click the encoding whose text reads correctly." if rows else ""
            )
            self.preview.show_table(
                ResultTable("Preview", ("Encoding", "Text") if rows else (), rows)
            )
            return
        self.error_banner.clear()
        self.preview.show_table(ResultTable("Preview", result.table.header, result.table.rows))
        for name, combo_box in self.boxes.items():
            used_value = getattr(result.used, name)
            combo_box.setEnabled(used_value is not None)
            if combo_box.currentIndex() == 0:
                text = "Not used"
                if used_value is not None:
                    text = f"Automatic: {get_option_label(name, used_value)}"
                combo_box.setItemText(0, text)
        if self.header_row.value() < 0 and result.used.header_row is not None:
            self.header_row.setSpecialValueText(f"Automatic: {result.used.header_row or 'none'}")
        self._status_label.setText("The first rows, as they would be read.")


def _split_texts(line_edit: QLineEdit) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, line_edit.text().split(";"))))


def _populate_combo_box(
    combo_box: QComboBox, choices: dict[str, str], selected_value: str | None
) -> None:
    combo_box.clear()
    combo_box.addItem("Automatic", None)
    if (
        selected_value is not None and selected_value not in choices
    ):  # The command line accepts any value.
        combo_box.addItem(selected_value, selected_value)
    for value, text in choices.items():
        combo_box.addItem(text, value)
    combo_box.setCurrentIndex(0 if selected_value is None else combo_box.findData(selected_value))


def ask_read_options(
    parent: QWidget, path: Path, options: ReadOptions, button_text: str
) -> ReadOptions | None:
    """Ask for replacements for `options`, which misread `path`. Return None on Cancel."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(f"How to read {path.name}")
    panel = ReadOptionsPanel(button_text)
    panel.accepted.connect(dialog.accept)
    panel.footer.insertWidget(1, create_button("Cancel", "Leave the file unread.", dialog.reject))
    dialog.setLayout(create_vbox(panel))
    panel.apply_button.setDefault(True)
    dialog.setContentsMargins(12, 12, 12, 12)
    dialog.resize(900, 520)
    panel.show_path(path, options)
    is_accepted = dialog.exec()
    panel.clear_source()  # The dialog is not deleted: its preview thread may still be running.
    return panel.get_options() if is_accepted else None
