"""The benchmark models: real exported graphs with seeded weights."""
