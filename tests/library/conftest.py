from tests.ingestion.conftest import ingest, samples, store, tone, write  # noqa: F401
