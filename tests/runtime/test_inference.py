"""InferenceSession beside ONNX Runtime's, and its cache."""

import os
import pickle
import pty
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxcc
from onnxcc.capi.onnxruntime_pybind11_state import InvalidArgument
from tests.harness import COMPILER, ROOT, make_model, noise
from tests.library.models import dynamic_network, scale

X = {"x": np.float32([1, 2, 3])}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXCC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "runtime/python"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Tells how often the compiler has run. It waits while the file `hold` exists."""
    log, script = tmp_path / "log", tmp_path / "compiler"
    log.touch()
    script.write_text(f"""#!/bin/sh
        echo $$ >>{log}
        while [ -e {tmp_path}/hold ]; do sleep 0.05; done
        exec {COMPILER} "$@"\n""")
    script.chmod(0o755)
    monkeypatch.setenv("ONNXCC", str(script))
    return lambda: len(log.read_text().split())


def saved(model, path, **options):
    onnx.save(model, path, **options)
    return path


def factor_of(model, *arguments):
    return onnxcc.InferenceSession(model, *arguments).run(None, X)[0][0]


def start_python(model, **options):
    script = "import sys, onnxcc; print(onnxcc.InferenceSession(sys.argv[1])"
    script += ".run(None, {'x': [1, 2, 3]})[0][0])"
    command = [sys.executable, "-c", script, model]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def program_for(ort, path):
    """Uses much of what callers do, and returns what it saw."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_SEQUENTIAL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("columns", 3)
    options.add_free_dimension_override_by_name("absent", 1)
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not in available"):
        session = ort.InferenceSession(
            path, options, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        )
    seen = [session.get_providers(), session.get_modelmeta().custom_metadata_map, ort.get_device()]
    seen += [(each.name, each.type, each.shape) for each in session.get_inputs()]
    x, y = noise(2, 3), np.zeros([2, 3], np.float32)
    seen += session.run(["y"], {"x": x}, ort.RunOptions())
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    seen += [*binding.copy_outputs_to_cpu(), binding.get_outputs()[0].shape()]
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    (value,) = session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(y)})
    return [*seen, y, value.numpy(), value.data_type()]


def test_a_program_sees_what_it_sees_in_onnx_runtime(tmp_path):
    model = scale(2, "[?, columns]")
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    path = str(saved(model, tmp_path / "m.onnx"))
    np.testing.assert_equal(program_for(onnxcc, path), program_for(onnxruntime, path))


def test_what_would_change_results_is_refused():
    options = onnxcc.SessionOptions()
    with pytest.raises(onnxcc.UnsupportedError, match="set_denormal_as_zero=1"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(onnxcc.UnsupportedError, match="weights from the options"):
        options.add_initializer("factor", None)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(InvalidArgument, match="did you mean 'x'"):
        onnxcc.InferenceSession(scale(2).SerializeToString()).run(None, {"xx": X["x"]})
    with pytest.raises(FileNotFoundError):
        onnxcc.InferenceSession("absent.onnx")


def test_it_pickles_and_follows_the_seed(monkeypatch):
    monkeypatch.setattr(onnxcc._inference, "default_seed", None)
    onnxcc.set_seed(3)
    model = make_model("y = RandomNormalLike(x)", X).SerializeToString()
    session = onnxcc.InferenceSession(model)
    copies = pickle.loads(pickle.dumps(session)), onnxcc.InferenceSession(model)
    np.testing.assert_equal([copy.run(None, X) for copy in copies], [session.run(None, X)] * 2)


def test_eight_threads_share_one_session():
    session = onnxcc.InferenceSession(dynamic_network().SerializeToString())
    feeds = [{"x": noise(1, 5, 20 + i % 8, 30, seed=i)} for i in range(200)]
    want = [session.run(None, each) for each in feeds]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(lambda each: session.run(None, each), feeds)), want)
    assert min(2, os.cpu_count()) <= len(session._runners) <= os.cpu_count()


def test_threads_take_turns_with_states():
    text = "y = Add(total, x) next = Identity(y)"
    model = make_model(text, X | {"total": X["x"]}, outputs=["y", "next"])
    session = onnxcc.compile(model, state={"next": "total"})
    with ThreadPoolExecutor(8) as pool:
        totals = pool.map(lambda _: session.run(None, X)[0][0], range(2000))
    assert sorted(totals) == list(range(1, 2001))


# The cache


def test_the_key_is_the_contents_and_the_options(compiles, cache, tmp_path):
    path = saved(scale(2, "[n]"), tmp_path / "m.onnx")
    assert (factor_of(path), factor_of(path.read_bytes()), compiles()) == (2, 2, 1)
    assert cache.stat().st_mode & 0o777 == 0o700
    times = path.stat()
    saved(scale(3, "[n]"), path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (factor_of(path), compiles()) == (3, 2)
    options = onnxcc.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    assert (factor_of(path, options), compiles()) == (3, 3)


def test_external_data_is_in_the_key(compiles, tmp_path):
    external = {"save_as_external_data": True, "size_threshold": 0, "location": "a 100%.data"}
    for name, factor in {"a": 2, "b": 3}.items():
        (tmp_path / name).mkdir()
        saved(scale(factor), tmp_path / name / "m.onnx", **external)
    first, second = tmp_path / "a/m.onnx", tmp_path / "b/m.onnx"
    assert first.read_bytes() == second.read_bytes()
    assert ([factor_of(path) for path in (first, second) * 2], compiles()) == ([2, 3, 2, 3], 2)


@pytest.mark.parametrize("pattern", ["*.so", "*.json"])
@pytest.mark.parametrize("damage", ["empty", "half", "weight"])
def test_a_damaged_entry_is_compiled_again(pattern, damage, cache, tmp_path):
    path = saved(scale(1234.5), tmp_path / "m.onnx")
    assert start_python(path).communicate()[0] == "1234.5\n"
    (file,) = cache.glob(pattern)
    whole = file.read_bytes()
    changed = whole.replace(np.float32(1234.5).tobytes(), bytes(4)).replace(b"[]", b"[7]")
    file.write_bytes({"empty": b"", "half": whole[: len(whole) // 2], "weight": changed}[damage])
    assert file.read_bytes() != whole
    assert factor_of(path) == 1234.5


def test_many_processes_compile_once(compiles, tmp_path):
    path = saved(scale(2), tmp_path / "m.onnx")
    processes = [start_python(path) for _ in range(5)]
    assert [process.communicate()[0] for process in processes] == ["2.0\n"] * 5
    assert compiles() == 1


def test_a_killed_compile_leaves_nothing(compiles, cache, tmp_path):
    (tmp_path / "hold").touch()
    python = start_python(saved(scale(2), tmp_path / "m.onnx"), start_new_session=True)
    while not compiles():
        time.sleep(0.01)
    os.killpg(python.pid, signal.SIGKILL)
    python.communicate()
    (tmp_path / "hold").unlink()
    assert factor_of(scale(3).SerializeToString()) == 3
    assert factor_of(tmp_path / "m.onnx") == 2
    assert not list(cache.glob("*.work"))


def test_a_full_disk_keeps_nothing(cache, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))

    path = saved(scale(2), tmp_path / "m.onnx")
    printed, said = start_python(path, preexec_fn=limit, stderr=subprocess.PIPE).communicate()
    assert (printed, "MissingError" in said) == ("", True)
    assert {path.suffix for path in cache.iterdir()} == {".lock"}
    assert factor_of(path) == 2


def test_the_least_used_library_goes(compiles, cache, monkeypatch):
    first, second, third = (scale(factor).SerializeToString() for factor in (1, 2, 3))
    factor_of(first)
    monkeypatch.setenv("ONNXCC_CACHE_BYTES", str(next(cache.glob("*.so")).stat().st_size * 5 // 2))
    assert [factor_of(model) for model in (second, first, third, first)] == [2, 1, 3, 1]
    assert (compiles(), len(list(cache.glob("*.so"))), len(list(cache.glob("*.json")))) == (3, 2, 2)


def test_a_cache_that_others_can_write_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.warns(UserWarning, match="others can write"):
        assert factor_of(scale(2).SerializeToString()) == 2
    assert not list(cache.iterdir())


def test_a_terminal_shows_progress(compiles, tmp_path):
    (tmp_path / "hold").touch()
    screen, terminal = pty.openpty()
    python = start_python(saved(scale(2), tmp_path / "m.onnx"), stderr=terminal)
    assert b"onnxcc: compiling 'm.onnx'" in os.read(screen, 1000)
    (tmp_path / "hold").unlink()
    assert python.communicate()[0] == "2.0\n"
    os.close(screen), os.close(terminal)
