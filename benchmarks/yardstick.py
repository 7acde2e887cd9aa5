#!/usr/bin/env python3
"""gg-bench, for a checkout in which the package is built but not installed."""

from gg.bench._program import main

if __name__ == "__main__":
    main()
