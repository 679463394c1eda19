"""Knowledge discovery in a store: motifs, versions, timbre clusters, outliers and the comparison of performances."""

lazy from mirkdd.discovery.clusters import discover_clusters
lazy from mirkdd.discovery.comparison import compare
lazy from mirkdd.discovery.motifs import discover_motifs
lazy from mirkdd.discovery.outliers import discover_outliers
lazy from mirkdd.discovery.versions import discover_versions

DEFAULT_MOTIF_COUNT = 10
"""The default `limit` of `discover_motifs`."""
DEFAULT_OUTLIER_COUNT = 20
"""The default `limit` of `discover_outliers`."""

__all__ = [
    "DEFAULT_MOTIF_COUNT",
    "DEFAULT_OUTLIER_COUNT",
    "compare",
    "discover_clusters",
    "discover_motifs",
    "discover_outliers",
    "discover_versions",
]
