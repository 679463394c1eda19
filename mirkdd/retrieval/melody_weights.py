"""The weights of the features that score a melody's path. ``python -m training.melody.path_weights`` fits them.

Each table applies to one part of a path:

event
    The first event of each pitch.
merge
    Each repeated note of the melody that has no event of its own, by the last event of that pitch.
link, skip
    The link between consecutive pitches, and a link that omits pitches.
repeat, split
    A further event of a pitch that the melody repeats, and of one that it does not repeat.
omission
    Each omitted pitch.
path
    The whole path; applied after the search.
octave
    A link whose interval differs from the melody's by octaves.
"""

type Weights = dict[str, dict[str, float]]

TEXTURE: Weights = {
    "event": {
        "event": 1.65,
        "attack": 0.14,
        "length": -0.17,
        "brevity": -0.32,
        "vibrato": 0.27,
        "is_unassigned": 0.1,
        "softness": -0.41,
        "is_note": 0.37,
        "is_monophonic": -0.36,
        "chord_above": -0.19,
        "chord_below": -0.23,
        "octave_below": 0.09,
        "is_raised": -0.59,
        "is_lowered": -0.87,
        "detuning": -0.84,
    },
    "merge": {"event": -0.06, "vibrato": 0.1, "is_monophonic": 0.08, "length": 0.51},
    "link": {
        "long_rest": -1.79,
        "haste": -0.89,
        "between": -0.9,
        "line_between": -1.19,
        "is_line": 0.79,
        "level_change": -0.19,
    },
    "skip": {
        "short_rest": -0.19,
        "long_rest": -1.77,
        "overlap": -1.56,
        "haste": -2.98,
        "between": -1.39,
        "line_between": -1.42,
        "is_line": 1.14,
        "player_change": -0.79,
        "vibrato_change": -0.12,
    },
    "repeat": {
        "event": 1.82,
        "attack": 0.5,
        "short_rest": -1.07,
        "long_rest": -0.98,
        "haste": -2.5,
        "between": -2.71,
        "line_between": -1.61,
        "is_line": 0.54,
        "player_change": -0.21,
        "vibrato_change": -0.41,
    },
    "split": {
        "event": 0.27,
        "attack": -1.48,
        "short_rest": -1.72,
        "long_rest": -1.4,
        "between": -1.41,
        "line_between": -1.02,
        "is_line": 0.1,
    },
    "omission": {"pitch": -1.95, "is_semitone": 0.52, "is_leap": -0.87, "is_outer": -0.54},
    "path": {
        "irregularity": -0.21,
        "rhythm_error": -1.23,
        "vibrato_spread": -0.19,
        "octave_spread": -0.41,
        "haste": -0.24,
        "line_length": 0.13,
        "squared_irregularity": -0.15,
    },
    "octave": {"change": -1.0},
}
LEAD: Weights = {
    "event": {
        "event": 2.5,
        "probability": -0.05,
        "attack": 0.15,
        "expected_length": 0.27,
        "length": -0.22,
        "detuning": -0.53,
    },
    "merge": {"event": -1.13, "length": 0.27, "probability": 0.18},
    "link": {
        "short_rest": -0.56,
        "long_rest": 0.0,
        "overlap": -0.9,
        "haste": 0.0,
        "between": -0.13,
        "attacks_between": -1.71,
        "time_between": -0.19,
    },
    "skip": {
        "short_rest": -0.19,
        "long_rest": -0.64,
        "overlap": -1.12,
        "haste": -2.37,
        "between": -0.68,
        "attacks_between": -0.86,
        "time_between": -0.14,
        "link": -0.18,
    },
    "repeat": {
        "short_rest": 0.0,
        "long_rest": -0.27,
        "overlap": -0.5,
        "haste": -2.45,
        "between": -1.24,
        "attacks_between": -1.8,
        "time_between": -0.39,
        "event": 1.62,
        "attack": 1.66,
    },
    "split": {
        "short_rest": -0.17,
        "long_rest": 0.0,
        "overlap": -0.5,
        "haste": 0.0,
        "between": -0.46,
        "attacks_between": -0.71,
        "time_between": -0.35,
        "event": 0.31,
        "attack": -1.63,
    },
    "omission": {"pitch": -1.95, "is_semitone": -0.65, "is_leap": -1.42, "is_outer": -0.48},
    "path": {
        "irregularity": -0.39,
        "rhythm_error": -1.91,
        "octave_spread": -1.07,
        "haste": 0.0,
        "squared_irregularity": 0.0,
    },
    "octave": {"change": -1.62},
}
