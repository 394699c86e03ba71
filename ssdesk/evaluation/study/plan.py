"""A study's experimental design: its methods, label budgets, resampling scheme and metrics."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count
from ssdesk.core.serialization import serializable, stored

LabelBudget = int | float  # An int counts labels per class; a float is a fraction of the rows.
Scheme = Literal["folds", "holdout", "transductive"]

MAX_CELL_COUNT = 1_000_000


class Metric(NamedTuple):
    title: str
    is_fraction: bool = True
    decimals: int = 2
    is_lower_better: bool = False

    def format_score(self, mean: float, standard_deviation: float = math.nan) -> str:
        """Return text such as '94.67 ± 3.20', with a fraction in percent."""
        numbers = (mean,) if math.isnan(standard_deviation) else (mean, standard_deviation)
        scale = 100 if self.is_fraction else 1
        return " ± ".join(f"{number * scale:.{self.decimals}f}" for number in numbers)


METRICS = {
    "test_accuracy": Metric("Test accuracy"),
    "transductive_accuracy": Metric("Transductive accuracy"),
    "bayes_accuracy": Metric("Naive Bayes accuracy"),
    "kappa": Metric("Kappa", is_fraction=False, decimals=3),
    "macro_f1": Metric("Macro F1"),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "rules": Metric("Rules", is_fraction=False, decimals=1, is_lower_better=True),
    "columns": Metric("Columns kept", is_fraction=False, decimals=1, is_lower_better=True),
    "removed": Metric("Columns removed"),
    "iterations": Metric("Iterations to best", is_fraction=False, decimals=1, is_lower_better=True),
    "seconds": Metric("Seconds", is_fraction=False, decimals=3, is_lower_better=True),
}


@serializable("study-plan")
class StudyPlan:
    """Every parameter of a study but its tables. Each repeat has `fold_count` splits.

    The scheme "folds" is k-fold cross-validation. "holdout" holds out `test_fraction` of the rows
    per repeat, and "transductive" none; in both, each fold is a new sample of the labelled rows.
    """

    # In the syntax of `build_study_estimator`. The first is compared with each of the others.
    methods: tuple[str, ...] = stored("methods")
    label_budgets: tuple[LabelBudget, ...] = stored("label_budgets", default=(0.1,))
    scheme: Scheme = stored("scheme", default="folds")
    fold_count: int = stored("fold_count", default=10)
    repeat_count: int = stored("repeat_count", default=1)
    test_fraction: float = stored("test_fraction", default=0.1)
    seed: int = stored("seed", default=0)
    # The id of the paper whose preprocessing and scoring apply.
    protocol: str = stored("protocol", default="")

    def validate_plan(self) -> None:
        if not self.methods:
            raise UserError("The list of methods is empty.", "Choose one or more.")
        if not self.label_budgets:
            raise UserError("The list of label budgets is empty.", "Give one, such as 10%.")
        for budget in self.label_budgets:
            _validate_budget(budget)
        if len({type(budget) for budget in self.label_budgets}) > 1:
            raise UserError(
                f"The label budgets {format_budgets(self.label_budgets)} mix fractions with counts "
                "per class.",
                "Use one of the two.",
            )
        if methods := _find_duplicates(self.methods):
            raise UserError(f"The method {methods[0]!r} is duplicated.", "Give each once.")
        if budgets := _find_duplicates(self.label_budgets):
            raise UserError(
                f"The label budget {format_budgets(budgets[:1])} is duplicated.", "Give each once."
            )
        self._validate_scheme()

    def _validate_scheme(self) -> None:
        min_fold_count = 2 if self.scheme == "folds" else 1
        if self.fold_count < min_fold_count:
            raise UserError(
                f"The number of folds is {self.fold_count}.", f"Use {min_fold_count} or more."
            )
        if self.repeat_count < 1:
            raise UserError(f"The number of repeats is {self.repeat_count}.", "Use 1 or more.")
        if self.seed < 0:
            raise UserError(f"The seed is {self.seed}.", "Use an integer, 0 or more.")
        if not 0 < self.test_fraction < 1:
            raise UserError(
                f"The test fraction is {format_fraction(self.test_fraction)}.",
                "Use one above 0% and below 100%.",
            )


def _validate_budget(budget: LabelBudget) -> None:
    if isinstance(budget, int):
        if not 1 <= budget <= 10**9:
            raise UserError(f"The label budget is {budget} per class.", f"Use 1 to {10**9:,}.")
    elif not 0 < budget <= 1:
        raise UserError(
            f"The label budget is {format_fraction(budget)}.",
            "Use a fraction above 0% and up to 100%.",
        )


def _find_duplicates[T](values: Iterable[T]) -> tuple[T, ...]:
    return tuple(value for value, count in Counter(values).items() if count > 1)


def get_default_budgets(is_partly_labelled: bool) -> tuple[LabelBudget, ...]:
    """A partly labelled table keeps all its labels, since 10% of them would be too few to fit."""
    return (1.0,) if is_partly_labelled else StudyPlan.label_budgets


def format_fraction(fraction: float) -> str:
    return f"{fraction * 100:.10g}%"


def format_budget(budget: LabelBudget) -> str:
    """Return text such as '10% labels' or '4 labels per class'."""
    if isinstance(budget, int):
        return f"{format_count(budget, 'label')} per class"
    return f"{format_fraction(budget)} labels"


def format_short_budget(budget: LabelBudget) -> str:
    return f"{budget} per class" if isinstance(budget, int) else format_fraction(budget)


def format_budgets(budgets: tuple[LabelBudget, ...]) -> str:
    """The inverse of `parse_budgets`."""
    return ",".join(
        str(budget) if isinstance(budget, int) else format_fraction(budget) for budget in budgets
    )


def parse_fraction(text: str, parameter_name: str) -> float:
    """Parse '10%' or '0.1'. A number above 1 is a percentage even without the sign."""
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        raise UserError(
            f"The {parameter_name} {text!r} is not a fraction.", "Write it like 10% or 0.1."
        ) from None
    return round(number / 100, 12) if "%" in text or number > 1 else number


def parse_budgets(text: str, is_per_class: bool) -> tuple[LabelBudget, ...]:
    """Parse '10%,20%', or '1,4' for labels per class."""
    items = [item.strip() for item in text.split(",") if item.strip()]
    if is_per_class:
        try:
            return tuple(map(int, items))
        except ValueError:
            raise UserError(
                f"The labels per class, {text!r}, are not integers.", "Write them like 1,4."
            ) from None
    pairs = [(item, parse_fraction(item, "label budget")) for item in items]
    # In a list that also has 5 or 10%, the item "1" means 1% and not 100%.
    has_percentage = any("%" in item or fraction != float(item) for item, fraction in pairs)
    return tuple(0.01 if has_percentage and item == "1" else fraction for item, fraction in pairs)
