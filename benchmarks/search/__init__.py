"""The figures of docs/search.md."""
