"""Evaluating a user's SQL condition on the view ``sounds``, or on another relation."""

import json
import re
from collections.abc import Iterator
from typing import Any

lazy import numpy as np
lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection as Connection
lazy from duckdb import ParserException

from mirkdd.errors import InputError
from mirkdd.store.read_only_query import select_read_only

_EXPLICIT_CAST = re.compile(rb"::|(try_)?cast\b", re.IGNORECASE)


def select_matching_ids(con: Connection, where: str) -> np.ndarray:
    """Return the sorted ids of the sounds that meet the SQL condition `where`. `con` must have the views."""
    return select_where(con, "sounds", "id", where).sort_by("id")["id"].to_numpy()


def select_where(con: Connection, relation_sql: str, columns: str, where: str) -> pa.Table:
    """Return `columns` of the rows of `relation_sql` that meet the user's condition `where`, in unspecified order.

    Raises
    ------
    InputError
        If `where` is empty or invalid, or if DuckDB's binder casts any part of it to BOOLEAN implicitly. DuckDB treats
        every nonzero number as true, so ``id = 5012 OR 5013`` would select every row.
    """
    if not where.strip():
        raise InputError("the condition is empty")
    sql = f"SELECT {columns} FROM {relation_sql} WHERE ({where}\n)"
    rows = select_read_only(con, sql)
    try:
        con.extract_statements(f"SELECT 1 WHERE {where}")
    except ParserException:
        raise InputError(f"the condition {where!r} has unbalanced parentheses") from None
    for cast in _find_boolean_casts(_read_bound_plan(con, sql)):
        text = sql.encode()[cast["query_location"] :][: cast["query_location_length"]]
        if not _EXPLICIT_CAST.match(text):
            expression = repr(text.decode(errors="replace")) if text else "a part of it"
            raise InputError(
                f"in the condition {where!r}, {expression} is neither true nor false; "
                "write a comparison, such as id = 5012 or id IN (5012, 5013)"
            )
    return rows


def _read_bound_plan(con: Connection, sql: str) -> Any:
    """Return the bound plan of `sql`. A Parquet scan cannot be serialized, so empty tables replace the parts."""
    views = ("sounds", "examples")
    for view in views:
        con.execute(f"CREATE TEMP TABLE {view} AS FROM memory.{view} LIMIT 0")
    [(text,)] = con.execute("SELECT json_serialize_plan(?, optimize := false)", [sql]).fetchall()
    for view in views:
        con.execute(f"DROP TABLE temp.{view}")
    plan = json.loads(text)
    if plan["error"]:
        raise InputError(f"the condition cannot be checked, so simplify it: {plan['error_message']}")
    return plan


def _find_boolean_casts(plan: Any) -> Iterator[dict]:
    nodes = [plan]
    while nodes:
        node = nodes.pop()
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict):
            nodes += node.values()
            if (
                node.get("type") == "OPERATOR_CAST"
                and node["return_type"]["id"] == "BOOLEAN" != node["arguments"][0]["id"]
            ):
                yield node
