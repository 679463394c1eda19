"""A collection of recordings: its manifest, its metadata and the paths of its audio. See docs/collection.md."""

lazy from mirkdd.collection.manifest import RecordingEntry, match_manifest_rows, read_recordings_manifest
lazy from mirkdd.collection.relinking import Relinked, relink
lazy from mirkdd.collection.tagging import Tagged, tag

__all__ = [
    "RecordingEntry",
    "Relinked",
    "Tagged",
    "match_manifest_rows",
    "read_recordings_manifest",
    "relink",
    "tag",
]
