"""The manual's examples run, its links resolve, and it mentions every command and public function."""

import inspect
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import mirkdd

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def _link_demo_data(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_page(cli):
    """Return a function that runs the shell examples of a page, and lists the output of each mirkdd command."""

    def run_commands(page):
        for line in "".join(read_code_blocks(page, "sh")).replace("\n  ", " ").splitlines():
            program, *args = shlex.split(line)
            result = cli(*args) if program == "mirkdd" else subprocess.run([program, *args])
            assert result.returncode == 0, line
            if program == "mirkdd":
                yield result.stdout + result.stderr

    return lambda page: list(run_commands(page))


def test_tutorial_examples(run_page):
    _, _, ingested, mislabelled, _, _, taught, _, with_flute = run_page("tutorial.md")
    assert Path("practice/without_violin.wav").exists()
    assert "flute copy.wav" in ingested
    assert re.findall(r"(\w+\.wav) +(\w+) +(\w+)", mislabelled) == [("trumpet.wav", "trumpet", "bassoon")]
    assert "4 players" in taught
    assert re.findall(r"concerts/(\S+)", with_flute) == ["trio.wav"]


def test_collection_tutorial_examples(run_page):
    *_, by_audio, by_melody, versions, comparison, _ = run_page("collection-tutorial.md")
    assert re.findall(r"recordings/(\w+)", by_audio) == ["concert", "rehearsal", "trio"]
    assert re.search(r"concert\.flac.* 17 .* flute", by_melody.splitlines()[2])
    assert set(re.findall(r"recordings/(\w+)", by_melody)) == {"concert"}
    assert re.findall(r"^ +(\d+) .*recordings/", versions, re.M) == ["1"] * 3
    header, _, *bars = (line.split() for line in comparison.splitlines())
    assert [float(bar[header.index("tempo_ratio")]) for bar in bars[:3]] == pytest.approx([0.8] * 3, abs=0.01)
    assert len(list(Path("clips").rglob("*.wav"))) == 5


def test_separate_examples(run_page):
    assert re.findall(r"(\w+)\.wav +(\w+)", run_page("separate.md")[-1]) == [("flute", "flute"), ("bassoon", "bassoon")]


def test_score_examples(run_page):
    assert "slow/without_violin.wav" in run_page("score.md")[1]


def test_python_api_examples(capsys):
    exec("".join(read_code_blocks("python.md", "python")), {})
    assert Path("corrected/viola.wav").exists()
    assert capsys.readouterr().out.endswith("did you mean 'violin'?\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_manual_mentions_every_command_and_function(cli):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = re.findall(r"^  (\w+)", cli("--help").stdout.partition("Commands:")[2], re.M)
    assert "separate" in commands
    assert [command for command in commands if f"mirkdd {command}" not in manual] == []
    api = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [
        name for name in mirkdd.__all__ if inspect.isfunction(getattr(mirkdd, name)) and f"`{name}`" not in api
    ] == []
