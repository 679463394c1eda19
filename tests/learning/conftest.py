from tests.learning.synthetic_stores import (  # noqa: F401
    fetch_rows,
    store,
    synthesize_tone,
    trained_store,
    untrained_store,
    write_library,
)
