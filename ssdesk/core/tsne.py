"""A t-SNE layout (van der Maaten and Hinton, 2008) of a few thousand points, without overlaps.

Equal points are embedded once, and then drawn as a disc whose area is proportional to their count.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.distances import augment_left_operand, augment_right_operand
from ssdesk.core.pca import fit_pca
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter

_SIZE = np.array([2.4, 1.0])  # The layout's width and height, in about the proportion of a plot.
_STAGE = "Drawing the map"
_NEIGHBOUR_COUNT = 15
_ITERATION_COUNT, _EXAGGERATED_ITERATION_COUNT = 200, 50
_EXAGGERATION = 6
_MOMENTUM = 0.8
_MAX_STEP = 2
_REPULSION_SAMPLE_SIZE = 256
_MAX_DOT_RADIUS = 0.016
_FILL_FRACTION = 0.3  # Of the layout's area, that the dots cover at most.
_COLLISION_ITERATION_COUNT, _COLLISION_NEIGHBOUR_COUNT = 60, 8
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def compute_layout(
    points: Floats, group_ids: Ints, reporter: ProgressReporter = NULL_REPORTER
) -> Floats:
    """Return (n, 2) positions for the n rows `points[group_ids]`. `points` are distinct."""
    rng, counts = np.random.default_rng(0), np.bincount(group_ids)
    centres = _fit_tsne(points, rng, reporter.create_subrange(0, 0.7))
    centres = (centres - centres.min(axis=0)) / np.maximum(np.ptp(centres, axis=0), 1e-12)
    dot_area = _FILL_FRACTION * _SIZE.prod() / len(group_ids)
    dot_radius = min(_MAX_DOT_RADIUS, np.sqrt(dot_area / np.pi))
    # The margin of a disc keeps it apart from its neighbours.
    radii = dot_radius * np.where(counts > 1, np.sqrt(counts) + 0.5, 1)
    centres = _separate_discs(centres * _SIZE, radii, reporter.create_subrange(0.7, 1))
    ranks = np.empty(len(group_ids))
    ranks[np.argsort(group_ids, kind="stable")] = np.concatenate(list(map(np.arange, counts)))
    # Vogel's spiral fills a disc evenly.
    distances = dot_radius * np.sqrt(ranks + 0.5) * (counts[group_ids] > 1)
    directions = np.column_stack([np.cos(_GOLDEN_ANGLE * ranks), np.sin(_GOLDEN_ANGLE * ranks)])
    positions: Floats = centres[group_ids] + distances[:, None] * directions
    return positions


def _compute_affinities(points: Floats) -> coo_array:
    """Symmetric weights of the nearest-neighbour graph. A row sums to 1 on average."""
    point_count = len(points)
    neighbour_count = min(_NEIGHBOUR_COUNT, max(1, point_count // 3))
    centred = (points - points.mean(axis=0)).astype(np.float32)
    distances = augment_left_operand(centred) @ augment_right_operand(centred)
    np.fill_diagonal(distances, np.inf)
    neighbours = np.argpartition(distances, neighbour_count - 1, axis=1)[:, :neighbour_count]
    distances = np.take_along_axis(distances, neighbours, axis=1)
    distances -= distances.min(axis=1, keepdims=True)
    weights = np.exp(-2 * distances / (distances.mean(axis=1, keepdims=True) + 1e-12))
    weights /= 2 * weights.sum(axis=1, keepdims=True)
    sources = np.arange(point_count).repeat(neighbour_count)
    graph = coo_array((weights.ravel(), (sources, neighbours.ravel())), (point_count, point_count))
    return (graph + graph.T).tocoo()


def _fit_tsne(points: Floats, rng: np.random.Generator, reporter: ProgressReporter) -> Floats:
    """Gradient descent from the PCA. Each step estimates the repulsion from a sample of points."""
    point_count = len(points)
    initial = fit_pca(points).transform(points)
    initial = initial / (initial.std() or 1) + rng.normal(0, 0.01, initial.shape)
    if point_count < 3:
        return initial
    affinities = _compute_affinities(points)
    row_starts = np.searchsorted(affinities.row, np.arange(point_count))
    positions = initial.astype(np.float32)
    complex_positions = positions.view(np.complex64)[:, 0]  # Gathers both coordinates at once.
    velocity = np.zeros_like(positions)
    for iteration in range(_ITERATION_COUNT):
        reporter.report_progress(iteration / _ITERATION_COUNT, _STAGE)
        exaggeration = _EXAGGERATION if iteration < _EXAGGERATED_ITERATION_COUNT else 1
        edges = complex_positions.take(affinities.col) - complex_positions.take(affinities.row)
        edges *= affinities.data / (1 + edges.real**2 + edges.imag**2)
        attraction = np.add.reduceat(edges, row_starts).view(np.float32).reshape(-1, 2)
        force = attraction + _estimate_repulsion(positions, rng) / exaggeration
        velocity = np.clip(_MOMENTUM * velocity + force, -_MAX_STEP, _MAX_STEP)
        positions += velocity
    return positions.astype(np.float64)


def _estimate_repulsion(positions: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    point_count = len(positions)
    indices = rng.permutation(point_count)[:_REPULSION_SAMPLE_SIZE]
    right_operand = augment_right_operand(positions[indices])
    right_operand[-1] += 1  # The product is then the denominator of the Student-t kernel.
    kernel = augment_left_operand(positions) @ right_operand
    np.reciprocal(kernel, out=kernel)
    kernel[indices, np.arange(len(indices))] = 0
    ones = np.ones(len(indices), np.float32)
    scale = 1 / (kernel @ ones).mean()
    kernel *= kernel
    repulsion: NDArray[Any] = positions * (kernel @ ones)[:, None] - kernel @ positions[indices]
    repulsion *= scale
    return repulsion


def _separate_discs(centres: Floats, radii: Floats, reporter: ProgressReporter) -> Floats:
    """Push overlapping discs apart, the smaller one further, and keep them within `_SIZE`."""
    disc_count = len(centres)
    neighbour_count = min(_COLLISION_NEIGHBOUR_COUNT, disc_count - 1)
    sources = np.arange(disc_count).repeat(neighbour_count)
    for iteration in range(_COLLISION_ITERATION_COUNT if neighbour_count else 0):
        reporter.report_progress(iteration / _COLLISION_ITERATION_COUNT, _STAGE)
        if iteration % 2 == 0:
            targets = KDTree(centres).query(centres, neighbour_count + 1)[1][:, 1:].ravel()
        offsets = centres[targets] - centres[sources]
        distances = np.maximum(np.hypot(*offsets.T), 1e-12)
        overlaps = np.maximum(radii[sources] + radii[targets] - distances, 0)
        shifts = 0.5 * overlaps / distances * offsets.T
        area_fractions = radii[sources] ** 2 / (radii[sources] ** 2 + radii[targets] ** 2)
        for axis, shift in enumerate(shifts):
            centres[:, axis] += np.bincount(targets, shift * area_fractions, disc_count)
            centres[:, axis] -= np.bincount(sources, shift * (1 - area_fractions), disc_count)
        # Only halfway, since clipping would give the discs in a corner equal centres.
        centres = (centres + centres.clip(radii[:, None], _SIZE - radii[:, None])) / 2
    return centres
