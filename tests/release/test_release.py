"""Programs written for 0.1.0 work with today's files, and its files open with today's loaders."""

import json
import pickle
import platform
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onnxcc
from tests.codegen.test_spirv import build as build_with_engine
from tests.codegen.test_spirv import on_vulkan
from tests.harness import ROOT, run_onnxcc, run_onnxruntime
from tests.harness.programs import ARM, PROGRAMS, X86, build, execute
from tests.harness.vulkan import VULKAN_ENVIRONMENT
from tests.release import FOLDER, copy_released, released

pytestmark = pytest.mark.no_sanitizer

HOST = platform.machine()
# As each program has them. Every sum is exact, so that outputs must be equal.
FEED = {"x": (np.arange(32, dtype=np.float32) % 7 - 3).reshape(2, 16), "ids": np.int64([4, 0])}
TOTALS = np.float32([[-1, -2, -3], [-2, -4, -6], [-1, -2, -3]])


@pytest.fixture(scope="module")
def want():
    return run_onnxruntime(released("net.onnx"), FEED)[0]


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    """The commands of make_fixture.py, with today's compiler."""
    folder = tmp_path_factory.mktemp("today")
    lines = ["net -o web/net.wasm --device webgpu --demo", "net -o plan/net.spv --dim batch=2"]
    lines.append(f"net -o {HOST}/gpu.so --device vulkan")
    for machine in ["x86_64", "aarch64"]:
        target = f"--target {machine}-linux-gnu"
        lines.append(f"net -o {machine}/net.so {target} --dim batch=1..4")
        lines.append(f"total -o {machine}/total.so {target} --state after=before")
    for line in lines:
        model, *options = line.split()
        (folder / options[1]).parent.mkdir(exist_ok=True)
        run_onnxcc(released(f"{model}.onnx"), *options, cwd=folder)
    return folder


@pytest.fixture(params=["0.1.0", "today"])
def files(request):
    return released() if request.param == "0.1.0" else request.getfixturevalue("today")


def numbers(printed):
    return np.float32(printed.decode().split())


@pytest.mark.parametrize("header", ["0.1.0", "today"])
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_sessions_in_c(header, machine, files, want, tmp_path):
    on = X86 if machine == "x86_64" else ARM
    include = released("include") if header == "0.1.0" else ROOT / "runtime"
    program = build(tmp_path, FOLDER / "sessions.c", f"-I{include}", compiler=on.compiler)
    for net in ["net.so", "gpu.so"] if on.is_host else ["net.so"]:
        libraries = [files / machine / net, files / machine / "total.so"]
        printed = execute(*([] if on.is_host else on.qemu), program, *libraries)
        assert_array_equal(numbers(printed), np.concatenate([want, want, TOTALS], axis=None))


ONE_CALL = r"""
#include "net.h"
static _Alignas(NET_ALIGNMENT) unsigned char workspace[NET_WORKSPACE_BYTES];
static float x[NET_INPUT_X_ELEMENTS], y[NET_OUTPUT_Y_ELEMENTS];
int main(void)
{
    int64_t ids[] = {5, 0};
    net_shapes shapes = {.input_x = {2, 16}, .input_ids = {2}};
    for (int i = 0; i < 32; i++)
        x[i] = (float)(i % 7 - 3);
    CHECK(net_run(&shapes, x, ids, y, workspace) == NET_ERROR_INDEX);
    ids[0] = 4;
    CHECK(net_run(&shapes, x, ids, y, workspace) == 0);
    for (int i = 0; i < shapes.output_y[0] * shapes.output_y[1]; i++)
        printf("%g ", y[i]);
    shapes.input_x[0] = 5;
    CHECK(net_run(&shapes, x, ids, y, workspace) == NET_ERROR_SHAPE);
#ifdef ONNXCC_H
    CHECK(net_describe()->input_count == 2);
#else
    static NET_WORKSPACE(other);
    CHECK(net_selftest(other) == 0);
#endif
}"""


@pytest.mark.parametrize("output", ["net.so", "net.a", "net.o", "net.c"])
def test_one_call_in_c(output, want, tmp_path):
    selftest = ["--selftest"] * (output == "net.c")
    run_onnxcc(released("net.onnx"), "-o", output, "--dim=batch=1..4", *selftest)
    printed = execute(build(tmp_path, ONE_CALL, output, "-pthread"))
    assert_array_equal(numbers(printed), want.ravel())


def test_a_built_program_takes_todays_library(tmp_path):
    """It was linked with the release's, and reaches the model only through its descriptor."""
    copy_released(HOST, tmp_path)
    source = '#include "net.h"\nint main(void) { puts(net_describe()->outputs[0]->name); }'
    program = build(tmp_path, source, "net.so")
    run_onnxcc(released("net.onnx"), "-o", "net.so")
    assert execute(program) == b"y\n"


def use_in_python(session, want):
    with session:
        described = [(each.name, each.type, each.shape) for each in session.get_inputs()]
        assert described == [
            ("x", "tensor(float)", ["batch", 16]),
            ("ids", "tensor(int64)", ["batch"]),
        ]
        with pytest.raises(onnxcc.InputError):
            session.run(None, FEED | {"ids": [5, 0]})
        assert_array_equal(session.run(["y"], FEED), [want], strict=True)
        assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, FEED), [want])


def test_libraries_in_python(files, want):
    use_in_python(onnxcc.load(files / HOST / "net.so", threads=1), want)
    on_gpu = onnxcc.load(files / HOST / "gpu.so", gpu=0, pipeline_cache="net.cache")
    assert on_gpu.gpu.number == 0
    use_in_python(on_gpu, want)

    total = onnxcc.load(files / HOST / "total.so")
    got = [*total.run(None, {"x": [1, 2, 3]}), *total.run(None, {"x": [1, 2, 3]})]
    total.reset()
    assert_array_equal(got + total.run(None, {"x": [1, 2, 3]}), TOTALS)


def test_an_old_library_refuses_to_truncate(tmp_path):
    library = released(f"{HOST}/total.so")
    with pytest.raises(onnxcc.Error, match="an older onnxcc made this library; compile it again"):
        onnxcc.load(library).truncate(0)
    source = """#include "runtime/onnxcc.h"
        int main(int count, char **words)
        {
            const onnxcc_model *model;
            onnxcc_session *session;
            CHECK(count == 2 && !onnxcc_open(words[1], &model));
            CHECK(!onnxcc_session_create(model, NULL, &session));
            CHECK(onnxcc_session_truncate(session, 0) == ONNXCC_ERROR_UNSUPPORTED);
        }"""
    execute(build(tmp_path, source), library)


def test_compiling_in_python(want):
    session = onnxcc.compile(released("net.onnx"), "net.so", dims={"batch": (1, 4)}, exact=True)
    assert session.get_inputs()[0].bounds[0] == (1, 4)
    use_in_python(session, want)


def test_a_pickled_session(want):
    use_in_python(pickle.loads(released(f"{HOST}/net.pickle").read_bytes()), want)


@pytest.mark.parametrize("name", ["net.so", "gpu.so"])
def test_the_tools_take_a_library(name, want):
    library = released(f"{HOST}/{name}")
    for tensor, array in FEED.items():
        np.save(tensor, array)
    run_onnxcc("run", library, "--input", "x=x.npy", "--input", "ids=ids.npy")
    assert_array_equal(np.load("output_0.npy"), want, strict=True)
    facts = json.loads(run_onnxcc("inspect", library, "--json").stdout)
    assert [each["shape"] for each in facts["outputs"]] == [["batch", 24]]
    assert json.loads(run_onnxcc("bench", library, "--runs=2", "--json").stdout)["runs"] == 2


@pytest.mark.parametrize(("host", "backends"), [("node", ["wasm"]), ("page", ["wasm", "webgpu"])])
def test_bundles(host, backends, files, want, tmp_path):
    shutil.copytree(files / "web", "site")
    shutil.copy(FOLDER / "program.mjs", "site")
    facts = {
        "inputs": [["x", "float32", ["batch", 16]], ["ids", "int64", ["batch"]]],
        "isLoaded": True,
        "failures": ["TypeError", "RangeError"],
        "y": {"type": "float32", "dims": [2, 24], "data": want.ravel().tolist()},
    }
    # Chromium brings its own driver.
    bare = ["env", *(f"-u{name}" for name in VULKAN_ENVIRONMENT)]
    printed = execute(*bare, "node", FOLDER / "host.mjs", host, tmp_path / "site")
    assert json.loads(printed) == [facts | {"backend": backend} for backend in backends]


def test_plans(files, want, tmp_path):
    for name, array in FEED.items():
        array.tofile(name)
    engine = build_with_engine(PROGRAMS / "run_plan.c", tmp_path)
    assert on_vulkan(engine, files / "plan" / "net.json", *FEED, "--", "y") == ""
    assert_array_equal(np.fromfile("y", np.float32), want.ravel())


def test_todays_plan_has_the_releases_keys(today):
    """An engine written for 0.1.0 reads them."""
    old, new = (json.loads((root / "plan/net.json").read_text()) for root in (released(), today))
    assert (new["format"], new["version"]) == (old["format"], old["version"])
    for key, value in old.items():
        first, second = (
            each[0] if each and isinstance(each, list) else each for each in (value, new[key])
        )
        assert first.keys() <= second.keys() if isinstance(first, dict) else first == second, key
