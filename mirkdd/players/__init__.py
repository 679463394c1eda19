"""Players and the names of their parts."""

lazy from mirkdd.players.limits import validate_note_density
lazy from mirkdd.players.lineup import Names, format_player, name_estimated_players, parse_lineup, split_names
lazy from mirkdd.players.part_assignment import assign_players
lazy from mirkdd.players.part_instruments import (
    PartDescription,
    find_title_instrument,
    get_program_sounds,
    identify_instrument,
    resolve_ranges,
)
lazy from mirkdd.players.part_names import (
    extract_part_name,
    find_instrument,
    find_qualifiers,
    get_part_key,
    match_instrument_name,
    parse_player_numbers,
    split_words,
)
lazy from mirkdd.players.part_ranges import check_ranges
lazy from mirkdd.players.score_parts import assign_parts, build_lineup, match_lineup_to_parts
lazy from mirkdd.players.selection import may_select_single_player, resolve_selection, validate_selection

__all__ = [
    "Names",
    "PartDescription",
    "assign_parts",
    "assign_players",
    "build_lineup",
    "check_ranges",
    "extract_part_name",
    "find_instrument",
    "find_qualifiers",
    "find_title_instrument",
    "format_player",
    "get_part_key",
    "get_program_sounds",
    "identify_instrument",
    "match_instrument_name",
    "match_lineup_to_parts",
    "may_select_single_player",
    "name_estimated_players",
    "parse_lineup",
    "parse_player_numbers",
    "resolve_ranges",
    "resolve_selection",
    "split_names",
    "split_words",
    "validate_note_density",
    "validate_selection",
]
