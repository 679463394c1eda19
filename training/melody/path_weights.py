"""Fit the weights of melody search, and print them for ``mirkdd/retrieval/melody_weights.py``.

    python -m training.melody.path_weights STORE PHRASES.csv [--lead]

PHRASES.csv has a row for each phrase that is played in STORE. Its columns are ``run_id``, ``midi`` (the pitches
as played), ``durations_s`` and ``starts_s`` (each time at which the phrase begins); lists are separated by spaces.
``python -m benchmarks.search.melodies`` writes such a file. With ``--lead``, the weights of the lead line are fitted,
and STORE must have been indexed by a lead network that was not trained on its recordings.

Each round searches for some of the phrases, pools the features of the right and of the wrong paths, and minimizes a
ranking loss over the pool. The search then uses the new weights, starting from the present ones.
"""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from mirkdd.retrieval.events import add_alternative_pitches, concatenate_events, select_layer
from mirkdd.retrieval.melody import Melody
from mirkdd.retrieval.melody_matching import (
    MelodyMatcher,
    Paths,
    compute_omission_features,
    compute_path_features,
    compute_repeat_features,
)
from mirkdd.retrieval.voice_leading import EventGraph, Features, LeadLine, Texture
from mirkdd.store import open_store
from mirkdd.store.search_index import load_arrays, select_runs

PENALTY_SUFFIXES = ("_rest", "overlap", "haste", "between", "_change", "brevity", "softness", "irregularity", "_spread")
"""The features whose weights may not be positive, since the search would then seek out implausible paths."""
RUN_SPACING_S = 1e5

type Pool = dict[int, tuple[np.ndarray, np.ndarray]]
"""By phrase, the features of the right paths and of the wrong ones."""


@dataclass(frozen=True)
class Phrase:
    melody: Melody
    run_id: int
    starts_s: np.ndarray
    duration_s: float


def read_phrases(path: Path) -> list[Phrase]:
    """Read the phrases. Every fifth keeps its rhythm, like a query from a MIDI file."""
    phrases = []
    for index, row in enumerate(csv.DictReader(path.read_text(encoding="utf-8").splitlines())):
        midi, durations_s, starts_s = (
            np.array(row[name].split(), float) for name in ("midi", "durations_s", "starts_s")
        )
        melody = Melody.from_notes(midi.astype(int), None if index % 5 else durations_s)
        phrases.append(Phrase(melody, int(row["run_id"]), starts_s, durations_s.sum()))
    return phrases


def load_graph(store: Path, graph_type: type[EventGraph]) -> EventGraph:
    """Lay all runs of a store on one time axis, at multiples of `RUN_SPACING_S` by id."""
    with open_store(store).read() as con:
        runs = select_runs(con, None)
        parts = [select_layer(events, is_lead=graph_type.is_lead) for events in load_arrays(con, "events", runs)]
    events, origin = add_alternative_pitches(concatenate_events(parts))
    run_id = np.repeat([run.id for run in runs], [len(part) for part in parts])[origin]
    return graph_type(events, events["onset_s"] + RUN_SPACING_S * run_id)


def list_keys(graph: EventGraph) -> list[tuple[str, str]]:
    """Return the table and the name of each weight."""
    return [(table, name) for table, weights in graph.weights.items() for name in weights]


def sum_features(matcher: MelodyMatcher, melody: Melody, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the features of paths, shape (paths, weights), in the order of `list_keys`."""
    graph, sums = matcher.graph, {key: np.zeros(len(first)) for key in list_keys(matcher.graph)}

    def add(table: str, features: Features, path: np.ndarray, factor: np.ndarray | float = 1.0) -> None:
        for name in graph.weights[table]:
            sums[table, name] += np.bincount(path, features[name] * factor, len(first))

    path, pitch = np.nonzero(first >= 0)
    starts, ends = first[path, pitch], last[path, pitch]
    is_link = np.diff(path) == 0
    earlier, later, step = ends[:-1][is_link], starts[1:][is_link], np.diff(pitch)[is_link]
    for table, factor in (("link", step == 1), ("skip", step > 1)):
        add(table, graph.compute_link_features(earlier, later), path[1:][is_link], factor)
    changes_octave = graph.midi[later] - graph.midi[earlier] != np.diff(melody.midi[pitch])[is_link]

    next_repeat, event, missing_count = np.zeros(len(graph), int), starts.copy(), melody.counts[pitch] - 1
    next_repeat[matcher.repeats[0]] = matcher.repeats[1]
    while (continues := event != ends).any():
        features = compute_repeat_features(graph, event[continues], next_repeat[event[continues]])
        add("repeat", features, path[continues], missing_count[continues] > 0)
        add("split", features, path[continues], missing_count[continues] <= 0)
        event[continues], missing_count = next_repeat[event[continues]], missing_count - continues

    features = graph.compute_event_features()
    add("event", {name: values[starts] for name, values in features.items()}, path)
    add("merge", {name: values[ends] for name, values in features.items()}, path, missing_count.clip(0))
    omitting, omitted = np.nonzero(first < 0)
    add("omission", {name: values[omitted] for name, values in compute_omission_features(melody).items()}, omitting)
    add("path", compute_path_features(graph, melody, first), np.arange(len(first)))
    add("octave", {"change": changes_octave}, path[1:][is_link])
    return np.column_stack(list(sums.values()))


def label_paths(graph: EventGraph, phrase: Phrase, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the paths that are the phrase, and of distinct paths in other runs."""
    onset_s = graph.onset_s[np.where(paths.first >= 0, paths.first, len(graph) - 1).min(axis=1)]
    is_near = (np.abs(onset_s[:, None] - RUN_SPACING_S * phrase.run_id - phrase.starts_s) < 1.5).any(axis=1)
    is_in_key = ((graph.midi[paths.first] == phrase.melody.midi) & (paths.first >= 0)).mean(axis=1) > 0.5
    distinct = np.sort(np.unique(onset_s // 2, return_index=True)[1])
    return np.flatnonzero(is_near & is_in_key)[:6], distinct[onset_s[distinct] // RUN_SPACING_S != phrase.run_id][:40]


def extend_pool(pool: Pool, graph: EventGraph, phrases: dict[int, Phrase]) -> float:
    """Search for the phrases with the present weights, and return the fraction whose best path is in the right run."""
    matcher, right_count = MelodyMatcher(graph), 0
    for index, phrase in phrases.items():
        paths = right_paths = matcher.find_paths(phrase.melody, 300)
        right, wrong = label_paths(graph, phrase, paths)
        right_count += 0 not in wrong
        if not len(right):
            ends_s = RUN_SPACING_S * phrase.run_id + phrase.starts_s + phrase.duration_s
            right_paths = matcher.find_paths(phrase.melody, 60, (np.abs(graph.onset_s[:, None] - ends_s) < 3).any(1))
            right, _ = label_paths(graph, phrase, right_paths)
        if len(right) and len(wrong):
            first = np.concatenate([right_paths.first[right], paths.first[wrong]])
            last = np.concatenate([right_paths.last[right], paths.last[wrong]])
            new = np.split(sum_features(matcher, phrase.melody, first, last), [len(right)])
            merged = [np.unique(np.concatenate(pair), axis=0) for pair in zip(pool.get(index, new), new, strict=True)]
            pool[index] = merged[0], merged[1]
    return right_count / len(phrases)


def minimize_ranking_loss(pool: Pool, keys: list[tuple[str, str]], prior: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the weights that best rank each phrase's best right path over its wrong ones. Outliers count less."""
    group = np.repeat(np.arange(len(pool)), [len(wrong) for _, wrong in pool.values()])
    differences = np.concatenate([wrong - right[(right @ vector).argmax()] for right, wrong in pool.values()])

    def compute_loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp((differences @ vector).clip(max=60))
        total = 1 + np.bincount(group, odds)
        damping = 1 + np.log(total) / 6
        loss = 6 * np.log(damping).sum() + 1.5 * np.square(vector - prior).sum()
        return loss, differences.T @ (odds / (total * damping)[group]) + 3 * (vector - prior)

    bounds = [
        (None, -1 if table == "octave" else 0 if name.endswith(PENALTY_SUFFIXES) else None) for table, name in keys
    ]
    return minimize(compute_loss, vector, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxiter": 80}).x


def fit_weights(graph: EventGraph, phrases: list[Phrase], round_count: int) -> None:
    """Update the weights of the class of `graph` in place."""
    keys = list_keys(graph)
    prior = vector = np.array([graph.weights[table][name] for table, name in keys])
    pool: Pool = {}
    for round_index in range(round_count):
        accuracy = extend_pool(pool, graph, dict(list(enumerate(phrases))[round_index % 3 :: 3]))
        print(f"# round {round_index + 1}: right run first for {accuracy:.3f}", flush=True)
        for _ in range(3):
            vector = minimize_ranking_loss(pool, keys, prior, vector)
        for (table, name), value in zip(keys, vector, strict=True):
            graph.weights[table][name] = round(float(value), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store", type=Path)
    parser.add_argument("phrases", type=Path)
    parser.add_argument("--lead", action="store_true", help="fit LEAD instead of TEXTURE")
    parser.add_argument("--rounds", type=int, default=6, help="each searches for a third of the phrases")
    args = parser.parse_args()
    graph = load_graph(args.store, LeadLine if args.lead else Texture)
    fit_weights(graph, read_phrases(args.phrases), args.rounds)
    print(graph.weights)


if __name__ == "__main__":
    main()
