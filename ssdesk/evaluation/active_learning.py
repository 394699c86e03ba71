"""Pool-based active learning: margin sampling, diversified by greedy facility location.

The spot check queue uses uniform random sampling instead.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.duplicates import hash_rows
from ssdesk.core.errors import UserError
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.data.text.embedding import DEFAULT_TEXT_MODEL
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.expansion import create_distance_expansion, expand_dataset, expand_values

_MAX_POOL_ROWS = 20_000
_MAX_POOL_CELLS = 4_000_000
_CANDIDATES_PER_QUERY = 6
_MAX_CANDIDATE_COUNT = 1_500
_EXTRA_CANDIDATE_FRACTION = 0.03  # Of the pool. With more, diversity would pick confident rows.


def suggest_rows(
    model: Any, X: Any, y: Any, n: int = 10, *, random_state: int = 0, text_model: str | None = None
) -> Ints:
    """The indices of up to `n` unlabelled rows of X to label next, the most informative first.

    `model` is any fitted classifier with `predict_proba`, or None for a cold start. `y` may be
    None when no row has a label. `text_model` defaults to that of `model`, if it has one.
    """
    n = check_query_size(n)
    if model is not None and not hasattr(model, "predict_proba"):
        raise UserError(
            f"model of type {type(model).__name__} has no predict_proba.",
            "Pass a fitted probabilistic classifier, or None.",
        )
    if text_model is None:
        text_model = getattr(model, "text_model", DEFAULT_TEXT_MODEL)
    dataset, _ = encode_dataset(X, np.full(len(X), UNLABELLED) if y is None else y, text_model)

    def score_rows(row_indices: Ints) -> Floats:
        if isinstance(X, list | tuple):
            return compute_margins(model.predict_proba([X[index] for index in row_indices]))
        return compute_margins(model.predict_proba(X.take(row_indices, axis=0)))

    rng = np.random.default_rng(random_state)
    return select_batch(dataset, None if model is None else score_rows, n, rng)


def check_query_size(n: object) -> int:
    if not isinstance(n, Integral) or int(n) < 0:
        raise UserError(f"n={n!r} is invalid.", "Expected an integer, 0 or more.")
    return int(n)


def sample_spot_check_rows(
    dataset: EncodedDataset,
    sample_size: int,
    rng: np.random.Generator,
    *,
    exclude: Ints | None = None,
) -> Ints:
    """Up to `sample_size` unlabelled rows, shuffled so that any prefix is a uniform sample too."""
    return rng.permutation(sample_indices(_get_eligible_rows(dataset, exclude), sample_size, rng))


def _get_eligible_rows(dataset: EncodedDataset, exclude: Ints | None) -> Ints:
    if exclude is None:
        return dataset.unlabelled_indices
    return dataset.unlabelled_indices[~np.isin(dataset.unlabelled_indices, exclude)]


def select_batch(
    dataset: EncodedDataset,
    score_rows: Callable[[Ints], Floats] | None,
    batch_size: int,
    rng: np.random.Generator,
    exclude: Ints | None = None,
) -> Ints:
    """Up to `batch_size` uncertain and diverse unlabelled rows, the most informative first.

    `score_rows` maps row indices to scores, lowest if uncertain. With None (a cold start), the rows
    are representative of the regions that have no label yet.
    """
    pool_size = max(batch_size, 500, min(_MAX_POOL_ROWS, _MAX_POOL_CELLS // len(dataset.features)))
    pool = rng.permutation(sample_indices(_get_eligible_rows(dataset, exclude), pool_size, rng))
    if batch_size == 0 or len(pool) == 0:
        return pool[:0]
    # Duplicates are queried last, but add to the weight of their first occurrence.
    expansion = create_distance_expansion(dataset.features)
    if expansion is None:
        hashes = hash_rows(dataset.values, row_indices=pool)
    else:  # Rows that differ only in a date are duplicates.
        hashes = hash_rows(dataset.values[np.ix_(pool, np.unique(expansion.source_columns))])
    _, first_positions, multiplicities = np.unique(hashes, return_index=True, return_counts=True)
    order, candidate_count = np.argsort(first_positions), _MAX_CANDIDATE_COUNT
    if score_rows is not None:
        order = order[np.argsort(score_rows(pool[first_positions[order]]), kind="stable")]
        candidate_count = min(
            candidate_count,
            _CANDIDATES_PER_QUERY * batch_size,
            batch_size + int(_EXTRA_CANDIDATE_FRACTION * len(pool)),
        )
    ranked_indices = pool[first_positions[order]]

    encoder_indices = np.concatenate(
        [pool, sample_indices(dataset.labelled_indices, pool_size, rng)]
    )
    encoder_sample = expand_dataset(dataset.take_rows(encoder_indices), expansion)
    encoder = fit_feature_encoder(encoder_sample, clip=True)

    def transform_rows(indices: Ints) -> Floats:
        values = expand_values(expansion, dataset.features, dataset.values[indices])
        return encoder.transform(values)

    max_point_count = max(200, _MAX_POOL_CELLS // encoder.dimension_count)
    candidate_count = min(candidate_count, max_point_count)
    labelled_sample = sample_indices(dataset.labelled_indices, min(2_000, max_point_count), rng)
    selected = _solve_facility_location(
        transform_rows(ranked_indices[:candidate_count]),
        multiplicities[order[:candidate_count]],
        transform_rows(labelled_sample),
        batch_size,
    )
    remaining, duplicates = np.delete(ranked_indices, selected), np.delete(pool, first_positions)
    return np.concatenate([ranked_indices[selected], remaining, duplicates])[:batch_size]


def compute_margins(probabilities: Floats) -> Floats:
    """Per row, the difference between the two largest probabilities."""
    ascending = np.sort(probabilities, axis=1)
    return np.asarray(ascending[:, -1] - ascending[:, :-1].max(axis=1, initial=0))


def _solve_facility_location(
    points: Floats, weights: Ints, labelled_points: Floats, batch_size: int
) -> Ints:
    """Greedily select up to `batch_size` indices into `points`.

    Each most reduces the weighted sum of distances to the nearest labelled or selected point. This
    favours dense regions without a label, and avoids both outliers and near-duplicates.
    """
    distances = np.sqrt(compute_squared_distances(points, points))
    squared_to_labelled = compute_squared_distances(points, labelled_points)
    min_distances = np.sqrt(squared_to_labelled.min(axis=1, initial=(2 * distances.max()) ** 2))

    def compute_gains(clients: Ints | slice) -> Floats:
        reductions = np.maximum(min_distances[clients, None] - distances[clients], 0)
        return np.asarray(weights[clients] @ reductions)

    gains = compute_gains(slice(None))
    selected = np.empty(min(batch_size, len(points)), dtype=np.intp)
    for step in range(len(selected)):
        best_index = selected[step] = gains.argmax()
        reassigned = np.flatnonzero(distances[best_index] < min_distances)
        gains -= compute_gains(reassigned)
        min_distances[reassigned] = distances[best_index, reassigned]
        gains += compute_gains(reassigned)
        gains[best_index] = -np.inf
    return selected
