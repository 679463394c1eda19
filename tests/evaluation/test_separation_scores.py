import json

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.evaluation.batch_scores import score_all
from mirkdd.evaluation.separation_scores import score_separation

HEADER = "onset_s,offset_s,midi,instrument\n"


def write_stems(directory, stems):
    directory.mkdir()
    for name, samples in stems.items():
        soundfile.write(directory / f"{name}.wav", samples, 8000, "FLOAT")
    return directory


def test_command_scores_separation_against_references(tmp_path, cli):
    a, b, c = 0.2 * np.sin(np.outer([300, 500, 700], np.arange(8000)) * 2 * np.pi / 8000)
    files = {
        "reference": {"1_Violin": a, "2_vln": c, "3_erhu": b, "mix": a + b + c},
        "out": {"violin": a + c + 0.1 * b, "erhu": 0.9 * b, "residual": 0 * a},
    }
    for directory, stems in files.items():
        write_stems(tmp_path / directory, stems)
    (tmp_path / "reference/notes.csv").write_text("onset_s;offset_s;midi;instrument\n0;1;D4;Violin\n0;1;B4;erhu\n")
    (tmp_path / "out/notes.csv").write_text("onset_s,offset_s,midi,instrument\n0,1,62,violin\n")
    references = "--notes", tmp_path / "reference/notes.csv", "--stems", tmp_path / "reference"
    [scores] = json.loads(cli("evaluate", tmp_path / "out", *references, "--format", "json").stdout)
    assert scores["inst_frame_f"] == pytest.approx(2 / 3)
    assert scores["si_sdr"] == pytest.approx((10 * np.log10(200) + 120) / 2, abs=0.1)
    assert scores["sum_err_db"] < -100

    soundfile.write(tmp_path / "reference/4_cello.wav", a, 16_000)
    assert "4_cello.wav (0.5 s, 16000 Hz" in cli("evaluate", tmp_path / "out", *references).stderr


@pytest.mark.parametrize(("start_s", "end_s"), [(1, 2), (1, None), (0, 2)])
@pytest.mark.parametrize("is_cropped", [False, True])
def test_score_separation_crops_references_to_range(tmp_path, start_s, end_s, is_cropped):
    first, second, cello = np.random.default_rng(0).uniform(-0.3, 0.3, (3, 3 * 8000))
    full_stems = {"violin_1": first, "violin_2": second, "cello": cello}
    cropped_stems = {name: samples[start_s * 8000 : end_s and end_s * 8000] for name, samples in full_stems.items()}
    output_directory, reference_directory = (
        write_stems(tmp_path / "out", cropped_stems),
        write_stems(tmp_path / "reference", cropped_stems if is_cropped else full_stems),
    )
    (output_directory / "separation.json").write_text(json.dumps({"start_s": start_s, "end_s": end_s}))
    (reference_directory / "notes.csv").write_text(HEADER + "0,3,48,cello\n0,1,72,flute\n1,2,67,violin\n2,3,74,oboe\n")
    rows = ["0,1,72,flute", "1,2,67,violin", "2,3,74,oboe"][start_s:end_s]
    (output_directory / "notes.csv").write_text(HEADER + "\n".join([f"{start_s},{end_s or 3},48,cello", *rows]))
    scores = score_separation(output_directory, notes=reference_directory / "notes.csv", stems=reference_directory)
    assert {scores[name] for name in scores if name.endswith("_f")} == {1}
    assert scores["si_sdr"] > 100


def test_score_separation_scores_range_of_real_recording(corpus, tmp_path):
    piece = corpus / "ensembles" / "bach10-04"
    mixture = sum(soundfile.read(path, 16 * 44_100)[0] for path in piece.glob("*.flac"))
    mirkdd.separate(mixture, rate=44_100, start_s=8, end_s=15, out=tmp_path / "out")
    scores = score_separation(tmp_path / "out", notes=piece / "notes.csv", stems=piece)
    assert scores["frame_f"] > 0.88 and scores["si_sdr_any"] > 5 and scores["sum_err_db"] < -60


def test_score_separation_handles_empty_estimate_and_rejects_invalid_range(tmp_path):
    (tmp_path / "notes.csv").write_text(HEADER)
    (tmp_path / "reference.csv").write_text(HEADER + "0,1,60,flute\n")
    assert set(score_separation(tmp_path, notes=tmp_path / "reference.csv").values()) == {0}
    for receipt, message in ('{"start_s": 5, "end_s": 9}', "no note in the separated range"), ("{", "no valid start_s"):
        (tmp_path / "separation.json").write_text(receipt)
        with pytest.raises(mirkdd.InputError, match=message):
            score_separation(tmp_path, notes=tmp_path / "reference.csv")


def write_note_files(root, files):
    for name, rows in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(HEADER + rows)
    return root


def test_score_all_returns_row_per_piece(tmp_path, cli):
    one_note, two_notes = "0,1,60,flute\n", "0,1,60,flute\n1,2,62,flute\n"
    estimated = {
        "a": two_notes,
        "set/no. 2": one_note,
        "c/mix": "",
        "c/1_flute": one_note,
        "bad": one_note,
        ".staging/x": one_note,
    }
    results = write_note_files(tmp_path / "results", {f"{piece}/notes.csv": rows for piece, rows in estimated.items()})
    reference_rows = {
        "a.csv": one_note,
        "set/no. 2.CSV": two_notes,
        "c/notes.csv": one_note,
        "c/beats.csv": "",
        "bad.csv": "x",
        "d.csv": one_note,
    }
    references = write_note_files(tmp_path / "references", reference_rows)

    scores = score_all(results, notes=references)
    assert [(row["piece"], row["onset_p"], row["onset_r"]) for row in scores.pieces.to_pylist()] == [
        ("a", 0.5, 1),
        ("c/mix", 0, 0),
        ("set/no. 2", 1, 0.5),
    ]
    assert scores.mean["offset_f"] == pytest.approx(4 / 9) and "mean" in scores._repr_html_()
    assert (list(scores.failed), scores.without_result) == (["bad", "c/1_flute"], ("d",))

    completed = cli("evaluate", results, "--notes", references)
    assert completed.returncode == 1 and completed.stdout.splitlines()[-1].split()[:2] == ["mean", "0.500"]
    assert "c/1_flute: no reference notes" in completed.stderr and "not in the mean: d" in completed.stderr
    assert len(json.loads(cli("evaluate", results, "--notes", references, "--format", "json").stdout)) == 3
    assert "is not a directory" in cli("evaluate", results, "--notes", references / "a.csv").stderr
    assert "no result in" in cli("evaluate", results, "--stems", references / "set").stderr


def test_score_all_scores_stems(tmp_path):
    a, b = 0.2 * np.sin(np.outer([300, 500], np.arange(8000)) * 2 * np.pi / 8000)
    results, references = write_note_files(tmp_path / "results", {"notes_only/notes.csv": ""}), tmp_path / "references"
    references.mkdir()
    write_stems(results / "notes_only/report_files", {"recording": a + b})
    write_note_files(write_stems(results / "duet", {"flute": a + 0.1 * b, "oboe": b + 0.1 * a}), {"notes.csv": ""})
    for piece in ("duet", "notes_only"):
        write_stems(references / piece, {"1_flute": a, "2_oboe": b})
    scores = score_all(results, stems=references)
    assert scores.mean["si_sdr"] == pytest.approx(20, abs=0.01) and "contains no stems" in scores.failed["notes_only"]
