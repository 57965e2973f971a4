"""The files of a native library: what they need, and what it takes to make them."""

import shutil

import pytest

from tests.harness import make_model, noise
from tests.harness.programs import ARM, X86, compile_model, symbols
from tests.library.models import assert_is_output, dynamic_network, scale


@pytest.mark.parametrize("triple", [X86.triple, ARM.triple])
def test_a_library_needs_only_a_little_of_libc(triple, tmp_path):
    """The baseline CPUs have the fewest instructions, so they are the likeliest to call libm."""
    text = """(float[N] x) => (float[N] y, double[N] z) {
        a = Round(x)  b = Floor(a)  c = Ceil(b)  d = Sqrt(c)  e = Mod<fmod=1>(d, x)
        f = Pow(e, x)  g = Sin(f)  h = Cast<to=10>(g)  y = Cast<to=1>(h)
        wide = Cast<to=11>(x)  i = Round(wide)  z = Exp(i)
    }"""
    library = compile_model(make_model(text), tmp_path / "m.so", "--target", triple)
    memory = {
        "posix_memalign",
        "calloc",
        "free",
        "mmap",
        "mprotect",
        "munmap",
        "madvise",
        "memcpy",
        "memset",
    }
    threads = {"pthread_create", "pthread_join", "sched_yield", "syscall", "getpid"}
    signals = {"sigfillset", "sigdelset", "pthread_sigmask"}
    quota = {"fopen", "fgets", "fclose", "snprintf", "strcmp", "strncmp", "strlen", "strtol"}
    others = {"vsnprintf", "clock_gettime", *(["getauxval"] if "aarch64" in triple else [])}
    assert symbols(library, "--undefined-only") == {*memory, *threads, *signals, *quota, *others}
    assert symbols(library, "--defined-only") == {"m_describe", "m_header_HASH", "onnxcc_describe"}


@pytest.mark.parametrize("name", ["m.so", "m.a", "m.o"])
def test_the_same_model_gives_the_same_bytes(name, tmp_path):
    def files(folder):
        folder.mkdir()
        library = compile_model(dynamic_network(), folder / name)
        return library.read_bytes(), library.with_suffix(".h").read_bytes()

    assert files(tmp_path / "here") == files(tmp_path / "somewhere else")


@pytest.mark.parametrize("linker", ["ld", "ld.lld-19"])
def test_compiling_needs_a_linker_but_no_c_compiler(linker, run_session, tmp_path):
    model, x, tools = scale(2), noise(3), tmp_path / "tools"
    tools.mkdir()
    bare = {"env": {"PATH": str(tools)}}
    assert "needs a linker" in compile_model(model, tmp_path / "m.so", status=4, **bare)
    assert compile_model(model, tmp_path / "m.a", **bare).exists()

    (tools / linker).symlink_to(shutil.which(linker))
    assert_is_output(run_session(compile_model(model, tmp_path / "m.so", **bare), x), model, x)
