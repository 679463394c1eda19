"""Accuracy of the built-in starter: ``python -m benchmarks.accuracy CORPUS``. docs/accuracy.md has the results."""
