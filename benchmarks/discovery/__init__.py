"""The figures of docs/discovery.md."""
