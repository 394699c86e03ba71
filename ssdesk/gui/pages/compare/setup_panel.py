"""The form that configures a study: tables, methods, label budgets and validation scheme."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QFormLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QSpinBox,
)

from ssdesk.data.samples import SAMPLES
from ssdesk.evaluation.study.cells import get_study_selectors
from ssdesk.evaluation.study.method_names import (
    expand_sweep,
    find_sweep,
    format_method_title,
    get_method_specs,
    suggest_sweep_values,
)
from ssdesk.evaluation.study.plan import (
    StudyPlan,
    format_budgets,
    get_default_budgets,
    parse_budgets,
)
from ssdesk.evaluation.study.protocols import (
    CUSTOM_PROTOCOL,
    PROTOCOLS,
    find_protocol,
)
from ssdesk.evaluation.study.publications import UNPRUNED_CLUSTER_LABEL
from ssdesk.gui import dialogs
from ssdesk.gui.pages.compare.job import StudySetup, TableSource
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)
from ssdesk.gui.widgets.run_controls import RunPanel
from ssdesk.methods.base import BaseMethod
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.registry import LABELLERS
from ssdesk.plots.text import to_rich_text

_VALUE_ROLE = Qt.ItemDataRole.UserRole

_SCHEME_LABELS = {
    "folds": "Each fold in turn",
    "holdout": "Rows set aside",
    "transductive": "Hidden labels",
}


class _CheckList(QListWidget):
    def __init__(self, name: str, min_visible_rows: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(min_visible_rows * (self.fontMetrics().height() + 5))

    def get_checked_values(self) -> tuple[Any, ...]:
        checked = Qt.CheckState.Checked
        items = (item for item in self._get_items() if item.checkState() == checked)
        return tuple(item.data(_VALUE_ROLE) for item in items)

    def set_checked_values(self, values: Sequence[object]) -> None:
        for item in self._get_items():
            is_checked = item.data(_VALUE_ROLE) in values
            item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)

    def _get_items(self) -> list[QListWidgetItem]:
        items = (self.item(index) for index in range(self.count()))
        return [item for item in items if item.data(_VALUE_ROLE) is not None]

    def _insert_item(
        self, index: int, text: str, tooltip: str, value: object, is_checked: bool = False
    ) -> None:
        item = QListWidgetItem(text)
        item.setData(_VALUE_ROLE, value)
        item.setToolTip(to_rich_text(tooltip))
        item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)
        self.insertItem(index, item)


class TableList(_CheckList):
    """Lists the open table, then the added files and directories, then the samples."""

    def __init__(self) -> None:
        super().__init__("Tables", 3)
        for sample in SAMPLES:
            source = TableSource("sample", sample.id)
            is_checked = sample.id in ("iris", "wine")
            text = f"Sample: {sample.title}"
            self._insert_item(self.count(), text, sample.summary, source, is_checked)

    def show_open_table(self, name: str) -> None:
        if self.item(0).data(_VALUE_ROLE).kind == "open":
            self.takeItem(0)
        path_sources = [source for source in self.get_checked_values() if source.kind == "path"]
        self.set_checked_values(path_sources)
        tooltip = "The open table with its edits. Any hidden labels count as known."
        open_source = TableSource("open", name)
        self._insert_item(0, f"Open table: {name}", tooltip, open_source, is_checked=True)

    def add_paths(self, paths: Iterable[Path], kept_sample_ids: Sequence[str] = ()) -> None:
        """Add and check `paths`. The first call unchecks the samples but `kept_sample_ids`."""
        new_sources = [TableSource("path", str(path.absolute())) for path in paths]
        if new_sources:
            has_paths = bool(self.get_paths())
            checked = self.get_checked_values()
            kept = [
                source
                for source in checked
                if source.kind != "sample" or has_paths or source.name in kept_sample_ids
            ]
            self.set_checked_values([*kept, *new_sources])

    def get_paths(self) -> list[Path]:
        sources = (item.data(_VALUE_ROLE) for item in self._get_items())
        return [Path(source.name) for source in sources if source.kind == "path"]

    def set_checked_values(self, values: Sequence[Any]) -> None:
        for source in values:
            is_listed = any(item.data(_VALUE_ROLE) == source for item in self._get_items())
            if source.kind == "path" and not is_listed:
                path = Path(source.name)
                text = f"Folder: {path.name}" if path.is_dir() else path.name
                self._insert_item(self.count() - len(SAMPLES), text, source.name, source)
        super().set_checked_values(values)


class MethodList(_CheckList):
    def __init__(self) -> None:
        super().__init__("Methods", 5)
        self._add_group("Labelling", LABELLERS.values())
        self._add_group("Baselines", BASELINES.values())
        self._add_group("Choosing columns", get_study_selectors().values())

    def _add_group(self, title: str, methods: Iterable[type[BaseMethod]]) -> None:
        heading = QListWidgetItem(title, self)
        heading.setFlags(Qt.ItemFlag.NoItemFlags)
        font = heading.font()
        font.setBold(True)
        heading.setFont(font)
        for method in methods:
            self._add_method(method.summary, method.id)
            if method.paper_hyperparameters:
                tooltip = "With the settings that follow its paper's text."
                self._add_method(tooltip, f"{method.id}:paper")
            if UNPRUNED_CLUSTER_LABEL.startswith(f"{method.id}:"):
                tooltip = "The paper's first version."
                self._add_method(tooltip, UNPRUNED_CLUSTER_LABEL)

    def _add_method(self, tooltip: str, name: str) -> None:
        tooltip = f"{tooltip} Exports call it {name}."
        self._insert_item(self.count(), format_method_title(name), tooltip, name)

    def scroll_to_checked(self) -> None:
        if checked := self.get_checked_values():
            items = self._get_items()
            first_item = next(item for item in items if item.data(_VALUE_ROLE) == checked[0])
            item_above = self.item(self.row(first_item) - 1)
            self.scrollToItem(item_above, QListWidget.ScrollHint.PositionAtTop)


class SetupPanel(RunPanel):
    def __init__(self, session: Session, run: Callable[[], object]) -> None:
        tooltips = (
            "Run the study on all cores (Ctrl+R).",
            "Stop; the finished cells are kept (Esc).",
        )
        super().__init__(session, run, *tooltips)
        self.protocol = create_combo_box(
            "A paper's experiment fills in everything below but the tables."
        )
        for protocol in (CUSTOM_PROTOCOL, *PROTOCOLS.values()):
            self.protocol.addItem(protocol.title or "Your own design", protocol.plan.protocol)
        self._summary = create_label(role="muted")
        self.tables, self.methods = TableList(), MethodList()
        self.add_files_button = create_button(
            "Files…", "Add tables from files.", self._add_files, "link"
        )
        tooltip = "Add every table in a folder. KEEL's partitions are used as they are."
        self.add_directory_button = create_button("Folder…", tooltip, self._add_directory, "link")
        content = create_vbox(
            *(self.protocol, self._summary),
            create_hbox(
                create_label("Tables", "heading"),
                None,
                self.add_files_button,
                self.add_directory_button,
                spacing=2,
            ),
            *(self.tables, create_label("Methods", "heading"), self.methods, self._create_form()),
            spacing=5,
        )
        content.setStretchFactor(self.tables, 2)
        content.setStretchFactor(self.methods, 4)
        self.build_layout(content)
        self._sample_ids: tuple[str, ...] = ()  # Those that the protocol has checked.
        self.methods.itemChanged.connect(self._list_hyperparameters)
        self.protocol.activated.connect(self._apply_protocol)
        self._apply_protocol()

    def _create_form(self) -> QFormLayout:
        self.budget_unit = create_combo_box("How the labels that a method may see are counted.", 6)
        self.budget_unit.addItems(["Labelled", "Per class"])
        self.budgets = with_tooltip(QLineEdit(), "One amount of labels or several: 10%,20% or 1,4.")
        self.scheme = create_combo_box(
            "Which rows are scored. The hidden labels of the training rows always are; folds "
            "and rows set aside also test on rows that the method has never seen.",
            8,
        )
        for scheme, text in _SCHEME_LABELS.items():
            self.scheme.addItem(text, scheme)
        tooltip = "The share of the rows to set aside for testing."
        self.test_percent = _create_spin_box(1, 99, tooltip)
        self.test_percent.setSuffix("%")
        tooltip = "Folds, or draws of the labelled rows, in each repeat."
        self.fold_count = _create_spin_box(1, 1000, tooltip)
        self.repeat_count = _create_spin_box(1, 1000, "How often to split the rows afresh.")
        tooltip = "The same seed gives the same splits and scores."
        self.seed = _create_spin_box(0, 2**31 - 1, tooltip)
        self.sweep_box = create_combo_box(
            "Run the ticked methods at several values of one setting (hyperparameter), and plot "
            "the scores against it.",
            8,
        )
        self.sweep_box.activated.connect(self._suggest_sweep_values)
        self.sweep_values = with_tooltip(QLineEdit(), "The values, with commas between them.")
        self._folds_label = create_label(wrap=False)
        self._form = form = QFormLayout()
        form.setVerticalSpacing(4)
        form.addRow(self.budget_unit, self.budgets)
        form.addRow("Test on", self.scheme)
        form.addRow("Set aside", self.test_percent)
        form.addRow(self._folds_label, self.fold_count)
        form.addRow("Repeats", self.repeat_count)
        form.addRow("Seed", self.seed)
        form.addRow("Sweep", self.sweep_box)
        form.addRow("Values", self.sweep_values)
        default_budgets = "10%,20%", "1,4"
        self.budget_unit.activated.connect(
            lambda index: self.budgets.setText(default_budgets[index])
        )
        self.scheme.currentIndexChanged.connect(self._show_scheme)
        return form

    def get_setup(self) -> StudySetup:
        methods = self.methods.get_checked_values()
        if name := self.sweep_box.currentData():
            methods = expand_sweep(methods, f"{name}={self.sweep_values.text()}")
        plan = StudyPlan(
            methods,
            parse_budgets(self.budgets.text(), is_per_class=self.budget_unit.currentIndex() == 1),
            self.scheme.currentData(),
            self.fold_count.value(),
            self.repeat_count.value(),
            self.test_percent.value() / 100,
            self.seed.value(),
            self.protocol.currentData(),
        )
        return StudySetup(self.tables.get_checked_values(), plan)

    def show_setup(self, setup: StudySetup) -> None:
        self.tables.set_checked_values(setup.sources)
        self._show_plan(setup.plan)

    def show_open_table(self, name: str, is_partly_labelled: bool) -> None:
        self.tables.show_open_table(name)
        if not self.protocol.currentData() and self.budget_unit.currentIndex() == 0:
            self.budgets.setText(format_budgets(get_default_budgets(is_partly_labelled)))

    def _apply_protocol(self) -> None:
        protocol = find_protocol(self.protocol.currentData())
        stale_sources = [TableSource("sample", name) for name in self._sample_ids]
        sources = [each for each in self.tables.get_checked_values() if each not in stale_sources]
        self._sample_ids = protocol.sample_ids
        sources += [TableSource("sample", name) for name in self._sample_ids]
        self.tables.set_checked_values(sources)
        self._show_plan(protocol.plan)

    def _list_hyperparameters(self) -> None:
        """List the checked methods' hyperparameters, and keep the selected one if it remains."""
        selected_name = self.sweep_box.currentData()
        self.sweep_box.clear()
        self.sweep_box.addItem("No setting", "")
        for method in self.methods.get_checked_values():
            method_title = format_method_title(method.partition(":")[0])
            for name, spec in get_method_specs(method).items():
                if self.sweep_box.findData(name) < 0:
                    self.sweep_box.addItem(f"{spec.label} ({method_title})", name)
        self._select_hyperparameter(selected_name or "")

    def _select_hyperparameter(self, name: str) -> None:
        self.sweep_box.setCurrentIndex(max(0, self.sweep_box.findData(name)))
        self._form.setRowVisible(self.sweep_values, self.sweep_box.currentIndex() > 0)

    def _suggest_sweep_values(self) -> None:
        name = self.sweep_box.currentData()
        self._select_hyperparameter(name)
        for method in self.methods.get_checked_values():
            if spec := get_method_specs(method).get(name):
                self.sweep_values.setText(", ".join(suggest_sweep_values(method, name)))
                tooltip = f"{spec.help} Each value is {spec.allowed_description}."
                with_tooltip(self.sweep_values, tooltip)
                break

    def _show_methods(self, methods: Sequence[str]) -> None:
        sweep = find_sweep(methods)
        with QSignalBlocker(self.methods):
            self.methods.set_checked_values([*methods, *(sweep.series if sweep else ())])
        self._list_hyperparameters()
        self._select_hyperparameter(sweep.hyperparameter if sweep else "")
        if sweep:
            self.sweep_values.setText(", ".join(map(sweep.spec.format_value, sweep.values)))

    def _show_plan(self, plan: StudyPlan) -> None:
        protocol = find_protocol(plan.protocol)
        self.protocol.setCurrentIndex(self.protocol.findData(plan.protocol))
        self._summary.setText(protocol.summary)
        self._summary.setVisible(bool(protocol.summary))
        with_tooltip(self._summary, f"The paper's tables: {', '.join(protocol.table_names)}.")
        self._show_methods(plan.methods)
        self.methods.scroll_to_checked()
        self.budget_unit.setCurrentIndex(int(isinstance(plan.label_budgets[0], int)))
        self.budgets.setText(format_budgets(plan.label_budgets))
        self.scheme.setCurrentIndex(self.scheme.findData(plan.scheme))
        self._show_scheme()
        self.test_percent.setValue(round(100 * plan.test_fraction))
        self.fold_count.setValue(plan.fold_count)
        self.repeat_count.setValue(plan.repeat_count)
        self.seed.setValue(plan.seed)

    def _show_scheme(self) -> None:
        scheme = self.scheme.currentData()
        self._form.setRowVisible(self.test_percent, scheme == "holdout")
        self._folds_label.setText("Folds" if scheme == "folds" else "Draws")
        self.fold_count.setMinimum(2 if scheme == "folds" else 1)

    def _add_files(self) -> None:
        self.tables.add_paths(
            dialogs.ask_open_paths(self, "Add tables", allow_multiple=True), self._sample_ids
        )

    def _add_directory(self) -> None:
        if directory := dialogs.ask_directory(self, "Add a folder of tables"):
            self.tables.add_paths([directory], self._sample_ids)


def _create_spin_box(minimum: int, maximum: int, tooltip: str) -> QSpinBox:
    return with_tooltip(QSpinBox(minimum=minimum, maximum=maximum), tooltip)
