"""`upgrade`: converting a store to this release's networks and starter. docs/store.md describes it."""

lazy from mirkdd.upgrading.opening import open_upgraded
lazy from mirkdd.upgrading.refitting import refit_model
lazy from mirkdd.upgrading.upgrading import Upgraded, upgrade

__all__ = [
    "Upgraded",
    "open_upgraded",
    "refit_model",
    "upgrade",
]
