"""What the colony requires of an ant system: rule construction and the pheromone update."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.methods.ant_rules.pheromone import Pheromone
from ssdesk.methods.ant_rules.training_set import RuleSet, TrainingSet

MAX_TERM_COUNT = 40


@dataclass(frozen=True)
class ColonyHyperparameters:
    """Copied by name from the hyperparameters of `AntRuleClassifier`."""

    ants: int | None
    generations: int | None
    max_terms: int | None
    heuristic: str
    alpha: float
    beta: float
    evaporation: float
    min_support: float
    min_confidence: float
    min_coverage: float | None
    memory: bool


class ScoredPaths(NamedTuple):
    paths: Ints
    labels: Ints
    scores: Floats  # Higher is better. They are comparable within one round.


class AntSystem(Protocol):
    """An ant samples each term in proportion to tau^alpha * eta^beta: pheromone and heuristic."""

    @property
    def pheromone(self) -> Pheromone: ...

    def start_round(self, training_set: TrainingSet, is_excluded: Bools) -> int:
        """Return the default maximum generation count. `is_excluded` is (classes, terms)."""

    def construct_paths(self, labels: Ints, reporter: ProgressReporter) -> Ints:
        """One generation: a path for each of `labels`, which is empty at a dead end."""

    def update_pheromone(self, rules: RuleSet) -> ScoredPaths:
        """Evaporate and deposit. Return the paths of `rules` as they were evaluated."""

    def has_converged(self) -> bool:
        """Whether more generations in this round are unlikely to find better rules."""

    def get_elite_paths(self) -> list[Ints]:
        """Per training set so far, the paths that must survive any subsampling of the rules."""
