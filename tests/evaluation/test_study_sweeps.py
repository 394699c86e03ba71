"""Hyperparameter sweeps: their method names, titles and figures."""

import pytest

from ssdesk.core.errors import UserError
from ssdesk.evaluation.study.cells import get_study_selectors
from ssdesk.evaluation.study.method_names import (
    expand_sweep,
    find_sweep,
    format_method_titles,
    get_method_specs,
)
from ssdesk.evaluation.study.plan import StudyPlan
from ssdesk.evaluation.study.runner import Study
from ssdesk.methods.baselines import BASELINES
from ssdesk.methods.hyperparameters import NameListSpec
from ssdesk.methods.registry import LABELLERS
from ssdesk.plots.figure import Line, ReferenceLine
from ssdesk.plots.study import build_study_figures
from tests.evaluation.test_study import make_study_tables


@pytest.mark.parametrize("method", [*LABELLERS, *BASELINES, *get_study_selectors()])
def test_every_hyperparameter_can_be_swept(method):
    for name, spec in get_method_specs(method).items():
        methods = expand_sweep([method], name + "=a,b" * isinstance(spec, NameListSpec))
        sweep = find_sweep(methods)
        assert (sweep.hyperparameter, sweep.methods) == (name, list(methods))
        assert not set(format_method_titles(methods).values()) & set(methods)


def test_sweep_replaces_an_assignment_and_drops_equal_values():
    methods = expand_sweep(["ant-rules:alpha=3:paper", "svm"], "alpha=0, 1, 1.0")
    assert methods == ("ant-rules:paper:alpha=0", "ant-rules:paper:alpha=1.0", "svm")


@pytest.mark.parametrize("text", ["", "alpha", "max_leaves=2", "max_leaves=1,2", "max_leaves=2,x"])
def test_invalid_sweep_is_refused(text):
    with pytest.raises(UserError):
        expand_sweep(["tree"], text)


def test_class_proportions_are_not_swept():
    with pytest.raises(UserError):
        expand_sweep(["auto"], "class_prior=a=0.1,a=0.2")
    assert find_sweep(["auto:class_prior=a=0.1", "auto:class_prior=a=0.2"]) is None


def test_equivalent_methods_have_distinct_titles():
    assert len({*format_method_titles(["tree:max_leaves=2", "tree:max-leaves=2"]).values()}) == 2


def test_figure_plots_the_mean_of_each_value_in_ascending_order():
    plan = StudyPlan(expand_sweep(["tree", "1nn"], "max_leaves=6,2,3"), (0.3,), fold_count=2)
    result = Study(make_study_tables(2), plan).run()
    means = result.analysis.compute_method_means("test_accuracy")
    layers = {type(layer): layer for layer in build_study_figures(result)[0].layers}
    assert list(layers[Line].x) == [2, 3, 6]
    assert layers[Line].y == pytest.approx([means[f"tree:max_leaves={n}"] for n in (2, 3, 6)])
    assert layers[ReferenceLine].position == pytest.approx(means["1nn"])
