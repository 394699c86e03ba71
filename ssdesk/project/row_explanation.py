"""The reasons for one row's label, and the rows that are most like it."""

from dataclasses import dataclass
from heapq import nlargest
from weakref import WeakKeyDictionary

import numpy as np

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.formatting import format_percent, quote_text
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.table import Column, Table
from ssdesk.data.text.encoder import MAX_TEXT_LENGTH
from ssdesk.data.text.features import TextFeature
from ssdesk.data.text.ngrams import NgramMatrices, tokenize_texts
from ssdesk.evaluation.drift import OutOfDistributionDetector
from ssdesk.methods.ant_rules.diagnostics import annotate_rules
from ssdesk.methods.expansion import create_distance_expansion, expand_dataset, expand_values
from ssdesk.project.final_labels import FinalLabels, Status
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.labels import LabelOrigin
from ssdesk.project.occlusion import Attribution, RowOccluder, encode_without_texts
from ssdesk.project.project import Project
from ssdesk.project.runs import Run

_NEIGHBOUR_COUNT = 3
_MAX_ATTRIBUTION_COUNT = 5
_SCALING_SAMPLE_SIZE = 5_000
_MAX_REFERENCE_CHARACTERS = 300_000  # Bounds the latency of a run's first explanation.
_MIN_TEXT_LENGTH = 20
_SUMMARY_CELL_COUNT, _MAX_SUMMARY_LENGTH = 4, 100
_NUMBER_RANK = 20  # A number or a date tells rows apart about as well as so many categories.
_UNRELATED_TEXT_DISTANCE = 18.0  # Squared. A text column counts as much as several numbers.

# The n-grams of each detector's reference rows, by column name.
_reference_ngrams: WeakKeyDictionary[OutOfDistributionDetector, dict[str, NgramMatrices]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True)
class RowReasons:
    """What the run's model makes of a row, even if a person or a rule has labelled it."""

    predicted_class: str
    probability: float  # The model's own, before calibration.
    runner_up_class: str
    attributions: tuple[Attribution, ...]  # For `predicted_class`, strongest first.
    neighbour_indices: tuple[int, ...]  # The nearest of the rows that the run had labels for.


def compute_reasons(project: Project, run: Run, row_index: int) -> RowReasons:
    """Raises UserError if the run's text model is unavailable, or a column no longer fits it."""
    class_index = int(run.predictions.y_pred[row_index])
    occluder = RowOccluder.from_table(run.predictor, project.table, row_index)
    probabilities, attributions = occluder.compute_attributions(class_index)
    is_predicted = np.arange(len(probabilities)) == class_index
    runner_up_index = int(np.where(is_predicted, -1, probabilities).argmax())
    return RowReasons(
        run.classes[class_index],
        float(probabilities[class_index]),
        run.classes[runner_up_index],
        tuple(attributions[:_MAX_ATTRIBUTION_COUNT]),
        tuple(find_nearest_labelled_rows(project.table, run, row_index)),
    )


def _get_user_rule(project: Project, row_index: int) -> LabelRule | None:
    labels = project.labels
    if labels.rule_indices is None or labels.origin[row_index] != LabelOrigin.RULE:
        return None
    return project.rules[int(labels.rule_indices[row_index])]


def find_similar_rows(
    project: Project, row_index: int, max_count: int, reporter: ProgressReporter = NULL_REPORTER
) -> Ints:
    """`row_index`, then its nearest rows in the whole table, up to `max_count`. Needs no run."""
    encoding_reporter, reporter = project.split_progress(reporter)
    dataset = project.encode_dataset(encoding_reporter)
    expansion, row_count = create_distance_expansion(dataset.features), len(dataset.values)
    sampled = sample_indices(row_count, _SCALING_SAMPLE_SIZE, np.random.default_rng(0))
    encoder = fit_feature_encoder(expand_dataset(dataset.take_rows(sampled), expansion))

    def transform_rows(rows: slice) -> Floats:
        return encoder.transform(expand_values(expansion, dataset.features, dataset.values[rows]))

    query, distances = transform_rows(slice(row_index, row_index + 1)), np.empty(row_count)
    for block in iter_row_blocks(row_count, max(encoder.dimension_count, len(dataset.features))):
        reporter.report_progress(block.start / row_count, "Finding similar rows")
        distances[block] = np.square(transform_rows(block) - query).sum(axis=1)
    distances[row_index] = -1
    return np.argsort(distances, kind="stable")[:max_count]


def describe_label(project: Project, final_labels: FinalLabels, row_index: int) -> str:
    """The row's label, and where it comes from."""
    subject = f"Row {row_index + 1:,}"
    class_name = quote_text(final_labels.classes[final_labels.class_codes[row_index]])
    if rule := _get_user_rule(project, row_index):
        return f"{subject} is labelled by your rule {quote_text(str(rule))}."
    if final_labels.status[row_index] < Status.PREDICTED:
        return f"{subject} was given the label {class_name}."
    confidence = float(final_labels.confidence[row_index])
    if final_labels.is_calibrated:
        confidence_text = f"a chance of {format_percent(confidence)} of being right"
    else:
        confidence_text = f"an untested score of {confidence:.2f}"
    sentence = f"{subject} is {class_name}, with {confidence_text}."
    reason = final_labels.describe_uncertainty(row_index)
    return f"{sentence} It is unsure: {reason}." if reason else sentence


def describe_learnt_rule(run: Run, row_index: int) -> str:
    """The rule of the run's decision list that covers the row. Empty without such a list."""
    diagnostics, rule_indices = run.rule_list
    if diagnostics is None or rule_indices is None:
        return ""
    rule_index = rule_indices[row_index]
    return f"Rule {rule_index + 1}: {annotate_rules(diagnostics)[rule_index]}"


def summarize_row(table: Table, row_index: int) -> str:
    """The row's most distinctive cells on one line: those with the most levels come first."""
    columns = nlargest(
        _SUMMARY_CELL_COUNT, table.features, key=lambda each: len(each.levels) or _NUMBER_RANK
    )
    cells = (column.format_cell(row_index)[: 2 * _MAX_SUMMARY_LENGTH] for column in columns)
    text = " · ".join(" ".join(cell.split()) for cell in cells if cell)
    return text if len(text) <= _MAX_SUMMARY_LENGTH else f"{text[:_MAX_SUMMARY_LENGTH]}…"


def find_nearest_labelled_rows(table: Table, run: Run, row_index: int) -> list[int]:
    """Texts are compared by their n-grams, so this needs no embedding model."""
    detector, features = run.ood_detector, run.predictor.features
    text_features = [feature for feature in features if isinstance(feature, TextFeature)]
    if not (text_features or len(detector.encoder.source_columns)):
        return []
    values = encode_without_texts(table, features, np.array([row_index]))
    text_distances = _compute_text_distances(table, detector, text_features, row_index)
    indices = detector.find_nearest_rows(values, _NEIGHBOUR_COUNT + 1, text_distances)
    return [index for index in indices.tolist() if index != row_index][:_NEIGHBOUR_COUNT]


def _compute_text_distances(
    table: Table, detector: OutOfDistributionDetector, features: list[TextFeature], row_index: int
) -> Floats:
    """Squared distances to the detector's rows, from the cosine similarity of TF-IDF vectors."""
    distances = np.zeros(len(detector.row_indices))
    cache = _reference_ngrams.setdefault(detector, {})
    for feature in features:
        column = table.get_column(feature.name)
        if feature.name not in cache:
            budget = _MAX_REFERENCE_CHARACTERS // (len(features) * len(distances))
            max_length = min(max(budget, _MIN_TEXT_LENGTH), MAX_TEXT_LENGTH)
            cache[feature.name] = _encode_ngrams(feature, column, detector.row_indices, max_length)
        query = _encode_ngrams(feature, column, np.array([row_index]), MAX_TEXT_LENGTH)
        query_vectors = query.multiply_transposed(np.ones((1, 1), np.float32))
        similarities = cache[feature.name].multiply(*query_vectors)[:, 0] / 2  # Words, characters.
        distances += _UNRELATED_TEXT_DISTANCE * (1 - np.minimum(similarities, 1))
    return distances


def _encode_ngrams(
    feature: TextFeature, column: Column, row_indices: Ints, max_length: int
) -> NgramMatrices:
    texts = [column.format_cell(index)[:max_length] for index in row_indices.tolist()]
    return feature.encoder.vocabulary.transform(tokenize_texts(texts, NULL_REPORTER), NULL_REPORTER)
