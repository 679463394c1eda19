"""mirkdd's speed and memory beside its peers: `python -m benchmarks.speed --help`.

Each module named `*_rows.py` has a dictionary `ROWS` from a row's name to a function that takes a
`harness.BenchmarkContext` and yields `harness.Comparison` or `harness.Measurement` results.
"""
