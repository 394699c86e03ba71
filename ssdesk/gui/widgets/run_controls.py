"""Controls for runs: the Run/Cancel panel, the method selector and the run history."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QButtonGroup, QFrame, QLayout, QRadioButton, QWidget

from ssdesk.core.formatting import format_percent
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.basic import (
    create_button,
    create_card,
    create_combo_box,
    create_hbox,
    create_label,
    create_scroll_area,
    create_vbox,
    get_side_panel_width,
    with_tooltip,
)
from ssdesk.gui.widgets.hyperparameter_form import HyperparameterForm
from ssdesk.methods.base import BaseMethod
from ssdesk.project.runs import Run, SelectionRun


class RunPanel(QWidget):
    """A page's left panel: scrollable settings above the Run and Cancel buttons."""

    def __init__(
        self, session: Session, on_run: Callable[[], object], run_tooltip: str, cancel_tooltip: str
    ) -> None:
        super().__init__()
        self._session = session
        self.run_button = create_button("Run", run_tooltip, on_run, "primary")
        self.cancel_button = create_button("Cancel", cancel_tooltip, session.cancel_job)

    def build_layout(self, content: QLayout, *footer: QWidget) -> None:
        """The `footer` widgets are between `content` and the buttons, and do not scroll."""
        buttons = create_hbox(self.run_button, self.cancel_button)
        buttons.setStretch(0, 1)
        layout = create_vbox(create_scroll_area(content), *footer, buttons)
        self.setLayout(create_vbox(create_card(layout, margin=8)))
        self.setFixedWidth(get_side_panel_width(self))
        self._session.busy_changed.connect(self._update_buttons)
        self._update_buttons()

    def _update_buttons(self) -> None:
        self.run_button.setEnabled(not self._session.is_busy)
        self.cancel_button.setVisible(self._session.is_busy)


class _MethodOption(QFrame):
    def __init__(self, method: type[BaseMethod]) -> None:
        super().__init__()
        self.setObjectName("option")
        self.radio = with_tooltip(QRadioButton(method.title), method.summary)
        summary = create_label(method.summary, "muted")
        summary.setIndent(20)
        layout = create_vbox(self.radio, summary, spacing=1)
        layout.setContentsMargins(6, 5, 4, 5)
        self.setLayout(layout)
        self.radio.toggled.connect(self._update_style)

    def _update_style(self, is_selected: bool) -> None:
        self.setProperty("selected", is_selected)
        self.style().polish(self)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.radio.click()


class MethodPanel(RunPanel):
    """A radio button per method, above the selected method's hyperparameter form."""

    method_selected = Signal()

    def __init__(
        self,
        session: Session,
        methods: Iterable[type[BaseMethod]],
        on_run: Callable[[], object],
        footer: QWidget,
    ) -> None:
        super().__init__(session, on_run, "Run the chosen method (Ctrl+R).", "Stop the run (Esc).")
        self._methods = list(methods)
        self._forms: dict[str, HyperparameterForm] = {}  # Lazy, since construction is slow.
        self._button_group = QButtonGroup(self)
        self._option_layout = create_vbox(spacing=2)
        for index, method in enumerate(self._methods):
            option = _MethodOption(method)
            self._button_group.addButton(option.radio, index)
            self._option_layout.addWidget(option)
        self._content = create_vbox(self._option_layout, None, spacing=10)
        self._content.setContentsMargins(0, 0, 4, 0)
        self.build_layout(self._content, footer)
        self._button_group.idToggled.connect(self._show_form)
        self._button_group.button(0).setChecked(True)

    @property
    def method(self) -> type[BaseMethod]:
        return self._methods[self._button_group.checkedId()]

    @property
    def form(self) -> HyperparameterForm:
        return self._forms[self.method.id]

    def reset(self) -> None:
        """Select the first method, and restore every method's default settings."""
        for form in self._forms.values():
            form.reset()
        self._button_group.button(0).setChecked(True)

    def select_method(self, method_id: str) -> None:
        self._button_group.button(
            [method.id for method in self._methods].index(method_id)
        ).setChecked(True)

    def get_config(self) -> EstimatorConfig:
        return self.form.get_config()

    def show_config(self, config: EstimatorConfig) -> None:
        if any(method.id == config.id for method in self._methods):
            self.select_method(config.id)
            self.form.show_config(config)

    def _show_form(self, _: int, is_checked: bool) -> None:
        if not is_checked:
            return
        if self.method.id not in self._forms:
            self._add_form()
        for method_id, form in self._forms.items():
            form.setVisible(method_id == self.method.id)
        self.method_selected.emit()

    def _get_class_counts(self) -> dict[str, int]:
        if (project := self._session.project) is None:
            return {}
        pairs = zip(project.labels.classes, project.labels.class_counts.tolist(), strict=True)
        return {name: count for name, count in pairs if count}

    def _add_form(self) -> None:
        form = self._forms[self.method.id] = HyperparameterForm(self.method, self._get_class_counts)
        tab_stops = [self._button_group.buttons()[-1], *_iter_tab_stops(form)]
        self._content.insertWidget(1, form)
        for previous, following in pairwise(
            tab_stops
        ):  # By default they would be last in the tab order.
            self.setTabOrder(previous, following)


def _iter_tab_stops(form: QWidget) -> Iterator[QWidget]:
    """Yield the tab stops of `form`, which must have no parent, so its focus chain is its own."""
    widget = form.nextInFocusChain()
    while widget is not None and widget is not form:
        if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and widget.focusProxy() is None:
            yield widget
        widget = widget.nextInFocusChain()


STALE_RUN_MESSAGE = (
    "The data, labels or settings behind this run have changed since. Run again to refresh it."
)


class RunList(QWidget):
    """The run history, with stale runs marked. Selects each new run, else keeps the selection."""

    run_selected = Signal()
    config_recalled = Signal(object)  # The EstimatorConfig of a selected or just opened run.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._numbers: list[int] = []
        self._runs: Sequence[Run | SelectionRun] | None = None  # None after a table is opened.
        session.opened.connect(self._clear_runs)
        self.box = create_combo_box(
            "Earlier runs. A stale one was made before the last change.", 24
        )
        self.box.activated.connect(self._recall_config)
        self.box.activated.connect(self.run_selected)
        remove_button = create_button(
            "Remove", "Remove this run. Undo brings it back.", self._remove_run, "link"
        )
        self.setLayout(create_hbox(self.box, remove_button, spacing=2))

    @property
    def number(self) -> int | None:
        return self._numbers[self.box.currentIndex()] if self._numbers else None

    def show_runs(self, runs: Sequence[Run | SelectionRun]) -> None:
        project, numbers = self._session.project, [run.number for run in reversed(runs)]
        retained_number = self.number if set(numbers) <= set(self._numbers) else None
        self._numbers = numbers
        self.box.clear()
        for run in reversed(runs):
            estimate = run.estimate if isinstance(run, Run) else None
            status = format_percent(estimate.accuracy) if estimate else ""
            if project and project.is_stale(run):
                status = "stale"
            self.box.addItem(" · ".join(filter(None, [run.title, status])))
        self.box.setCurrentIndex(
            numbers.index(retained_number) if retained_number in numbers else 0
        )
        self.setVisible(bool(runs))
        is_new_table, self._runs = self._runs is None, runs
        if is_new_table:
            self._recall_config()

    def mark_updating(self, run: Run) -> None:
        """Withhold the selected run's figure, which is not that of the refreshed predictions."""
        self.box.setItemText(self.box.currentIndex(), f"{run.title} · updating")

    def _clear_runs(self) -> None:
        self._runs, self._numbers = None, []

    def _recall_config(self) -> None:
        for run in self._runs or ():
            if run.number == self.number:
                self.config_recalled.emit(run.estimator_configs[-1])

    def _remove_run(self) -> None:
        if self._session.project is not None and self.number is not None:
            self._session.apply_edit(self._session.project.without_run(self.number), "Remove run")
