-- The views that queries use. They are created in memory on connecting and never saved, so a store can be moved.
-- `idx` is the index; parts.sounds and parts.examples are the committed Parquet files.
-- A column takes its comment from the table of the same name, unless it has one here.

-- A GROUP BY shows DuckDB that ids are unique, so it skips the joins when a query does not use the path.
-- The slices copy the vectors. Without them, list_distance rejects every vector that was read in a batch with a NULL.
CREATE VIEW sounds AS
SELECT s.id, coalesce(f.path, r.path) AS path, s.* EXCLUDE (id) REPLACE (s.timbre[:] AS timbre, s.shape[:] AS shape),
    CASE WHEN s.origin <> 'residual' THEN if(s.midi IS NULL, 'unpitched', 'note')
        WHEN s.source_id IS NOT NULL THEN 'practice_note' WHEN s.step IS NOT NULL THEN 'separated_note'
        ELSE 'remainder' END AS kind
FROM parts.sounds s
LEFT JOIN (SELECT id, any_value(path) AS path FROM idx.files GROUP BY id) f ON f.id = s.file_id
LEFT JOIN (SELECT id, any_value(path) AS path FROM idx.runs GROUP BY id) r ON r.id = s.run_id;
COMMENT ON COLUMN sounds.path IS 'The file that it was cut from, or the recording that it was separated from';
COMMENT ON COLUMN sounds.kind IS
    'note or unpitched (cut from a file), separated_note (extracted by separate), remainder (what no note of a run explains) or practice_note (extracted by grow)';

CREATE VIEW examples AS FROM parts.examples;

CREATE VIEW files AS SELECT * EXCLUDE (path_key, content_hash_key) FROM idx.files;

-- For each run, the time ranges of its recording for which another run is preferred: provided notes first, then a
-- score, then the newest. store/label_conflicts.py ranks labels in the same order.
CREATE VIEW parts.preferred AS
SELECT r.id AS run_id, p.start_s, p.start_s + coalesce(p.duration_s, 'inf') AS end_s
FROM idx.runs r JOIN idx.runs p ON p.content_hash = r.content_hash
    AND (p.mode = 'notes', p.mode = 'notes' AND p.from_score IS NOT TRUE, p.id)
    > (r.mode = 'notes', r.mode = 'notes' AND r.from_score IS NOT TRUE, r.id);

CREATE VIEW runs AS
SELECT *, NOT EXISTS (
    FROM parts.preferred p WHERE p.run_id = r.id
    AND p.start_s <= r.start_s AND p.end_s + 0.001 >= r.start_s + coalesce(r.duration_s, 'inf')) AS is_latest,
    key AS input_hash
FROM idx.runs r;
COMMENT ON COLUMN runs.input_hash IS
    'The run hash: SHA-256 of the recording, options, model and engine, so that repeating a run adds nothing; NULL once any of its sounds is removed';
COMMENT ON COLUMN runs.key IS 'The run hash, equal to input_hash; the musical key is bars.key';
COMMENT ON COLUMN runs.is_latest IS
    'Whether no run that is preferred covers its whole time range; provided notes are preferred, then a score, then the newest';

CREATE VIEW players AS FROM idx.players;

CREATE VIEW notes AS
SELECT n.run_id, r.path, n.* EXCLUDE (run_id), y.name AS player_name, y.part, NOT EXISTS (
    FROM parts.preferred p WHERE p.run_id = n.run_id AND n.onset_s < p.end_s AND p.start_s < n.offset_s) AS is_current
FROM idx.notes n JOIN idx.runs r ON r.id = n.run_id
LEFT JOIN idx.players y ON y.run_id = n.run_id AND y.player = n.player;
COMMENT ON COLUMN notes.path IS 'The recording';
COMMENT ON COLUMN notes.player_name IS 'Name of its player: players.name';
COMMENT ON COLUMN notes.part IS 'The part of that player, where the provided notes name one';
COMMENT ON COLUMN notes.is_current IS 'Whether no run that is preferred, as in runs.is_latest, overlaps the note';

CREATE VIEW bars AS SELECT b.run_id, r.path, b.* EXCLUDE (run_id) FROM idx.bars b JOIN idx.runs r ON r.id = b.run_id;
COMMENT ON COLUMN bars.path IS 'The recording';

CREATE VIEW beats AS SELECT b.run_id, r.path, b.* EXCLUDE (run_id) FROM idx.beats b JOIN idx.runs r ON r.id = b.run_id;
COMMENT ON COLUMN beats.path IS 'The recording';

CREATE VIEW contours AS
SELECT run_id, step, unnest(time_s) AS time_s, unnest(f0_hz) AS f0_hz, unnest(cents) AS cents, unnest(level_db) AS level_db
FROM idx.contours;

CREATE VIEW steps AS FROM idx.steps;

CREATE VIEW models AS
SELECT m.id, m.id IS NOT DISTINCT FROM s.default_model_id AS is_default, m.* EXCLUDE (id)
FROM idx.models m, idx.store s;
COMMENT ON COLUMN models.is_default IS 'Whether separate and identify use it';

CREATE VIEW columns AS
SELECT
    v.table_name AS view_name,
    v.column_name,
    v.data_type,
    nullif(regexp_extract(coalesce(v.comment, t.comment), ' \[([^\]]+)\]$', 1), '') AS unit,
    regexp_replace(coalesce(v.comment, t.comment), ' \[[^\]]+\]$', '') AS comment
FROM duckdb_columns() v
LEFT JOIN duckdb_columns() t
    ON t.database_name = 'idx' AND t.table_name = v.table_name AND t.column_name = v.column_name
WHERE v.database_name = 'memory' AND v.schema_name = 'main' AND v.table_name <> 'columns'
ORDER BY v.table_name, v.column_index;
