"""Libraries for other CPUs than this machine's, and for several at once."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.harness import make_model, noise, run_onnxcc
from tests.harness.programs import ARM, ERROR_CPU, X86, build, compile_model, execute
from tests.library.models import assert_is_output, dynamic_network, network, scale

each_class_of_cpu = pytest.mark.parametrize(
    ("on", "cpu", "emulated"),
    [
        (X86, "x86-64", "qemu64"),
        (X86, "x86-64-v2", "Nehalem"),
        (X86, "haswell", "Haswell"),
        (ARM, "generic", "cortex-a53"),
        (ARM, "neoverse-n1", "neoverse-n1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)


@pytest.mark.parametrize("make", [network, dynamic_network])
@each_class_of_cpu
def test_each_class_of_cpu_is_right_with_threads(make, on, cpu, emulated, run_session, tmp_path):
    model, x = make(), noise(2, 5, 24, 21)
    library = compile_model(model, tmp_path / "m.so", "--target", on.triple, "--cpu", cpu)
    assert_is_output(run_session(library, x, 3, on=on, cpu=emulated), model, x)


@pytest.mark.parametrize("width", ["23", "W"])
@each_class_of_cpu
def test_partial_vectors_of_each_type(width, on, cpu, emulated, run_session, tmp_path):
    """A gather keeps each type in memory, in rows that end partway through a vector."""
    types = ["FLOAT", "DOUBLE", "FLOAT16", "INT8", "UINT8", "INT16", "UINT16", "INT64", "BOOL"]
    nodes = [
        f"""a{name} = Cast<to={onnx.TensorProto.DataType.Value(name)}>(x)
        b{name} = Gather(a{name}, rows)
        c{name} = Cast<to=1>(b{name})"""
        for name in types
    ]
    nodes.append(f"y = Concat<axis=1>({', '.join(f'c{name}' for name in types)})")
    text = f"(float[3, {width}] x) => (float[4, M] y) {{ {' '.join(nodes)} }}"
    model, x = make_model(text, constants={"rows": [2, 0, 1, 2]}), np.abs(noise(3, 23) * 30)
    library = compile_model(model, tmp_path / "m.so", "--target", on.triple, "--cpu", cpu)
    assert_is_output(run_session(library, x, on=on, cpu=emulated), model, x)


@pytest.mark.parametrize(
    ("on", "cpu", "product", "trouble"),
    [
        (X86, "skylake-avx512", r"vfmadd\w+.*zmm", r"\(%rsp\)|vmovaps\s+%"),
        (X86, "znver4", r"vfmadd\w+.*zmm", r"\(%rsp\)|vmovaps\s+%"),
        (X86, "haswell", r"vfmadd\w+.*ymm", r"\(%rsp\)|vmovaps\s+%"),
        (ARM, "neoverse-n1", r"fmla\s+v", r"\[sp|mov\s+v"),
    ],
    ids=["skylake-avx512", "znver4", "haswell", "neoverse-n1"],
)
def test_a_product_stays_in_registers(on, cpu, product, trouble, tmp_path):
    """The sigmoid has many constants, which compete with the product's accumulators."""
    text = """(float[240, 128] x) => (float[240, 192] y) {
        product = MatMul(x, w)
        gate = Sigmoid(product)
        y = Mul(product, gate)
    }"""
    onnx.save(make_model(text, constants={"w": noise(128, 192)}), tmp_path / "m.onnx")
    options = ["--target", on.triple, "--cpu", cpu, "--dump", "asm"]
    assembly = run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "m.o", *options).stdout
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t.*\s\1$", assembly, re.MULTILINE)
    hottest = max((body for _, body in loops), key=lambda body: len(re.findall(product, body)))
    assert len(re.findall(product, hottest)) >= 20
    assert not re.search(trouble, hottest)


@pytest.mark.parametrize("suffix", [".so", ".a"])
def test_one_library_serves_several_cpus(suffix, tmp_path):
    model, x = network(), noise(2, 5, 24, 21)
    options = ["--target", X86.triple, "--cpu", "x86-64-v3,x86-64-v2,x86-64-v4"]
    library = compile_model(model, (tmp_path / "m").with_suffix(suffix), *options)
    source = """
        #include "m.h"
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES];
        static float x[M_INPUT_X_ELEMENTS], y[M_OUTPUT_Y_ELEMENTS];
        int main(int count, char **words) {
            const onnxcc_model *model = m_describe();
            CHECK(count == 2 && strcmp(model->cpu, words[1]) == 0);
            CHECK(model->workspace_bytes <= M_WORKSPACE_BYTES && fread(x, sizeof x, 1, stdin));
            onnxcc_session *session;
            int status = m_run(x, y, workspace);
            onnxcc_options options = {.threads = 2};
            CHECK(onnxcc_session_create(model, &options, &session) == status);
            onnxcc_tensor input = {ONNXCC_FLOAT32, 4, (int64_t[]){2, 5, 24, 21}, x}, output = {0};
            CHECK(status || !onnxcc_session_run(session, &input, &output));
            CHECK(status || memcmp(output.data, y, sizeof y) == 0);
            fwrite(y, sizeof y, 1, stdout);
            return status;
        }"""
    program = build(tmp_path, source, library, compiler=X86.compiler)
    for emulated, chosen in [("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")]:
        output = execute(*X86.qemu, "-cpu", emulated, program, chosen, stdin=x.tobytes())
        assert_is_output(output, model, x)
    execute(*X86.qemu, "-cpu", "qemu64", program, "x86-64-v2", stdin=x.tobytes(), status=ERROR_CPU)


def test_a_library_for_several_cpus_takes_the_best_that_this_one_can_run(tmp_path):
    cpus = "x86-64,x86-64-v3,x86-64-v4" if X86.is_host else "generic,neoverse-n1"
    library = compile_model(scale(2), tmp_path / "m.so", "--cpu", cpus)
    flags = Path("/proc/cpuinfo").read_text().split()
    best = "x86-64-v4" if "avx512vl" in flags else "x86-64-v3" if "avx2" in flags else "x86-64"
    # Without integer products, the code for neoverse-n1 needs nothing optional.
    assert (
        f"For {best if X86.is_host else 'neoverse-n1'} on" in run_onnxcc("inspect", library).stdout
    )


def test_the_wrong_cpu_gets_a_message(run_session, tmp_path):
    options = ["--target", X86.triple, "--cpu", "x86-64-v4"]
    library, x = compile_model(scale(2), tmp_path / "m.so", *options), noise(3)
    old = run_session(library, x, on=X86, cpu="Nehalem", status=ERROR_CPU)
    assert "compiled for x86-64-v4, but this CPU lacks avx avx2 fma" in old
    assert "lacks avx512f " in run_session(library, x, on=X86, cpu="Haswell", status=ERROR_CPU)

    source = """
        #include "m.h"
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES];
        int main(void) {
            CHECK(m_run((float[3]){0}, (float[3]){0}, workspace) == M_ERROR_CPU);
        }"""
    execute(*X86.qemu, "-cpu", "Nehalem", build(tmp_path, source, library, compiler=X86.compiler))


@pytest.mark.parametrize(
    ("triple", "cpu", "emulator", "system_call"),
    [
        (
            "riscv64-linux-gnu",
            "generic",
            "qemu-riscv64",
            ('"a0"', '"a1"', '"a2"', '"a7"', "ecall", 63, 64, 93),
        ),
        (
            "armv7-linux-gnueabihf",
            "cortex-a7",
            "qemu-arm",
            ('"r0"', '"r1"', '"r2"', '"r7"', "svc 0", 3, 4, 1),
        ),
    ],
)
def test_a_target_without_sessions_needs_no_libc(triple, cpu, emulator, system_call, tmp_path):
    source = """
        #include "m.h"
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES];
        static float x[M_INPUT_X_ELEMENTS], y[M_OUTPUT_Y_ELEMENTS];
        static m_shapes shapes = {{1, 5, 6, 7}};

        static void call(long number, long first, void *second, long third) {
            register long a __asm__(%s) = first, b __asm__(%s) = (long)second;
            register long c __asm__(%s) = third, n __asm__(%s) = number;
            __asm__ volatile("%s" : "+r"(a) : "r"(b), "r"(c), "r"(n) : "memory");
        }
        void _start(void) {
            call(%d, 0, x, sizeof x);
            int status = m_run(&shapes, x, y, workspace);
            call(%d, 1, y, 19 * 6 * 7 * sizeof *y);
            call(%d, status, 0, 0);
        }"""
    (tmp_path / "start.c").write_text(source % system_call + "\n")
    model, x = dynamic_network(), noise(1, 5, 6, 7)
    assert "--dim" in compile_model(model, tmp_path / "m.a", "--target", triple, status=3)
    bounds = ["--dim", "N=1", "--dim", "H=1..8", "--dim", "W=1..8"]
    library = compile_model(model, tmp_path / "m.a", "--target", triple, "--cpu", cpu, *bounds)
    compiler = ("clang-19", f"--target={triple}", "-fuse-ld=lld", "-ffreestanding", "-nostdlib")
    program = build(tmp_path, tmp_path / "start.c", library, "-static", compiler=compiler)
    assert_is_output(execute(emulator, program, stdin=x.tobytes()), model, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "aarch64-linx-gnu"], "did you mean 'aarch64-linux-gnu'"),
        (["--target", X86.triple, "--cpu", "haswel"], "did you mean 'haswell'"),
        (["--target", X86.triple, "--cpu", "cortex-a53"], "--target aarch64-linux-gnu"),
        (["--target", "riscv64-linux-gnu", "--cpu", "native"], "this machine"),
        (["--target", X86.triple, "--cpu", "haswell,"], "unknown CPU ''"),
        (["--target", X86.triple, "--cpu", "haswell,x86-64,znver3"], "have the same features"),
        (["--target", "x86_64-none-elf", "--cpu", "x86-64,haswell"], "only a target with sessions"),
        (["--device", "vulkan", "--cpu", "x86-64,haswell"], "takes one CPU"),
    ],
)
def test_an_unknown_machine_is_a_usage_error(options, message, tmp_path):
    assert message in compile_model(scale(2), tmp_path / "m.so", *options, status=2)
