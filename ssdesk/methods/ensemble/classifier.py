"""Auto as a scikit-learn classifier. The command line runs `Auto` without importing this."""

from dataclasses import dataclass

from ssdesk.methods.base import BaseLabeller
from ssdesk.methods.ensemble.auto import Auto


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(Auto, BaseLabeller):
    """A stacked ensemble, which weights its base learners by their out-of-fold predictions."""
