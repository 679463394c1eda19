"""Validation of the `limit` parameter of the discovery functions."""

from mirkdd.errors import InputError


def validate_limit(limit: int | None) -> None:
    """Raise `InputError` unless `limit` is None or positive."""
    if limit is not None and limit < 1:
        raise InputError(f"limit (--limit) must be at least 1, got {limit}")
