"""Discretization of numeric and date columns, as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from ssdesk.core.arrays import UNLABELLED, Floats
from ssdesk.core.binning import BinMethod, Binning, assign_bins, find_cuts, format_bin_names
from ssdesk.core.dataset import Feature
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list
from ssdesk.data.encoding import encode_frame, to_frame
from ssdesk.methods.base import BaseMethod
from ssdesk.methods.hyperparameters import ChoiceSpec, NumericSpec

BIN_METHODS = {
    "frequency": "Equal frequency",
    "width": "Equal width",
    "mdl": "By class (entropy-MDL)",
}
MAX_BIN_COUNT = 100


@dataclass(kw_only=True, eq=False, repr=False)
class Discretizer(OneToOneFeatureMixin, TransformerMixin, BaseMethod):
    """Bins every column of numbers or dates, and leaves text and categories as they are.

    `columns` holds overrides by name: a column's own cuts, or its own `Binning`. After `fit`,
    `cuts_` holds each binned column's cuts. A value equal to a cut falls in the lower bin.
    """

    id: ClassVar[str] = "discretizer"
    title: ClassVar[str] = "Discretizer"
    summary: ClassVar[str] = "Turns numbers into a few ranges."
    paper_hyperparameters: ClassVar[Mapping[str, object]] = {"method": "width"}

    method: Annotated[
        BinMethod,
        ChoiceSpec(
            "Method",
            BIN_METHODS,
            help="Bins can hold equally many rows, be equally wide, or end where the class of "
            "the labelled rows changes.",
            is_advanced=False,
        ),
    ] = "frequency"
    bins: Annotated[
        int,
        NumericSpec(
            "Bins",
            2,
            MAX_BIN_COUNT,
            help="How many bins to aim for. Equal values stay together and no bin is left empty, "
            "so there may be fewer.",
            is_advanced=False,
        ),
    ] = 10
    columns: Mapping[str, Binning | Sequence[float]] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the cuts. Only entropy-MDL reads `y`, and only its labelled rows."""
        self._create_rng()
        overrides = {
            name: _to_binning(name, override) for name, override in (self.columns or {}).items()
        }
        default = Binning(self.method, self.bins)
        is_supervised = any(binning.method == "mdl" for binning in (default, *overrides.values()))
        if not is_supervised:
            y = np.full(len(to_frame(X)), UNLABELLED)
        dataset, _ = self._encode_training_data(X, y)
        if is_supervised and len(dataset.labelled_indices) == 0:
            raise UserError(
                "method='mdl' requires labelled rows, but y has none.",
                "Label some rows, or change the method.",
            )
        self.cuts_ = {
            feature.name: find_cuts(values, dataset.y, overrides.get(feature.name, default))
            for feature, values in zip(dataset.features, dataset.values.T, strict=True)
            if not feature.is_category
        }
        if unknown_names := [name for name in overrides if name not in self.cuts_]:
            raise UserError(
                f"columns names {format_list(unknown_names)}, but X has no such numeric column.",
                "Use the names of numeric or date columns.",
            )
        return self

    def transform(self, X: Any) -> pd.DataFrame | NDArray[Any]:
        """A DataFrame gives ordered categories such as "(2, 5]"; an array gives bin indices."""
        frame = self._to_fitted_frame(X)
        values = encode_frame(frame, self._features)
        columns: dict[str, Any] = {}
        for index, feature in enumerate(self._features):
            if feature.is_category:
                columns[feature.name] = frame[feature.name].array
                continue
            cuts = self.cuts_[feature.name]
            if isinstance(X, pd.DataFrame):
                columns[feature.name] = to_binned_categorical(values[:, index], cuts, feature)
            else:
                columns[feature.name] = assign_bins(values[:, index], cuts).astype(float)
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(columns, index=X.index)
        return np.asarray(pd.DataFrame(columns).to_numpy(copy=True))


def to_binned_categorical(values: Floats, cuts: Floats, feature: Feature) -> pd.Categorical:
    """Map `values` to named bins. NaN is in the last bin, "missing"."""
    names = format_bin_names(cuts, feature)
    return pd.Categorical.from_codes(assign_bins(values, cuts), names, ordered=True)


def _to_binning(name: str, override: Binning | Sequence[float]) -> Binning:
    if isinstance(override, Binning):
        return override
    try:
        cuts = np.asarray_chkfinite(override, dtype=float).ravel()
    except (TypeError, ValueError) as error:
        raise UserError(
            f"columns[{name!r}]={override!r} is invalid.", "Use a Binning, or finite numbers."
        ) from error
    return Binning("manual", cuts=tuple(cuts.tolist()))
