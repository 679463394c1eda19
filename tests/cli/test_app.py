import csv
import io
import json
import subprocess
import sys

import pytest

import mirkdd
from mirkdd.cli import output
from mirkdd.cli.app import app
from mirkdd.cli.options import Format

COMMANDS = [
    command.name or command.callback.__name__
    for group in app.registered_groups
    for command in group.typer_instance.registered_commands
]
ROWS = [("=SUM(A1)", 1, 0.5, None), ("two\nlines \x1b[2J", 1200, float("nan"), [1.0, 2.0])]


@pytest.mark.parametrize("command", COMMANDS)
def test_command_help_has_example(cli, command):
    result = cli(command, "--help")
    assert result.returncode == 0
    assert f"mirkdd {command} " in result.stdout.partition("Example")[2].partition("Options:")[0]


def test_help_imports_no_heavy_library():
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "mirkdd", "--help"], capture_output=True, text=True)
    assert "separate" in run.stdout
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "rich", "duckdb", "pyarrow", "av", "sklearn"}


def test_version_prints_package_version(cli):
    assert cli("--version").stdout == f"mirkdd {mirkdd.__version__}\n"


def test_public_names_resolve():
    assert [getattr(mirkdd, name).__name__.rpartition(".")[2] for name in mirkdd.__all__] == mirkdd.__all__


def test_print_rows_aligns_numbers_and_escapes_control_characters(capsys):
    output.print_rows(("text", "n", "x", "v"), ROWS)
    assert capsys.readouterr().out.splitlines() == [
        "text                   n      x  v",
        "------------------  ----  -----  --------------",
        "=SUM(A1)               1  0.500",
        r"two\nlines \x1b[2J  1200    nan  [1.000, 2.000]",
    ]


def test_print_rows_writes_strict_json_and_escapes_csv_formulas(capsys):
    output.print_rows(("text", "n", "x", "v"), ROWS, Format.json)
    assert json.loads(capsys.readouterr().out)[1] == {"text": ROWS[1][0], "n": 1200, "x": None, "v": [1, 2]}
    output.print_rows(("text", "n", "x", "v"), ROWS, Format.csv)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == ["'=SUM(A1)", "1", "0.5", ""]


def test_progress_bar_shows_remaining_time_only_on_terminal(capsys, monkeypatch):
    with output.progress_bar() as progress:
        assert progress is None
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(output, "monotonic", iter([100, 130]).__next__)
    with output.progress_bar() as progress:
        progress("Working", 0, 8)
        progress("Working", 2, 8)
    assert capsys.readouterr().err.endswith("Working [######------------------]  25%  1:30 left\r\x1b[K")


def test_command_exits_quietly_on_broken_pipe():
    command = [sys.executable, "-m", "mirkdd", "sql", "FROM range(200000)", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_json_output_converts_decimals_and_maps(cli):
    query = "SELECT 1.5 AS ratio, MAP {DATE '2020-01-02': 0.25} AS by_day"
    assert json.loads(cli("sql", query, "--format", "json").stdout) == [{"ratio": 1.5, "by_day": {"2020-01-02": 0.25}}]
    assert cli("sql", "SELECT 1.5 AS ratio").stdout.splitlines()[-1] == "  1.5"
