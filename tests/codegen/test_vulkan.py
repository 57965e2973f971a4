"""Libraries for Vulkan: sessions, GPUs, limits and failures, all under the validation layers.

The work is always lavapipe's. tests/library/mock_vulkan.c makes it look like other GPUs.
"""

import ctypes
import functools
import json
import multiprocessing
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import (
    CLOSE,
    EXACT,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
)
from tests.harness.programs import ARM, PROGRAMS, STRICT, build, compile_model, execute
from tests.harness.vulkan import VULKAN_ENVIRONMENT
from tests.models.test_zoo import TOLERANCE, zoo_model

OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, DEVICE_LOST = -1, -2, -4
ERROR_DEVICE = 10
DENORM_PRESERVE, SIGNED_ZERO_INF_NAN_PRESERVE = 4459, 4461
INFALLIBLE = ("vkCmd", "vkUpdate", "Op")
MEMORY_KINDS = pytest.mark.parametrize("gpus", ["d", "i"], ids=["discrete", "unified"])

MODELS = {
    "layers": make_model(
        """(float[N, 16] x) => (float[N, 8] y) {
            h = MatMul(x, first)
            r = Relu(h)
            y = MatMul(r, second)
        }""",
        constants={"first": noise(16, 40), "second": noise(40, 8)},
    ),
    "lookup": make_model(
        "(int64[2] at) => (float[2] y) { y = Gather(table, at) }",
        constants={"table": [10.0, 20.0, 30.0]},
    ),
    "doubles": make_model("(double[3] x) => (double[3] y) { y = Add(x, x) }"),
    # The GPU computes a size, across which a value and an output must last.
    "counted": make_model(
        """(float[N] x, int64[1] n) => (float[N] early, float[N, M] y) {
            early = Neg(x)
            sums = CumSum(x, zero)
            squared = Mul(n, n)
            ones = ConstantOfShape<value=float[1] {1}>(squared)
            counts = CumSum(ones, zero)
            column = Unsqueeze(sums, one)
            table = Mul(column, counts)
            y = CumSum(table, zero)
        }""",
        constants={"zero": np.int64(0), "one": np.int64([1])},
    ),
}

LONG_LOOP = make_model(
    """(int64 n, float[1] x) => (float[1] y) {
        y = Loop<body = trip (int64 i, bool going, float[1] a) => (bool goes, float[1] b) {
            goes = Identity(going)
            b = Add(a, one)
        }>(n, "", x)
    }""",
    constants={"one": 1.0},
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    return functools.cache(
        lambda name: compile_model(MODELS[name], folder / f"{name}.so", "--device", "vulkan")
    )


@pytest.fixture(scope="module")
def mock_loader(tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "libvulkan.so.1"
    flags = ["-std=c11", *STRICT, "-shared", "-fPIC", f"-Wl,-soname,{path.name}"]
    subprocess.run(["cc", *flags, PROGRAMS / "mock_vulkan.c", "-o", path], check=True)
    return path


@pytest.fixture(autouse=True)
def validation(monkeypatch):
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


class Mock:
    """Sets up the mock for later sessions, and tells what they asked of it."""

    def __init__(self, path, log, monkeypatch):
        self.path, self.log, self.monkeypatch = path, log, monkeypatch
        real = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True)
        monkeypatch.setenv("REAL_LOADER", real.strip())
        monkeypatch.setenv("LD_LIBRARY_PATH", str(path.parent))
        self.set(LOG=log)

    def set(self, **settings):
        for name, value in settings.items():
            self.monkeypatch.setenv(f"MOCK_{name}", str(value))

    def load(self, library, **options):
        ctypes.CDLL(self.path)  # This process has read LD_LIBRARY_PATH already.
        return onnxcc.load(library, **options)

    def take_calls(self):
        rows = [line.split() for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        return [(name, int(first), int(second)) for name, first, second in rows]

    def take_counts(self):
        return Counter(name for name, _, _ in self.take_calls())


@pytest.fixture
def mock(mock_loader, tmp_path, monkeypatch):
    return Mock(mock_loader, tmp_path / "calls", monkeypatch)


def exit_code_of(function, **arguments):
    child = multiprocessing.get_context("fork").Process(target=function, kwargs=arguments)
    child.start()
    child.join()
    return child.exitcode


def in_child(test):
    """Keeps Vulkan out of pytest's process, which a message of the layers would stop."""

    @functools.wraps(test)
    def run(**arguments):
        assert exit_code_of(test, **arguments) == 0

    return pytest.mark.no_sanitizer(run)  # They would not reach into Python's sessions.


def check_run(session, name, **feeds):
    assert_matches(session.run(None, feeds), run_onnxruntime(MODELS[name], feeds), CLOSE)


def test_the_layers_catch_a_missing_barrier(library, mock):
    mock.set(NO_BARRIERS=1)
    message = run_onnxcc("bench", library("layers"), status=4).stderr
    assert "SYNC-HAZARD" in message
    assert signal.strsignal(signal.SIGTRAP) in message


@MEMORY_KINDS
@in_child
def test_a_session_records_once_for_each_shape_and_then_allocates_nothing(library, mock, gpus):
    mock.set(GPUS=gpus)
    with mock.load(library("layers")) as session:
        for rows in [0, 3, 200, 2]:  # Few rows have kernels of their own.
            check_run(session, "layers", x=noise(rows, 16))
        mock.take_calls()
        for rows in [7, 1, 7, 200, 1]:
            check_run(session, "layers", x=noise(rows, 16, seed=1))
        assert mock.take_counts() == {
            "vkBeginCommandBuffer": 2,
            "vkCmdDispatch": 4,
            "vkQueueSubmit": 5,
            "vkWaitForFences": 5,
        }
        for rows in [*range(1, 20), 200]:  # More shapes than it keeps.
            check_run(session, "layers", x=noise(rows, 16))
        assert "vkAllocateMemory" not in mock.take_counts()


@in_child
def test_a_growing_input_seldom_moves(library, mock):
    with mock.load(library("layers")) as session:
        session.run(None, {"x": noise(100, 16)})
        mock.take_calls()
        for rows in range(101, 125):
            session.run(None, {"x": noise(rows, 16)})
        assert mock.take_counts()["vkUpdateDescriptorSets"] == 2


@in_child
def test_weights_go_once_to_the_memory_of_a_discrete_gpu(mock, tmp_path):
    table = noise(5000, 1000)  # More than one piece of staging memory holds.
    text = "(int64[3] at) => (float[3, 1000] y) { y = Gather(table, at) }"
    model = make_model(text, constants={"table": table})
    with mock.load(compile_model(model, tmp_path / "table.so", "--device=vulkan")) as session:
        sizes = [call[1:] for call in mock.take_calls() if call[0] == "vkAllocateMemory"]
        assert sizes == [(table.nbytes, 0), (16 << 20, 2)]
        at = np.int64([0, 4194, 4999])
        assert_matches(session.run(None, {"at": at}), [table[at]], EXACT)
        assert mock.take_counts()["vkQueueSubmit"] == 1


@MEMORY_KINDS
@in_child
def test_memory_grows_between_segments_and_each_is_one_submission(library, mock, gpus):
    mock.set(GPUS=gpus)
    with mock.load(library("counted")) as session:
        for count, n in [(5, 2), (5, 30), (40, 0), (40, 31), (9, 3)]:
            check_run(session, "counted", x=noise(count), n=np.int64([n]))
        mock.take_calls()
        check_run(session, "counted", x=noise(9, seed=1), n=np.int64([3]))
        assert mock.take_counts() == {"vkQueueSubmit": 2, "vkWaitForFences": 2}


@MEMORY_KINDS
@in_child
def test_a_bad_index_or_shape_is_an_error_and_the_session_goes_on(library, mock, gpus):
    mock.set(GPUS=gpus)
    with mock.load(library("lookup")) as session:
        with pytest.raises(onnxcc.InputError, match="Gather"):
            session.run(None, {"at": [0, 1 << 40]})
        with pytest.raises(onnxcc.InputError, match="axis 0 is 1"):
            session.run(None, {"at": [0]})
        assert session.run(None, {"at": [-1, 0]})[0].tolist() == [30, 10]


@in_child
def test_the_choice_of_a_gpu(library, mock):
    def chosen(gpus, model="lookup", **options):
        mock.set(GPUS=gpus)
        with mock.load(library(model), **options) as session:
            return session.gpu

    assert chosen("sidd") == onnxcc.Gpu("Mock d 4092", "discrete", 2)
    assert chosen("si").kind == "integrated"
    assert chosen("s").kind == "software"
    assert chosen("ds", gpu=1).number == 1
    assert chosen("ddd", gpu="4092").number == 2
    assert chosen("di", gpu="MOCK I").number == 1
    assert chosen("Di", "doubles").number == 1
    with pytest.raises(onnxcc.DeviceError, match=r'no GPU matches "2"(?s:.*)1: Mock i 4091, integ'):
        chosen("di", gpu=2)
    # A software driver does not stand in for a GPU unless it is asked for.
    with pytest.raises(onnxcc.DeviceError, match="Mock D 4091, discrete; it lacks float64"):
        chosen("sD", "doubles")
    assert chosen("sD", "doubles", gpu=0).kind == "software"


def test_the_command_reports_and_chooses_the_gpu(library, mock, tmp_path):
    mock.set(GPUS="sd")
    np.save(tmp_path / "at.npy", np.int64([2, 0]))
    run = ["run", library("lookup"), "--input", "at.npy"]
    assert "Ran on Mock d 4091 (discrete)" in run_onnxcc(*run, cwd=tmp_path).stdout
    assert np.load(tmp_path / "output_0.npy").tolist() == [30, 10]
    assert "a software driver" in run_onnxcc(*run, "--gpu", "0", cwd=tmp_path).stdout
    timed = json.loads(run_onnxcc("bench", library("lookup"), "--runs=1", "--json").stdout)
    assert (timed["on"], timed["gpu"], timed["gpu_kind"]) == ("vulkan", "Mock d 4091", "discrete")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"GPUS": ""}, "Vulkan finds no GPU"),
        ({"apiVersion": 1 << 22}, "it lacks Vulkan 1.1"),
        ({"maxComputeWorkGroupInvocations": 1}, "it lacks large enough workgroups"),
        ({"maxPerStageDescriptorStorageBuffers": 2}, "it lacks enough storage buffers"),
        ({"maxPushConstantsSize": 0}, "it lacks enough push constants"),
        ({"maxStorageBufferRange": 1024}, "of weights needs"),
        ({"maxMemoryAllocationSize": 1024}, "it gives at most 1024 at once"),
        ({"maxMemoryAllocationCount": 3}, "allows 3 allocations"),
    ],
)
def test_a_gpu_that_falls_short_is_named_with_the_reason(library, mock, settings, reason):
    mock.set(**settings)
    assert reason in run_onnxcc("bench", library("layers"), status=4).stderr


def test_exact_needs_the_float_controls(mock, tmp_path):
    onnx.save(make_model("y = Exp(x)", {"x": noise(4)}), tmp_path / "m.onnx")
    arguments = ["bench", tmp_path / "m.onnx", "--on=vulkan", "--runs=1"]
    mock.set(shaderRoundingModeRTEFloat32=0)
    run_onnxcc(*arguments)
    assert "it lacks what --exact needs" in run_onnxcc(*arguments, "--exact", status=4).stderr


def test_no_loader_and_no_driver(library, tmp_path):
    def message(**environment):
        return run_onnxcc("bench", library("lookup"), status=4, env=os.environ | environment).stderr

    (tmp_path / "libvulkan.so.1").touch()
    assert "cannot load Vulkan: " in message(LD_LIBRARY_PATH=str(tmp_path))
    assert "no driver for Vulkan" in message(VK_ICD_FILENAMES=str(tmp_path / "none.json"))


@in_child
def test_tensors_fill_the_limits_but_do_not_pass_them(library, mock):
    mock.set(maxStorageBufferRange=6400, maxMemoryAllocationSize=6400)
    with mock.load(library("layers")) as session:
        with pytest.raises(onnxcc.DeviceError, match=r"inside the model needs .* at most 6400"):
            session.run(None, {"x": noise(41, 16)})
        for rows in [37, 40]:
            check_run(session, "layers", x=noise(rows, 16))


@in_child
def test_weights_are_split_to_fit_allocations(library, mock):
    weight_bytes = json.loads(run_onnxcc("inspect", library("layers"), "--json").stdout)
    mock.set(GPUS="i", maxMemoryAllocationSize=weight_bytes["weight_bytes"] - 256)
    with mock.load(library("layers")) as session:
        assert mock.take_counts()["vkAllocateMemory"] == 2
        check_run(session, "layers", x=noise(2, 16))


@pytest.mark.parametrize(
    "result", [OUT_OF_DEVICE_MEMORY, pytest.param(OUT_OF_HOST_MEMORY, marks=pytest.mark.full)]
)
@in_child
def test_each_call_may_run_out_of_memory(library, mock, result):
    """The layers report any object that a failure leaks."""

    def use():
        with mock.load(library("lookup")) as session:
            try:
                session.run(None, {"at": [1, 2]})
            finally:
                if mock.take_calls()[-1][0] != "vkWaitForFences":
                    assert session.run(None, {"at": [2, 0]})[0].tolist() == [30, 10]

    mock.load(library("lookup")).run(None, {"at": [1, 2]})
    calls = [call for call in mock.take_calls() if not call[0].startswith(INFALLIBLE)]
    # Of the calls that repeat, the first and the last.
    numbers = {call[0]: number for number, call in enumerate(calls, 1)}
    for number in {*numbers.values(), *(1 + [c[0] for c in calls].index(n) for n in numbers)}:
        mock.set(FAIL=f"{number} {result}")
        with pytest.raises(MemoryError, match=r"cannot .*VK_ERROR_OUT_OF_\w+_MEMORY"):
            use()


@pytest.mark.parametrize("call", [1, 2], ids=["submit", "wait"])
@in_child
def test_a_lost_gpu_ends_the_session(library, mock, call):
    with mock.load(library("lookup")) as session:
        session.run(None, {"at": [1, 2]})
        done = [name for name, _, _ in mock.take_calls() if not name.startswith(INFALLIBLE)]
        mock.set(FAIL=f"{len(done) + call} {DEVICE_LOST}")
        with pytest.raises(onnxcc.DeviceError, match="on Mock d 4090: the GPU was lost"):
            session.run(None, {"at": [1, 2]})
        with pytest.raises(onnxcc.DeviceError, match=r"was lost .* create a new session"):
            session.run(None, {"at": [1, 2]})


@in_child
def test_a_fork_gets_an_error_and_not_a_hang(library):
    def use():
        with pytest.raises(onnxcc.DeviceError, match="fork"):
            session.run(None, {"at": [1, 2]})
        session.close()

    with onnxcc.load(library("lookup")) as session:
        assert exit_code_of(use) == 0
        assert session.run(None, {"at": [1, 2]})[0].tolist() == [20, 30]


@in_child
def test_the_pipeline_cache(library, mock, tmp_path):
    path = tmp_path / "cache" / "pipelines"

    def loaded_bytes():
        mock.load(library("lookup"), pipeline_cache=path).close()
        return next(call[1] for call in mock.take_calls() if call[0] == "vkCreatePipelineCache")

    with pytest.raises(ValueError, match=r"cannot write the pipeline cache .* No such file"):
        loaded_bytes()
    path.parent.mkdir()
    assert loaded_bytes() == 0
    whole, inode = path.read_bytes(), path.stat().st_ino
    assert loaded_bytes() > 0
    assert path.stat().st_ino == inode
    for damaged in [b"", whole[:20], whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])]:
        path.write_bytes(damaged)
        assert loaded_bytes() == 0
        assert path.read_bytes() == whole
    mock.set(driverVersion=7)
    assert loaded_bytes() == 0
    assert list(path.parent.iterdir()) == [path]

    path.write_text("my thesis")
    message = run_onnxcc("bench", library("lookup"), "--pipeline-cache", path, status=2).stderr
    assert "is not a pipeline cache" in message
    assert path.read_text() == "my thesis"


@in_child
def test_more_workgroups_than_one_axis_holds(mock, tmp_path):
    model = make_model("(int8[N] x) => (int8[N] y) { y = Neg(x) }")
    x = np.resize(np.arange(-100, 101, dtype=np.int8), 68_000_003)
    with mock.load(compile_model(model, tmp_path / "neg.so", "--device=vulkan")) as session:
        assert np.array_equal(session.run(None, {"x": x})[0], -x)
    groups = [count for name, count, _ in mock.take_calls() if name == "vkCmdDispatch"]
    assert max(groups) <= 65535 < sum(groups)


@MEMORY_KINDS
@in_child
def test_cached_memory_need_not_be_coherent(library, mock, gpus):
    mock.set(GPUS=gpus, INCOHERENT=1)
    with mock.load(library("counted")) as session:
        for count, n in [(5, 2), (40, 31), (9, 3)]:
            check_run(session, "counted", x=noise(count), n=np.int64([n]))
    with mock.load(library("lookup")) as session:
        with pytest.raises(onnxcc.InputError, match="Gather"):
            session.run(None, {"at": [0, 3]})
        check_run(session, "lookup", at=np.int64([2, 1]))
    types = {number for name, _, number in mock.take_calls() if name == "vkAllocateMemory"}
    assert types == ({0, 2} if gpus == "d" else {0})


@pytest.mark.parametrize(
    ("settings", "modes"),
    [
        ({"shaderDenormPreserveFloat32": 1}, {DENORM_PRESERVE, SIGNED_ZERO_INF_NAN_PRESERVE}),
        ({"shaderDenormPreserveFloat32": 0}, {SIGNED_ZERO_INF_NAN_PRESERVE}),
        ({"extensionCount": 0}, set()),
    ],
)
@in_child
def test_shaders_ask_for_all_the_care_that_the_gpu_offers(library, mock, settings, modes):
    mock.set(**settings)
    with mock.load(library("lookup")) as session:
        check_run(session, "lookup", at=np.int64([2, 1]))
    asked = {call[1] for call in mock.take_calls() if call[::2] == ("OpExecutionMode", 32)}
    assert asked == modes


@in_child
def test_the_smallest_workgroups_that_vulkan_allows_suffice(mock, tmp_path):
    feeds = {"a": noise(512, 32), "b": noise(32, 512)}
    model = make_model("p = MatMul(a, b) y = ReduceSum(p, zero)", feeds, constants={"zero": [0]})
    mock.set(maxComputeWorkGroupInvocations=128)
    with mock.load(compile_model(model, tmp_path / "m.so", "--device=vulkan")) as session:
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), TOLERANCE)


@pytest.mark.full
@in_child
def test_a_long_kernel_takes_several_submissions(mock, tmp_path):
    mock.set(GPUS="i")
    product = make_model(
        "(float[M, 1024] a, float[1024, N] b) => (float[M, N] y) {y = MatMul(a, b)}"
    )
    feeds = {"a": noise(2304, 1024), "b": noise(1024, 2048)}
    with mock.load(compile_model(product, tmp_path / "product.so", "--device=vulkan")) as session:
        mock.take_calls()
        assert_matches(session.run(None, feeds), [feeds["a"] @ feeds["b"]], TOLERANCE)
        counts = mock.take_counts()
        assert counts["vkQueueSubmit"] == counts["vkCmdDispatch"] == 2


@in_child
def test_a_long_run_is_cut_and_can_be_cancelled_at_the_cuts(mock, tmp_path):
    mock.set(GPUS="i")
    with mock.load(compile_model(LONG_LOOP, tmp_path / "loop.so", "--device=vulkan")) as session:
        mock.take_calls()
        assert session.run(None, {"n": np.int64(5000), "x": [0.0]})[0] == [5000]
        counts = mock.take_counts()
        assert counts["vkQueueSubmit"] >= counts["vkCmdDispatch"] / 4096 > 2

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            session.run(None, {"n": np.int64(30000), "x": [0.0]})
        counts = mock.take_counts()
        assert counts["vkQueueSubmit"] < counts["vkBeginCommandBuffer"]
        assert session.run(None, {"n": np.int64(3), "x": [1.0]})[0] == [4]


@pytest.mark.full
@in_child
def test_mobilenetv2_is_one_short_submission(mock, tmp_path):
    model = zoo_model("mobilenetv2")
    run_onnxcc(model, "--device", "vulkan", "-o", tmp_path / "model.so")
    with mock.load(tmp_path / "model.so") as session:
        feeds = {session.get_inputs()[0].name: noise(1, 3, 224, 224)}
        mock.take_calls()
        assert_matches(
            session.run(None, feeds), run_onnxruntime(onnx.load(model), feeds), TOLERANCE
        )
    counts = mock.take_counts()
    assert counts["vkQueueSubmit"] == 1
    assert counts["vkCmdDispatch"] <= 60


def test_static_libraries_for_both_devices_link_into_one_program(tmp_path):
    gpu = compile_model(MODELS["lookup"], tmp_path / "gpu.a", "--device", "vulkan")
    cpu = compile_model(MODELS["lookup"], tmp_path / "cpu.o")
    source = """
    #include "cpu.h"
    #include "gpu.h"
    int main(void) {
        int64_t dims[] = {2}, at[] = {2, 1};
        float y[2];
        onnxcc_tensor input = {ONNXCC_INT64, 1, dims, at}, output = {.data = y, .capacity = 4};
        onnxcc_options options = {.gpu = "0"};
        onnxcc_session *session;
        CHECK(!cpu_describe()->device && !strcmp(gpu_describe()->device, "vulkan"));
        CHECK(onnxcc_session_create(cpu_describe(), &options, &session) == ONNXCC_ERROR_ARGUMENT);
        SAYS(session, "compiled for the CPU");
        CHECK(!onnxcc_session_gpu(session));
        onnxcc_session_destroy(session);

        CHECK(!onnxcc_session_create(gpu_describe(), &options, &session));
        CHECK(onnxcc_session_gpu(session)->size == sizeof(onnxcc_gpu));
        CHECK(onnxcc_session_run(session, &input, &output) == ONNXCC_ERROR_CAPACITY);
        output.capacity = sizeof y;
        CHECK(!onnxcc_session_run(session, &input, &output) && y[0] == 30 && y[1] == 20);
        onnxcc_session_destroy(session);
    }"""
    execute(build(tmp_path, source, gpu, cpu))
    assert "There is no gpu_run: the model runs on a GPU" in (tmp_path / "gpu.h").read_text()
    assert b"gpu_run" not in gpu.read_bytes()
    assert b"libvulkan" not in cpu.read_bytes()


def test_a_library_for_aarch64_loads_and_looks_for_vulkan(tmp_path):
    path = compile_model(
        MODELS["layers"], tmp_path / "arm.so", "--device=vulkan", "--target", ARM.triple
    )
    program = build(tmp_path, PROGRAMS / "run_session.c", compiler=ARM.compiler)
    (tmp_path / "libvulkan.so.1").touch()
    arguments = [*ARM.qemu, "-E", f"LD_LIBRARY_PATH={tmp_path}", program, path, 1, 1, 16]
    assert "cannot load Vulkan" in execute(*arguments, status=ERROR_DEVICE)


def test_inspect_shows_the_device_its_dispatches_and_its_arenas(library):
    model = library("layers").with_suffix(".onnx")
    facts = json.loads(run_onnxcc("inspect", model, "--on=vulkan", "--dim=N=32", "--json").stdout)
    assert (facts["device"], facts["submissions"], len(facts["launches"])) == ("vulkan", 1, 2)
    assert facts["arena_bytes"] == [32 * 40 * 4] == [facts["workspace_bytes"]]
    text = run_onnxcc("inspect", model, "--device", "vulkan").stdout
    assert "2 dispatches of 4 kernels, in 1 submission\n" in text
    assert "Arenas of the workspace\n    0  depends on the sizes" in text
    assert "For vulkan on " in run_onnxcc("inspect", library("layers")).stdout


def test_a_profile_needs_timestamps(library, mock):
    mock.set(timestampValidBits=0)
    model = library("lookup").with_suffix(".onnx")
    assert (
        "lacks timestamps"
        in run_onnxcc("bench", model, "--on=vulkan", "--profile", status=4).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lookup.onnx --device vulcan -o m.so", "did you mean 'vulkan'"),
        ("lookup.onnx --device vulkan -o m.c", "does not go with -o m.c"),
        ("lookup.onnx --device vulkan -o m.wasm", "does not go with -o m.wasm"),
        ("lookup.onnx --device vulkan -o m.o --target riscv64-linux-gnu", "needs Linux on x86-64"),
        ("lookup.onnx --device vulkan -o m.so --max-ram 1M", "not for a GPU"),
        ("bench lookup.onnx --device vulkan --on native", "use --on vulkan"),
        ("bench lookup.onnx --gpu 0", "only for --on vulkan"),
        ("bench lookup.so --on native", "was compiled for vulkan"),
        ("bench lookup.so --device vulkan", "compiled already"),
    ],
)
def test_wrong_usage(library, arguments, message):
    folder = Path(library("lookup")).parent
    assert message in run_onnxcc(*arguments.split(), status=2, cwd=folder).stderr
    assert not list(folder.glob("m.*"))
