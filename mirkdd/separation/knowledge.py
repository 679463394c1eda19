"""Load the knowledge for `separate` and `identify`: a store's matches, with its model or the caller's classifier."""

from pathlib import Path

from mirkdd.engine import Classifier
from mirkdd.store import Store, StoredKnowledge, load_knowledge
from mirkdd.upgrading import open_upgraded
lazy from mirkdd.learning import load_custom_knowledge


def resolve_knowledge(
    store: Store | str | Path | None, classifier: Classifier | None = None, *, read_only: bool = False
) -> StoredKnowledge:
    """Load a store's matches, with its default model or else with `classifier`.

    A store from an earlier engine is upgraded first; with `read_only`, a temporary copy of it is.
    """
    store = open_upgraded(store, read_only=read_only)
    return load_knowledge(store) if classifier is None else load_custom_knowledge(classifier, store)
