import shutil
import subprocess
import sys

import numpy as np
import pytest

import mirkdd
from mirkdd import InputError, StoreError, engine
from mirkdd.store import open_store, transaction
from mirkdd.store.knowledge import load_knowledge
from mirkdd.upgrading import upgrading
from mirkdd.upgrading.mapping import VectorConverter, fit_map

USER_DATA_QUERIES = (
    "SELECT * EXCLUDE (timbre, shape) FROM sounds WHERE origin <> 'starter'",
    "SELECT id, path, instrument FROM sounds WHERE label_source = 'user'",
    "SELECT * EXCLUDE (timbre) FROM examples WHERE source_id IN (SELECT id FROM sounds WHERE origin = 'recorded')",
    "FROM files WHERE origin = 'recorded'",
    *(f"FROM {view}" for view in ("runs", "players", "notes", "steps")),
)


def read_user_rows(store):
    return [sorted(map(repr, store.fetch_rows(sql))) for sql in USER_DATA_QUERIES]


def read_timbres(store, where):
    return np.array([timbre for (timbre,) in store.fetch_rows(f"SELECT timbre FROM sounds WHERE {where} ORDER BY id")])


def identify_instrument(store, name):
    result = mirkdd.identify(store.root.parent / "audio" / "unheard" / f"{name}.flac", store=store.root)
    return result.instrument


def test_format_2_store_is_read_without_changes(format_2_store):
    index = (format_2_store.root / "index.duckdb").read_bytes()
    assert all(read_user_rows(format_2_store))
    assert format_2_store.fetch_rows("SELECT list(name ORDER BY player) FROM players GROUP BY run_id ORDER BY run_id")[
        0
    ] == (["shawm", "zither_1", "zither_2"],)
    assert format_2_store.fetch_rows("SELECT DISTINCT match_id = stem_match_id FROM steps") == [(True,)]
    assert (format_2_store.root / "index.duckdb").read_bytes() == index


def test_format_2_store_survives_kill_and_works_with_built_in_engine(format_2_store):
    before, index = read_user_rows(format_2_store), (format_2_store.root / "index.duckdb").read_bytes()
    shutil.rmtree(format_2_store.root.parent / "audio" / "zither")
    exit_callback = "lambda stage, done, total: stage == 'fitting' and os._exit(9)"
    code = f"import os, sys, mirkdd; mirkdd.upgrade(sys.argv[1], workers=1, progress={exit_callback})"
    assert subprocess.run([sys.executable, "-c", code, format_2_store.root], check=False).returncode == 9
    assert (format_2_store.root / "index.duckdb").read_bytes() == index
    assert read_user_rows(format_2_store) == before
    assert mirkdd.check(format_2_store).leftovers
    mirkdd.upgrade(format_2_store, workers=1)
    assert read_user_rows(format_2_store) == before
    report = mirkdd.check(format_2_store)
    assert (report.problems, report.leftovers, report.strays) == ((), (), ())
    assert [identify_instrument(format_2_store, name) for name in ("shawm", "zither")] == ["shawm", "zither"]


def test_upgrade_preserves_all_user_data(format_2_store, install_next_release, cli, tmp_path):
    before, [(old_model,)] = (
        read_user_rows(format_2_store),
        format_2_store.fetch_rows("SELECT id FROM models WHERE is_default"),
    )
    starter_ids = set(format_2_store.fetch_rows("SELECT id, path FROM sounds WHERE origin = 'starter'"))
    moved_directory = (tmp_path / "audio" / "zither").rename(tmp_path / "unplugged")
    install_next_release()
    report = cli("check", "--store", format_2_store.root)
    assert (report.returncode, "run `mirkdd upgrade" in report.stderr) == (1, True)

    summary = cli("upgrade", "--store", format_2_store.root).stdout
    assert "measured 14 sounds again" in summary  # ten files, and the four provided notes
    assert "indexed 2 runs for search" in summary
    assert "vectors of 8 sounds are estimates" in summary
    assert read_user_rows(format_2_store) == before
    assert mirkdd.check(format_2_store).ok
    assert starter_ids < set(format_2_store.fetch_rows("SELECT id, path FROM sounds"))
    assert load_knowledge(format_2_store).classifier.classes_.tolist() == [  # not the tuba, which was never trained on
        *("cello", "flute", "heckelphone", "shawm", "trumpet", "zither")
    ]
    assert format_2_store.fetch_rows(
        """SELECT DISTINCT count(*) FROM examples e JOIN sounds s ON s.id = e.source_id
        WHERE origin = 'starter' GROUP BY s.id"""
    ) == [(1,)]
    assert [identify_instrument(format_2_store, name) for name in ("shawm", "zither")] == ["shawm", "zither"]
    with pytest.raises(InputError, match="from before an upgrade"):
        mirkdd.rollback(format_2_store.root, to=old_model)

    reference_store = open_store(tmp_path / "fresh", create=True, empty=True)
    mirkdd.ingest([tmp_path / "audio" / "shawm", moved_directory], store=reference_store, workers=1)
    shawms, zithers = np.split(read_timbres(reference_store, "true"), 2)
    assert read_timbres(format_2_store, "path LIKE '%/shawm/%'") == pytest.approx(shawms, abs=0.2)
    errors = np.linalg.norm(read_timbres(format_2_store, "path LIKE '%/zither/%'") - zithers, axis=1)
    assert errors.mean() < 0.5 * np.linalg.norm(zithers - shawms, axis=1).mean()

    assert mirkdd.upgrade(format_2_store) == mirkdd.Upgraded(measured=0, mapped=8, added=0, model_id=None)
    moved_directory.rename(tmp_path / "audio" / "zither")
    second_upgrade = mirkdd.upgrade(format_2_store)
    assert (second_upgrade.measured, second_upgrade.mapped) == (8, 0)
    assert read_timbres(format_2_store, "path LIKE '%/zither/%'") == pytest.approx(zithers, abs=0.2)


@pytest.mark.parametrize("function_name", ["separate", "train", "ingest", "label"])
def test_api_function_upgrades_first_and_logs_it(format_2_store, install_next_release, tmp_path, caplog, function_name):
    install_next_release()
    duet, options = tmp_path / "audio" / "duet.flac", {"store": format_2_store.root}
    if function_name == "separate":
        result = mirkdd.separate(duet, instruments="shawm,zither", **options)
        assert format_2_store.fetch_rows("SELECT engine_hash FROM runs WHERE id = ?", [result.run_id]) == [
            (engine.engine_hash(),)
        ]
    elif function_name == "train":
        assert "tuba" in mirkdd.train(scenes=0, **options).instruments
    elif function_name == "ingest":
        assert mirkdd.ingest(tmp_path / "audio" / "unheard" / "shawm.flac", **options).added == 1
    else:
        assert mirkdd.label(tmp_path / "audio" / "slip.flac", midi=76, **options) == 1
    assert [message.split()[0] for message in caplog.messages] == ["Upgrading", "The"]
    assert mirkdd.check(format_2_store).ok


@pytest.mark.parametrize("stage", ["rewriting", "fitting"])
def test_interrupted_upgrade_is_completed_by_next(format_2_store, install_next_release, stage):
    def interrupt(current_stage, done, total):
        if current_stage == stage and done == total - 1:
            raise KeyboardInterrupt

    index = (format_2_store.root / "index.duckdb").read_bytes()
    install_next_release()
    with pytest.raises(KeyboardInterrupt):
        mirkdd.upgrade(format_2_store, progress=interrupt)
    assert (format_2_store.root / "index.duckdb").read_bytes() == index
    assert ["run `mirkdd upgrade" in problem for problem in mirkdd.check(format_2_store).problems] == [True]
    mirkdd.upgrade(format_2_store)
    report = mirkdd.check(format_2_store)
    assert (report.problems, report.leftovers, report.strays) == ((), (), ())
    assert len(load_knowledge(format_2_store).classifier.classes_) == 6


def test_store_without_starter_notes_or_audio_is_upgraded(format_2_store, install_next_release, tmp_path):
    mirkdd.remove(where="origin = 'starter'", store=format_2_store)
    for name in ("shawm", "zither"):
        shutil.rmtree(tmp_path / "audio" / name)
    for path in (tmp_path / "audio").glob("*.flac"):
        path.unlink()
    install_next_release()
    upgraded = mirkdd.upgrade(format_2_store)
    assert (upgraded.measured, upgraded.added) == (0, 0)
    assert [identify_instrument(format_2_store, name) for name in ("shawm", "zither")] == ["shawm", "zither"]
    assert upgraded.mapped == 22
    mirkdd.undo(format_2_store)
    assert len(set(map(len, read_timbres(format_2_store, "timbre IS NOT NULL")))) == 1
    assert mirkdd.check(format_2_store).ok


def test_untrained_store_gets_new_starter_model(format_2_store, install_next_release):
    mirkdd.rollback(format_2_store.root, to=1)
    install_next_release()
    mirkdd.upgrade(format_2_store)
    assert load_knowledge(format_2_store).model_name == load_knowledge().model_name


def test_only_one_concurrent_upgrade_commits(format_2_store, install_next_release, monkeypatch):
    def upgrade_concurrently(*arguments):
        monkeypatch.setattr(upgrading, "VectorConverter", VectorConverter)
        mirkdd.upgrade(format_2_store)
        counts.append(format_2_store.fetch_rows(sql))
        return VectorConverter(*arguments)

    counts, sql = [], "SELECT count(*), sum(timbre[-1]), (SELECT count(*) FROM examples) FROM sounds"
    install_next_release()
    monkeypatch.setattr(upgrading, "VectorConverter", upgrade_concurrently)  # the last step before the commit
    assert mirkdd.upgrade(format_2_store).added == 0
    assert counts == [format_2_store.fetch_rows(sql)]
    assert mirkdd.check(format_2_store).ok


def test_load_and_upgrade_raise_if_networks_differ_from_starter(format_2_store, monkeypatch, cli):
    monkeypatch.setattr(engine, "timbre_hash", lambda: "altered")
    assert cli("check").returncode == 1
    for operation in (load_knowledge, lambda: mirkdd.upgrade(format_2_store)):
        with pytest.raises(StoreError, match="the built-in starter was made with the networks"):
            operation()


def test_fit_map_learns_nonlinear_relation_between_vectors_of_different_lengths():
    old = np.random.default_rng(0).normal(size=(600, 4))
    new = np.column_stack([old[:, ::-1], np.tanh(old[:, 0] * old[:, 1]), old[:, 2] ** 2])
    errors = (fit_map(old[:500], new[:500])(old[500:]) - new[500:]).std(axis=0) / new.std(axis=0)
    assert errors[:4].max() < 0.01
    assert errors[4:].max() < 0.4


def test_upgrade_reuses_stored_starter_model(format_2_store, install_next_release):
    install_next_release()
    store = open_store(format_2_store.root.with_name("new"), create=True)
    with transaction.open_transaction(store) as changes:
        changes.execute("UPDATE idx.store SET timbre_hash = 'earlier'; UPDATE idx.models SET timbre_hash = 'earlier'")
    mirkdd.upgrade(store)
    assert mirkdd.check(store).ok
