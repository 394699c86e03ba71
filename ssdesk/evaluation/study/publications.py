"""Figures that the four papers publish, transcribed from the tables that each `source` names."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ssdesk.evaluation.study.plan import LabelBudget

UNPRUNED_CLUSTER_LABEL = "cluster-label:paper:prune=false"


@dataclass(frozen=True)
class Publication:
    source: str
    caveat: str  # What to know before comparing these figures with ours.
    # Our counterpart of each method, and its name in the paper. The paper's own is first.
    methods: Mapping[str, str]
    # By (label budget, metric), then by table: a figure per method, with fractions in percent.
    # The budget None stands for all labels, and is compared with a study's largest.
    scores: Mapping[tuple[LabelBudget | None, str], Mapping[str, tuple[float | None, ...]]]
    # By label budget: the first method's (wins, comparable, losses) against each of the others.
    win_counts: Mapping[LabelBudget, tuple[tuple[int, int, int], ...]] = field(default_factory=dict)

    @property
    def paper_method(self) -> str:
        return next(iter(self.methods))


ANT_RULES_PUBLICATION = Publication(
    "Awan and Shahzad (2021), Tables 7 to 14",
    "Its figures on titanic, mammographic and led7digit include some above what any model can "
    "reach on all rows of those tables, and its rivals are KEEL's, not ours.",
    {
        "ant-rules:paper": "ST-AC-ACO",
        "self-tree": "ST-C4.5",
        "self-bayes": "ST-NB",
        "self-svm": "ST-SMO",
        "setred": "SETRED",
        "apssc": "APSSC",
    },
    {
        (0.1, "test_accuracy"): {
            "appendicitis": (89.64, 80.25, 79.45, 79.15, 73.73, 67.73),
            "australian": (85.8, 81.93, 75.83, 80.02, 80.43, 83.77),
            "automobile": (54.25, 37.89, 34.67, 29.52, 43.88, 43.12),
            "banana": (80.89, 80.22, 58.57, 84.54, 86.38, 82.4),
            "breast": (78.34, 69.66, 72.42, 69.89, 68.35, 67.24),
            "chess": (77.16, 95.43, 80.1, 89.64, 81.04, 83.26),
            "cleveland": (67.03, 51.06, 53.39, 41.84, 52.94, 48.58),
            "contraceptive": (71.21, 47.33, 74.12, 79.88, 41.48, 42.29),
            "crx": (87.58, 86.0, 75.68, 82.26, 81.11, 84.63),
            "flare": (71.49, 71.57, 71.12, 51.24, 64.45, 52.35),
            "german": (73.3, 68.68, 67.81, 59.02, 66.6, 62.1),
            "glass": (61.13, 49.66, 40.94, 48.93, 54.02, 38.01),
            "haberman": (75.8, 70.21, 79.69, 61.88, 62.11, 58.43),
            "heart": (89.26, 72.33, 69.59, 76.26, 74.44, 77.78),
            "iris": (93.33, 81.48, 79.26, 94.18, 91.33, 94.67),
            "led7digit": (65.0, 60.74, 56.1, 56.81, 61.8, 69.4),
            "lymphography": (54.73, 62.32, 5.59, 54.22, 68.33, 65.52),
            "magic": (77.15, 72.17, 63.18, 73.94, 68.4, 63.79),
            "mammographic": (98.07, 79.39, 73.3, 77.1, 75.8, 80.22),
            "mushroom": (100.0, 99.55, 92.43, 99.39, 99.45, 97.55),
            "nursery": (87.95, 77.04, 76.88, 58.48, 77.01, 64.83),
            "pima": (81.25, 66.1, 69.0, 62.07, 65.65, 66.83),
            "saheart": (74.03, 63.82, 64.78, 62.27, 63.0, 65.59),
            "tae": (58.29, 38.97, 36.61, 40.76, 41.08, 40.29),
            "titanic": (83.69, 75.51, 71.06, 70.6, 64.02, 77.56),
        },
        (0.2, "test_accuracy"): {
            "appendicitis": (87.64, 80.74, 89.0, 72.25, 81.0, 84.82),
            "australian": (97.54, 82.52, 77.02, 81.27, 83.04, 86.38),
            "automobile": (58.63, 45.34, 40.23, 44.26, 49.51, 47.9),
            "banana": (83.3, 88.04, 59.47, 89.85, 86.91, 82.91),
            "breast": (77.3, 70.22, 71.97, 62.95, 67.88, 68.53),
            "chess": (76.13, 97.78, 83.26, 94.84, 84.89, 88.55),
            "cleveland": (67.69, 53.11, 52.18, 43.72, 52.57, 46.24),
            "contraceptive": (74.54, 47.39, 73.96, 84.06, 43.79, 43.92),
            "crx": (96.94, 85.51, 76.32, 84.57, 81.42, 86.28),
            "flare": (71.11, 72.83, 73.26, 58.65, 66.6, 57.12),
            "german": (70.2, 69.18, 68.54, 61.14, 66.2, 66.2),
            "glass": (67.32, 54.28, 42.72, 56.57, 59.35, 43.79),
            "haberman": (74.49, 70.96, 81.92, 65.43, 66.0, 59.08),
            "heart": (97.04, 73.44, 77.54, 77.85, 77.41, 78.89),
            "iris": (96.67, 88.43, 89.44, 91.94, 92.0, 93.33),
            "led7digit": (75.2, 67.94, 60.64, 62.72, 62.8, 74.0),
            "lymphography": (91.05, 70.65, 1.23, 66.02, 73.92, 65.69),
            "magic": (76.11, 73.04, 64.49, 74.21, 69.34, 64.3),
            "mammographic": (98.07, 82.43, 76.33, 78.87, 74.73, 80.46),
            "mushroom": (100.0, 99.83, 94.11, 99.77, 99.84, 97.87),
            "nursery": (88.76, 81.35, 80.93, 57.55, 78.27, 70.59),
            "pima": (81.76, 68.78, 72.94, 65.56, 63.69, 72.14),
            "saheart": (81.81, 67.16, 67.22, 60.39, 66.01, 64.5),
            "tae": (65.54, 36.82, 41.06, 38.74, 39.63, 43.58),
            "titanic": (86.82, 78.34, 67.32, 69.9, 64.07, 78.06),
        },
        (0.3, "test_accuracy"): {
            "appendicitis": (85.09, 83.38, 87.08, 76.27, 81.09, 82.91),
            "australian": (98.12, 83.82, 77.59, 81.56, 81.01, 85.94),
            "automobile": (64.17, 55.31, 46.15, 51.29, 55.15, 49.76),
            "banana": (87.83, 80.2, 60.15, 90.06, 82.34, 83.26),
            "breast": (77.25, 67.96, 71.74, 59.56, 64.95, 66.28),
            "chess": (96.37, 98.16, 81.75, 94.23, 86.48, 90.83),
            "cleveland": (68.33, 51.44, 51.5, 43.65, 55.66, 46.62),
            "contraceptive": (73.12, 48.95, 45.06, 47.89, 44.26, 45.42),
            "crx": (98.77, 84.82, 76.93, 84.7, 80.67, 86.31),
            "flare": (69.34, 72.89, 73.56, 63.79, 65.94, 60.5),
            "german": (70.0, 69.86, 70.79, 62.37, 69.6, 68.4),
            "glass": (73.85, 55.43, 43.09, 61.05, 59.33, 45.45),
            "haberman": (73.53, 70.32, 82.08, 66.75, 67.61, 60.14),
            "heart": (97.04, 74.44, 79.59, 77.08, 78.52, 81.11),
            "iris": (96.67, 90.63, 90.32, 93.89, 92.67, 92.0),
            "led7digit": (81.6, 67.94, 61.59, 67.59, 63.6, 72.0),
            "lymphography": (78.43, 73.37, 16.63, 78.77, 74.39, 74.38),
            "magic": (78.52, 73.9, 64.13, 74.53, 69.5, 64.5),
            "mammographic": (98.07, 83.26, 79.7, 79.45, 76.2, 80.33),
            "mushroom": (100.0, 99.9, 94.89, 99.9, 99.91, 98.39),
            "nursery": (87.69, 81.11, 80.15, 68.71, 79.57, 70.43),
            "pima": (78.52, 72.0, 72.78, 67.68, 66.94, 72.53),
            "saheart": (83.12, 65.63, 68.03, 60.31, 66.44, 64.72),
            "tae": (73.54, 42.13, 49.65, 44.73, 45.62, 48.33),
            "titanic": (86.14, 76.13, 68.35, 72.1, 64.07, 77.74),
        },
        (0.4, "test_accuracy"): {
            "appendicitis": (86.64, 80.18, 82.91, 71.55, 75.64, 82.0),
            "australian": (98.55, 85.07, 77.39, 83.77, 82.46, 86.52),
            "automobile": (63.58, 57.6, 50.09, 57.01, 60.89, 57.53),
            "banana": (85.15, 81.28, 60.06, 89.98, 86.49, 83.11),
            "breast": (76.26, 70.46, 73.32, 59.75, 66.32, 66.36),
            "chess": (100.0, 98.53, 85.73, 97.15, 87.95, 91.52),
            "cleveland": (68.67, 50.93, 52.34, 43.8, 55.86, 46.48),
            "contraceptive": (76.92, 50.85, 45.01, 48.68, 43.79, 45.08),
            "crx": (98.47, 84.65, 78.18, 82.82, 81.61, 86.64),
            "flare": (73.46, 72.8, 74.77, 59.85, 66.79, 62.47),
            "german": (70.1, 71.0, 71.3, 63.7, 67.9, 67.8),
            "glass": (69.57, 57.22, 43.1, 63.46, 64.87, 49.22),
            "haberman": (74.17, 71.86, 75.12, 67.31, 69.24, 63.39),
            "heart": (97.41, 76.67, 79.63, 79.63, 77.41, 83.7),
            "iris": (97.33, 90.0, 90.67, 91.33, 93.33, 92.0),
            "led7digit": (84.0, 68.4, 62.2, 68.2, 63.8, 72.6),
            "lymphography": (95.95, 77.25, 26.52, 79.25, 76.39, 72.24),
            "magic": (78.32, 74.16, 64.56, 76.28, 69.96, 64.81),
            "mammographic": (98.07, 84.52, 79.65, 79.17, 74.86, 79.75),
            "mushroom": (100.0, 100.0, 95.04, 99.91, 99.98, 98.56),
            "nursery": (91.51, 86.42, 83.64, 75.49, 81.41, 71.02),
            "pima": (75.12, 72.92, 72.55, 66.25, 69.8, 72.8),
            "saheart": (78.12, 66.66, 69.07, 57.98, 66.64, 67.56),
            "tae": (71.5, 42.37, 38.42, 43.71, 41.75, 44.42),
            "titanic": (86.37, 78.74, 77.33, 78.83, 64.07, 78.06),
        },
    },
    {
        0.1: ((19, 3, 3), (21, 4, 0), (19, 5, 1), (14, 10, 1), (16, 9, 0)),
        0.2: ((17, 5, 3), (20, 4, 1), (19, 2, 4), (18, 7, 0), (14, 9, 2)),
        0.3: ((16, 8, 1), (19, 5, 1), (18, 5, 2), (19, 6, 0), (21, 4, 0)),
        0.4: ((19, 5, 1), (22, 2, 1), (20, 3, 2), (17, 8, 0), (20, 5, 0)),
    },
)

TWO_PHASE_PUBLICATION = Publication(
    "“A Two-Phase Approach for Semi-Supervised Feature Selection”, Table 8",
    "It gives the best of ten runs. The table two-groups is generated after its synthetic one.",
    {"two-phase:paper": "Two-phase"},
    {
        (0.4, "transductive_accuracy"): {
            "iris": (94.4,),
            "wine": (78.5,),
            "pima": (76.6,),
            "liver": (52.1,),
            "wbc": (95.9,),
            "thyroid": (85.3,),
            "sonar": (68,),
            "ionosphere": (72.5,),
            "two-groups": (100,),
        },
        (0.5, "transductive_accuracy"): {
            "iris": (94.7,),
            "wine": (82.2,),
            "pima": (75.3,),
            "liver": (50.6,),
            "wbc": (95.9,),
            "thyroid": (76.6,),
            "sonar": (71.1,),
            "ionosphere": (67.4,),
            "two-groups": (100,),
        },
        (0.7, "transductive_accuracy"): {
            "iris": (97.8,),
            "wine": (86.8,),
            "pima": (76.5,),
            "liver": (58.3,),
            "wbc": (97.6,),
            "thyroid": (78.1,),
            "sonar": (75.8,),
            "ionosphere": (63.8,),
            "two-groups": (100,),
        },
    },
)

CLUSTER_LABEL_PUBLICATION = Publication(
    "Albalate, Suchindranath and Minker (2011), Table 1",
    "It gives test accuracies only as curves, so the figure is the accuracy of its unpruned "
    "clusters with all labels known, beside our test accuracy with the most labels. The table "
    "gaussians is generated after its mixture.",
    {UNPRUNED_CLUSTER_LABEL: "Clusters before pruning"},
    {
        (None, "test_accuracy"): {
            "iris": (89.34,),
            "wine": (91.02,),
            "wbc": (95.91,),
            "pima": (59.9,),
            "pendigits": (68.07,),
            "gaussians": (99.73,),
        }
    },
)

CUCKOO_PUBLICATION = Publication(
    "“Feature Selection based on Hybrid Binary Cuckoo Search and Rough Set Theory in "
    "Classification for Nominal Datasets” (2017), Tables 2 and 3",
    "It gives its search's best of five runs, and its classifiers and rival searches are Weka's.",
    {"cuckoo:paper": "FS-BCS", "genetic": "Genetic", "pso": "PSO", "all": "All"},
    {
        (1.0, "test_accuracy"): {
            "breast-w": (97.6, 98.5, 98.5, 93.9),
            "mushroom-full": (99.7, 98.8, 98.8, 100),
            "soybean": (91.7, 82.4, 82.9, 92.3),
            "dermatology": (95.4, 76.3, 77.2, 93.9),
            "chess": (97.3, 80.9, 81.2, 99.4),
        },
        (1.0, "bayes_accuracy"): {
            "breast-w": (98.1, 98.1, 98.1, 96.1),
            "mushroom-full": (98.1, 98.7, 98.8, 95.8),
            "soybean": (90.7, 85.3, 84.8, 92),
            "dermatology": (94.5, 86.3, 78.1, 97.2),
            "chess": (90.8, 78.6, 83.3, 87.8),
        },
        (1.0, "columns"): {
            "breast-w": (3, 9, 9, 9),
            "mushroom-full": (6, 6, 6, 22),
            "soybean": (14, 22, 23, 35),
            "dermatology": (11, 13, 11, 34),
            "chess": (17, 6, 6, 36),
        },
        (1.0, "iterations"): {
            "breast-w": (6, 20, 20, None),
            "mushroom-full": (6, 19, 14, None),
            "soybean": (3, 18, 10, None),
            "dermatology": (3, 20, 16, None),
            "chess": (3, 10, 6, None),
        },
    },
)
