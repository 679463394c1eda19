"""Record a separation in a store."""

from mirkdd.separation.job import Job
from mirkdd.store import open_store
lazy from mirkdd.separation.pipeline import StagedSeparation
lazy from mirkdd.store import Run, add_run


def insert_run(job: Job, staged: StagedSeparation) -> int:
    """Record `staged` in the store of `job` in one transaction, and return the run's id."""
    store, separation, source = open_store(job.store), staged.separation, staged.source
    # A score's notes are stored as provided notes, unless all their instruments are predictions.
    has_known_instrument = any(player.confidence == 1 for player in separation.lineup)
    run = Run(
        job.mode if job.mode != "score" else "notes" if has_known_instrument else "blind",
        path=bytes(source.path).decode(errors="replace") if source.path else None,
        content_hash=source.sha256,
        start_s=separation.start_s,
        duration_s=separation.duration_s,
        tuning_hz=separation.tuning_hz,
        unexplained=separation.unexplained,
        model_id=job.knowledge.model_id,
        key=job.build_receipt(source.sha256)["key"],
        from_score=job.mode == "score",
    )
    return add_run(
        store,
        run,
        lineup=separation.lineup,
        notes=separation.notes,
        residuals=staged.residual_objects,
        rhythm=separation.rhythm,
        bar_positions=separation.places,
        expression=separation.expression,
        contours=separation.contours,
        extra=job.metadata,
        file_tags=staged.file_tags,
        search_index=staged.search_index,
    )
