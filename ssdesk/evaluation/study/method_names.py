"""A study's method names, `ID[:paper][:NAME=VALUE]...`: their titles, and hyperparameter sweeps.

A sweep is stored as nothing but its method names, one per value, so its cells are ordinary ones.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ssdesk.core.errors import UserError
from ssdesk.evaluation.study.cells import build_study_estimator
from ssdesk.evaluation.study.publications import UNPRUNED_CLUSTER_LABEL
from ssdesk.methods.hyperparameters import (
    BooleanSpec,
    ChoiceSpec,
    HyperparameterSpec,
    NumericSpec,
    ProportionsSpec,
    get_hyperparameter_specs,
)

_SUGGESTED_FACTORS = (0.25, 0.5, 1, 2, 4)  # Of a hyperparameter's current value.


class Sweep(NamedTuple):
    hyperparameter: str
    spec: HyperparameterSpec
    series: dict[str, dict[Any, str]]  # By base method, then by value: the method's full name.

    @property
    def values(self) -> list[Any]:
        """Numbers ascend, and are followed by the other values in the order of the plan."""
        values = dict.fromkeys(value for methods in self.series.values() for value in methods)
        if isinstance(self.spec, NumericSpec):
            return sorted(values, key=lambda value: (value is None, value))
        return list(values)

    @property
    def methods(self) -> list[str]:
        return [name for methods in self.series.values() for name in methods.values()]


def get_method_specs(method: str) -> dict[str, HyperparameterSpec]:
    """The hyperparameters that can be swept. Class proportions belong to one table."""
    specs = get_hyperparameter_specs(type(build_study_estimator(method)))
    return {name: spec for name, spec in specs.items() if not isinstance(spec, ProportionsSpec)}


def format_method_title(method: str) -> str:
    """Return text such as 'Two-phase, as in the paper' or 'Tree (Most leaves: 20)'."""
    estimator, options = build_study_estimator(method), method.split(":")[1:]
    title = estimator.title
    if f"{method}:".startswith(f"{UNPRUNED_CLUSTER_LABEL}:"):
        title, options = f"{title}, unpruned", options[UNPRUNED_CLUSTER_LABEL.count(":") :]
    elif "paper" in options:
        title += ", as in the paper"
    specs = get_hyperparameter_specs(type(estimator))
    assignments = [
        f"{specs[name].label}: {specs[name].describe_value(getattr(estimator, name))}"
        for name in map(_get_option_name, options)
        if name in specs
    ]
    return f"{title} ({'; '.join(assignments)})" if assignments else title


def format_method_titles(methods: Sequence[str]) -> dict[str, str]:
    """Distinct titles by name. Two spellings of one configuration keep their names."""
    titles = {method: format_method_title(method) for method in methods}
    counts = Counter(titles.values())
    return {method: title if counts[title] == 1 else method for method, title in titles.items()}


def _get_option_name(option: str) -> str:
    return option.partition("=")[0].strip().replace("-", "_")


def expand_sweep(methods: Sequence[str], sweep_text: str) -> tuple[str, ...]:
    """Parse `NAME[=VALUE,...]`, and repeat each method that has NAME once per value."""
    name, values_text = _get_option_name(sweep_text), sweep_text.partition("=")[2]
    specs_by_method = {method: get_method_specs(method) for method in methods}
    swept_methods = [method for method, specs in specs_by_method.items() if name in specs]
    if not swept_methods:
        names = dict.fromkeys(each for specs in specs_by_method.values() for each in specs)
        raise UserError(
            f"No method of the study has the setting {name!r}.",
            f"Sweep one of: {', '.join(names)}." if names else "Add a method that has settings.",
        )
    texts = [text.strip() for text in values_text.split(",") if text.strip()]
    texts = texts or suggest_sweep_values(swept_methods[0], name)
    expanded: list[str] = []
    for method in methods:
        if method not in swept_methods:
            expanded.append(method)
            continue
        base = ":".join(
            part for part in method.split(":") if "=" not in part or _get_option_name(part) != name
        )
        variants = [f"{base}:{name}={text}" for text in texts]
        by_value = {getattr(build_study_estimator(variant), name): variant for variant in variants}
        if len(by_value) < 2:
            raise UserError(
                f"The sweep of {name} has fewer than 2 distinct values.",
                "Give 2 or more, with commas between them.",
            )
        expanded += by_value.values()
    return tuple(dict.fromkeys(expanded))


def suggest_sweep_values(method: str, hyperparameter: str) -> list[str]:
    """Every option of a choice, or numbers on both sides of the value that `method` has."""
    spec = get_method_specs(method)[hyperparameter]
    if isinstance(spec, ChoiceSpec):
        return list(spec.options)
    if isinstance(spec, BooleanSpec):
        return ["false", "true"]
    if not isinstance(spec, NumericSpec):
        return []
    current = getattr(build_study_estimator(method), hyperparameter)
    if current:
        numbers = [current * factor for factor in _SUGGESTED_FACTORS] + [0] * (spec.low == 0)
    elif spec.decimals:
        numbers = [spec.low + (spec.high - spec.low) * index / 4 for index in range(5)]
    else:
        numbers = [spec.low, *(max(1, spec.low) * 2**power for power in range(5))]
    clipped = {round(min(max(number, spec.low), spec.high), spec.decimals) for number in numbers}
    texts = [f"{number:.{spec.decimals}f}" for number in sorted(clipped)]
    texts = [text.rstrip("0").rstrip(".") if "." in text else text for text in texts]
    return texts + ["auto"] * (current is None)


def find_sweep(methods: Sequence[str]) -> Sweep | None:
    """Return the first hyperparameter in which two or more of `methods` differ, as last option."""
    candidates: dict[str, dict[str, dict[Any, str]]] = defaultdict(lambda: defaultdict(dict))
    for method in methods:
        base, _, option = method.rpartition(":")
        if "=" in option and (name := _get_option_name(option)) in get_method_specs(method):
            candidates[name][base][getattr(build_study_estimator(method), name)] = method
    for name, bases in candidates.items():
        if series := {base: variants for base, variants in bases.items() if len(variants) > 1}:
            return Sweep(name, get_method_specs(next(iter(series)))[name], series)
    return None
