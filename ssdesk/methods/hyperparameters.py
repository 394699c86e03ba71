"""Hyperparameter specs, declared once on estimator fields for validation, forms and the CLI."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from inspect import get_annotations
from math import inf
from numbers import Integral, Real
from typing import Annotated, Any, get_type_hints

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_number
from ssdesk.core.preprocessing import Scaling

# A name may contain any separator, since only one before a number and a comma ends it.
_PROPORTION_PATTERN = re.compile(
    r"(?P<name>.+?)\s*[=:]\s*(?P<number>[\d.]+(?:e-?\d+)?)\s*(?P<percent>%)?\s*(?:[,;]\s*|$)"
)


@dataclass(frozen=True)
class HyperparameterSpec:
    label: str
    _: KW_ONLY
    help: str  # The tooltip, for a non-specialist.
    symbol: str = ""  # The paper's symbol, if any.
    is_advanced: bool = True  # Collapsed in the form.

    @property
    def allowed_description(self) -> str:
        """The valid values, as a phrase that follows 'Use'."""
        raise NotImplementedError

    def is_valid(self, value: object) -> bool:
        raise NotImplementedError

    def parse_value(self, text: str) -> object:
        """Parse a command-line value. May raise ValueError."""
        return text

    def format_value(self, value: Any) -> str:
        """The inverse of `parse_value`."""
        return str(value)

    def describe_value(self, value: Any) -> str:
        """`value` as a form shows it."""
        return self.format_value(value) or "None"

    def describe_setting(self, value: Any) -> str:
        """A phrase that names the hyperparameter and `value`, for the title of a run."""
        return f"{self.label}: {self.describe_value(value)}"


@dataclass(frozen=True)
class NumericSpec(HyperparameterSpec):
    low: float
    high: float
    decimals: int = 0  # 0 means an integer.
    allows_auto: bool = False  # None is valid, and lets the method choose.

    @property
    def allowed_description(self) -> str:
        noun = "number" if self.decimals else "whole number"
        limits = f"from {format_number(self.low)} to {format_number(self.high)}"
        return f"a {noun} {limits}{', or auto (None in Python)' if self.allows_auto else ''}"

    def is_valid(self, value: Any) -> bool:
        if value is None:
            return self.allows_auto
        is_number = isinstance(value, Real if self.decimals else Integral)
        return is_number and not isinstance(value, bool) and self.low <= value <= self.high

    def parse_value(self, text: str) -> object:
        if text.lower() in ("auto", "none"):
            return None
        return float(text) if self.decimals else int(text)

    def format_value(self, value: Any) -> str:
        return "auto" if value is None else format_number(value)

    def describe_value(self, value: Any) -> str:
        return "Automatic" if value is None else self.format_value(value)


@dataclass(frozen=True)
class ChoiceSpec(HyperparameterSpec):
    options: Mapping[str, str]  # Stored value to display text.

    @property
    def allowed_description(self) -> str:
        return "one of " + ", ".join(self.options)

    def is_valid(self, value: object) -> bool:
        return isinstance(value, str) and value in self.options

    def describe_value(self, value: Any) -> str:
        return self.options[value]


@dataclass(frozen=True)
class BooleanSpec(HyperparameterSpec):
    @property
    def allowed_description(self) -> str:
        return "true or false"

    def is_valid(self, value: object) -> bool:
        return isinstance(value, bool | np.bool_)

    def parse_value(self, text: str) -> object:
        literals = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        return literals.get(text.lower(), text)

    def format_value(self, value: Any) -> str:
        return "true" if value else "false"

    def describe_value(self, value: Any) -> str:
        return "Yes" if value else "No"

    def describe_setting(self, value: Any) -> str:
        return self.label if value else super().describe_setting(value)


@dataclass(frozen=True)
class NameListSpec(HyperparameterSpec):
    """A tuple of class or column names, comma-separated on the command line."""

    @property
    def allowed_description(self) -> str:
        return "a list of names"

    def is_valid(self, value: object) -> bool:
        return isinstance(value, tuple | list) and all(isinstance(name, str) for name in value)

    def parse_value(self, text: str) -> object:
        return tuple(name.strip() for name in text.split(",") if name.strip())

    def format_value(self, value: Any) -> str:
        return ",".join(value)

    def describe_setting(self, value: Any) -> str:
        return f"{self.label}: {format_count(len(value), 'name')}"


@dataclass(frozen=True)
class ProportionsSpec(HyperparameterSpec):
    """None, numbers in the order of the classes, or numbers by class in anything that `dict` takes.

    The parsed form is a tuple of pairs, which is hashable and keeps its order when stored.
    """

    @property
    def allowed_description(self) -> str:
        return "a proportion of 0 or more for each class, such as fraud=2%,ok=98%"

    def is_valid(self, value: Any) -> bool:
        if value is None:
            return True
        try:
            numbers = list(dict(value).values() if is_named_proportions(value) else value)
        except TypeError, ValueError:
            return False
        return bool(numbers) and all(
            isinstance(each, Real) and 0 <= float(each) < inf for each in numbers
        )

    def parse_value(self, text: str) -> object:
        if text.lower() in ("", "none"):
            return None
        proportions, position = {}, 0
        while position < len(text):
            match = _PROPORTION_PATTERN.match(text, position)
            if match is None or match["name"] in proportions:
                raise ValueError(f"{text[position:]!r} is not a new CLASS=PROPORTION.")
            proportions[match["name"]] = float(match["number"]) / (100 if match["percent"] else 1)
            position = match.end()
        return tuple(proportions.items())

    def format_value(self, value: Any) -> str:
        pairs = dict(value or ()).items()
        return ",".join(f"{name}={format_number(number)}" for name, number in pairs) or "none"

    def describe_value(self, value: Any) -> str:
        pairs = dict(value or ()).items()
        return ", ".join(f"{name} {100 * number:.4g}%" for name, number in pairs) or "Not given"

    def describe_setting(self, value: Any) -> str:
        return f"{self.label} given"


def is_named_proportions(value: Any) -> bool:
    return hasattr(value, "keys") or not all(isinstance(each, Real) for each in value)


ScalingHyperparameter = Annotated[
    Scaling,
    ChoiceSpec(
        "Scale the numbers",
        {"standard": "To equal spread", "range": "To equal range", "none": "Not at all"},
        help="Without scaling, the column with the largest unit decides all distances.",
    ),
]


def get_hyperparameter_specs(estimator_class: type) -> dict[str, HyperparameterSpec]:
    """Return the specs by field name, in method resolution order."""
    hints = get_type_hints(estimator_class, include_extras=True)
    names = (name for owner in estimator_class.__mro__ for name in get_annotations(owner))
    return {name: spec for name in names for spec in getattr(hints[name], "__metadata__", ())}


def check_hyperparameters(estimator: object) -> None:
    for name, spec in get_hyperparameter_specs(type(estimator)).items():
        value = getattr(estimator, name)
        if not spec.is_valid(value):
            raise UserError(f"The setting {name} is {value!r}.", f"Use {spec.allowed_description}.")


def parse_hyperparameter(estimator_class: type, assignment: str) -> tuple[str, object]:
    """Parse and validate a command-line 'NAME=VALUE' `assignment`."""
    name, separator, text = (part.strip() for part in assignment.partition("="))
    name, specs = name.replace("-", "_"), get_hyperparameter_specs(estimator_class)
    if name not in specs or not separator:
        raise UserError(
            f"{assignment!r} is not a setting of this method.",
            f"Write NAME=VALUE, with one of: {', '.join(specs)}.",
        )
    try:
        value = specs[name].parse_value(text)
    except ValueError:
        value = text
    if not specs[name].is_valid(value):
        raise UserError(
            f"The setting {name} is {text!r}.", f"Use {specs[name].allowed_description}."
        )
    return name, value
