"""Sessions with several threads."""

import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from tests.harness import ROOT, make_model, noise, run_onnxcc
from tests.harness.programs import PROGRAMS, build, compile_model, execute
from tests.library.models import assert_is_output, dynamic_network, network

THREADED = """
    #include "m.h"
    static float x[2 * 5 * 24 * 21];
    static onnxcc_tensor output;

    static onnxcc_session *run_once(onnxcc_options options) {
        onnxcc_session *session;
        onnxcc_tensor input = {ONNXCC_FLOAT32, 4, m_describe()->inputs[0]->dims, x};
        CHECK(onnxcc_session_create(m_describe(), &options, &session) == 0);
        CHECK(onnxcc_session_run(session, &input, &output) == 0);
        CHECK(onnxcc_session_threads(session) == options.threads);
        return session;
    }"""


@pytest.mark.parametrize("make", [network, dynamic_network])
def test_any_number_of_threads_gives_the_same_bits(make, run_session, tmp_path):
    model, x = make(), noise(2, 5, 24, 21)
    library = compile_model(model, tmp_path / "m.so")
    outputs = {run_session(library, x, threads) for threads in (1, 2, 3, 7, 64, 0)}
    assert len(outputs) == 1
    assert_is_output(outputs.pop(), model, x)


def test_the_caller_may_bring_its_own_parallel_for(tmp_path):
    source = """
        static void backwards(void *calls, void (*task)(void *, int32_t), void *job, int32_t n) {
            CHECK(n >= 2 && n <= 5);
            ++*(int *)calls;
            while (n--)
                task(job, n);
        }
        int __wrap_pthread_create(void) { exit(2); }

        int main(void) {
            int calls = 0;
            CHECK(fread(x, sizeof x, 1, stdin) == 1);
            run_once((onnxcc_options){
                .threads = 5, .parallel_for = backwards, .parallel_context = &calls});
            CHECK(calls > 0);
            fwrite(output.data, 1, output.bytes, stdout);
        }"""
    model, x = network(), noise(2, 5, 24, 21)
    library = compile_model(model, tmp_path / "m.a")
    program = build(tmp_path, THREADED + source, library, "-Wl,--wrap=pthread_create")
    assert_is_output(execute(program, stdin=x.tobytes()), model, x)


def test_a_session_survives_a_fork(tmp_path):
    source = """
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            onnxcc_session *session = run_once((onnxcc_options){.threads = 3});
            int status = 0;
            if (fork() != 0)
                CHECK(wait(&status) > 0 && status == 0);
            onnxcc_tensor input = {ONNXCC_FLOAT32, 4, m_describe()->inputs[0]->dims, x};
            CHECK(onnxcc_session_run(session, &input, &output) == 0);
            onnxcc_session_destroy(session);
        }"""
    execute(build(tmp_path, THREADED + source, compile_model(network(), tmp_path / "m.a")))


def test_idle_threads_sleep(tmp_path):
    source = """
        int main(void) {
            run_once((onnxcc_options){.threads = 4});
            puts("idle");
            fflush(stdout);
            getchar();
        }"""
    program = build(tmp_path, THREADED + source, compile_model(network(), tmp_path / "m.a"))
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"idle\n"

        def threads():
            """Each one's state, and how often it has been given a CPU."""
            files = sorted(Path(f"/proc/{process.pid}/task").glob("*/status"))
            return [re.findall(r"(?:State|ctxt_switches):\s+(\w+)", f.read_text()) for f in files]

        for _ in range(300):
            before = threads()
            time.sleep(0.2)
            if threads() == before and [state for state, *_ in before] == ["S"] * 4:
                return
        pytest.fail(f"the threads never came to rest: {before}")


THREAD_SANITIZER = ("clang-19", "-std=c11", "-O1", "-g", "-fsanitize=thread")
THREAD_SANITIZER += ("-D_POSIX_C_SOURCE=200809L",)
LINUX = [ROOT / f"runtime/system/{name}.c" for name in ("cpu_count", "linux", "posix")]


def test_the_pool_is_clean_under_thread_sanitizer(tmp_path):
    sources = [ROOT / "runtime/pool.c", ROOT / "runtime/watch.c", *LINUX]
    execute(build(tmp_path, PROGRAMS / "stress_pool.c", *sources, compiler=THREAD_SANITIZER))


def sanitized_sources(folder):
    """Both the kernels and the runtime are built again, so that it sees all their accesses."""
    text = """(float[n,64] x, float[64,64] w) => (float[n,64] y) {
        p = MatMul(x, w)  s = Softmax(p)  y = MatMul(s, w) }"""
    onnx.save(make_model(text), folder / "m.onnx")
    code = run_onnxcc(folder / "m.onnx", "--name=m", "--dump=llvm").stdout
    assert "{ nounwind" in code
    (folder / "m.ll").write_text(
        code.replace("{ nounwind", "{ sanitize_thread nounwind").replace(
            "m_describe", "onnxcc_describe"
        )
    )
    runtime = [path for path in (ROOT / "runtime").glob("*.c") if path.name != "library.c"]
    return [folder / "m.ll", *runtime, *LINUX, "-Wno-override-module"]


def test_sessions_on_several_threads_are_clean_under_thread_sanitizer(tmp_path):
    sources = PROGRAMS / "stress_sessions.c", *sanitized_sources(tmp_path)
    execute(build(tmp_path, *sources, compiler=THREAD_SANITIZER))


def test_eight_threads_on_one_inference_session_are_clean_under_thread_sanitizer(tmp_path):
    script = """if True:
        import sys, numpy as np, onnxcc
        from concurrent.futures import ThreadPoolExecutor
        session = onnxcc.InferenceSession(sys.argv[1])
        def is_right(n):
            feeds = {"x": np.ones([n, 64], "f"), "w": np.full([64, 64], n, "f")}
            return (session.run(None, feeds)[0] == n).all()
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(is_right, range(1, 300)))"""
    flags = ["-shared", "-fPIC", "-Wl,-z,undefs", f"-I{ROOT}", "-o", tmp_path / "m.so"]
    subprocess.run([*THREAD_SANITIZER, *flags, *sanitized_sources(tmp_path)], check=True)
    sanitizer = subprocess.check_output(
        ["clang-19", f"-print-file-name=libclang_rt.tsan-{platform.machine()}.so"], text=True
    ).strip()
    variables = f"LD_PRELOAD={sanitizer}", f"PYTHONPATH={ROOT}/runtime/python"
    execute(
        "env", *variables, "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", script, tmp_path / "m.so"
    )
