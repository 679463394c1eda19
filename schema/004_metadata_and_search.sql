-- Format 4: the metadata of recordings, the rank of a run's labels, the state that purge needs, and the search index.

ALTER TABLE runs ADD COLUMN extra MAP(VARCHAR, VARCHAR);
COMMENT ON COLUMN runs.extra IS 'Metadata of the recording, as text under lower snake case keys: extra[''performer'']; the same in all its runs';

ALTER TABLE runs ADD COLUMN from_score BOOLEAN;
COMMENT ON COLUMN runs.from_score IS 'Whether its notes come from aligning a score; NULL in a run of release 0.2.0 or earlier';

ALTER TABLE models ADD COLUMN is_stale BOOLEAN;
COMMENT ON COLUMN models.is_stale IS 'True if it was fitted to rows whose removal or correction can no longer be undone; purge deletes it';

ALTER TABLE store ADD COLUMN purged_starter_model VARCHAR;
COMMENT ON COLUMN store.purged_starter_model IS 'File name of the starter''s model if purge deleted it, so that upgrade does not add it again';

-- A run that was stored in an earlier format has no row here until `upgrade` adds one from its notes.
CREATE TABLE search_index (
    run_id BIGINT NOT NULL,
    version INTEGER NOT NULL,
    events BLOB NOT NULL,
    shingles BLOB NOT NULL,
    ngrams BLOB NOT NULL
);
COMMENT ON TABLE search_index IS 'One row for each indexed run; docs/search.md describes the arrays';
COMMENT ON COLUMN search_index.run_id IS 'The run';
COMMENT ON COLUMN search_index.version IS 'Version of the definitions of the arrays; a row with another version is ignored';
COMMENT ON COLUMN search_index.events IS 'The notes and other pitched events, against which queries are matched';
COMMENT ON COLUMN search_index.shingles IS 'Key-normalized embeddings of short windows, which shortlist passages for audio queries';
COMMENT ON COLUMN search_index.ngrams IS 'Interval n-grams of each voice, which shortlist passages for melody queries';

-- These replace the comments of earlier formats, whose files never change.
COMMENT ON COLUMN runs.unexplained IS 'Fraction of the energy that no note explains, which is in residual.wav [0 to 1]';
COMMENT ON COLUMN sounds.origin IS 'starter (built in), recorded (ingested) or residual (a residual object: anything that a separation produced; see kind)';
COMMENT ON COLUMN saved.source IS 'The table that the rows are from, or else the kind of change: see mirkdd/store/undoing.py';
COMMENT ON COLUMN models.part IS 'Its file name in the models directory';
COMMENT ON COLUMN notes.confidence IS 'Probability of instrument, conditional on the player''s other notes [0 to 1]';
COMMENT ON COLUMN notes.early_s IS 'How long before its metrical position it starts; negative if it is late [s]';
COMMENT ON COLUMN notes.instrument IS 'The instrument, which is a prediction unless the mode of the run is notes';
COMMENT ON COLUMN notes.player IS 'Index of its player: players.player';
COMMENT ON COLUMN notes.step IS 'The step of that run that extracted the note, from 1';
COMMENT ON COLUMN players.instrument IS 'The instrument, which is a prediction in a blind run';
COMMENT ON COLUMN players.part IS 'Name of the player''s part in the provided notes, such as Violin II; NULL if there is none';
COMMENT ON COLUMN runs.duration_s IS 'Length of the separated time range [s]';
COMMENT ON COLUMN runs.mode IS 'blind, named (instruments provided), notes (notes provided) or grow';
COMMENT ON COLUMN runs.start_s IS 'Start of the separated time range in the recording [s]';
COMMENT ON COLUMN sounds.decay_fraction IS 'Fraction of the length in the decay state [0 to 1]';
COMMENT ON COLUMN sounds.even_share IS 'Fraction of the harmonic power in even harmonics [0 to 1]';
COMMENT ON COLUMN sounds.harmonic_ratio IS 'HarmonicRatio: periodic fraction of the power, over the note [0 to 1]';
COMMENT ON COLUMN sounds.instrument IS 'The known instrument, never a prediction unless it was accepted; NULL if unlabelled';
COMMENT ON COLUMN sounds.label_source IS 'Source of instrument: name, option, manifest, user, notes, prediction (accepted by the user), or source (inherited from source_id)';
COMMENT ON COLUMN sounds.odd_share IS 'Fraction of the harmonic power in odd harmonics from 3 up [0 to 1]';
COMMENT ON COLUMN sounds.peak_fraction IS 'Position of the loudest moment within the length [0 to 1]';
COMMENT ON COLUMN sounds.predicted_instrument IS 'The classifier''s prediction, or unknown; it never counts as a known label';
COMMENT ON COLUMN sounds.steady_fraction IS 'Fraction of the length in the quasi-steady state [0 to 1]';
COMMENT ON COLUMN sounds.step IS 'For a separated note, the step that extracted it; NULL for a remainder, and in grow';
COMMENT ON COLUMN sounds.temporal_centroid_fraction IS 'Position of the temporal centroid within the length [0 to 1]';
COMMENT ON COLUMN sounds.transient_fraction IS 'Fraction of the length in the transient state [0 to 1]';
COMMENT ON COLUMN sounds.tristimulus_1 IS 'Fraction of the harmonic power in the fundamental [0 to 1]';
COMMENT ON COLUMN sounds.tristimulus_2 IS 'Fraction of the harmonic power in harmonics 2 to 4 [0 to 1]';
COMMENT ON COLUMN sounds.tristimulus_3 IS 'Fraction of the harmonic power in harmonics 5 and up [0 to 1]';
COMMENT ON COLUMN steps.classified_as IS 'The classifier''s prediction in that round, before players were assigned; NULL in a run of release 0.1.0';
COMMENT ON COLUMN steps.exact IS 'Whether the recording contains the sound stem_match_id itself, so that its waveform was subtracted';
COMMENT ON COLUMN steps.match_id IS 'The stored sound that was retrieved for classified_as; NULL if there was none or it has been removed';
COMMENT ON COLUMN steps.probabilities IS 'The classifier''s output for this note alone: probabilities[''oboe''] [0 to 1]';
COMMENT ON COLUMN steps.round IS 'Round of the loop, from 1; each round takes the dominant note at every time';
COMMENT ON COLUMN steps.stem_match_id IS 'The stored sound, retrieved after players were assigned, from which the note''s stem was made; NULL like match_id';
COMMENT ON COLUMN steps.subtracted IS 'Whether its template was then subtracted; that of a note of low presence is not';
