"""Label a whole table from a few labelled rows, and learn how far to trust the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssdesk.core.binning import Binning as Binning
    from ssdesk.core.binning import BinningPlan as BinningPlan
    from ssdesk.core.errors import UserError as UserError
    from ssdesk.core.progress import Cancelled as Cancelled
    from ssdesk.data.read import read_table as read_table
    from ssdesk.evaluation.active_labeller import ActiveLabeller as ActiveLabeller
    from ssdesk.evaluation.active_learning import suggest_rows as suggest_rows
    from ssdesk.methods.ant_rules.classifier import AntRuleClassifier as AntRuleClassifier
    from ssdesk.methods.cluster_label.classifier import (
        ClusterLabelClassifier as ClusterLabelClassifier,
    )
    from ssdesk.methods.discretizer import Discretizer as Discretizer
    from ssdesk.methods.ensemble.classifier import AutoClassifier as AutoClassifier
    from ssdesk.methods.feature_selection.cuckoo import CuckooSelector as CuckooSelector
    from ssdesk.methods.feature_selection.mrmr import MrmrSelector as MrmrSelector
    from ssdesk.methods.two_phase.classifier import TwoPhaseClassifier as TwoPhaseClassifier

__version__ = "0.1.0"

# Imported lazily, so that `ssdesk --help` and the start page load no scientific library.
_MODULE_NAMES = {
    "ActiveLabeller": "evaluation.active_labeller",
    "AntRuleClassifier": "methods.ant_rules.classifier",
    "AutoClassifier": "methods.ensemble.classifier",
    "Binning": "core.binning",
    "BinningPlan": "core.binning",
    "Cancelled": "core.progress",
    "ClusterLabelClassifier": "methods.cluster_label.classifier",
    "CuckooSelector": "methods.feature_selection.cuckoo",
    "Discretizer": "methods.discretizer",
    "MrmrSelector": "methods.feature_selection.mrmr",
    "TwoPhaseClassifier": "methods.two_phase.classifier",
    "UserError": "core.errors",
    "read_table": "data.read",
    "suggest_rows": "evaluation.active_learning",
}
__all__ = list(_MODULE_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module 'ssdesk' has no attribute {name!r}")
    return getattr(import_module(f"ssdesk.{_MODULE_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
