"""Synthetic projects, and a k-nearest-neighbours labeller, whose score exposes any data leakage."""

from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd

from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.evaluation import checks, cross_validation
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.predictor import Diagnostics
from ssdesk.methods.registry import LABELLERS
from ssdesk.project.training import run_labeller
from tests.projects import make_project


@dataclass
class KnnModel:
    encoder: FeatureEncoder
    points: np.ndarray
    one_hot: np.ndarray
    neighbour_count: int

    def predict_proba(self, values):
        squared_distances = compute_squared_distances(self.encoder.transform(values), self.points)
        order = np.argsort(squared_distances, axis=1, kind="stable")
        return self.one_hot[order[:, : self.neighbour_count]].mean(axis=1)


def predict_first_class(dataset, query_values, seed, reporter):
    return np.zeros(len(query_values), dtype=np.intp)


def run_knn(project, neighbour_count=1, fitted_datasets=None, baseline=predict_first_class):
    """`fitted_datasets` collects the dataset of every fit. `baseline` stubs the slow forest."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class KnnLabeller(BaseLabeller):
        id = title = "knn"

        def _fit_model(self, dataset, rng, reporter):
            if fitted_datasets is not None:
                fitted_datasets.append(dataset)
            encoder = fit_feature_encoder(dataset)
            row_indices = rng.permutation(dataset.labelled_indices)
            points = encoder.transform(dataset.values[row_indices])
            one_hot = np.eye(len(dataset.classes))[dataset.y[row_indices]]
            return KnnModel(encoder, points, one_hot, neighbour_count), Diagnostics()

    with (
        patch.dict(LABELLERS, knn=KnnLabeller),
        patch.object(cross_validation, "predict_supervised_baseline", baseline),
    ):
        return run_labeller(project, EstimatorConfig("knn"))


def collect_failures(run_function, *args):
    """Call `run_function`, and return its run and the values of each failed check by code."""
    with patch.object(checks, "format_failure", wraps=checks.format_failure) as spy:
        run = run_function(*args)
    failures = [call.args[0] for call in spy.call_args_list]
    assert run.warnings[len(run.warnings) - len(failures) :] == tuple(
        map(checks.format_failure, failures)
    )
    return run, {failure.code: failure.values for failure in failures}


def make_blobs(row_count=600, class_priors=(0.5, 0.5), separation=1.5, seed=0):
    """Two columns of overlapping Gaussian classes, and each row's class."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(class_priors), row_count, p=class_priors)
    values = rng.normal(size=(row_count, 2)) + separation * codes[:, None]
    y_true = np.array([f"c{code:02}" for code in codes], dtype=object)
    return pd.DataFrame(values, columns=["u", "v"]).round(4), y_true


def make_labelled_project(frame, y_true, labelled_rows):
    """`labelled_rows` is an array of row indices, or a count of leading rows."""
    row_indices = np.arange(labelled_rows) if isinstance(labelled_rows, int) else labelled_rows
    labels = np.where(np.isin(np.arange(len(y_true)), row_indices), y_true, None)
    return make_project(frame.assign(**{"class": labels}))


def take_per_class(y_true, row_count):
    return np.concatenate(
        [np.flatnonzero(y_true == name)[:row_count] for name in np.unique(y_true)]
    )


def compute_correct_mask(run, y_true):
    return np.array(run.classes)[run.predictions.y_pred] == y_true


def compute_true_accuracy(run, y_true):
    return compute_correct_mask(run, y_true)[run.given < 0].mean()


MERCHANT_WORDS = {
    "Food": ("BAKERY", "GROCER", "PIZZA", "CAFE"),
    "Office": ("PRINTER", "PAPER", "STATIONERY", "DESKS"),
    "Travel": ("TRAIN", "TAXI", "AIRLINE", "RAILWAY"),
}


def make_payments(row_count=400, seed=0, start_date="2024-01-01"):
    """A table in which only the merchant's words give the class, and each row's class."""
    rng = np.random.default_rng(seed)
    y_true = rng.choice(list(MERCHANT_WORDS), row_count).astype(object)
    owners, towns = ("ACME", "CITY", "ROYAL", "METRO"), ("LEEDS", "YORK", "BATH", "HULL")
    merchants = [
        f"{rng.choice(owners)} {rng.choice(MERCHANT_WORDS[name])} {rng.choice(towns)} {number}"
        for name, number in zip(y_true, rng.integers(10_000, size=row_count), strict=True)
    ]
    columns = {
        "merchant": merchants,
        "date": np.datetime64(start_date) + rng.integers(90, size=row_count).astype("m8[D]"),
        "amount": rng.uniform(1, 100, row_count).round(2),
    }
    return pd.DataFrame(columns), y_true
