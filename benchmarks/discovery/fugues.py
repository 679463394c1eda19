"""The rank of a fugue's subject among the motifs of its separated recording."""

from pathlib import Path

import numpy as np

from mirkdd.discovery.motifs import discover_motifs

SUBJECT_NOTE_COUNTS = {2200: 11, 2207: 24, 2213: 20, 2215: 14, 2224: 14, 2231: 38, 2237: 12, 2247: 13, 2302: 13}
"""By MusicNet id, the number of notes in the subject, up to about the entry of the second voice. Model-labelled."""


def measure_fugues(store: Path, corpus: Path) -> None:
    """Print the rank of the first motif with an occurrence on the subject's opening statement.

    The occurrence must cover half of the statement, and lie to 40 % within it.
    """
    for recording, note_count in SUBJECT_NOTE_COUNTS.items():
        paths = [
            *corpus.glob(f"recordings/fugue-wtc{recording}/notes.csv"),
            *corpus.glob(f"training/**/wtc{recording}.csv"),
        ]
        onsets_s = np.sort(np.genfromtxt(paths[0], delimiter=",", names=True, usecols="onset_s")["onset_s"])
        start_s, end_s = onsets_s[0], onsets_s[note_count - 1]
        motifs = discover_motifs(store, where=f"path LIKE '%wtc{recording}%'")
        ranks, starts_s, ends_s = (motifs[name].to_numpy() for name in ("motif", "start_s", "end_s"))
        overlaps_s = np.minimum(ends_s, end_s) - np.maximum(starts_s, start_s)
        is_subject = overlaps_s >= np.maximum(0.5 * (end_s - start_s), 0.4 * (ends_s - starts_s))
        rank = min(ranks[is_subject], default=None)
        print(f"{recording}: rank {rank}, {np.sum(ranks == rank)} occurrences", flush=True)
