"""The benchmark in a browser: scripts/bench-web."""
