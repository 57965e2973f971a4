"""The CPUs of a library share its weights, and it may be larger than their code can reach."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.harness import make_model, noise, run_onnxcc
from tests.harness.programs import ARM, X86, build, compile_model, execute
from tests.library.models import assert_is_output

X86_CPUS = ["Nehalem", "Haswell", None]


def products_of_each_form():
    """Floats, halves and bytes, with open rows. The bytes' two zero points take different forms."""
    text = """(float[N, 130] x) => (float[N, M] y) {
        floats = MatMul(x, w)
        wide = Cast<to=1>(h)
        halves = MatMul(x, wide)
        q = QuantizeLinear(x, scale, zero)
        centered = MatMulInteger(q, signed, zero)
        shifted = MatMulInteger(q, unsigned, zero, zeros)
        sums = Concat<axis=1>(centered, shifted)
        rescaled = DequantizeLinear(sums, small)
        y = Concat<axis=1>(floats, halves, rescaled)
    }"""
    constants = {
        "w": noise(130, 500),
        "h": noise(130, 1000, dtype=np.float16),
        "signed": noise(130, 2001, dtype=np.int8),
        "unsigned": noise(130, 1900, dtype=np.uint8),
        "zeros": noise(1900, dtype=np.uint8),
        "scale": np.float32(1 / 16),
        "small": np.float32(1 / 256),
        "zero": np.uint8(100),
    }
    return make_model(text, constants=constants)


def weight_bytes(library):
    sections = execute("llvm-size-19", "-A", library).decode().splitlines()
    return next(int(line.split()[1]) for line in sections if line.startswith(".rodata"))


@pytest.mark.parametrize(
    ("on", "cpus", "emulated"),
    [
        (X86, "x86-64-v2,x86-64-v3,cascadelake", X86_CPUS),
        pytest.param(X86, "x86-64-v2,x86-64-v3,x86-64-v4", X86_CPUS, marks=pytest.mark.full),
        pytest.param(X86, "x86-64-v2,x86-64-v3,alderlake", X86_CPUS, marks=pytest.mark.full),
        pytest.param(ARM, "generic,neoverse-n1", ["cortex-a53", "max"], marks=pytest.mark.full),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_several_cpus_read_one_copy(on, cpus, emulated, run_session, tmp_path):
    model = products_of_each_form()
    library = compile_model(model, tmp_path / "m.so", "--target", on.triple, "--cpu", cpus)
    assert weight_bytes(library) < 1.1 * model.ByteSize()
    for cpu in emulated:
        for x in (noise(1, 130), noise(3, 130), noise(25, 130)):
            if cpu or on.is_host:
                output = run_session(library, x, 2, on=on if cpu else None, cpu=cpu)
                assert_is_output(output, model, x)


@pytest.mark.parametrize("flags", [[], pytest.param(["--weights", "f16"], marks=pytest.mark.full)])
def test_several_cpus_read_one_copy_of_winograds_filters(flags, run_session, tmp_path):
    text = (
        "(float[1, 32, 40, 40] x) => (float[1, 120, 40, 40] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    )
    filters = noise(120, 32, 3, 3).astype(np.float16).astype(np.float32)
    model, x = make_model(text, constants={"w": filters}), noise(1, 32, 40, 40)
    x[0, 3, 20, 20] = 200  # Its square is convolved directly.
    flags = [*flags, "--target", X86.triple, "--cpu"]
    alone = compile_model(model, tmp_path / "alone.so", *flags, "x86-64-v4")
    library = compile_model(model, tmp_path / "m.so", *flags, "x86-64-v2,x86-64-v3,x86-64-v4")
    assert weight_bytes(library) < 1.1 * weight_bytes(alone)
    for cpu in X86_CPUS if X86.is_host else X86_CPUS[:2]:
        assert_is_output(run_session(library, x, on=X86 if cpu else None, cpu=cpu), model, x)


def add_external(model, name, data_type, dims, offset):
    tensor = model.graph.initializer.add(name=name, dims=dims, data_type=data_type, data_location=1)
    tensor.external_data.add(key="location", value="weights")
    tensor.external_data.add(key="offset", value=str(offset))


@pytest.mark.full
@pytest.mark.no_sanitizer
@pytest.mark.parametrize("output", ["m.so", "m.o"])
def test_aarch64_beyond_four_gibibytes(output, run_session, tmp_path):
    """A table of 4.25 GiB, and after it a matrix. The file is sparse, so it is quick to write."""
    rows, width = 17 << 17, 512
    picked, matrix = np.array([0, 1 << 21, rows - 1]), noise(width, 8)
    values = noise(len(picked), width)
    with (tmp_path / "weights").open("wb") as file:
        for row, value in zip(picked, values, strict=True):
            file.seek(row * value.nbytes)
            file.write(value.tobytes())
        file.write(matrix.tobytes())
    model = make_model("""(float[3] x) => (float[3, 8] y) {
        i = Cast<to=7>(x)  e = Gather(table, i)  y = MatMul(e, m) }""")
    add_external(model, "table", TensorProto.FLOAT, [rows, width], 0)
    add_external(model, "m", TensorProto.FLOAT, [width, 8], rows * width * 4)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    try:
        run_onnxcc("m.onnx", "-o", output, "--target", ARM.triple, cwd=tmp_path)
        x = picked.astype(np.float32)
        got = (
            run_session(tmp_path / output, x, on=ARM)
            if output == "m.so"
            else run_linked(tmp_path, x)
        )
    finally:
        for name in (output, "main"):
            (tmp_path / name).unlink(missing_ok=True)
    np.testing.assert_allclose(np.frombuffer(got, np.float32), (values @ matrix).ravel(), atol=1e-4)


def run_linked(folder, x):
    """With the script that docs/native.md gives."""
    (folder / "weights.ld").write_text(
        "SECTIONS { .weights : { *(.lrodata.weights) } } INSERT AFTER .bss;"
    )
    source = """
        #include "m.h"
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES];
        static float x[M_INPUT_X_ELEMENTS], y[M_OUTPUT_Y_ELEMENTS];
        int main(void) {
            CHECK(fread(x, sizeof x, 1, stdin) && m_run(x, y, workspace) == 0);
            fwrite(y, sizeof y, 1, stdout);
        }"""
    script = f"-Wl,-T,{folder / 'weights.ld'}"
    program = build(folder, source, folder / "m.o", script, compiler=ARM.compiler)
    return execute(*ARM.qemu, program, stdin=x.tobytes())


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_weights_past_what_the_compiler_holds(run_session, tmp_path):
    """A table of 256 MiB at an odd offset is copied to a file, as is all that follows it."""
    rows, width = 1 << 17, 512
    row, halves = noise(width), noise(width, 2100, dtype=np.float16)
    codes = noise(4100, width, dtype=np.uint8)
    with (tmp_path / "weights").open("wb") as file:
        file.seek(1 + (rows - 1) * row.nbytes)
        file.write(row.tobytes() + halves.tobytes())
        file.write((codes[:, ::2] | codes[:, 1::2] << 4).tobytes())
    text = """(float[1] x) => (float[1, 2612] y) {
        i = Cast<to=7>(x)  e = Gather(table, i)  w = Cast<to=1>(halves)  p = MatMul(e, w)
        j = Mod(i, count)  decoded = DequantizeLinear(codes, one)  c = Gather(decoded, j)
        y = Concat<axis=1>(p, c) }"""
    model = make_model(text, constants={"one": np.float32(1), "count": np.int64(4100)}, opset=21)
    add_external(model, "table", TensorProto.FLOAT, [rows, width], 1)
    add_external(model, "halves", TensorProto.FLOAT16, halves.shape, 1 + rows * row.nbytes)
    add_external(
        model, "codes", TensorProto.UINT4, codes.shape, 1 + rows * row.nbytes + halves.nbytes
    )
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    run_onnxcc("m.onnx", "-o", "m.so", cwd=tmp_path)
    got = run_session(tmp_path / "m.so", np.array([rows - 1], np.float32))
    (tmp_path / "m.so").unlink()
    want = np.concatenate([row @ halves.astype(np.float32), codes[(rows - 1) % 4100]])
    np.testing.assert_allclose(np.frombuffer(got, np.float32), want, atol=1e-3)
