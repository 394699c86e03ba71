"""A form generated from an estimator's hyperparameter specs."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, QLocale, QObject, Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QGridLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.gui.widgets.basic import (
    create_button,
    create_combo_box,
    create_label,
    create_vbox,
    with_tooltip,
    wrap_layout,
)
from ssdesk.gui.widgets.class_proportions import ProportionsButton
from ssdesk.methods.base import BaseMethod
from ssdesk.methods.hyperparameters import (
    BooleanSpec,
    ChoiceSpec,
    HyperparameterSpec,
    NumericSpec,
    ProportionsSpec,
    get_hyperparameter_specs,
)

_FIELD_WIDTH = 118


class _Field(NamedTuple):
    widget: QWidget
    get_value: Callable[[], Any]
    set_value: Callable[[Any], None]


class HyperparameterForm(QWidget):
    def __init__(
        self, method: type[BaseMethod], get_class_counts: Callable[[], Mapping[str, int]] = dict
    ) -> None:
        super().__init__()
        self.method = method
        self._fields: dict[str, _Field] = {}
        self._basic_grid, self._advanced_grid = _create_grid(), _create_grid()
        self.preset = create_combo_box(
            "Default serves most tables best. Paper follows the paper's text.", 6
        )
        self.preset.addItems(["Default", "Paper"])
        self.preset.activated.connect(self._load_preset)
        self.preset.currentIndexChanged.connect(self._load_preset)
        if method.paper_hyperparameters:
            self._add_row(self._basic_grid, "Settings", self.preset)
        for name, spec in get_hyperparameter_specs(method).items():
            field = self._fields[name] = _create_field(spec, get_class_counts)
            field.widget.setObjectName(name)
            symbol = f" The paper's {spec.symbol}." if spec.symbol else ""
            with_tooltip(field.widget, f"{spec.help}{symbol}")
            self._add_row(
                self._advanced_grid if spec.is_advanced else self._basic_grid,
                spec.label,
                field.widget,
            )
        self.seed = QSpinBox(maximum=2**31 - 1)
        with_tooltip(self.seed, "The same table, settings and seed always give the same result.")
        self._add_row(self._advanced_grid, "Seed", self.seed)
        self._advanced_panel = wrap_layout(self._advanced_grid)
        self.advanced_button = create_button(
            "", "Settings that few tables need.", self._toggle_advanced, "link"
        )
        self.setLayout(
            create_vbox(self._basic_grid, self.advanced_button, self._advanced_panel, spacing=6)
        )
        self._advanced_panel.hide()
        self.advanced_button.setText("▸ Advanced settings")
        self._load_preset()

    def get_config(self) -> EstimatorConfig:
        values = {name: field.get_value() for name, field in self._fields.items()}
        return EstimatorConfig(self.method.id, values, self.seed.value())

    def show_config(self, config: EstimatorConfig) -> None:
        paper = self.method.paper_hyperparameters.items()
        is_paper = all(config.hyperparameters.get(name) == value for name, value in paper)
        self.preset.setCurrentIndex(bool(paper) and is_paper)
        self._load_preset()  # A run of an earlier release lacks the newer hyperparameters.
        for name, value in config.hyperparameters.items():
            self._fields[name].set_value(value)
        self.seed.setValue(config.seed)

    def reset(self) -> None:
        self.preset.setCurrentIndex(0)
        self._load_preset()
        self.seed.setValue(0)

    def _load_preset(self) -> None:
        preset = self.method.paper() if self.preset.currentIndex() else self.method()
        for name, field in self._fields.items():
            field.set_value(getattr(preset, name))

    def _toggle_advanced(self) -> None:
        self._advanced_panel.setVisible(self._advanced_panel.isHidden())
        self.advanced_button.setText(
            f"{'▸' if self._advanced_panel.isHidden() else '▾'} Advanced settings"
        )

    def _add_row(self, grid: QGridLayout, text: str, widget: QWidget) -> None:
        caption, row_index = create_label(text), grid.rowCount()
        caption.setToolTip(widget.toolTip())
        widget.setAccessibleName(text)
        widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        widget.installEventFilter(self)
        if isinstance(widget, QCheckBox):
            grid.addWidget(caption, row_index, 0, 1, 2)
            grid.addWidget(widget, row_index, 2)
        elif isinstance(widget, QLineEdit) or widget.property("wide"):
            grid.addWidget(caption, row_index, 0, 1, 3)
            grid.addWidget(widget, row_index + 1, 0, 1, 3)
        else:
            widget.setFixedWidth(_FIELD_WIDTH)
            grid.addWidget(caption, row_index, 0)
            grid.addWidget(widget, row_index, 1, 1, 2)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Ignore wheel events on unfocused fields, so that scrolling changes no value."""
        if event.type() == QEvent.Type.Wheel and not watched.property("focus"):
            event.ignore()
            return True
        return False


def _create_grid() -> QGridLayout:
    grid = QGridLayout()
    grid.setContentsMargins(4, 0, 0, 0)
    grid.setColumnStretch(0, 1)
    grid.setColumnMinimumWidth(1, _FIELD_WIDTH - 26)
    return grid


def _create_field(
    spec: HyperparameterSpec, get_class_counts: Callable[[], Mapping[str, int]]
) -> _Field:
    if isinstance(spec, ProportionsSpec):
        button = ProportionsButton(get_class_counts)
        return _Field(button, lambda: button.proportions, button.set_proportions)
    if isinstance(spec, NumericSpec):
        return _create_numeric_field(spec)
    if isinstance(spec, ChoiceSpec):
        combo_box = create_combo_box("", 6)
        for value, text in spec.options.items():
            combo_box.addItem(text, value)
        combo_box.setProperty("wide", max(map(len, spec.options.values())) > 13)
        return _Field(
            combo_box,
            combo_box.currentData,
            lambda value: combo_box.setCurrentIndex(combo_box.findData(value)),
        )
    if isinstance(spec, BooleanSpec):
        check_box = QCheckBox()
        return _Field(check_box, check_box.isChecked, check_box.setChecked)
    line_edit = QLineEdit(placeholderText="Names, with commas between")
    return _Field(
        line_edit,
        lambda: spec.parse_value(line_edit.text()),
        lambda value: line_edit.setText(spec.format_value(value)),
    )


def _create_numeric_field(spec: NumericSpec) -> _Field:
    spin_box = QDoubleSpinBox(decimals=spec.decimals)
    spin_box.setLocale(QLocale.c())
    step = min(1.0, 10 ** math.floor(math.log10(spec.high - spec.low) - 1)) if spec.decimals else 1
    spin_box.setSingleStep(max(step, 10**-spec.decimals))
    # The value one increment below `spec.low` represents None.
    spin_box.setRange(spec.low - 10**-spec.decimals * spec.allows_auto, spec.high)
    spin_box.setSpecialValueText("Automatic" * spec.allows_auto)

    def get_value() -> float | None:
        spin_box.interpretText()
        if spec.allows_auto and spin_box.value() == spin_box.minimum():
            return None
        return spin_box.value() if spec.decimals else round(spin_box.value())

    return _Field(
        spin_box,
        get_value,
        lambda value: spin_box.setValue(spin_box.minimum() if value is None else value),
    )
