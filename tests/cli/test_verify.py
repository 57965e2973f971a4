"""`onnxcc verify`, on faults that tests/plant.c plants, and on models that have none."""

import json
import os
import shlex
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import onnxcc
from bench.zoo import zoo
from tests.cases import stored_cases
from tests.harness import COMPILER, make_model, noise, run_onnxcc, run_onnxruntime, write_case
from tests.harness.oracles import onnxruntime_session
from tests.harness.targets import TARGETS
from tests.models.test_zoo import TINY, zoo_model

PLANTED = COMPILER.with_name("onnxcc-planted")
COMPILED = [pytest.param(target, id=target.name) for target in TARGETS if target.name != "ref"]
LAYERS = 12


def verify(*arguments, status=0, env=None, program=COMPILER, **plants):
    """The results by name."""
    plants = {f"PLANT_{kind.upper()}": tensor for kind, tensor in plants.items()}
    command = [PLANTED if plants else program, "verify", *map(str, arguments), "--json"]
    run = subprocess.run(command, capture_output=True, text=True, env=(env or os.environ) | plants)
    assert run.returncode == status, run.stdout + run.stderr
    return {row["name"]: row for row in json.loads(run.stdout)["results"]}


def verdicts(results):
    return {name: row["verdict"] for name, row in results.items()}


def save(folder, *arguments, **options):
    onnx.save(make_model(*arguments, **options), folder / "m.onnx")
    return folder / "m.onnx"


@pytest.fixture
def deep(tmp_path):
    """Residual layers, whose kernels are alike, and each of which fuses three nodes."""
    nodes = "".join(
        f"c{n} = Conv<kernel_shape=[1]>(x{n}, w{n}) s{n} = Add(c{n}, x{n}) x{n + 1} = Relu(s{n})\n"
        for n in range(LAYERS)
    )
    weights = {f"w{n}": noise(8, 8, 1, seed=n) / 8 for n in range(LAYERS)}
    return save(tmp_path, nodes, {"x0": noise(1, 8, 6)}, weights)


def run_repro(result, **options):
    return verify(*shlex.split(result["repro"])[2:], **options)[result["name"]]


# Faults


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("target", COMPILED)
def test_a_wrong_kernel_is_found_and_its_repro_shows_it(deep, target, tmp_path):
    options = {"env": target.variables() | {"CFLAGS": "-O0"}, "kernel": "c6", "status": 1}
    result = verify(deep, "--on", target.name, "--repro", tmp_path / "r", **options)[target.name]
    assert result["verdict"] == "kernel"
    assert result["node"] == {
        "operator": "Conv",
        "name": "",
        "output": "c6",
        "attributes": {"kernel_shape": "[1]"},
    }
    assert float(result["worst"]["got"]) / float(result["worst"]["wanted"]) == pytest.approx(
        1.03, 1e-4
    )

    repro = onnx.load(tmp_path / "r/model.onnx")
    onnx.checker.check_model(repro, full_check=True)
    assert [node.op_type for node in repro.graph.node] == ["Conv"]
    assert run_repro(result, **options)["node"] == result["node"]


def test_a_repro_is_an_ordinary_test_with_the_right_answer(deep, tmp_path):
    result = verify(deep, "--on=native", "--repro", tmp_path / "r", kernel="s6", status=1)["native"]
    assert (result["node"]["operator"], result["worst"]["tensor"]) == ("Add", "s6")
    assert run_repro(result)["verdict"] == "agrees"
    data = tmp_path / "r/test_data_set_0"
    assert onnxcc.verify(tmp_path / "r/model.onnx", data=data, on="ref", against="onnxruntime")
    message = run_onnxcc("verify", deep, "--repro", tmp_path / "r", status=2).stderr
    assert "holds a test already" in message


def test_a_wrong_pass_is_named(deep, tmp_path):
    options = {"pass": "c6", "status": 1}
    result = verify(deep, "--on=native", "--repro", tmp_path / "r", **options)["native"]
    assert (result["verdict"], result["pass"], result["node"]["output"]) == (
        "pass",
        "fold-scales",
        "c6",
    )
    assert len(onnx.load(tmp_path / "r/model.onnx").graph.node) == 1
    assert run_repro(result, **options)["pass"] == "fold-scales"


def test_onnxcc_itself_has_no_hook(deep):
    assert b"PLANT_" in PLANTED.read_bytes()
    assert b"PLANT_" not in COMPILER.read_bytes()
    assert verdicts(verify(deep, "--on=native", env=os.environ | {"PLANT_KERNEL": "c6"})) == {
        "native": "agrees"
    }


def test_a_run_that_fails_is_a_difference_and_not_a_skip(deep):
    result = verify(deep, "--on=native", failure="c6", status=1)["native"]
    assert (result["verdict"], result["node"]["output"]) == ("failed", "c6")
    assert "a planted failure" in result["remark"]


def test_a_fault_that_probes_do_not_see_is_not_called_rounding(deep):
    assert verdicts(verify(deep, "--on=native", unsteady="c6", status=1)) == {"native": "unsteady"}


@pytest.mark.no_sanitizer
def test_exact_compares_bits(deep):
    assert (
        verify(deep, "--on=native,wasm", "--exact")["wasm"]["remark"] == "the same bits as native"
    )
    result = verify(deep, "--on=native,wasm", "--exact", bit="c6", status=1)["wasm"]
    assert (result["verdict"], result["node"]["output"]) == ("bits", "c6")


@pytest.mark.parametrize(
    ("nodes", "wrong"),
    [
        ("p = Relu(x)  i = NonZero(p)  f = Cast<to=1>(i)  e = Sqrt(f)  y = Neg(e)", "e"),
        ("e = Exp(x)  t = Tanh(x)  c = Concat<axis=1>(e, x, t)  y = Softmax(c)", "t"),
        ("u = Unsqueeze(x, axes)  h = RNN<hidden_size=3>(u, w, r)  y = Exp(h)", "h"),
        ("u = Unsqueeze(x, axes)  h = RNN<hidden_size=3>(u, w, r)  y = Exp(h)", "y"),
    ],
    ids=["computed-size", "concat", "in-a-loop", "after-a-loop"],
)
@pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["fixed", "dynamic"])
def test_probes_reach_every_kind_of_value(nodes, wrong, options, tmp_path):
    constants = {"axes": [1], "w": noise(1, 3, 5), "r": noise(1, 3, 3)}
    model = save(tmp_path, f"(float[n,5] x) => (float[] y) {{ {nodes} }}", constants=constants)
    np.save(tmp_path / "x.npy", noise(4, 5))
    arguments = [model, "--on=native", f"--input={tmp_path}/x.npy", *options]
    result = verify(*arguments, kernel=wrong, status=1)["native"]
    assert (result["verdict"], result["node"]["output"]) == ("kernel", wrong)
    assert verdicts(verify(*arguments, "--report", tmp_path / "r.html")) == {"native": "agrees"}


def test_a_model_with_more_kernels_than_one_program_probes(tmp_path):
    nodes = "".join(
        f"m{n} = MatMul(x{n}, w)  x{n + 1} = Add(m{n}, x{n // 2})\n" for n in range(300)
    )
    model = save(tmp_path, nodes, {"x0": noise(2, 4)}, {"w": noise(4, 4) / 8})
    assert verdicts(verify(model, "--on=native", "--report", tmp_path / "r.html")) == {
        "native": "agrees"
    }
    assert (
        verify(model, "--on=native", kernel="m298", status=1)["native"]["node"]["output"] == "m298"
    )


# Rounding


CANCELLING = "a = MatMul(x, w)  b = MatMul(x, v)  y = Sub(a, b)"


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        (CANCELLING, {"w": noise(300, 8), "v": noise(300, 8) + 1e-6 * noise(300, 8, seed=1)}),
        (
            "a = MatMul(x, w)  b = Mul(a, large)  y = Floor(b)  z = Sin(b)",
            {"w": noise(300, 8), "large": 1e4},
        ),
    ],
    ids=["cancelling", "magnifying"],
)
def test_rounding_is_told_from_a_fault(nodes, weights, tmp_path):
    model = save(tmp_path, nodes, {"x": noise(9, 300)}, weights)
    result = verify(model, "--on=native")["native"]
    assert (result["verdict"], result["error"] > 1e-3) == ("rounding", True)
    assert verdicts(verify(model, "--on=native", "--tolerance=1e-3", status=1)) == {
        "native": "tolerance"
    }
    assert verify(model, "--on=native", kernel="a", status=1)["native"]["verdict"] == "kernel"


def test_half_weights_are_no_fault(tmp_path):
    model = save(tmp_path, "y = MatMul(x, w)", {"x": noise(2, 64)}, {"w": noise(64, 64)})
    assert verdicts(verify(model, "--on=native", "--weights=f16")) == {"native": "rounding"}


def test_a_mask_hides_no_fault_beside_it(tmp_path):
    mask = np.where(noise(4, 9) > 0, np.finfo(np.float32).min, np.float32(0))
    model = save(tmp_path, "e = Exp(x)  y = Add(e, mask)", {"x": noise(4, 9)}, {"mask": mask})
    assert verdicts(verify(model, "--on=native")) == {"native": "agrees"}
    assert verdicts(verify(model, "--on=native", kernel="e", status=1)) == {"native": "kernel"}


@pytest.mark.no_sanitizer
def test_a_rounding_that_ends_in_an_overflow_is_a_fault(tmp_path):
    """The planted kernel is one rounding off, which takes a later Cast past the largest half."""
    nodes = (
        "s = ReduceMax(x, first)  t = Transpose(s)  y = Concat<axis=0>(t, t)  z = Cast<to=10>(y)"
    )
    x = np.full((2, 3), np.nextafter(np.float32(65520), 0, dtype=np.float32))
    model = save(tmp_path, nodes, {"x": x}, {"first": [0]})
    np.save(tmp_path / "x.npy", x)
    results = verify(model, "--on=wasm", f"--input={tmp_path}/x.npy", bit="s", status=1)
    assert verdicts(results) == {"wasm": "unexplained"}


def zoo_runs():
    for name in [*zoo.FLOAT, *zoo.QUANTIZED]:
        is_quick = name in ("tiny_resnet", "tiny_keywords_int8")
        targets = "native,c,wasm,vulkan" if name in TINY or name.startswith("tiny_") else "native"
        yield pytest.param(name, targets, marks=pytest.mark.full, id=f"{name}-{targets}")
        if is_quick:
            yield pytest.param(name, "native", id=f"{name}-quick")


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(("name", "targets"), list(zoo_runs()))
def test_no_false_alarm_in_the_zoo(name, targets):
    model = zoo_model(name)
    results = verify(model, "--on", targets, "--data", model.with_name("test_data_set_0"))
    assert set(verdicts(results).values()) <= {"agrees", "rounding"}
    assert list(results) == [*targets.split(","), "stored"]


# The other side


def test_stored_outputs_are_compared(tmp_path):
    x = noise(3, 4)
    model = make_model("e = Exp(x)  y = Softmax<axis=0>(e)", {"x": x})
    (y,) = run_onnxruntime(model, {"x": x})
    y[2, 1] += 0.25
    case = write_case(tmp_path, model, [([x], [y])])
    arguments = [case.model, "--on=native", "--data", case.data_sets[0]]
    results = verify(*arguments, status=1)
    assert verdicts(results) == {"native": "agrees", "stored": "disagrees"}
    assert results["stored"]["node"]["attributes"] == {"axis": "0"}
    assert results["stored"]["worst"]["position"] == [2, 1]
    assert np.float32(results["stored"]["worst"]["got"]) == y[2, 1]
    assert verify(*arguments, "--tolerance=0.5")["stored"]["verdict"] == "agrees"


def judge_stored(folder, nodes, x, y, constants=None):
    """The verdict on `y`, as another runtime's output."""
    case = write_case(folder, make_model(nodes, {"x": x}, constants), [([x], [y])])
    command = [COMPILER, "verify", case.model, "--on=ref", "--data", case.data_sets[0], "--json"]
    (result,) = json.loads(subprocess.run(command, capture_output=True).stdout)["results"]
    return result["verdict"]


@pytest.mark.parametrize(
    ("largest", "verdict"), [(3, "rounding"), (256, "disagrees")], ids=["rounds", "overflows"]
)
def test_a_runtime_that_stores_each_half(largest, verdict, tmp_path):
    nodes = "s = Mul(x, x)  r = Sqrt(s)  q = Div(x, r)  t = Mul(s, large)  u = Div(t, s)"
    nodes += "  d = Sub(u, near)  y = Mul(d, q)"
    x = np.linspace(1, largest, 200, dtype=np.float16)
    large, near = np.float16(0.7), np.float16(0.69)
    with np.errstate(all="ignore"):
        y = (x * x * large / (x * x) - near) * (x / np.sqrt(x * x))
    assert judge_stored(tmp_path, nodes, x, y, {"large": large, "near": near}) == verdict


@pytest.mark.parametrize("last", ["Identity(h)", "Reciprocal(h)"], ids=["seen", "hidden"])
def test_an_overflow_within_reach_of_a_rounding_is_not_excused(last, tmp_path):
    x = np.full(8, 65519.99 / 3, np.float32)
    y = np.full(8, np.inf if "Identity" in last else 0, np.float16)
    nodes = f"p = Mul(x, three)  h = Cast<to=10>(p)  y = {last}"
    assert judge_stored(tmp_path, nodes, x, y, {"three": 3.0}) == "disagrees"


def test_one_unsteady_element_excuses_no_others(tmp_path):
    x = np.float32([1e7] * 10 + [1] * 30)
    y = np.sin(x * np.float32(3)) + np.float32([0] * 10 + [0.2] * 30)
    assert judge_stored(tmp_path, "p = Mul(x, k)  y = Sin(p)", x, y, {"k": 3.0}) == "disagrees"


def test_an_unsteady_size_excuses_no_values(tmp_path):
    nodes = "p = Mul(x, k)  above = Greater(p, k)  chosen = Compress(x, above)  y = Neg(chosen)"
    x = np.float32([1] * 70 + [2] * 30)
    assert judge_stored(tmp_path, nodes, x, np.full(30, 5, "f4"), {"k": 3.0}) == "disagrees"


@pytest.mark.no_sanitizer
def test_onnxruntime_is_caught_fusing_a_pad_into_a_max_pool(tmp_path):
    """If this release has mended that, it must agree."""
    case = stored_cases()["reported/pad_then_maxpool_negative"].case
    model, x = onnx.load(case.model), noise(1, 2, 4, 4) - 3
    for node in model.graph.node:
        node.input[:] = [{"x": "before"}.get(name, name) for name in node.input]
        node.output[:] = [{"y": "pooled"}.get(name, name) for name in node.output]
    model.graph.node.insert(0, onnx.helper.make_node("Floor", ["x"], ["before"]))
    model.graph.node.append(onnx.helper.make_node("Sin", ["pooled"], ["y"]))
    optimized = type(onnxruntime_session(model))(model.SerializeToString()).run(None, {"x": x})
    is_wrong = not np.allclose(optimized, run_onnxruntime(model, {"x": x}))

    found = onnxcc.verify(model, {"x": x}, on="native", against="onnxruntime", repro=tmp_path)
    assert [result.name for result in found.faults] == ["onnxruntime"] * is_wrong
    for fault in found.faults:
        assert (fault.node.operator, fault.worst.tensor, fault.worst.wanted) == (
            "MaxPool",
            "pooled",
            "0",
        )
        assert "without its graph optimizations, ONNX Runtime agrees" in str(found)
        assert [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node] == [
            "Pad",
            "MaxPool",
        ]
        again = verify(*shlex.split(fault.repro)[2:], status=1)
        assert verdicts(again) == {"onnxruntime": "disagrees"}


def test_python_gives_the_results(deep):
    found = onnxcc.verify(deep, on=["native"], seed=3, exact=True)
    assert found
    assert 0 < found.results["native"].error < 1e-5
    with pytest.raises(onnxcc.CompileError, match="the only choice is 'onnxruntime'"):
        onnxcc.verify(deep, against="tensorrt")


# Inputs


def test_seeded_inputs_respect_shapes_and_indices(tmp_path):
    text = """(float[n,3,h,w] x, float[1,3,a,b] skip, int64[n,k] ids) => (float[] y, float[] z) {
        small = MaxPool<kernel_shape=[7,7], strides=[7,7]>(x)  large = Resize(small, , scales)
        both = Add(large, x)  y = Concat<axis=0>(both, skip)
        rows = Gather(table, ids)  z = Sqrt(rows) }"""
    model = save(tmp_path, text, constants={"scales": [1.0, 1, 7, 7], "table": abs(noise(5, 2))})
    told = json.loads(run_onnxcc("verify", model, "--on=native", "--json").stdout)
    assert [value["shape"] for value in told["inputs"]] == [[1, 3, 63, 63]] * 2 + [[1, 64]]
    assert told["warnings"] == []


def test_the_seed_decides_the_inputs(deep):
    def error(*options):
        return verify(deep, "--on=native", *options)["native"]["error"]

    assert error() == error("--seed=0") != error("--seed=1")


def test_inputs_that_give_nan_give_way_to_positive_ones(tmp_path):
    model = save(tmp_path, "r = Sqrt(x)  y = Softmax(r)", {"x": noise(2, 9)})
    assert run_onnxcc("verify", model, "--on=native").stderr == ""


def test_a_nearly_constant_output_draws_a_warning(tmp_path):
    model = save(tmp_path, "s = Add(x, big)  y = Sigmoid(s)", {"x": noise(9)}, {"big": 30.0})
    assert "output 'y' is nearly constant" in run_onnxcc("verify", model, "--on=native").stderr


# The command


def test_targets_that_cannot_run_are_named_unless_they_were_asked_for(deep, tmp_path):
    environment = os.environ | {
        "CC": "absent-cc",
        "VK_ICD_FILENAMES": "/absent.json",
        "PATH": str(tmp_path),
    }
    for linker in ["ld", "ld.lld-19"]:
        (tmp_path / linker).symlink_to(f"/usr/bin/{linker}")
    text = run_onnxcc("verify", deep, env=environment).stdout
    for reason in ["skipped: --on c needs a C compiler", "skipped: --on wasm needs Node", "Vulkan"]:
        assert reason in text
    assert text.count("skipped") == 4
    assert (
        "needs Node"
        in run_onnxcc("verify", deep, "--on=native,wasm", env=environment, status=4).stderr
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--on=native,wsam", "did you mean 'wasm'"),
        ("--on=native,", "unknown target ''"),
        ("--on=ref", "nothing to be compared with"),
        ("--tolerance=-1", "a number above 0"),
        ("--seed=x", "a whole number"),
        ("--against=true --outputs=c1", "does not go with"),
    ],
)
def test_wrong_usage(deep, options, message):
    assert message in run_onnxcc("verify", deep, *options.split(), status=2).stderr


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words += data


def test_the_report_plots_each_kernel_and_keeps_names_as_text(deep, tmp_path):
    hostile = "</title></svg><script>alert('x')</script>&amp;"
    model = onnx.load(deep)
    model.graph.node[18].name = hostile
    onnx.save(model, deep)
    verify(deep, "--on=native", "--report", tmp_path / "r.html", kernel="c6", status=1)
    page = Page((tmp_path / "r.html").read_text())
    circles = [attributes for tag, attributes in page.tags if tag == "circle"]
    dots = [circle for circle in circles if circle["class"] == "own"]
    (ring,) = (circle for circle in circles if circle["class"] == "fault")
    assert LAYERS <= len(dots) <= LAYERS + 2
    assert min(dots, key=lambda dot: float(dot["cy"]))["cx"] == ring["cx"]
    assert f"Conv '{hostile}'" in page.words
    assert not [
        tag for tag, attributes in page.tags if tag == "script" or {"src", "href"} & set(attributes)
    ]


@pytest.mark.parametrize(
    ("nodes", "strays"),
    [
        ("p = MatMul(x, w)  y = Softmax(p)", False),
        ("p = MatMul(x, w)  s = Softmax(p)  y = Cast<to=10>(s)", False),
        # The normalization magnifies the roundings of a large mean, and the sum hides them again.
        (
            "p = MatMul(x, w)  far = Add(p, large)  n = LayerNormalization(far, ones)"
            "  q = MatMul(n, w)  y = Add(q, large)",
            True,
        ),
    ],
)
def test_the_words_and_the_plot_of_a_report_tell_one_story(nodes, strays, tmp_path):
    constants = {"w": noise(64, 64) / 8, "large": 30000.0, "ones": np.ones(64, np.float32)}
    model = save(tmp_path, nodes, {"x": noise(64, 64)}, constants)
    results = verify(model, "--on=native", "--report", tmp_path / "r.html")
    assert verdicts(results) == {"native": "agrees"}
    page = Page((tmp_path / "r.html").read_text())
    limits, errors = (
        [float(point.split(",")[1]) for point in attributes["points"].split()]
        for tag, attributes in page.tags
        if tag == "polyline"
    )
    (square,) = (attributes for tag, attributes in page.tags if tag == "rect")
    assert float(square["y"]) + 4 >= limits[-1]
    assert any(y < limit for y, limit in zip(errors, limits[::2], strict=False)) == strays
    assert ("strays inside" in "".join(page.words)) == strays
