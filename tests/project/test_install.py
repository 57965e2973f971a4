"""Installing onnxcc in each way, and using it from a build, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import COMPILER, ROOT, make_model, noise, run_onnxcc
from tests.harness.programs import symbols
from tests.models.test_digits import EXAMPLE, MODEL, SAMPLE

pytestmark = pytest.mark.no_sanitizer
READ_THE_SAMPLE = f"""
import numpy as np, onnxcc
pixels = np.fromfile({str(SAMPLE)!r}, np.uint8)[-784:].reshape(1, 1, 28, 28) / np.float32(255)
print(onnxcc.__file__, onnxcc.compile({str(MODEL)!r}).run(None, {{"image": pixels}})[0].argmax())
"""


def call(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def environment_with(prefix):
    """It has nothing that leads to the checkout."""
    return {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("install")
    call("meson", "install", "-C", COMPILER.parent, "--no-rebuild", "--destdir", folder / "staged")
    (command,) = (folder / "staged").rglob("bin/onnxcc")
    return command.parents[1].rename(folder / "moved")


def test_an_installation_does_not_mention_the_checkout(prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert len(files) == 10
    assert [path for path in files if bytes(ROOT) + b"/" in path.read_bytes()] == []


def test_the_command_finds_its_runner_through_a_link(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "copy")
    (tmp_path / "link").symlink_to(copy / "bin/onnxcc")
    line = [tmp_path / "link", "bench", MODEL, "--runs=1"]
    assert "median" in call(*line)
    (runner,) = copy.rglob("onnxcc-runner")
    runner.unlink()
    result = subprocess.run(line, capture_output=True, text=True)
    assert (result.returncode, "onnxcc-runner" in result.stderr) == (4, True)


def test_pkg_config_serves_a_program_that_loads_a_model(prefix, tmp_path):
    def ask(*options):
        return call("pkg-config", *options, "onnxcc", env=environment_with(prefix)).split()

    call(*ask("--variable=onnxcc"), MODEL, "-o", tmp_path / "m.so")
    (tmp_path / "main.c").write_text("""#include <onnxcc.h>
        int main(void) {
            const onnxcc_model *model;
            return onnxcc_open("m.so", &model) || strcmp(model->inputs[0]->name, "image");
        }""")
    call("cc", "main.c", *ask("--cflags", "--libs"), cwd=tmp_path)
    call(tmp_path / "a.out", cwd=tmp_path)
    assert ask("--modversion") == [onnxcc.__version__]


def test_libonnxcc_exports_the_header_and_serves_rust(prefix, tmp_path):
    declared = re.findall(
        r"^ONNXCC_API .*?(\w+)\(", (prefix / "include/onnxcc.h").read_text(), re.M
    )
    assert symbols(prefix / "lib/libonnxcc.so", "--defined-only") == set(declared)
    folder = call("pkg-config", "--variable=libdir", "onnxcc", env=environment_with(prefix)).strip()
    run_onnxcc(MODEL, "-o", tmp_path / "digits.so")
    source = ROOT / "examples/rust/main.rs"
    call("rustc", "--edition=2021", "-Dwarnings", source, "-L", folder, "--out-dir", tmp_path)
    said = call(tmp_path / "main", tmp_path / "digits.so", SAMPLE, env={"LD_LIBRARY_PATH": folder})
    assert said == "This is a 7.\n"


def test_the_man_page_has_every_option(prefix):
    command = ["man", "--warnings", "onnxcc"]
    shown = subprocess.run(command, capture_output=True, text=True, env=environment_with(prefix))
    assert (shown.returncode, shown.stderr) == (0, "")
    for tool in ["compile", "inspect", "run", "bench", "verify"]:
        lines = run_onnxcc(tool, "--help").stdout.splitlines()
        assert {line.split()[0] for line in lines if line[:3] == "  -"} <= set(shown.stdout.split())


def test_the_debian_package(tmp_path):
    call(ROOT / "packaging/deb", COMPILER.parent, tmp_path)
    (package,) = tmp_path.glob(f"onnxcc_{onnxcc.__version__}_*.deb")
    assert "libllvm19" in call("dpkg-deb", "--field", package, "Depends")
    assert "Inst onnxcc" in call("apt-get", "install", "--simulate", package)
    call("dpkg-deb", "--extract", package, tmp_path)
    modules = tmp_path / "usr/lib/python3/dist-packages"
    environment = environment_with(tmp_path / "usr") | {"PYTHONPATH": str(modules)}
    printed = call(sys.executable, "-c", READ_THE_SAMPLE, cwd=tmp_path, env=environment)
    assert printed == f"{modules}/onnxcc/__init__.py 7\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_the_loader_alone(source, prefix, tmp_path):
    pip, modules = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "modules"
    wanted = f"git+{ROOT.as_uri()}#subdirectory=runtime/python"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT / "runtime/python")
        (wanted,) = tmp_path.glob(f"onnxcc-{onnxcc.__version__}-py3-none-any.whl")
    call(*pip, "install", "--no-deps", "--target", modules, wanted)
    assert (modules / "onnxcc/py.typed").exists()

    command = [sys.executable, "-c", READ_THE_SAMPLE]
    printed = call(*command, cwd=modules, env=environment_with(prefix))
    assert printed == f"{modules}/onnxcc/__init__.py 7\n"
    alone = subprocess.run(command, capture_output=True, cwd=modules, env={"PATH": str(modules)})
    assert b"the onnxcc compiler is not on PATH; install it" in alone.stderr


def test_every_package_has_one_version_and_description():
    paths = [ROOT / "pyproject.toml", ROOT / "runtime/python/pyproject.toml"]
    first, second = (tomllib.loads(path.read_text())["project"] for path in paths)
    assert first == second
    assert f"onnxcc {first['version']}\n" == run_onnxcc("--version").stdout
    assert first["version"] == onnxcc.__version__


def save_with_side_file(model, folder, name):
    for old in folder.glob("*.weights"):
        old.unlink()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location=name)


@pytest.mark.parametrize(
    ("configure", "build", "place"),
    [
        ("cmake -B build", "cmake --build build", "build"),
        ("cmake -B build -G Ninja", "cmake --build build", "build"),
        ("meson setup build", "meson compile -C build", "build"),
        ("true", "make", "."),
    ],
    ids=["cmake", "cmake-ninja", "meson", "make"],
)
def test_a_build_compiles_the_model_when_it_changes(configure, build, place, prefix, tmp_path):
    project = tmp_path / "a project"
    project.mkdir()
    for name in ["main.c", "CMakeLists.txt", "meson.build", "Makefile"]:
        shutil.copy(EXAMPLE / name, project)
    save_with_side_file(onnx.load(MODEL), project, "first.weights")
    settings = {"cwd": project, "env": environment_with(prefix)}
    call(*configure.split(), **settings)

    def compiles():
        return " of weights" in call(*build.split(), **settings)

    def answer():
        return call(project / place / "read_digit", SAMPLE).splitlines()[-1]

    assert [compiles(), compiles()] == [True, False]
    assert answer().startswith("This is a 7")
    (project / "main.c").touch()
    assert not compiles()

    side = project / "first.weights"
    side.write_bytes(bytes(side.stat().st_size))
    assert [compiles(), compiles()] == [True, False]
    assert not answer().startswith("This is a 7")

    save_with_side_file(onnx.load(MODEL), project, "second.weights")
    assert compiles()
    assert answer().startswith("This is a 7")


def test_cmake_for_another_machine(prefix, tmp_path):
    def configure(arguments):
        lists = (EXAMPLE / "CMakeLists.txt").read_text()
        (tmp_path / "CMakeLists.txt").write_text(
            lists.replace("model.onnx", f'"{MODEL}" {arguments}')
        )
        command = ["cmake", "-B", "build", "-DCMAKE_SYSTEM_NAME=Linux"]
        return subprocess.run(command, capture_output=True, text=True, **settings)

    settings = {"cwd": tmp_path, "env": environment_with(prefix)}
    shutil.copy(EXAMPLE / "main.c", tmp_path)
    assert "--target TRIPLE" in " ".join(configure("").stderr.split())
    assert configure("SOURCE OPTIONS --exact").returncode == 0
    assert "digits.c" in call("cmake", "--build", "build", **settings)
    assert "This is a 7" in call(tmp_path / "build/read_digit", SAMPLE)


def test_cmake_compiles_another_large_model_after_a_clean(prefix, tmp_path):
    """Its weights are in a .bin, which would pass for the user's once the source is gone."""
    lists = "project(large C)\nfind_package(onnxcc)\nonnxcc_add_model(net net.onnx SOURCE)\n"
    (tmp_path / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.20)\n{lists}")
    settings = {"cwd": tmp_path, "env": environment_with(prefix)}
    call("cmake", "-B", "build", **settings)
    for seed in (1, 2):
        weights = {"w": noise(1500, 1500, seed=seed)}
        model = make_model("y = MatMul(x, w)", {"x": noise(1, 1500)}, weights)
        onnx.save(model, tmp_path / "net.onnx")
        assert "net.bin" in call("cmake", "--build", "build", "--clean-first", **settings)


def test_cmake_in_a_project_without_c(prefix, tmp_path):
    def configure(arguments):
        lists = (EXAMPLE / "CMakeLists.txt").read_text()
        lists = lists.replace("digits C)", "digits CXX)").replace("main.c", "main.cpp")
        lists = lists.replace("model.onnx", f'"{MODEL}" {arguments}')
        (tmp_path / "CMakeLists.txt").write_text(lists)
        return subprocess.run(["cmake", "-B", "build"], capture_output=True, text=True, **settings)

    settings = {"cwd": tmp_path, "env": environment_with(prefix)}
    (tmp_path / "main.cpp").write_text("""#include "digits.h"
        int main() { return digits_describe()->input_count != 1; }""")
    assert "add C to the languages" in " ".join(configure("SOURCE").stderr.split())
    assert configure("").returncode == 0
    call("cmake", "--build", "build", **settings)
    call(tmp_path / "build/read_digit")


@pytest.mark.full
def test_ray_scores_a_table_on_a_local_cluster(tmp_path_factory):
    import pyarrow as pa
    from pyarrow import parquet

    folder = tmp_path_factory.mktemp("ray")
    x, w = noise(1000, 8), noise(8, 3)
    text = "(float[n,8] x) => (float[n] y) { p = MatMul(x, w)  y = ReduceMax<keepdims=0>(p, last) }"
    onnxcc.compile(make_model(text, constants={"w": w, "last": [1]}), folder / "m.so")
    parquet.write_table(pa.table({"id": range(len(x)), "x": list(x)}), folder / "rows.parquet")

    # Without this file, Ray asks the clouds' metadata services where it is running.
    (folder / "ray_bootstrap_config.yaml").write_text(json.dumps({"provider": {"type": "local"}}))
    environment = {
        "HOME": str(folder),
        "PATH": os.defpath,
        "PYTHONPATH": str(Path(onnxcc.__file__).parents[1]),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps it to the loopback.
    }
    files = [folder / name for name in ["m.so", "rows.parquet", "scores"]]
    call(sys.executable, ROOT / "examples/ray/score.py", *files, env=environment, timeout=600)
    scores = parquet.read_table(folder / "scores").sort_by("id")
    np.testing.assert_allclose(scores["y"], (x @ w).max(1), rtol=1e-4, atol=1e-5)
