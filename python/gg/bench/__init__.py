"""The program `gg-bench`, which is also `python -m gg.bench`. It offers nothing to import."""
