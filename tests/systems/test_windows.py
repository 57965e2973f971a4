"""DLLs under Wine. The tests of sessions that take the `program` fixture run there too."""

import pickle
import re
import subprocess

import pytest

import onnxcc
from bench.zoo import zoo
from tests.cases import stored_cases
from tests.harness import ROOT, assert_matches, make_model, noise, read_tensors, run_onnxcc
from tests.harness.programs import PROGRAMS, compile_model, execute
from tests.harness.targets import Setting, Target, assert_reproduces, form_of
from tests.harness.wine import TARGET, build_for_windows, windows_program, windows_python, wine
from tests.library.models import assert_is_output, dynamic_network, scale
from tests.models.test_suite import is_refused
from tests.models.test_zoo import TOLERANCE, zoo_model
from tests.refusals import settings_of

pytestmark = pytest.mark.no_sanitizer
SYMBOLIC = Setting(Target("native", artifact="model.so"), "symbolic")


def listing(*command):
    return subprocess.check_output(command, text=True)


def test_any_number_of_threads_gives_the_bits_of_linux(tmp_path):
    model, x = dynamic_network(), noise(2, 5, 24, 21)
    cpus = "--cpu=x86-64,x86-64-v3,x86-64-v4"
    compile_model(model, tmp_path / "m.dll", TARGET, cpus)
    program = build_for_windows(tmp_path, PROGRAMS / "run_session.c")
    outputs = {
        execute(*wine(), program, tmp_path / "m.dll", threads, *x.shape, stdin=x.tobytes())
        for threads in (1, 2, 7, 0)
    }
    on_linux = onnxcc.load(compile_model(model, tmp_path / "m.so", cpus)).run(None, {"x": x})
    assert outputs == {on_linux[0].tobytes()}
    assert_is_output(outputs.pop(), model, x)


def test_a_dll_needs_only_the_system_and_can_be_unwound(tmp_path):
    library = compile_model(dynamic_network(), tmp_path / "m.dll", TARGET)
    described = listing("llvm-readobj-19", "--coff-imports", "--coff-exports", "--unwind", library)
    needed = ["api-ms-win-core-synch-l1-2-0.dll", "kernel32.dll", "ucrtbase.dll"]
    assert sorted(re.findall(r"Name: (\S+\.dll)", described)) == needed
    assert set(re.findall(r"Name: (\w+_describe)", described)) == {"m_describe", "onnxcc_describe"}
    assert described.count("RuntimeFunction") > 30
    first = library.read_bytes()
    assert compile_model(dynamic_network(), library, TARGET).read_bytes() == first


def test_microsofts_way_of_linking_takes_the_import_library(tmp_path):
    """lld-link, like Microsoft's linker, imports no data unless the header says so."""
    compile_model(scale(2), tmp_path / "m.dll", TARGET)
    (tmp_path / "main.c").write_text("""#include "m.h"
        int _fltused;
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES + 1];
        int start(void) {
            float x[3] = {1, 2, 3}, y[3];
            return m_run(x, y, workspace) || y[2] != 6 || m_describe()->input_count != 1;
        }""")
    flags = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", "-nostdlib", "-fuse-ld=lld"]
    flags += ["-Wl,-entry:start,-subsystem:console", "-o", tmp_path / "main.exe"]
    subprocess.run(["clang-19", *flags, tmp_path / "main.c", tmp_path / "m.lib"], check=True)
    execute(*wine(), tmp_path / "main.exe")


def test_random_numbers_guards_and_a_large_frame(tmp_path):
    """The frame of sizes spans several pages of the stack."""
    count = 600
    nodes = " ".join(f"y{i} = Identity(r)" for i in range(count))
    outputs = ", ".join(f"float[n] y{i}" for i in range(count))
    model = make_model(f"(float[n] x) => ({outputs}) {{ r = RandomUniformLike(x) {nodes} }}")
    every_y = ", ".join(f"y[{i}]" for i in range(count))
    source = f"""
        #include <windows.h>
        #include "m.h"
        static float x[4], y[{count}][4];
        static _Alignas(M_ALIGNMENT) char workspace[M_WORKSPACE_BYTES + 1];
        static float draw(void) {{
            static onnxcc_tensor outputs[{count}];
            onnxcc_tensor input = {{ONNXCC_FLOAT32, 1, (int64_t[]){{4}}, x}};
            onnxcc_options options = {{.guard = ONNXCC_GUARD_END}};
            onnxcc_session *session;
            CHECK(!onnxcc_session_create(m_describe(), &options, &session));
            CHECK(!onnxcc_session_run(session, &input, outputs));
            float first = *(float *)outputs[0].data;
            onnxcc_session_destroy(session);
            return first;
        }}
        int main(void) {{
            m_shapes shapes = {{.input_x = {{4}}}};
            CHECK(draw() != draw());
            int status = m_run(&shapes, x, {every_y}, 7, workspace);
            CHECK(status == 0);
            CHECK(y[0][3] > 0 && y[0][3] == y[{count - 1}][3]);
        }}"""
    execute(*windows_program(model, source, tmp_path, "--dim=n=1..4"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.dll", [], "or give --target x86_64-windows"),
        ("m.a", [TARGET], "must end with .dll"),
        ("m.dylib", ["--target=aarch64-apple-ios"], "must end with .a or .o"),
    ],
)
def test_each_system_has_its_own_files(name, options, message, tmp_path):
    assert message in compile_model(scale(2), tmp_path / name, *options, status=2)


def test_a_library_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "m.lib").write_text("mine")
    assert "m.lib" in compile_model(scale(2), tmp_path / "m.dll", TARGET, status=2)
    assert (tmp_path / "m.lib").read_text() == "mine"


def test_python_says_which_system_a_library_is_for(tmp_path):
    with pytest.raises(onnxcc.LoadError, match="was compiled for Windows"):
        onnxcc.load(compile_model(scale(2), tmp_path / "m.dll", TARGET))


# Through Python for Windows


@pytest.fixture(scope="module")
def run_in_python():
    """Takes a DLL and a list of inputs for each run, and gives the outputs of each."""
    command = [*windows_python(), ROOT / "tests/systems/serve.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as server:

        def run(library, runs):
            pickle.dump((str(library), runs), server.stdin)
            server.stdin.flush()
            answer = pickle.load(server.stdout)
            assert not isinstance(answer, str), answer
            return answer

        yield run


@pytest.mark.full
@pytest.mark.parametrize("name", zoo.FLOAT)
def test_the_zoo(name, run_in_python, tmp_path):
    model = zoo_model(name)
    run_onnxcc(model, "-o", tmp_path / "m.dll", TARGET, "--cpu=x86-64-v3")
    data = model.with_name("test_data_set_0")
    (got,) = run_in_python(tmp_path / "m.dll", [read_tensors(data, "input")])
    assert_matches(got, read_tensors(data, "output"), TOLERANCE)


STORED = [
    name
    for name, stored in stored_cases().items()
    if SYMBOLIC in settings_of(stored)
    and not is_refused(stored, SYMBOLIC)
    and not name.startswith("scale/")
]


@pytest.mark.full
@pytest.mark.parametrize("name", STORED)
def test_the_stored_suite(name, run_in_python, tmp_path):
    case = form_of(stored_cases()[name].case, SYMBOLIC)
    run_onnxcc(case.model, "-o", tmp_path / "m.dll", TARGET, "--cpu=x86-64-v3")
    runs = [read_tensors(data, "input") for data in case.data_sets]
    assert_reproduces(case, [(got, name) for got in run_in_python(tmp_path / "m.dll", runs)])
