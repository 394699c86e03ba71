"""The Discretize page: chooses the binning of numeric and date columns."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSignalBlocker, QStringListModel, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListView, QSpinBox, QStackedWidget, QWidget

from ssdesk.core.binning import Binning
from ssdesk.gui import dialogs
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.page import Page
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    MessageCard,
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
    wrap_layout,
)
from ssdesk.gui.widgets.cut_editor import CutEditor
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.methods.discretizer import BIN_METHODS, MAX_BIN_COUNT
from ssdesk.project.binning import (
    DEFAULT_BINNING,
    ColumnBins,
    compute_column_bins,
    export_binned,
    format_cuts,
    get_binnable_columns,
    parse_cuts,
    with_binning,
)

_MAX_SYNCHRONOUS_ROWS = 30_000
_OVERRIDE_MARK = "  ✎"
_SUGGESTED_NOTE = (
    "Dashed cuts are only a suggestion. Change one, or choose a method, to use your own."
)
_METHOD_NOTE = (
    "Rules and the cuckoo search use these cuts. An estimate finds them anew in each fold."
)
_MANUAL_NOTE = (
    "Rules and the cuckoo search use these cuts. You set them with the labels in view, so an "
    "estimate may come out a little high."
)


class _BinningControls(QWidget):
    """Edits a `Binning`: its method and bin count."""

    changed = Signal()

    def __init__(self, title: str, methods: Mapping[str, str], tooltip: str) -> None:
        """`methods` maps ids to captions. The id "" means no binning."""
        super().__init__()
        self.method_box = create_combo_box(tooltip, 17)
        for method, text in methods.items():
            self.method_box.addItem(text, method)
        self.bin_count = with_tooltip(
            QSpinBox(minimum=2, maximum=MAX_BIN_COUNT, value=DEFAULT_BINNING.bins, suffix=" bins"),
            "How many bins to aim for. Equal values stay together, so there may be fewer.",
        )
        self.bin_count.setKeyboardTracking(False)
        self.method_box.setAccessibleName(title)
        self.method_box.activated.connect(self.changed)
        self.bin_count.valueChanged.connect(self.changed)
        self.setLayout(
            create_hbox(create_label(title, wrap=False), self.method_box, self.bin_count)
        )

    @property
    def binning(self) -> Binning | None:
        method = self.method_box.currentData()
        return Binning(method, self.bin_count.value()) if method else None

    def show_binning(self, binning: Binning | None) -> None:
        self.method_box.setCurrentIndex(self.method_box.findData(binning.method if binning else ""))
        has_bin_count = binning is not None and binning.method in ("width", "frequency")
        self.bin_count.setVisible(has_bin_count)
        if binning is not None and has_bin_count:
            with QSignalBlocker(self.bin_count):
                self.bin_count.setValue(binning.bins)


class DiscretizePage(Page):
    manual_page = "discretize"

    def __init__(self, session: Session) -> None:
        super().__init__(session, "Discretize", "Optional: choose where numbers are cut into bins.")
        self._listed_names: list[str] = []
        self._selected_name = ""
        self.shown_bins: ColumnBins | None = None
        self.binning_task = BackgroundTask(self)
        self.export_button = create_button(
            "Export binned table…",
            "Save the table with each number replaced by the name of its bin.",
            self._export_binned_table,
        )
        self.header.addWidget(self.export_button)
        self._stack = QStackedWidget()
        self._stack.addWidget(
            wrap_layout(create_hbox(self._create_column_list(), self._create_editor(), spacing=12))
        )
        self._stack.addWidget(
            MessageCard("discretize", "Nothing needs bins", "No feature holds numbers or dates.")
        )
        self.body.addWidget(self._stack, stretch=1)

    def _create_column_list(self) -> QWidget:
        self.search = with_tooltip(
            QLineEdit(placeholderText="Find a column", clearButtonEnabled=True),
            "Show only the columns whose names hold this text.",
        )
        self.search.textChanged.connect(self.refresh)
        self._model = QStringListModel(self)
        self.column_list = with_tooltip(
            QListView(uniformItemSizes=True),
            "The features that hold numbers or dates. A pencil marks those with their own bins.",
        )
        self.column_list.setObjectName("columns")
        self.column_list.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.column_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.column_list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.column_list.setModel(self._model)
        self.column_list.selectionModel().currentChanged.connect(self._select_column)
        panel = wrap_layout(create_vbox(self.search, self.column_list))
        panel.setFixedWidth(200)
        return panel

    def _create_editor(self) -> QWidget:
        tooltip = (
            "Equal frequency puts equally many rows in each bin, equal width makes them equally "
            "wide, and entropy-MDL cuts where the class of the labelled rows changes."
        )
        self.default_controls = _BinningControls(
            "All columns", {"": "Left to each method", **BIN_METHODS}, tooltip
        )
        self.column_controls = _BinningControls(
            "This column", {"": "As all columns", **BIN_METHODS, "manual": "By hand"}, tooltip
        )
        self.default_controls.changed.connect(self._set_default_method)
        self.column_controls.changed.connect(self._set_column_method)
        self.editor = CutEditor()
        self.editor.edited.connect(self._set_cuts)
        self.cuts_field = with_tooltip(
            QLineEdit(placeholderText="No cuts"),
            "Type the cuts with commas between them, and press Enter. A value equal to a cut "
            "falls in the lower bin.",
        )
        self.cuts_field.setAccessibleName("Cuts")
        self.cuts_field.editingFinished.connect(self._commit_typed_cuts)
        self._note = create_label(role="muted")
        self.bins_view = ResultTableView()
        layout = create_vbox(
            create_hbox(self.default_controls, None, self.column_controls),
            self.editor,
            create_hbox(create_label("Cuts", wrap=False), self.cuts_field),
            self._note,
            self.bins_view,
        )
        layout.setStretchFactor(self.editor, 5)
        layout.setStretchFactor(self.bins_view, 2)
        return wrap_layout(layout)

    def reset(self) -> None:
        self._selected_name, self.shown_bins = "", None
        with QSignalBlocker(self.search):
            self.search.clear()
        for controls in (self.default_controls, self.column_controls):
            with QSignalBlocker(controls.bin_count):
                controls.bin_count.setValue(DEFAULT_BINNING.bins)

    def refresh(self) -> None:
        names, plan = get_binnable_columns(self.project.table), self.project.binning
        self._stack.setCurrentIndex(0 if names else 1)
        self.export_button.setEnabled(bool(names) and not self.session.is_busy)
        if not names:
            return
        query = self.search.text().casefold()
        self._listed_names = [name for name in names if query in name.casefold()]
        if self._selected_name not in (candidates := self._listed_names or names):
            self._selected_name = candidates[0]
        texts = [name + _OVERRIDE_MARK * (name in plan.columns) for name in self._listed_names]
        self._update_column_list(texts)
        self.default_controls.show_binning(plan.default)
        self._load_bins()

    def _update_column_list(self, texts: list[str]) -> None:
        old_texts = self._model.stringList()
        if len(old_texts) != len(texts):
            self._model.setStringList(texts)
        else:  # A reset would lose the scroll position.
            for index, (old_text, new_text) in enumerate(zip(old_texts, texts, strict=True)):
                if old_text != new_text:
                    self._model.setData(self._model.index(index), new_text)
        if self._listed_names:
            index = self._listed_names.index(self._selected_name)
            self.column_list.setCurrentIndex(self._model.index(index))

    def _select_column(self) -> None:
        index = self.column_list.currentIndex().row()
        names = self._listed_names
        if 0 <= index < len(names) and names[index] != self._selected_name:
            self._selected_name = names[index]
            self.banner.clear()
            self._load_bins()

    def _load_bins(self) -> None:
        project, name = self.project, self._selected_name
        self.column_controls.show_binning(project.binning.columns.get(name))
        self.binning_task.run(
            partial(compute_column_bins, project, name),
            partial(self._show_bins, project.binning.get_binning(name)),
            is_synchronous=project.table.row_count <= _MAX_SYNCHRONOUS_ROWS,
        )

    def _show_bins(self, binning: Binning | None, bins: ColumnBins) -> None:
        is_typing = self.cuts_field.isModified() and self.cuts_field.hasFocus()
        is_same_feature = self.shown_bins is not None and self.shown_bins.feature == bins.feature
        if not (is_typing and is_same_feature):
            self.cuts_field.setText(format_cuts(bins.cuts, bins.feature))
        self.shown_bins = bins
        self.editor.show_bins(bins, is_used=binning is not None)
        self.bins_view.show_table(bins.table, bins.classes)
        if binning is None:
            self._note.setText(_SUGGESTED_NOTE)
        elif binning.method == "mdl" and len(bins.cuts) == 0:
            self._note.setText("The labelled rows show no clear change of class in this column.")
        else:
            self._note.setText(_MANUAL_NOTE if binning.method == "manual" else _METHOD_NOTE)

    def _set_default_method(self) -> None:
        self._set_binning(None, self.default_controls.binning)

    def _set_column_method(self) -> None:
        binning = self.column_controls.binning
        if binning is None or binning.method != "manual":
            self._set_binning(self._selected_name, binning)
        elif self.shown_bins is not None:
            self._set_cuts(self.shown_bins.cuts.tolist())

    def _commit_typed_cuts(self) -> None:
        if self.cuts_field.isModified() and self.shown_bins is not None:
            with self.catch_user_errors():
                cuts = parse_cuts(self.cuts_field.text(), self.shown_bins.feature)
                self.cuts_field.setModified(False)
                self._set_cuts(cuts)

    def _set_cuts(self, cuts: list[float]) -> None:
        # Use the shown column: the bins of the selected one may still be loading.
        assert self.shown_bins is not None
        binning = Binning("manual", cuts=tuple(sorted(set(cuts))))
        self._set_binning(self.shown_bins.feature.name, binning)

    def _set_binning(self, name: str | None, binning: Binning | None) -> None:
        with self.catch_user_errors():
            edited = with_binning(self.project, name, binning)
            if edited.binning != self.project.binning:
                self.session.apply_edit(edited, "Change bins")

    def _export_binned_table(self) -> None:
        write_table = partial(export_binned, self.project)
        self.write_file("Export binned table", "binned", dialogs.TABLE_FILE_TYPES, write_table)
