"""The benchmark models: real exported graphs with seeded weights."""


def is_quantized(name: str) -> bool:
    return name.endswith(("_int8", "_dyn8"))


def tolerance(name: str) -> float:
    """How far an output may be from the stored one, relative to its largest magnitude.

    Those of quantized models come from float sums. Where one rounds the other way than an exact
    sum, the difference spreads through the layers that follow.
    """
    return 0.03 if is_quantized(name) else 1e-4
