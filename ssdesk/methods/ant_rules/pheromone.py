"""Pheromone, by term as in the paper or by column, and its update: evaporation, then deposit."""

import math
from typing import Protocol

import numpy as np

from ssdesk.core.arrays import Floats, Ints
from ssdesk.methods.ant_rules.bitsets import NO_TERM

_MAX_LOG_LEVEL = math.log(8)  # Of tau / tau_0, if `is_bounded`.
_MIN_COLUMN_LEVEL = 0.03  # The maximum is 1.
_DEPOSIT_FACTOR = 2.0  # An edge that has half of every deposit tends to the maximum.
_PAIR_WEIGHT = 0.5


class Pheromone(Protocol):
    """What the convergence history reads."""

    is_shared: bool  # Whether the vertices are columns, with the same pheromone for all classes.

    def get_path_levels(self, path: Ints, label: int) -> Floats:
        """The log pheromone on the edge into each term of the unpadded `path`."""

    def get_vertex_levels(self, label: int) -> Floats:
        """The log pheromone that leads to each vertex."""


class ColumnPheromone:
    """Bounded pheromone on the edges between columns, and from the start to each column.

    A conjunction has no order, so a rule deposits on every edge among its columns and the start.
    """

    is_shared = True

    def __init__(self, columns: Ints) -> None:
        """`columns` holds each term's column index."""
        column_count = int(columns.max()) + 1
        self._vertices = np.append(columns, column_count)  # NO_TERM indexes the start vertex.
        self._levels = np.full((column_count + 1, column_count), _MIN_COLUMN_LEVEL)

    def get_attraction(self, paths: Ints) -> Floats:
        """(paths, columns): tau of each next column, from the start and from the path's columns."""
        pair_levels = self._levels[self._vertices[paths.T]].sum(axis=0)
        return np.asarray(self._levels[NO_TERM] + _PAIR_WEIGHT * pair_levels)

    def update_pheromone(self, paths: Ints, amounts: Floats, evaporation: float) -> None:
        """`amounts`, one per path, sum to at most 1."""
        is_visited = np.zeros((len(paths), len(self._levels)))
        is_visited[np.arange(len(paths))[:, None], self._vertices[paths]] = 1
        is_visited[:, NO_TERM] = 1
        deposits = _DEPOSIT_FACTOR * (is_visited.T * amounts) @ is_visited[:, :NO_TERM]
        self._levels += evaporation * (deposits - self._levels)
        self._levels.clip(_MIN_COLUMN_LEVEL, 1, out=self._levels)

    def get_path_levels(self, path: Ints, label: int) -> Floats:
        vertices = self._vertices[np.append(NO_TERM, path)]
        return np.asarray(np.log(self._levels[vertices[:-1], vertices[1:]]))

    def get_vertex_levels(self, label: int) -> Floats:
        return np.asarray(np.log(self._levels[NO_TERM]))


class PheromoneMatrix:
    """Per class and edge, log(tau_ij / tau_0), where tau_0 = 1 / |Terms| (Eq. 9).

    Logarithms are stored because Eq. 18 can overflow tau. An ant's first edge starts at NO_TERM.
    The matrix is sparse, holding only the edges that have had a deposit, since classes x terms x
    terms would not fit in memory.
    """

    is_shared = False

    def __init__(self, term_count: int, is_bounded: bool) -> None:
        self._term_count, self._is_bounded = term_count, is_bounded
        self._edge_ids = np.empty(0, dtype=np.intp)  # Ascending by class, origin and destination.
        self._levels = np.empty(0)
        self._default_level = 0.0  # The level of all other edges.

    def _get_first_edge_ids(self, labels: Ints, origins: Ints | int) -> Ints:
        return np.asarray((labels * (self._term_count + 1) + origins - NO_TERM) * self._term_count)

    def get_outgoing_levels(self, labels: Ints, terms: Ints) -> Floats:
        """(ants, terms): the log pheromone on every edge from each ant's current term."""
        first_edge_ids = self._get_first_edge_ids(labels, terms)
        starts = self._edge_ids.searchsorted(first_edge_ids)
        counts = self._edge_ids.searchsorted(first_edge_ids + self._term_count) - starts
        ant_indices = np.arange(len(labels)).repeat(counts)
        stored_indices = (
            np.arange(len(ant_indices)) + (starts + counts - counts.cumsum())[ant_indices]
        )
        levels = np.full((len(labels), self._term_count), self._default_level)
        levels[ant_indices, self._edge_ids[stored_indices] - first_edge_ids[ant_indices]] = (
            self._levels[stored_indices]
        )
        return levels

    def update_pheromone(
        self, paths: Ints, labels: Ints, confidence: Floats, evaporation: float
    ) -> None:
        """Evaporate everywhere (Eq. 17), then deposit along each rule's path (Eq. 18)."""
        rule_indices, steps = np.nonzero(paths != NO_TERM)
        origins = np.where(steps > 0, paths[rule_indices, steps - 1], NO_TERM)
        traversed_ids = (
            self._get_first_edge_ids(labels[rule_indices], origins) + paths[rule_indices, steps]
        )
        self._edge_ids, inverse = np.unique(
            np.append(self._edge_ids, traversed_ids), return_inverse=True
        )
        stored_count = len(self._levels)
        levels = np.full(len(self._edge_ids) + 1, self._default_level)  # Last: the default.
        levels[inverse[:stored_count]] = self._levels
        levels += math.log(1 - evaporation)
        np.add.at(levels, inverse[stored_count:], np.log(2 - 1 / (1 + confidence[rule_indices])))
        if self._is_bounded:
            levels.clip(0, _MAX_LOG_LEVEL, out=levels)
        self._levels, self._default_level = levels[:-1], levels[-1]

    def get_path_levels(self, path: Ints, label: int) -> Floats:
        levels = self.get_outgoing_levels(np.full(len(path), label), np.append(NO_TERM, path[:-1]))
        return levels[np.arange(len(path)), path]

    def get_vertex_levels(self, label: int) -> Floats:
        """Per term, the maximum log pheromone over its incoming edges."""
        id_bounds = self._get_first_edge_ids(np.array([label, label + 1]), NO_TERM)
        class_slice = slice(*self._edge_ids.searchsorted(id_bounds))
        levels = np.full(self._term_count, self._default_level)
        np.maximum.at(
            levels, self._edge_ids[class_slice] % self._term_count, self._levels[class_slice]
        )
        return levels
