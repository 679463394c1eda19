"""The instrument table, and the resolution of instrument names against it."""

lazy from mirkdd.instruments.definitions import (
    RESIDUAL,
    SECTION_FAMILIES,
    UNKNOWN,
    Instrument,
    get_instrument,
    load_aliases,
    load_table,
)
lazy from mirkdd.instruments.names import (
    MAX_NAME_LENGTH,
    NEW_PREFIX_PATTERN,
    canonicalize_name,
    find_alias,
    resolve_known_name,
    strip_accents,
    validate_label,
)

__all__ = [
    "MAX_NAME_LENGTH",
    "NEW_PREFIX_PATTERN",
    "RESIDUAL",
    "SECTION_FAMILIES",
    "UNKNOWN",
    "Instrument",
    "canonicalize_name",
    "find_alias",
    "get_instrument",
    "load_aliases",
    "load_table",
    "resolve_known_name",
    "strip_accents",
    "validate_label",
]
