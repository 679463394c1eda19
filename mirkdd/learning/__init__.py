"""Training a store's classifier, and growing its training data from synthetic mixtures.

This module defines only the defaults, so that the command line can show them without importing NumPy.
"""

lazy from mirkdd.learning.custom_classifier import TrainingSet, load_custom_knowledge, training_set
lazy from mirkdd.learning.growth import Discovery, Growth, grow
lazy from mirkdd.learning.training import Training, rollback, train

DEFAULT_ROUND_COUNT = 3
DEFAULT_SCENES_PER_ROUND = 60

__all__ = [
    "DEFAULT_ROUND_COUNT",
    "DEFAULT_SCENES_PER_ROUND",
    "Discovery",
    "Growth",
    "Training",
    "TrainingSet",
    "grow",
    "load_custom_knowledge",
    "rollback",
    "train",
    "training_set",
]
