from tests.learning.synthetic_stores import fetch_rows, synthesize_tone, untrained_store, write_library  # noqa: F401
