"""Random operators: their distributions, and that every target draws the same numbers."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import onnxcc
from tests.harness import make_model, noise

COUNT = 200_000
SIGMA = COUNT**-0.5


def run(nodes, inputs):
    return onnxcc.compile(make_model(nodes, inputs, opset=22)).run(None, inputs)


def test_uniform_and_normal():
    nodes = f"""
        a = RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0, seed=1.0>()
        b = RandomUniformLike(x)  c = RandomUniformLike(x)  d = RandomUniformLike<dtype=11>(x)
        e = RandomNormal<shape=[{COUNT}], mean=2.0, scale=3.0>()  f = RandomNormalLike<seed=2.0>(x)
    """
    a, b, c, d, e, f = run(nodes, {"x": np.zeros(COUNT, np.float32)})
    for uniform in ((a + 1) / 4, b, c, d):
        assert_array_equal(np.floor(uniform), 0)
        assert_allclose(np.sort(uniform), np.linspace(0, 1, COUNT), atol=2 * SIGMA)
    assert (d != d.astype(np.float32)).mean() > 0.99
    for normal in ((e - 2) / 3, f):
        shares = [(normal < limit).mean() for limit in (-2, -1, 0, 1, 2)]
        assert_allclose(shares, [0.02275, 0.15866, 0.5, 0.84134, 0.97725], atol=2 * SIGMA)
    neighbours = [np.roll(b, shift) for shift in (1, 2, 256)]
    assert_allclose(np.corrcoef([a, b, c, d, e, f, *neighbours]), np.eye(9), atol=4 * SIGMA)


def test_bernoulli_multinomial_and_dropout():
    chances = np.float32([0, 0.1, 0.5, 1]).repeat(COUNT).reshape(4, COUNT)
    logs = np.float32([[0, -np.inf, np.log(3), -np.inf], [100, 100, 100, 100]])
    inputs = {"p": chances, "logs": logs, "x": noise(COUNT), "ratio": np.array(0.25, np.float32)}
    nodes = f"""
        coins = Bernoulli<dtype=9>(p)  classes = Multinomial<sample_size={COUNT}>(logs)
        y, mask = Dropout<seed=3>(x, ratio, training)
    """
    session = onnxcc.compile(make_model(nodes, inputs | {"training": True}, opset=22))
    coins, classes, y, mask = session.run(None, inputs | {"training": np.array(True)})
    assert_allclose(coins.mean(1), [0, 0.1, 0.5, 1], rtol=12 * SIGMA)
    shares = [np.bincount(row, minlength=4) / COUNT for row in classes]
    assert_allclose(shares, [[0.25, 0, 0.75, 0], [0.25] * 4], rtol=8 * SIGMA)
    assert_allclose(mask.mean(), 0.75, atol=2 * SIGMA)
    assert_allclose(y, inputs["x"] * mask / 0.75, rtol=1e-6)
    *_, y, mask = session.run(None, inputs | {"training": np.array(False)})
    assert_array_equal(y, inputs["x"])
    assert mask.all()


def test_a_seed_gives_the_same_numbers_everywhere(check):
    nodes = "u = RandomUniformLike<seed=5.0>(x)  n = RandomNormalLike<seed=5.0>(x)"
    inputs = {"x": noise(3, 50)}
    check(nodes, inputs, want=run(nodes, inputs), opset=22)
