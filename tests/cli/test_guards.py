"""`run` gives a model memory in which a stray access crashes, and an unwritten element is NaN."""

import os
import subprocess

import numpy as np
import onnx
import pytest

from tests.harness import COMPILER, ROOT, make_model, noise, run_onnxcc
from tests.harness.programs import build, compile_model
from tests.harness.targets import TARGETS

CRASHED = 4
X = noise(1, 5, 40, 41)

# A library whose model first reads one byte, which $BUFFER and $PLACE choose.
STRAYING_LIBRARY = """
#include "m.h"
#include "runtime/guard.h"
#include "runtime/plan.h"

static int32_t stray(int64_t *frame, void *const *tensors, const void *weights, void *workspace,
                     void *scratch, Pool *pool, Watch *watch) {
    const Plan *plan = m_describe()->program;
    size_t scratch_bytes = (size_t)frame[FRAME_SCRATCH_BYTES];
    char *starts[] = {tensors[0], tensors[1], workspace, scratch,
                      (char *)scratch + guard_stride(scratch_bytes)};
    size_t sizes[] = {5 * 40 * 41 * 4, 7 * 38 * 39 * 4, (size_t)frame[FRAME_WORKSPACE_BYTES],
                      scratch_bytes, scratch_bytes};
    int buffer = atoi(getenv("BUFFER"));
    volatile char *start = starts[buffer], *end = start + sizes[buffer];
    CHECK(end > start && pool);
    (void)*(strcmp(getenv("PLACE"), "before") == 0  ? start - 1
            : strcmp(getenv("PLACE"), "after") == 0 ? end
                                                    : end - 1);
    CHECK(buffer == 0 || (start[0] == (char)0xff && end[-1] == (char)0xff));
    return plan->segments[1](frame, tensors, weights, workspace, scratch, pool, watch);
}

const onnxcc_model *onnxcc_describe(void) {
    static onnxcc_model model;
    static Plan plan;
    static Segment segments[] = {NULL, stray};
    model = *m_describe();
    plan = *(const Plan *)model.program;
    segments[0] = plan.segments[0];
    plan.segments = segments;
    model.program = &plan;
    return &model;
}"""
BUFFERS = ["input", "output", "workspace", "scratch", "second scratch"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    weights = {"v": noise(5, 5, 1, 1), "w": noise(7, 5, 3, 3)}
    model = make_model("t = Conv(x, v)  y = Conv(t, w)", {"x": X}, weights)
    archive = compile_model(model, folder / "m.a")
    sources = [ROOT / "runtime/guard.c", ROOT / "runtime/system/posix.c", archive]
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE"]
    build(folder, STRAYING_LIBRARY, *sources, *flags).rename(folder / "straying.so")
    np.save(folder / "x.npy", X)
    return folder


def run(folder, model, *options, **keywords):
    return run_onnxcc("run", model, "--input=x=x.npy", *options, cwd=folder, **keywords)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("buffer", BUFFERS)
def test_a_library_crashes_just_outside_a_buffer(buffer, folder):
    for place, status in {"inside": 0, "before": CRASHED, "after": CRASHED}.items():
        variables = os.environ | {"BUFFER": str(BUFFERS.index(buffer)), "PLACE": place}
        result = run(folder, "./straying.so", "--threads=2", env=variables, status=status)
        assert ("Segmentation fault" in result.stderr) == bool(status)


@pytest.mark.parametrize(
    ("place", "status"),
    [("x[5 * 40 * 41 - 1]", 0), ("x[-1]", CRASHED), ("y[7 * 38 * 39]", CRASHED)],
)
def test_generated_c_crashes_just_outside_a_buffer(place, status, folder, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(f"""#!/bin/sh
        echo '#define model_run(...) (*(volatile float *)&{place}, model_run(__VA_ARGS__))
            #define x ((float *)memory[0])
            #define y ((float *)memory[1])' >>"$(dirname "$2")/model.c"
        exec cc "$@"
    """)
    compiler.chmod(0o755)
    variables = os.environ | {"CC": str(compiler), "CFLAGS": "-O0"}
    result = run(folder, "m.onnx", "--on=c", env=variables, status=status)
    assert ("Segmentation fault" in result.stderr) == bool(status)


@pytest.mark.parametrize("target", [t for t in TARGETS if t.name != "ref"], ids=lambda t: t.name)
def test_what_no_kernel_wrote_is_nan(target, tmp_path):
    x = noise(300, 300)
    model = make_model(
        "e = Softmax(x)  y = ReduceSum<keepdims=0>(e, last)", {"x": x}, {"last": [1]}
    )
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    command = [COMPILER.with_name("onnxcc-planted"), "run", "m.onnx", "--input=x=x.npy"]
    variables = target.variables() | {"PLANT_IDLE": "e", "CFLAGS": "-O1"}
    subprocess.run([*command, "--on", target.name], cwd=tmp_path, env=variables, check=True)
    assert np.isnan(np.load(tmp_path / "output_0.npy")[-1]).all()
