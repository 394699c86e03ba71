"""The advanced hyperparameters of `AntRuleClassifier`."""

from dataclasses import dataclass
from typing import Annotated

from ssdesk.methods.ant_rules.ant_system import MAX_TERM_COUNT
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.hyperparameters import BooleanSpec, ChoiceSpec, NumericSpec


@dataclass(kw_only=True, eq=False, repr=False)
class AntHyperparameters(BaseLabeller):
    max_terms: Annotated[
        int | None,
        NumericSpec(
            "Most conditions in a rule",
            1,
            MAX_TERM_COUNT,
            allows_auto=True,
            help="A range counts as two. Auto allows as many as there are columns.",
        ),
    ] = 5
    terms: Annotated[
        str,
        ChoiceSpec(
            "Conditions",
            {"thresholds": "Limits and sets", "bins": "One bin or one category"},
            help="A limit such as “at most 5” can span several bins, so fewer rules are needed.",
        ),
    ] = "thresholds"
    pseudo_labels: Annotated[
        str,
        ChoiceSpec(
            "Self-training labels",
            {"vote": "From a vote of all rules", "first-match": "From the surest rule"},
            help="How unlabelled rows get the provisional labels that later rounds learn from.",
        ),
    ] = "vote"
    rounds: Annotated[
        int,
        NumericSpec(
            "Self-training rounds",
            0,
            100,
            help="The unlabelled rows join in about this many batches. After each, the ants "
            "run again.",
            symbol="2|U| / μ",
        ),
    ] = 2
    ants: Annotated[
        int | None,
        NumericSpec(
            "Ants per class",
            1,
            500,
            allows_auto=True,
            help="Each ant builds one rule in every generation. Auto shares a fixed number "
            "among the classes.",
        ),
    ] = None
    generations: Annotated[
        int | None,
        NumericSpec(
            "Generations per round",
            1,
            100,
            allows_auto=True,
            help="Auto stops when the best rules no longer improve, or, with the paper's "
            "heuristic, when rules have reached their full length.",
            symbol="g",
        ),
    ] = None
    heuristic: Annotated[
        str,
        ChoiceSpec(
            "Heuristic",
            {"gain": "What a condition adds to the rule", "paper": "How often conditions coincide"},
            help="What draws an ant to a condition, apart from pheromone. The first choice keeps "
            "pheromone on columns, shared by all classes.",
            symbol="η",
        ),
    ] = "gain"
    alpha: Annotated[
        float,
        NumericSpec(
            "Pull of pheromone",
            0,
            10,
            decimals=2,
            help="How strongly ants follow the trails of earlier ants.",
            symbol="α",
        ),
    ] = 1.0
    beta: Annotated[
        float,
        NumericSpec(
            "Pull of the heuristic",
            0,
            10,
            decimals=2,
            help="How strongly ants prefer conditions that look good in the data.",
            symbol="β",
        ),
    ] = 3.0
    evaporation: Annotated[
        float,
        NumericSpec(
            "Evaporation",
            0,
            0.99,
            decimals=2,
            help="The share of pheromone that fades in each generation.",
            symbol="ρ",
        ),
    ] = 0.1
    memory: Annotated[
        bool,
        BooleanSpec(
            "Keep trails and rules between rounds",
            help="Trails then stay within bounds, so that ants go on exploring. Otherwise every "
            "round starts afresh.",
        ),
    ] = True
    min_support: Annotated[
        float,
        NumericSpec(
            "Least support",
            0,
            1,
            decimals=3,
            help="An ant's rule counts only if it covers this share of its class.",
            symbol="minSupport",
        ),
    ] = 0.0
    min_confidence: Annotated[
        float,
        NumericSpec(
            "Least confidence",
            0,
            1,
            decimals=3,
            help="An ant's rule counts only if it is right for this share of the rows it covers.",
            symbol="minConfidence",
        ),
    ] = 0.0
    min_coverage: Annotated[
        float | None,
        NumericSpec(
            "Stop at coverage",
            0,
            1,
            decimals=2,
            allows_auto=True,
            help="A class's ants stop once their rules cover this share of it. Auto never stops "
            "them early.",
            symbol="minCoverage",
        ),
    ] = None
    rare_classes: Annotated[
        str,
        ChoiceSpec(
            "Rare classes",
            {"keep": "Keep", "merge": "Merge into one", "drop": "Drop"},
            help="Merged classes take the name of the largest of them. Dropped ones are never "
            "predicted.",
        ),
    ] = "keep"
    rare_share: Annotated[
        float,
        NumericSpec(
            "Rare below",
            0,
            0.5,
            decimals=3,
            help="A class is rare when it has less than this share of the labels.",
        ),
    ] = 0.05
    max_rows: Annotated[
        int,
        NumericSpec(
            "Rows to learn from",
            100,
            20_000,
            help="Of a larger table, the ants see this many labelled rows and as many unlabelled "
            "ones. The rules then label all rows.",
        ),
    ] = 4000
