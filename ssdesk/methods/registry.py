"""The registry of labellers and feature selectors, in the order in which the GUI lists them."""

from ssdesk.methods.ant_rules.classifier import AntRuleClassifier
from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.cluster_label.classifier import ClusterLabelClassifier
from ssdesk.methods.ensemble.classifier import AutoClassifier
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.feature_selection.cuckoo import CuckooSelector
from ssdesk.methods.feature_selection.mrmr import MrmrSelector
from ssdesk.methods.two_phase.classifier import TwoPhaseClassifier

_LABELLERS: tuple[type[BaseLabeller], ...] = (
    AutoClassifier,
    AntRuleClassifier,
    TwoPhaseClassifier,
    ClusterLabelClassifier,
)
_SELECTORS: tuple[type[BaseSelector], ...] = (CuckooSelector, MrmrSelector)

LABELLERS = {method.id: method for method in _LABELLERS}
SELECTORS = {method.id: method for method in _SELECTORS}
