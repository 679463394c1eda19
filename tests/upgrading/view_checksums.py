"""Checksums of a store's views, computed the same way under an earlier release and under this one."""

import hashlib


def compute_view_checksums(fetch_rows, columns_by_view=None):
    """Return the columns, row count and SHA-256 of each view, by default for all columns that hold no path."""
    sql = "SELECT view_name, list(column_name) FROM columns WHERE column_name <> 'path' GROUP BY ALL"
    checksums = {}
    for view, columns in (columns_by_view or dict(fetch_rows(sql))).items():
        rows = sorted(map(repr, fetch_rows(f"""SELECT "{'", "'.join(columns)}" FROM {view}""")))
        checksums[view] = [columns, len(rows), hashlib.sha256("".join(rows).encode()).hexdigest()]
    return checksums
