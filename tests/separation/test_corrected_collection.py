"""A batch and its clips, after the user has worked with the results."""

import csv
import shutil

import mirkdd

OPTIONS = {"end_s": 1, "notes_only": True}


def test_batch_resumes_after_sound_of_run_was_removed(clip, tmp_path):
    recording, store = shutil.copy(clip, tmp_path), tmp_path / "store"
    mirkdd.separate_all([recording], tmp_path / "out", store=store, workers=1, **OPTIONS)
    mirkdd.remove(where="run_id = 1 AND step = 1", store=store)
    [outcome] = mirkdd.separate_all([recording], tmp_path / "out", store=store, workers=1, **OPTIONS)
    assert outcome.status == "done before"


def test_export_copies_negative_numbers_of_rows_and_escapes_formulas(clip, tmp_path):
    store, rows = tmp_path / "store", tmp_path / "hits.csv"
    mirkdd.separate(clip, store=store, **OPTIONS)
    rows.write_text("run_id,start_s,end_s,transposition,level_db,remark\n1,0,0.5,-5,-20.50,-1+1\n")
    mirkdd.export(tmp_path / "clips", store, as_="clips", rows=rows)
    [row] = csv.DictReader((tmp_path / "clips" / "clips.csv").read_text(encoding="utf-8").splitlines())
    assert (row["transposition"], row["level_db"], row["remark"]) == ("-5", "-20.50", "'-1+1")
