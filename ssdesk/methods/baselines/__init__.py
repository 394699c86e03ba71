"""Baseline classifiers for comparison studies. They have no plots and are never serialized."""

from ssdesk.methods.baselines.apssc import Apssc
from ssdesk.methods.baselines.base import Baseline
from ssdesk.methods.baselines.label_spreading import Spreading
from ssdesk.methods.baselines.self_training import SelfBayes, SelfSvm, SelfTree
from ssdesk.methods.baselines.setred import Setred
from ssdesk.methods.baselines.supervised import Forest, NearestNeighbour, Svm, Tree

BASELINES: dict[str, type[Baseline]] = {
    method.id: method
    for method in (
        *(SelfTree, SelfBayes, SelfSvm, Setred, Apssc, Spreading),
        *(Forest, Tree, Svm, NearestNeighbour),
    )
}
