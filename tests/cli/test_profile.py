"""onnxcc bench --profile"""

import json

import numpy as np
import onnx
import pytest

from tests.harness import make_model, noise, run_onnxcc
from tests.harness.targets import TARGETS

ENGINES = pytest.mark.parametrize("engine", ["native", "vulkan", "webgpu"])


@pytest.fixture
def model(tmp_path):
    text = "(float[N, 64] x) => (float[N, 48] y) { p = MatMul(x, w)  y = Softmax(p) }"
    onnx.save(make_model(text, constants={"w": noise(64, 48)}), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def profile(model, engine, *options):
    arguments = ["bench", model, "--on", engine, "--profile", "--runs", "1", *options]
    (target,) = (target for target in TARGETS if target.name == engine)
    return run_onnxcc(*arguments, env=target.variables()).stdout


@ENGINES
def test_each_launch_has_its_time_nodes_and_rate(model, engine):
    timed = json.loads(profile(model, engine, "--dim", "N=200", "--json"))
    product, softmax = timed["launches"]
    assert "MatMul" in product["nodes"][0]
    assert "Softmax" in softmax["nodes"][0]
    assert (product["calls"], product["multiply_adds"]) == (1, 200 * 64 * 48)
    assert product["gflops"] == pytest.approx(2 * 200 * 64 * 48 / product["median_ms"] / 1e6, 1e-4)
    assert softmax["gflops"] is softmax["of_peak"] is None
    if engine == "native":
        assert product["of_peak"] == pytest.approx(product["gflops"] / timed["peak_gflops"], 1e-4)
    else:
        assert product["of_peak"] is timed["peak_gflops"] is None
    assert 0 < softmax["median_ms"] < timed["median_ms"] - product["median_ms"]


@ENGINES
def test_a_launch_in_a_loop_counts_each_call(engine, tmp_path):
    constants = {"w": noise(1, 4, 3), "r": noise(1, 4, 4)}
    recurrent = make_model("y = RNN<hidden_size=4>(x, w, r)", {"x": noise(13, 1, 3)}, constants)
    onnx.save(recurrent, tmp_path / "model.onnx")
    launches = json.loads(profile(tmp_path / "model.onnx", engine, "--json"))["launches"]
    assert {launch["calls"] for launch in launches} == {1, 13}


def test_the_table(model):
    heading, product, softmax, total = profile(model, "native", "--dim", "N=9").splitlines()[-4:]
    assert heading.split() == [
        "launch",
        "time",
        "share",
        "calls",
        "GFLOP/s",
        "peak",
        "schedule",
        "nodes",
    ]
    assert "MatMul" in product
    shares = [float(line.split()[3].rstrip("%")) for line in (product, softmax)]
    assert sum(shares) == pytest.approx(100, abs=0.11)
    assert total.split()[0] == "all"


@pytest.fixture
def layers(tmp_path):
    """Twelve layers of two products and a softmax, named as PyTorch names them."""
    nodes, weights, x = [], {}, "x"
    for layer in range(12):
        for name, operator, inputs in [
            ("up_é/MatMul", "MatMul", [f"up{layer}"]),
            ("up_è/MatMul", "MatMul", [f"down{layer}"]),
            (f"Softmax{'_1' * layer}", "Softmax", []),
        ]:
            path = f"/layers.{layer}/{name}"
            nodes.append(onnx.helper.make_node(operator, [x, *inputs], [path], path))
            weights |= {weight: noise(32, 32, seed=weight) for weight in inputs}
            x = path
    model = make_model("(float[N, 32] x) => (float[N, 32] y) { y = Identity(x) }", None, weights)
    model.graph.node[0].input[0] = x
    nodes.append(model.graph.node.pop())
    model.graph.node.extend(nodes)
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


PRODUCTS, SOFTMAXES = "24 x MatMul '/layers.*/up_*/MatMul'", "12 x Softmax '/layers.*/Softmax*'"


def test_the_table_sums_repeated_layers(layers, tmp_path):
    options = "--dim=N=1", "--trace", tmp_path / "t.json"
    heading, products, softmaxes, _ = profile(layers, "native", *options).splitlines()[-4:]
    assert heading.startswith("launch")
    assert (products[-len(PRODUCTS) :], softmaxes[-len(SOFTMAXES) :]) == (PRODUCTS, SOFTMAXES)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    times = [event["dur"] for event in events if event["args"]["multiply_adds"]]
    assert (len(events), len(times)) == (36, 24)
    first, time, unit, _, calls, rate, *_ = products.split()
    assert (first, calls) == ("0", "24")
    assert float(time) * {"us": 1, "ms": 1e3}[unit] == pytest.approx(sum(times), 0.01, 0.06)
    assert float(rate) == pytest.approx(2 * 24 * 32 * 32 / sum(times) / 1e3, 0.01, 0.01)


def test_the_table_leaves_out_variants_that_did_not_run(layers):
    rows = profile(layers, "native", "--dynamic").partition("nodes\n")[2].splitlines()
    assert [row.split()[4] for row in rows[:-1]] == ["24", "12"]
    assert " or matmul 1x" in rows[0]


def test_inspect_sums_repeated_layers(layers):
    *_, products, softmaxes = run_onnxcc("inspect", layers, "--dim=N=10").stdout.splitlines()
    assert products.endswith(f" 246 kMAC  {PRODUCTS}")
    assert softmaxes.endswith(SOFTMAXES)
    listing = run_onnxcc("inspect", layers).stdout.partition(" kernels\n")[2]
    products, *variants, softmaxes = listing.splitlines()
    assert products.endswith(PRODUCTS)
    assert {variant.split()[1] for variant in variants} == {"or"}


def test_an_integer_product_is_held_to_the_peak_of_integers(tmp_path):
    factors = {"x": np.ones((40, 64), np.uint8)}, {"w": np.ones((64, 48), np.int8)}
    onnx.save(make_model("y = MatMulInteger(x, w)", *factors), tmp_path / "m.onnx")
    timed = json.loads(profile(tmp_path / "m.onnx", "native", "--json"))
    (product,) = timed["launches"]
    assert product["of_peak"] == pytest.approx(product["gflops"] / timed["peak_integer_gops"], 1e-4)


def test_a_trace_has_the_launches_end_to_end(model, tmp_path):
    named = onnx.load(model)
    named.graph.node[0].name = '"}]\\\n'
    onnx.save(named, model)
    printed = run_onnxcc(
        "bench", model, "--runs=1", "--json", "--trace", tmp_path / "t.json"
    ).stdout
    first, second = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [first["args"], second["args"]] == json.loads(printed)["launches"]
    assert (first["ph"], first["ts"], second["ts"]) == ("X", 0, first["dur"])
    assert second["dur"] == pytest.approx(second["args"]["median_ms"] * 1e3)


def test_sizes_that_vary_give_no_rate(model):
    launches = json.loads(profile(model, "native", "--dynamic", "--json"))["launches"]
    assert [launch["gflops"] for launch in launches if launch["calls"]] == [None, None]


def test_a_plain_build_has_no_clock(model):
    assert "profile_begin" not in run_onnxcc(model, "--dump", "llvm").stdout
    assert "profile_begin" in profile(model, "native", "--dump", "llvm")


def test_what_cannot_be_profiled(model):
    assert "cannot time" in run_onnxcc("bench", model, "--on=ref", "--profile", status=2).stderr
    library = model.with_suffix(".so")
    assert "needs the ONNX file" in run_onnxcc("bench", library, "--profile", status=2).stderr
