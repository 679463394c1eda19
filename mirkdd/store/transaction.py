"""Write transactions: new parts are synced to disk first, and one commit of the index makes them visible."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mirkdd.errors import MirkddError, StoreError
from mirkdd.store import layout
from mirkdd.store.connection import connect
from mirkdd.store.formats import scrub_index
from mirkdd.store.opening import Store
from mirkdd.store.parts import build_scan_sql, get_verified_parts, list_part_names, read_part_keys
from mirkdd.store.versions import get_current_versions, require_versions

MAX_PART_ROWS = 32_768
"""The maximum number of rows in a part, which bounds the memory that an edit or a merge needs."""
MAX_SMALL_PARTS = 8
"""The number of parts of one kind that may be under half full before some are merged."""
UNDO_RETENTION_DAYS = 30
"""The time for which an edit can be undone."""


@dataclass(frozen=True)
class Edit:
    """A command that changes or removes rows, and can be undone. It may span several commits."""

    description: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Transaction:
    """The changes of one commit. The index's tables are ``idx.files`` and so on."""

    def __init__(self, root: Path, con: duckdb.DuckDBPyConnection, edit: Edit | None = None) -> None:
        self.root = root
        self.con = con
        self.edit = edit

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple]:
        """Execute a statement, and return its rows as tuples."""
        return self.con.execute(sql, parameters).fetchall()

    def fetch_table(self, sql: str) -> pa.Table:
        """Return the result of a query as an Arrow table."""
        return self.con.sql(sql).to_arrow_table()

    def get_schema(self, table: str) -> pa.Schema:
        """Return the Arrow schema of a table of the index."""
        return self.fetch_table(f"FROM idx.{table} LIMIT 0").schema

    def scan(self, kind: str, name: str | None = None) -> str:
        """Return an SQL relation for the part `name`, or for all parts of `kind`, including uncommitted changes."""
        return build_scan_sql(self.con, self.root, kind, [name] if name else None)

    def reserve_ids(self, entity: str, count: int) -> range:
        """Reserve `count` ids for `entity`: ``file``, ``sound``, ``example``, ``run`` or ``model``."""
        [(last_id,)] = self.execute(f"SELECT last_{entity}_id FROM idx.store")
        self.execute(f"UPDATE idx.store SET last_{entity}_id = ?", [last_id + count])
        return range(last_id + 1, last_id + count + 1)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add rows to a table of the index. Keys that are not its columns are ignored."""
        if rows:
            self.con.register("new_rows", pa.Table.from_pylist(list(rows), self.get_schema(table)))
            self.execute(f"INSERT INTO idx.{table} FROM new_rows")

    def append(self, kind: str, table: pa.Table) -> None:
        """Append rows to the parts of `kind`: ``sounds`` or ``examples``."""
        if len(table):
            self.require_compatible(table)
            for start in range(0, len(table), MAX_PART_ROWS):
                self.add_table(kind, table.slice(start, MAX_PART_ROWS))
            self._merge_small_parts(kind)

    def require_compatible(self, table: pa.Table) -> None:
        """Raise `StoreError` if this release's versions or the table's vector lengths differ from the stored ones.

        Those that the store does not record yet are set.
        """
        self.execute(
            """UPDATE idx.store SET descriptors_version = coalesce(descriptors_version, ?),
            timbre_hash = coalesce(timbre_hash, ?)""",
            list(get_current_versions().values()),
        )
        require_versions(self.con, self.root)
        for column in {"timbre", "shape"}.intersection(table.column_names):
            for size in pc.list_value_length(table[column]).drop_null().unique().to_pylist():
                self.execute(f"UPDATE idx.store SET {column}_size = coalesce({column}_size, ?)", [size])
                [(stored_size,)] = self.execute(f"SELECT {column}_size FROM idx.store")
                if size != stored_size:
                    raise StoreError(f"{self.root} holds {column} vectors of {stored_size} values, not {size}")

    def rewrite_part(self, kind: str, name: str, build_query: Callable[[str], str]) -> None:
        """Replace a part by the result of a query, which `build_query` makes from the SQL relation of its rows."""
        table = self.fetch_table(build_query(self.scan(kind, name))).sort_by("id")
        self.retire_verified_part(kind, name)
        if len(table):
            self.add_table(kind, table)

    def save_for_undo(self, source: str, sql: str) -> None:
        """During an edit, save the rows of `sql` for undo. `mirkdd.store.undoing` lists the values of `source`."""
        if self.edit and len(table := self.fetch_table(sql)):
            [(position,)] = self.execute("SELECT coalesce(max(position), 0) + 1 FROM idx.saved")
            row = {"position": position, "edit_id": self.edit.id, "description": self.edit.description}
            row |= {"created_at": datetime.now(UTC), "source": source, "part": self.add_table("undo", table)}
            self.insert("saved", [row])

    def save_added_ids(self, source: str, ids: Sequence[int]) -> None:
        """During an edit, save the `ids` of the rows that it added, which undo removes."""
        self.con.register("saved_ids", pa.table({"id": pa.array(ids, pa.int64())}))
        self.save_for_undo(source, "FROM saved_ids")

    @contextmanager
    def record_undo(self, edit: Edit | None) -> Iterator[None]:
        """Within the block, save rows for `edit` instead of for the transaction's edit."""
        outer_edit, self.edit = self.edit, edit
        try:
            yield
        finally:
            self.edit = outer_edit

    def drop_undo_data(self, condition: str, parameters: Sequence[Any] = ()) -> int:
        """Drop the undo parts whose rows of ``saved`` meet `condition`, and return the number of their edits."""
        rows = self.execute(f"DELETE FROM idx.saved WHERE {condition} RETURNING edit_id, part", parameters)
        for _, part in rows:
            self.retire_part("undo", part)
        return len({edit_id for edit_id, _ in rows})

    def finalize_edits(self, before: datetime = datetime.max) -> int:
        """Drop the undo data of the edits that began `before` a UTC time, and return their number.

        The models that may have been fitted to the removed or corrected sounds get ``is_stale``.
        """
        condition = "edit_id IN (SELECT edit_id FROM idx.saved WHERE created_at < ?)"
        sql = f"SELECT created_at, part FROM idx.saved WHERE source IN ('sounds', 'corrections') AND {condition}"
        for edited_at, part in self.execute(sql, [before]):
            self._mark_stale_models(self.scan("undo", part), edited_at)
        return self.drop_undo_data(condition, [before])

    def _mark_stale_models(self, saved_sounds: str, edited_at: datetime) -> None:
        columns = set(self.fetch_table(f"FROM {saved_sounds} LIMIT 0").column_names)
        if columns & {"instrument", "timbre"}:
            # ``trained_on`` does not list a model's pseudo-labels, so any of the sounds may be one.
            self.execute(
                f"""UPDATE idx.models SET is_stale = true WHERE created_at < ? AND (settings['guesses'] <> '0'
                OR id IN (SELECT model_id FROM (SELECT id AS model_id, unnest(trained_on) AS id FROM idx.models)
                    SEMI JOIN {saved_sounds} USING (id)))""",
                [edited_at],
            )
        if "origin" in columns:  # `upgrade` may have added a starter's model after the edit
            self.execute(
                f"""UPDATE idx.models SET is_stale = true
                WHERE parent_id IS NULL AND EXISTS (FROM {saved_sounds} WHERE origin = 'starter')"""
            )

    def add_table(self, kind: str, table: pa.Table, **encoding: Any) -> str:
        """Write rows as one Parquet part, and return its name. `encoding` is passed to `pq.write_table`."""
        float_types = (pa.float32(), pa.float64())
        dictionary_columns = [
            column.name
            for column in table.schema
            if column.type not in float_types and not pa.types.is_nested(column.type)
        ]
        scalar_columns = [column.name for column in table.schema if not pa.types.is_nested(column.type)]
        encoding = {
            "compression": "snappy",
            "use_dictionary": dictionary_columns,
            "write_statistics": scalar_columns,
        } | encoding
        first_id, last_id = (None, None) if kind == "undo" else pc.min_max(table["id"]).as_py().values()
        return self.add_part(
            kind,
            lambda path: pq.write_table(table, path, store_schema=False, **encoding),
            len(table),
            first_id,
            last_id,
        )

    def add_part(
        self,
        kind: str,
        write: Callable[[Path], object],
        row_count: int = 0,
        first_id: int | None = None,
        last_id: int | None = None,
        name: str | None = None,
    ) -> str:
        """Create a part by calling `write` with its path, list it in the index, and return its name."""
        path = layout.write_part(self.root, kind, write, name)
        size_bytes, checksum = path.stat().st_size, layout.compute_content_hash(path)
        self.execute(
            "INSERT INTO idx.parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [kind, path.name, row_count, first_id, last_id, size_bytes, checksum, layout.read_stamp(path)],
        )
        return path.name

    def retire_part(self, kind: str, name: str) -> None:
        """Remove a part from the index. Its file is deleted after the commit."""
        self.execute("INSERT INTO idx.retired VALUES (?, ?)", [kind, name])
        self.execute("DELETE FROM idx.parts WHERE name = ?", [name])

    def retire_verified_part(self, kind: str, name: str) -> Path:
        """Retire a part that is being copied, and return its path. Verifying it keeps corruption from spreading."""
        [(checksum,), *_] = self.execute("SELECT content_hash FROM idx.parts WHERE name = ?", [name])
        path = layout.verify_checksum(layout.get_part_path(self.root, kind, name), checksum)
        self.retire_part(kind, name)
        return path

    def refresh_stamps(self) -> None:
        """Verify the parts whose stamps changed, as in a copied store, and record that so that readers skip it."""
        for kind, name, last_stamp in self.execute("SELECT kind, name, stamp FROM idx.parts"):
            if (current_stamp := layout.read_stamp(layout.get_part_path(self.root, kind, name))) != last_stamp:
                get_verified_parts(self.con, self.root, kind, [name])
                self.execute("UPDATE idx.parts SET stamp = ? WHERE name = ?", [current_stamp, name])

    def _merge_small_parts(self, kind: str) -> None:
        """Merge the smallest parts with those of similar size, so that each row is copied only a few times."""
        sql = "SELECT name, row_count FROM idx.parts WHERE kind = ? AND 2 * row_count < ? ORDER BY row_count, first_id"
        small_parts = self.execute(sql, [kind, MAX_PART_ROWS])
        if len(small_parts) <= MAX_SMALL_PARTS:
            return
        names: list[str] = []
        merged_row_count = 0
        for name, row_count in small_parts:
            if len(names) >= 2 and (row_count > merged_row_count or merged_row_count + row_count > MAX_PART_ROWS):
                break
            names.append(name)
            merged_row_count += row_count
        paths = [self.retire_verified_part(kind, name) for name in list_part_names(self.con, kind) if name in names]
        tables = [pq.ParquetFile(path).read(use_threads=False) for path in paths]  # needs less memory than DuckDB
        self.add_table(kind, pa.concat_tables(tables, promote_options="default"))


@contextmanager
def open_transaction(store: Store, edit: Edit | None = None, *, scrub: bool = False) -> Iterator[Transaction]:
    """Hold the store's lock exclusively, and commit when the block ends. After an error or a kill nothing has changed.

    Edits older than `UNDO_RETENTION_DAYS` are finalized first.

    Parameters
    ----------
    edit
        The undoable edit that the changes belong to, if any.
    scrub
        Erase deleted rows from the index file after the commit. That is also done if an edit has expired.
    """
    with connect(store.require_writable().root, write=True) as con:
        changes = Transaction(store.root, con, edit)
        committed_parts = read_part_keys(con)
        layout.delete_orphan_files(store.root, *committed_parts)
        try:
            changes.execute("DELETE FROM idx.retired")
            changes.refresh_stamps()
            expiry_time = datetime.now(UTC).replace(tzinfo=None) - timedelta(UNDO_RETENTION_DAYS)
            expired_count = changes.finalize_edits(before=expiry_time)
            yield changes
        except MirkddError, OSError, duckdb.Error:  # free the space immediately, in case the disk is full
            con.rollback()
            layout.delete_orphan_files(store.root, *committed_parts)
            raise
        con.commit()
        layout.delete_orphan_files(store.root, *read_part_keys(con))
        if expired_count or scrub:
            scrub_index(con)
