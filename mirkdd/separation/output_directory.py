"""The output directory. Results are written to a hidden staging directory, and published when they are complete."""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mirkdd.errors import InputError, MirkddError
from mirkdd.formats import NOTES_FILE, RECEIPT_FILE, STEM_FILES_KEY, read_receipt


@dataclass(frozen=True)
class StagingDirectory:
    """A hidden directory on the file system of `output_directory`. Clean up with `delete_staging_directories`."""

    path: Path
    output_directory: Path

    @classmethod
    def create(cls, output_directory: Path) -> StagingDirectory:
        """Create a uniquely named staging directory under the nearest existing path of `output_directory`."""
        path = _find_existing_ancestor(output_directory) / _get_staging_name(output_directory) / os.urandom(8).hex()
        with translate_write_errors(output_directory):
            path.mkdir(parents=True)
        return cls(path, output_directory)

    def write_receipt(self, receipt: Mapping[str, Any], stem_file_names: Iterable[str]) -> None:
        """Write `RECEIPT_FILE`: the result of `Job.build_receipt`, and the names of the stem files."""
        text = json.dumps({**receipt, STEM_FILES_KEY: list(stem_file_names)})
        (self.path / RECEIPT_FILE).write_bytes(text.encode() + b"\n")

    def require_no_conflict(self) -> None:
        """Raise `InputError` if `publish` would overwrite a file, except an identical one from a killed run."""
        with translate_write_errors(self.output_directory):
            for name in self._list_files():
                staged, existing = self.path / name, self.output_directory / name
                is_identical = existing.is_file() and filecmp.cmp(staged, existing, shallow=False)
                is_conflict = os.path.lexists(existing) and not is_identical
                if is_conflict or existing.parent.is_file():
                    conflicting_name = name if is_conflict else name.parent
                    raise InputError(
                        f"{self.output_directory} already holds {conflicting_name}; "
                        "choose another directory, or delete it"
                    )

    def publish(self) -> None:
        """Move the results to `output_directory`: by one rename if it does not exist, else file by file."""
        target = self.output_directory.resolve()
        with translate_write_errors(self.output_directory):
            if target.exists():
                self.require_no_conflict()
                for name in self._list_files():
                    (target / name).parent.mkdir(exist_ok=True)
                    (self.path / name).replace(target / name)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                self.path.rename(target)

    def _list_files(self) -> list[Path]:
        """Return the paths of the staged files relative to `path`, in the order of publication."""
        names = (path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file())
        return sorted(names, key=lambda name: (name.name == NOTES_FILE, len(name.parts), name))


def require_available(output_directory: Path) -> None:
    """Raise `InputError` if `output_directory` already contains results, or cannot be created or written."""
    if os.path.lexists(output_directory / NOTES_FILE):
        raise InputError(
            f"{output_directory} already holds results ({NOTES_FILE}); choose another directory, or delete them"
        )
    if not (ancestor := _find_existing_ancestor(output_directory)).is_dir():
        raise InputError(
            f"{ancestor} is a file, so the output directory {output_directory} cannot be created; choose another path"
        )
    if not os.access(ancestor, os.W_OK):
        raise InputError(f"cannot write the results to {output_directory}: no write permission for {ancestor}")


def is_finished(output_directory: Path, receipt: Mapping[str, Any]) -> bool:
    """Return whether `output_directory` contains complete results whose receipt equals `receipt`."""
    saved = read_receipt(output_directory)
    is_same_job = json.dumps({key: saved.get(key) for key in receipt}) == json.dumps(receipt)
    return is_same_job and (output_directory / NOTES_FILE).is_file()


@contextmanager
def translate_write_errors(output_directory: Path) -> Iterator[None]:
    """Convert an `OSError` to a `MirkddError` that names `output_directory` instead of the staging directory."""
    try:
        yield
    except OSError as error:
        require_available(output_directory)  # another run may have finished first, and deleted this staging directory
        raise MirkddError(f"cannot write the results to {output_directory}: {error.strerror or error}") from None


def delete_staging_directories(output_directory: Path) -> None:
    """Delete all staging directories of `output_directory`, including those of runs that were killed."""
    name, resolved = _get_staging_name(output_directory), output_directory.resolve()
    for directory in (resolved, *resolved.parents):
        shutil.rmtree(directory / name, ignore_errors=True)


def _get_staging_name(output_directory: Path) -> str:
    return f".mirkdd-draft-{hashlib.sha256(bytes(output_directory.resolve())).hexdigest()[:12]}"


def _find_existing_ancestor(path: Path) -> Path:
    resolved = path.resolve()
    return next(candidate for candidate in (resolved, *resolved.parents) if candidate.exists())
