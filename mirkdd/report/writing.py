"""Assembly of ``report.html`` from ``assets/`` into one page that needs no server."""

import html
import json
from pathlib import Path
from string import Template

from mirkdd.report.model import Report
from mirkdd.report.page_data import build_page_data
from mirkdd.report.path_hints import build_path_hints
from mirkdd.report.preview_audio import PREVIEW_DIRECTORY

_ASSET_DIRECTORY = Path(__file__).parent / "assets"
_PATH_HINTS_FILE = f"{PREVIEW_DIRECTORY}/paths.js"


def write_report(report: Report, staging_directory: Path) -> None:
    """Write ``report.html`` and ``report_files/paths.js``.

    Parameters
    ----------
    report
        The contents of the page.
    staging_directory
        The directory to write to. It must already contain the preview audio that `preview_audio` writes.
    """
    # The scripts are concatenated into one module. page.js is the entry point, so it must come last.
    script_paths = sorted(_ASSET_DIRECTORY.glob("*.js"), key=lambda path: (path.name == "page.js", path.name))
    page = Template(_read_asset("page.html")).substitute(
        title=html.escape(report.title),
        style=_read_asset("page.css"),
        script="\n".join(_read_asset(path.name) for path in script_paths),
        data=json.dumps(build_page_data(report), separators=(",", ":")).replace("<", "\\u003c"),
        path_hints_url=_PATH_HINTS_FILE,
    )
    (staging_directory / "report.html").write_text(page, encoding="utf-8", errors="replace")

    paths = {"recording": report.recording_path, "store": report.store_path}
    hints = {name: build_path_hints(path, report.output_directory) for name, path in paths.items() if path}
    (staging_directory / _PATH_HINTS_FILE).write_text(f"window.pathHints = {json.dumps(hints)};\n", encoding="ascii")


def _read_asset(file_name: str) -> str:
    return (_ASSET_DIRECTORY / file_name).read_text(encoding="utf-8")
