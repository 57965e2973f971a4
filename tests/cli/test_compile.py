"""Compiling: the files that it writes, and those that it must leave alone."""

import os
import resource
import shlex
import shutil
import signal
import subprocess
import time

import onnx
import pytest

from tests.cli.helpers import BIAS, INPUTS, X, contents, error, save
from tests.harness import COMPILER, make_model, noise, run_onnxcc

OTHER_TARGET = f"{'aarch64' if os.uname().machine == 'x86_64' else 'x86_64'}-linux-gnu"


@pytest.mark.parametrize(
    ("output", "magic"), [("m.so", b"\x7fELF"), ("m.o", b"\x7fELF"), ("m.a", b"!<arch>")]
)
def test_outputs_are_repeatable_and_quiet(output, magic, folder):
    for place in ("one", "another"):
        (folder / place).mkdir()
        result = run_onnxcc("pair.onnx", "-o", f"{place}/{output}", "--dim=batch=2")
        assert (result.stdout.count("\n"), result.stderr) == (1, "")
    written = contents(folder / "one")
    assert written == contents(folder / "another")
    assert set(written) == {output, "m.h"}
    assert written[output].startswith(magic)


@pytest.mark.parametrize(
    ("output", "options", "function"),
    [
        ("my-net.v2.o", [], "my_net_v2_run"),
        ("3d.o", [], "model_3d_run"),
        ("onnxcc.o", [], "model_onnxcc_run"),
        ("m.o", ["--name", "Net"], "Net_run"),
    ],
)
def test_prefix(output, options, function, folder):
    run_onnxcc("pair.onnx", "-o", output, "--dim", "batch=2", *options)
    assert f" {function}(" in (folder / output).with_suffix(".h").read_text()
    assert f" T {function}\n" in subprocess.check_output(["nm", output], text=True)


def break_by_truncating(path):
    path.write_bytes(path.read_bytes()[:-30])
    return []


def break_by_an_unknown_operator(path):
    model = onnx.load(path)
    model.graph.node[1].op_type = "Frobnicate"
    onnx.save(model, path)
    return []


def break_by_a_wrong_shape(path):
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    onnx.save(model, path)
    return ["--shape", "x=2x5"]


def break_by_removing(path):
    path.unlink()
    return []


@pytest.mark.parametrize(
    ("damage", "causes"),
    [
        (break_by_truncating, ["pair.onnx", "truncated"]),
        (break_by_an_unknown_operator, ["Frobnicate", "rectify"]),
        (break_by_a_wrong_shape, ["subtract", "5", "3"]),
        (break_by_removing, ["pair.onnx", "No such file"]),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_earlier_output(damage, causes, folder):
    command = ["pair.onnx", "-o", "pair.so", "--depfile", "pair.d"]
    run_onnxcc(*command)
    options = damage(folder / "pair.onnx")
    before = contents(folder)
    message = error(*command, *options, status=3)
    assert [cause for cause in causes if cause not in message] == [], message
    assert contents(folder) == before


def test_a_missing_linker_keeps_the_earlier_output(folder):
    run_onnxcc("pair.onnx", "-o", "pair.so")
    before, bare = contents(folder), {**os.environ, "PATH": str(folder)}
    assert "link" in error("pair.onnx", "-o", "pair.so", "--dim", "batch=1", status=4, env=bare)
    assert contents(folder) == before


@pytest.mark.parametrize("limit", [100, 100_000])
@pytest.mark.parametrize("output", ["m.so", "m.a", "m.o", "m.c", "m.wasm", "m.spv"])
def test_a_failed_write_keeps_the_earlier_output(output, limit, folder):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    run_onnxcc("pair.onnx", "-o", output, "--dim=batch=1")
    model = save("y = MatMul(x, w)", {"x": noise(1, 256)}, {"w": noise(256, 256)})
    before = contents(folder)
    assert "cannot write" in error(model, "-o", output, status=4, preexec_fn=limit_files)
    assert contents(folder) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_compilation_leaves_nothing(number, folder):
    """The model is a pipe, so the compiler is sure to be at work when the signal comes."""
    run_onnxcc("pair.onnx", "-o", "pair.so")
    before = contents(folder)
    os.mkfifo("slow.onnx")
    # A shell has its background jobs ignore SIGINT, and these tests may be one.
    command = ["env", "--default-signal", COMPILER, "slow.onnx", "-o", "pair.so"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    with (folder / "slow.onnx").open("wb"):
        assert list(folder.glob(".*"))
        process.send_signal(number)
        process.communicate()
    assert (process.returncode, contents(folder)) == (-number, before)


@pytest.mark.parametrize("output", ["m.so", "m.c", "m.wasm", "m.spv"])
def test_parallel_builds_leave_the_files_of_one(output, folder):
    def command(size, place):
        return [COMPILER, "pair.onnx", f"--dim=batch={size}", "-o", f"{place}/{output}"]

    sizes = ["1", "2", "3", "4"]
    for place in [*sizes, "shared"]:
        (folder / place).mkdir()
    commands = [command(size, size) for size in sizes] + [command(size, "shared") for size in sizes]
    builds = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for line in commands]
    assert {build.wait() for build in builds} == {0}
    assert contents(folder / "shared") in [contents(folder / size) for size in sizes]


def test_output_paths_that_cannot_be_written(folder):
    assert "'absent': No such file" in error("pair.onnx", "-o", "absent/m.so", status=4)
    (folder / "m.h").mkdir()
    assert "not a regular file" in error("pair.onnx", "-o", "m.so", status=2)
    assert not (folder / "m.so").exists()


@pytest.mark.parametrize(
    ("data", "line"),
    [
        ("m.h", "model.onnx -o m.a"),
        ("m.h", "model.onnx -o m.c"),
        ("m.weights.bin", "model.onnx -o m.wasm"),
        ("w.bin", "bench model.onnx --runs 1 --trace w.bin"),
        ("w.bin", "verify model.onnx --on native --report model.onnx"),
        ("w.bin", "verify model.onnx --on native --repro ."),
    ],
)
def test_no_output_replaces_a_file_of_the_model(data, line, folder):
    model = make_model("y = MatMul(x, w)", {"x": noise(2, 64)}, {"w": noise(64, 64)})
    onnx.save(model, "model.onnx", save_as_external_data=True, location=data)
    before = contents(folder)
    assert "would overwrite" in error(*line.split(), status=2)
    assert contents(folder) == before


def test_depfile_drives_ninja(folder):
    model = make_model("y = Add(x, w)  z = Mul(y, bias)", {"x": X, "bias": BIAS}, {"w": BIAS})
    onnx.save(model, "a $b#.onnx", save_as_external_data=True, location="w 1.bin", size_threshold=0)
    command = [str(COMPILER), "a $b#.onnx", "-o", "m.o", "--bind=bias=bias.npy", "--depfile=m.d"]
    (folder / "build.ninja").write_text(
        "builddir = state\n"
        f"rule onnxcc\n  command = {shlex.join(command).replace('$', '$$')}\n  depfile = m.d\n"
        "build m.o: onnxcc\n"
    )

    def rebuilds():
        return "no work to do" not in subprocess.check_output(["ninja"], text=True)

    assert [rebuilds(), rebuilds()] == [True, False]
    for source in ("a $b#.onnx", "w 1.bin", "bias.npy"):
        future = time.time() + 100
        os.utime(source, (future, future))
        assert rebuilds(), source
        os.utime(source, (1, 1))
        assert not rebuilds(), source
    shutil.rmtree("state")


def test_every_stage_can_be_dumped(folder):
    line = next(line for line in run_onnxcc("--help").stdout.split("\n") if "STAGE is" in line)
    stages = line.partition(":")[2].split()
    code = ["kernels", "llvm", "asm", "wat", "glsl", "wgsl"]
    assert (stages[0], stages[-len(code) :]) == ("import", code)
    before = contents(folder)
    dumps = {stage: run_onnxcc("pair.onnx", "--dump", stage).stdout for stage in stages}
    assert all("positive" in dumps[stage] for stage in stages[: -len(code)])
    assert ("define " in dumps["llvm"], ".text" in dumps["asm"]) == (True, True)
    assert ("#version" in dumps["glsl"], "@compute" in dumps["wgsl"]) == (True, True)
    assert contents(folder) == before

    assert (
        run_onnxcc("pair.onnx", "--dump", "kernels", "-o", "m.o").stdout == dumps["kernels"] != ""
    )
    assert (folder / "m.o").exists()


def test_exact_leaves_out_fused_multiply_adds():
    model = save("y = MatMul(x, w)", {"x": noise(8, 32)}, {"w": noise(32, 32)})
    command = [model, "--target", "x86_64-linux-gnu", "--cpu", "x86-64-v3", "--dump", "asm"]
    assert "vfmadd" in run_onnxcc(*command).stdout
    assert "vfmadd" not in run_onnxcc(*command, "--exact").stdout


def test_code_for_another_machine_does_not_run_here():
    run_onnxcc("pair.onnx", "-o", "other.so", "--target", OTHER_TARGET)
    assert "another architecture" in error("run", "other.so", *INPUTS, status=4)
    assert "cannot run" in error("run", "pair.onnx", "--target", OTHER_TARGET, *INPUTS, status=4)
