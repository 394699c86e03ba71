"""The registry that maps each snapshot type to the function that builds its figures."""

from collections.abc import Callable
from typing import Any

from ssdesk.core.progress import Snapshot
from ssdesk.methods.ant_rules.diagnostics import ColonySnapshot
from ssdesk.methods.cluster_label.diagnostics import ClusterSnapshot
from ssdesk.methods.ensemble.diagnostics import AutoSnapshot
from ssdesk.methods.feature_selection.mrmr_ranking import MrmrSnapshot
from ssdesk.methods.feature_selection.search_diagnostics import CuckooSnapshot
from ssdesk.methods.two_phase.diagnostics import TwoPhaseSnapshot
from ssdesk.plots import ant_rules, cluster_label, selection, two_phase
from ssdesk.plots.ensemble import build_ensemble_figures
from ssdesk.plots.figure import Figure

_FIGURE_BUILDERS: dict[type[Snapshot], Callable[[Any], list[Figure]]] = {
    AutoSnapshot: build_ensemble_figures,
    ColonySnapshot: ant_rules.build_colony_figures,
    TwoPhaseSnapshot: two_phase.build_two_phase_figures,
    ClusterSnapshot: cluster_label.build_cluster_figures,
    CuckooSnapshot: selection.build_search_figures,
    MrmrSnapshot: selection.build_mrmr_figures,
}


def build_snapshot_figures(snapshot: Snapshot | None) -> list[Figure]:
    return [] if snapshot is None else _FIGURE_BUILDERS[type(snapshot)](snapshot)
