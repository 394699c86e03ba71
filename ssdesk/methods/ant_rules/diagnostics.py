"""Diagnostics of the ant colony: its convergence history, and tables and notes on its rules."""

from typing import cast

import numpy as np
from scipy.special import entr, softmax

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.formatting import format_count, format_list, quote_text
from ssdesk.core.progress import ProgressReporter, Snapshot
from ssdesk.core.result_table import Cell, ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.methods.ant_rules.ant_system import ScoredPaths
from ssdesk.methods.ant_rules.bitsets import NO_TERM, count_terms
from ssdesk.methods.ant_rules.colony import Generation
from ssdesk.methods.ant_rules.models import RuleList, RuleVoteModel
from ssdesk.methods.ant_rules.pheromone import Pheromone
from ssdesk.methods.ant_rules.search_space import SearchSpace
from ssdesk.methods.expansion import FlagFeature, expand_values
from ssdesk.methods.predictor import Diagnostics, Predictor

_MAX_PLOTTED_CLASSES = 10
_MAX_PLOTTED_TERMS = 12
_MAX_PLOTTED_GENERATIONS = 120
_MAX_PLOTTED_PATHS = 6
_MAX_PLOTTED_PATH_LENGTH = 5
_SNAPSHOT_THROTTLE = 20

_RULE_TABLE_HEADER = (
    "No.",
    "Rule",
    "Class",
    "Labels covered",
    "Wrong",
    "Confidence",
    "Support",
    "Right on",
)
_MAX_UNPREDICTED_FRACTION = 0.4  # Warn if more of the labels are in classes that no rule predicts.


@serializable("colony-path")
class ColonyPath:
    class_index: int = stored("class_index")  # Into the snapshot's `classes`.
    terms: tuple[int, ...] = stored("terms")  # Into that class's `terms` in the snapshot.
    # On the edge into each term, as a fraction of the upper bound, or of the most on any path.
    pheromone: tuple[float, ...] = stored("pheromone")


@serializable("colony-snapshot", eq=False)
class ColonySnapshot(Snapshot):
    """Holds evenly spaced generations of a long run, and the largest of many classes."""

    classes: tuple[str, ...] = stored("classes")
    # Per class, the terms of `paths`, and those that its best rules have used most often.
    terms: tuple[tuple[str, ...], ...] = stored("terms")
    generations: Ints = stored("generations")  # Counted from 1, through all rounds.
    rounds: Ints = stored("rounds")  # Each generation's round, from 0.
    # (classes, terms, generations): the fraction of its class's pheromone that leads to a term,
    # or to its column if the pheromone is on columns.
    pheromone: Floats = stored("pheromone")
    # Normalized entropy of those fractions over all vertices, averaged over classes: 1 if uniform.
    entropy: Floats = stored("entropy")
    best_quality: Floats = stored("best_quality")
    mean_quality: Floats = stored("mean_quality")
    # (rounds, classes + 1) labelled and pseudo-labelled row counts. Last: all other classes.
    labelled_counts: Ints = stored("labelled_counts")
    row_count: int = stored("row_count")  # In the training sample.
    paths: tuple[ColonyPath, ...] = stored("paths", default=())  # The best of the latest round.


class ColonyHistory:
    def __init__(self, space: SearchSpace) -> None:
        sample, self._terms, self._features = space.sample, space.terms, space.features
        self._classes, self._row_count = space.dataset.classes, len(sample.row_indices)
        largest = np.argsort(-sample.class_counts, kind="stable")[:_MAX_PLOTTED_CLASSES]
        self._plotted_labels = np.sort(largest[sample.class_counts[largest] > 0])
        self._generation, self._stride = 0, 1
        self._pheromone_fractions: list[Floats] = []
        self._statistics: list[tuple[float, ...]] = []
        self._labelled_counts: list[Ints] = []
        self._term_uses = np.zeros((len(self._plotted_labels), len(self._terms) + 1))
        # Per plotted class, the best paths of this round and their scores, best first.
        self._best_paths: list[list[tuple[float, list[int]]]] = []

    def start_round(self, class_counts: Ints) -> None:
        self._best_paths = [[] for _ in self._plotted_labels]
        plotted_counts = class_counts[self._plotted_labels]
        self._labelled_counts.append(
            np.append(plotted_counts, class_counts.sum() - plotted_counts.sum())
        )

    def end_generation(self, pheromone: Pheromone, generation: Generation) -> bool:
        """Record a generation. Return whether to emit a snapshot: less often as the run grows."""
        self._generation += 1
        self._pheromone, quality = pheromone, generation.quality
        self._record_best_paths(generation.scored)
        if (self._generation - 1) % self._stride:
            return False
        levels = [pheromone.get_vertex_levels(label) for label in self._plotted_labels]
        fractions = softmax(levels, axis=1)
        entropy = entr(fractions).sum(axis=1).mean() / np.log(max(2, fractions.shape[1]))
        best_quality, mean_quality = (
            (quality.max(), quality.mean()) if len(quality) else (np.nan, np.nan)
        )
        self._pheromone_fractions.append(
            fractions[:, self._terms.columns] if pheromone.is_shared else fractions
        )
        round_index = len(self._labelled_counts) - 1
        self._statistics.append(
            (self._generation, round_index, entropy, best_quality, mean_quality)
        )
        if len(self._pheromone_fractions) > _MAX_PLOTTED_GENERATIONS:
            self._pheromone_fractions = self._pheromone_fractions[::2]
            self._statistics = self._statistics[::2]
            self._stride *= 2
        record_count = len(self._statistics)
        return record_count % (1 + record_count // _SNAPSHOT_THROTTLE) == 0

    def _record_best_paths(self, scored: ScoredPaths) -> None:
        is_short = count_terms(scored.paths) <= _MAX_PLOTTED_PATH_LENGTH
        order = np.argsort(-scored.scores, kind="stable")
        order = order[is_short[order]]
        count = -(-_MAX_PLOTTED_PATHS // len(self._plotted_labels))
        for index, label in enumerate(self._plotted_labels.tolist()):
            best = order[scored.labels[order] == label][:count]
            self._term_uses[index, scored.paths[best]] += 1
            entries = self._best_paths[index]
            for score, path in zip(scored.scores[best], scored.paths[best].tolist(), strict=True):
                terms = [term for term in path if term != NO_TERM]
                if all(set(terms) != set(other) for _, other in entries):
                    entries.append((score, terms))
            self._best_paths[index] = sorted(entries, reverse=True)[:count]

    def _select_paths(self) -> list[tuple[int, list[int]]]:
        """The class index and terms of each plotted path: every class's best comes first."""
        ranked = sorted(
            (rank, -score, index, terms)
            for index, entries in enumerate(self._best_paths)
            for rank, (score, terms) in enumerate(entries)
        )
        return sorted((index, terms) for _, _, index, terms in ranked[:_MAX_PLOTTED_PATHS])

    def _create_paths(
        self, paths: list[tuple[int, list[int]]], top_terms: Ints
    ) -> tuple[ColonyPath, ...]:
        levels = [
            self._pheromone.get_path_levels(np.array(terms), int(self._plotted_labels[index]))
            for index, terms in paths
        ]
        max_level = max([0.0, *map(np.max, levels)])
        return tuple(
            ColonyPath(
                index,
                tuple(map(top_terms[index].tolist().index, terms)),
                tuple(np.exp(path_levels - max_level).tolist()),
            )
            for (index, terms), path_levels in zip(paths, levels, strict=True)
        )

    def create_snapshot(self) -> ColonySnapshot:
        fractions, paths = np.stack(self._pheromone_fractions, axis=2), self._select_paths()
        is_on_path = np.zeros(fractions.shape[:2], dtype=bool)
        for index, terms in paths:
            is_on_path[index, terms] = True
        term_count = max(_MAX_PLOTTED_TERMS, int(is_on_path.sum(axis=1).max()))
        top_terms = np.lexsort((-self._term_uses[:, :NO_TERM], ~is_on_path))[:, :term_count]
        latest = np.take_along_axis(fractions[:, :, -1], top_terms, axis=1)
        top_terms = np.take_along_axis(top_terms, np.argsort(-latest, stable=True), axis=1)
        generations, rounds, entropy, best_quality, mean_quality = np.array(self._statistics).T
        return ColonySnapshot(
            classes=tuple(self._classes[label] for label in self._plotted_labels),
            terms=tuple(tuple(map(self._format_term, terms)) for terms in top_terms.tolist()),
            generations=generations.astype(np.intp),
            rounds=rounds.astype(np.intp),
            pheromone=np.take_along_axis(fractions, top_terms[:, :, None], axis=1),
            entropy=entropy,
            best_quality=best_quality,
            mean_quality=mean_quality,
            labelled_counts=np.array(self._labelled_counts),
            row_count=self._row_count,
            paths=self._create_paths(paths, top_terms),
        )

    def _format_term(self, term: int) -> str:
        condition = self._terms.conditions[term]
        return condition.format_short(self._features[condition.column])


def describe_rules(
    predictor: Predictor, dataset: EncodedDataset, reporter: ProgressReporter
) -> Diagnostics:
    """All counts are of the labelled rows of `dataset`, without pseudo-labels."""
    model = predictor.model
    if isinstance(model, RuleList):
        return _describe_list(model, predictor, dataset, reporter)
    assert isinstance(model, RuleVoteModel)
    return _describe_vote(model, predictor)


def annotate_rules(diagnostics: Diagnostics) -> list[str]:
    """Each rule of a decision list with its evidence: "If ..., then “a”. (3 of 4 labels)"."""
    table_rows = diagnostics.groups.rows if diagnostics.groups else ()
    return [
        f"{rule} ({_format_evidence(*cast(tuple[int, int], table_row[3:5]))})"
        for rule, table_row in zip(diagnostics.rules, table_rows, strict=False)
    ]


def _format_evidence(covered_count: int, error_count: int) -> str:
    if covered_count == 0:
        return "no labels"
    return f"{covered_count - error_count:,} of {format_count(covered_count, 'label')}"


def _describe_list(
    model: RuleList, predictor: Predictor, dataset: EncodedDataset, reporter: ProgressReporter
) -> Diagnostics:
    rules = model.format_rules(predictor.model_features, dataset.classes)
    labels = model.class_probabilities.argmax(axis=1)
    covered_counts, correct_counts = np.zeros((2, len(rules)), dtype=np.intp)
    labelled_count = len(dataset.labelled_indices)
    for block in predictor.split_into_blocks(labelled_count):
        reporter.report_progress(block.start / labelled_count, "Checking the rules")
        row_indices = dataset.labelled_indices[block]
        values = expand_values(predictor.expansion, predictor.features, dataset.values[row_indices])
        first_match = model.assign_groups(values)
        covered_counts += np.bincount(first_match, minlength=len(rules))
        is_correct = labels[first_match] == dataset.y[row_indices]
        correct_counts += np.bincount(first_match[is_correct], minlength=len(rules))
    table_rows: list[tuple[Cell, ...]] = []
    for index, rule in enumerate(rules):
        covered_count, correct_count = int(covered_counts[index]), int(correct_counts[index])
        class_size = int(dataset.class_counts[labels[index]])
        confidence = correct_count / covered_count if covered_count else None
        support = correct_count / class_size if class_size else None
        counts = covered_count, covered_count - correct_count
        statistics = (*counts, confidence, support, _format_evidence(*counts))
        table_rows.append((index + 1, str(rule), rule.label, *statistics))
    notes = [
        "An empty cell meets only a condition that says “missing”.",
        "A rule's confidence is how often it is right on the labelled rows that it gets. Its "
        "support is the share of its class's labelled rows that it gets.",
    ]
    if any(isinstance(feature, FlagFeature) for feature in predictor.model_features):
        notes.append("“Contains” looks anywhere in the cell, inside words too, and ignores case.")
    unpredicted = np.setdiff1d(np.flatnonzero(dataset.class_counts), labels)
    if len(unpredicted) and len(rules) > 1:
        notes.append(
            f"No rule gives {format_list([dataset.classes[label] for label in unpredicted])}."
        )
    warnings = []
    if len(rules) == 1:
        warnings.append(f"No rule did better than calling every row {quote_text(rules[0].label)}.")
    elif dataset.class_counts[unpredicted].sum() > _MAX_UNPREDICTED_FRACTION * labelled_count:
        warnings.append(
            f"The list gives only {len(set(labels))} of the {len(dataset.classes)} classes. "
            "Allow more rules, or label the rows by a vote of all rules."
        )
    return Diagnostics(
        notes=tuple(notes),
        warnings=tuple(warnings),
        groups=ResultTable("Rules", _RULE_TABLE_HEADER, tuple(table_rows), percent_columns=(5, 6)),
        rules=tuple(map(str, rules)),
    )


def _describe_vote(model: RuleVoteModel, predictor: Predictor) -> Diagnostics:
    rules = model.format_rules(predictor.model_features, predictor.classes)
    coefficients = model.ensemble.coefficients.max(axis=1)[model.rank_rules()].tolist()
    table_rows = tuple(
        (str(rule), rule.label, coefficient)
        for rule, coefficient in zip(rules, coefficients, strict=True)
    )
    note = (
        f"{format_count(len(rules), 'rule')} vote, and each one that a row meets shifts the "
        "shares of the classes. They are not a list to apply in order."
    )
    return Diagnostics(
        notes=(note,),
        result_tables=(ResultTable("Voting rules", ("Rule", "Class", "Say"), table_rows),),
    )


def describe_long_names(names: list[str]) -> list[str]:
    """A warning on the columns `names`, which no rule can hold within its length limit."""
    if not names:
        return []
    return [f"Too long a name to fit in a rule, and so not used: {format_list(names)}. Shorten it."]


def describe_rare_classes(names: list[str], is_merged: bool) -> list[str]:
    """Notes on the merged or dropped classes `names`, which are ordered largest first."""
    if not is_merged:
        return [f"Dropped as rare, and never predicted: {format_list(names)}."]
    if len(names) < 2:
        return []
    return [f"Merged into {quote_text(names[0])} as rare: {format_list(names[1:])}."]
