"""Figures of the ant colony: best paths, pheromone, its entropy, rule quality and self-training."""

import re

import numpy as np

from ssdesk.methods.ant_rules.diagnostics import ColonySnapshot
from ssdesk.plots.figure import (
    Axis,
    Bars,
    ClassColour,
    Colour,
    Figure,
    Heatmap,
    Layer,
    Line,
    Points,
    ReferenceLine,
    Segments,
    TextLabels,
)

_MAX_NAME_LENGTH = 36
_MAX_ROUND_MARKERS = 15
_MAX_LIST_LENGTH = 27  # Of a term that lists values: a small plot would elide more in mid-word.
_MIN_PREDICATE_LENGTH = 19
_OPERATOR = re.compile(" (?=[=≠>≤] |has |lacks |is (?:not )?missing$)")
_CLASS_LABEL_FRACTION = 0.24  # Of the x range of the paths.
_BEND_OFFSET = 0.45  # In steps. An edge changes rows before it reaches the next label.
_MIN_GRAPH_ROWS = 4
_MIN_ROUND_SLOTS = 4  # A single bar would fill the plot.
_MIN_EDGE_WIDTH, _MAX_EDGE_WIDTH = 1, 10
_MIN_COLOUR_RANGE = 3  # Times the initial pheromone, so that an even spread looks pale.


def build_colony_figures(snapshot: ColonySnapshot) -> list[Figure]:
    class_indices = range(len(snapshot.classes))
    heatmaps = [_build_pheromone_figure(snapshot, index) for index in class_indices]
    return [
        *([_build_path_figure(snapshot)] if snapshot.paths else []),
        *heatmaps,
        _build_entropy_figure(snapshot),
        _build_quality_figure(snapshot),
        _build_self_training_figure(snapshot),
    ]


def _build_path_figure(snapshot: ColonySnapshot) -> Figure:
    """A prefix tree for each class: x is the step, and each path ends in a row of its own."""
    paths = snapshot.paths
    class_x = max(len(path.terms) for path in paths) + 0.8
    label_width = _CLASS_LABEL_FRACTION * class_x
    start = 0.0, (len(paths) - 1) / 2
    vertices: dict[tuple[int, ...], tuple[float, float]] = {}  # By class index and path prefix.
    layers: list[Layer] = []
    for class_index in sorted({path.class_index for path in paths}):
        rows = [row for row, path in enumerate(paths) if path.class_index == class_index]
        name, class_y = snapshot.classes[class_index], float(np.mean(rows))
        edges: dict[tuple[float, ...], float] = {}
        exits, colour = [], ClassColour(name)
        for row in rows:
            origin, path = start, paths[row]
            for step, level in enumerate(path.pheromone, 1):
                vertex = vertices.setdefault((class_index, *path.terms[:step]), (step, row))
                bend = origin[0] + _BEND_OFFSET, vertex[1]
                edges |= {(*origin, *bend): level, (*bend, *vertex): level}
                origin = vertex
            bends = (origin[0] + _BEND_OFFSET, row), (class_x - 0.35, row)
            exits += [origin, *bends, (class_x, class_y), (np.nan, np.nan)]
        x0, y0, x1, y1 = np.transpose(list(edges))
        widths = np.maximum(_MAX_EDGE_WIDTH * np.array(list(edges.values())), _MIN_EDGE_WIDTH)
        x, y = np.transpose(exits)
        layers += [
            Line(x, y, is_dashed=True, width=1, colour=colour),
            Segments(x0, y0, x1, y1, widths, colour=colour),
            Points([class_x], [class_y], "square", 14, tooltips=[name], colour=colour),
            TextLabels([class_x + 0.06], [class_y], [name], max_width=label_width, colour="ink"),
        ]
    terms = [snapshot.terms[key[0]][key[-1]] for key in vertices]
    x, y = np.transpose([*vertices.values(), start])
    columns, predicates = zip(*map(_split_term, terms), strict=True)
    layers += [
        Points(x, y, size=9, tooltips=[*terms, "Start"], colour="ink"),
        TextLabels(x[-1:], y[-1:], ["Start"], (1.1, 0.5), colour="ink"),
    ]
    lines: list[tuple[tuple[str, ...], float, Colour]] = [
        (columns, 2.45, "muted"),
        (predicates, 1.45, "ink"),
    ]
    for texts, anchor, colour_name in lines:
        layers.append(TextLabels(x[:-1], y[:-1], texts, (0.5, anchor), 1, colour=colour_name))
    margin = max(0, _MIN_GRAPH_ROWS - len(paths)) / 2
    return Figure(
        "Best paths",
        "Each path is a rule: if all its conditions hold, then the class at its end. The thicker "
        "an edge, the more pheromone it has, and the more ants follow it.",
        Axis("", limits=(-0.08 * class_x, class_x + label_width), tick_format="none"),
        Axis(
            f"Generation {snapshot.generations[-1]}",
            limits=(-0.7 - margin, len(paths) - 0.7 + margin),
            tick_format="none",
            is_inverted=True,
        ),
        layers,
    )


def _build_pheromone_figure(snapshot: ColonySnapshot, class_index: int) -> Figure:
    generations = snapshot.generations.tolist()
    percentages = 100 * snapshot.pheromone[class_index]
    max_percentage = max(percentages.max(), min(_MIN_COLOUR_RANGE * percentages[:, 0].min(), 100))
    return Figure(
        "Pheromone",
        "Good rules leave pheromone, which later ants follow. It builds up on the conditions that "
        "matter.",
        Axis("Generation", tick_labels=[str(generation) for generation in generations]),
        Axis(
            "Condition",
            tick_labels=[_shorten_term(term) for term in snapshot.terms[class_index]],
            is_inverted=True,
        ),
        [Heatmap(percentages, limits=(0, float(max_percentage)), name="Share of pheromone (%)")],
        variant=f"class {snapshot.classes[class_index]}",
    )


def _split_term(term: str) -> tuple[str, str]:
    """The column's name and the predicate, which is empty in a redacted term."""
    column, *predicate = _OPERATOR.split(term, maxsplit=1)
    return column, "".join(predicate)


def _shorten_term(term: str) -> str:
    """Shorten the column's name and the predicate separately, so that both stay recognizable."""
    column, predicate = _split_term(term)
    max_length = _MAX_LIST_LENGTH if ", " in predicate else _MAX_NAME_LENGTH
    predicate = _elide(predicate, max(max_length - len(column) - 1, _MIN_PREDICATE_LENGTH))
    return f"{_elide(column, _MAX_NAME_LENGTH - len(predicate) - 1)} {predicate}".rstrip()


def _elide(text: str, max_length: int) -> str:
    """Drop the last items of a list, or else the end, unless that is a number."""
    if len(text) <= max_length:
        return text
    if (end := text.rfind(", ", 0, max_length - 1)) > 0:
        return f"{text[:end]}, …"
    tail = text[-(max_length // 2) :] if text[-1].isdigit() else ""
    return f"{text[: max_length - len(tail) - 1].rstrip()}…{tail}"


def _build_round_markers(snapshot: ColonySnapshot) -> list[Layer]:
    starts = snapshot.generations[1:][np.diff(snapshot.rounds) > 0].tolist()
    return [
        ReferenceLine(start - 0.5, colour="muted", name="" if index else "New round")
        for index, start in enumerate(starts if len(starts) <= _MAX_ROUND_MARKERS else [])
    ]


def _build_entropy_figure(snapshot: ColonySnapshot) -> Figure:
    line = Line(snapshot.generations, snapshot.entropy, has_markers=True, name="Entropy")
    return Figure(
        "Convergence",
        "At 1, pheromone lies evenly. It falls as the ants agree on a few conditions.",
        Axis("Generation", tick_format="whole"),
        Axis("Entropy of pheromone", limits=(0, 1.05)),
        [*_build_round_markers(snapshot), line],
    )


def _build_quality_figure(snapshot: ColonySnapshot) -> Figure:
    return Figure(
        "Rule quality",
        "A good rule is sure and covers much of its class. Each round judges on more rows.",
        Axis("Generation", tick_format="whole"),
        Axis("Quality", limits=(float(np.nanmin([0, *snapshot.mean_quality])), 1)),
        [
            *_build_round_markers(snapshot),
            Line(snapshot.generations, snapshot.best_quality, has_markers=True, name="Best"),
            Line(
                snapshot.generations,
                snapshot.mean_quality,
                has_markers=True,
                name="Mean",
                colour="ink",
            ),
        ],
    )


def _build_self_training_figure(snapshot: ColonySnapshot) -> Figure:
    counts = snapshot.labelled_counts
    rounds, starts = np.arange(len(counts)), counts.cumsum(axis=1) - counts
    layers: list[Layer] = [
        Bars(rounds, counts[:, index], starts[:, index], name=name, colour=ClassColour(name))
        for index, name in enumerate(snapshot.classes)
    ]
    if counts[:, -1].any():
        layers.append(Bars(rounds, counts[:, -1], starts[:, -1], name="Others", colour="muted"))
    return Figure(
        "Self-training",
        "Round 0 has the real labels. Then the rules label more rows, and the ants run again.",
        Axis("Round", limits=(-0.5, max(len(counts), _MIN_ROUND_SLOTS) - 0.5), tick_format="whole"),
        Axis("Rows labelled", tick_format="whole"),
        [
            *layers,
            ReferenceLine(
                snapshot.row_count, is_vertical=False, colour="muted", name="Rows taking part"
            ),
        ],
    )
