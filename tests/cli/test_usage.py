"""Help, and the messages for a wrong command line."""

import pytest

from tests.cli.helpers import contents, error
from tests.harness import run_onnxcc


def test_help_and_version():
    assert run_onnxcc("--version").stdout.startswith("onnxcc 0.")
    assert "--depfile FILE" in run_onnxcc("--help").stdout
    run_help = run_onnxcc("run", "-h").stdout
    assert ("--output-dir" in run_help, "--depfile" in run_help) == (True, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no model given"),
        ("pair.onnx", "-o pair.so"),
        ("pair.onnx -o", "-o needs a value"),
        ("pair.onnx -o pair.bin", ".so, .dll, .dylib, .a, .o, .c, .wasm or .spv"),
        ("pair.onnx -o pair.dll", "-windows"),
        ("pair.onnx x.npy -o m.so", "expected one model"),
        ("pair.onnx -o m.so --dmi batch=1", "did you mean '--dim'"),
        ("run pair.onnx --json", "only for compiling or 'onnxcc inspect' or 'onnxcc bench'"),
        ("pair.onnx -o m.so --exact=no", "takes no value"),
        ("pair.onnx -o m.so --dim batch", "NAME=SIZE"),
        ("pair.onnx -o m.so --dim batch=-1", "NAME=SIZE"),
        ("pair.onnx -o m.so --dim batch=8..2", "empty"),
        ("pair.onnx -o m.so --dim batch=1..8/0", "step"),
        ("pair.onnx -o m.so --dim batch=1..7/8", "no multiple"),
        ("pair.onnx -o m.so --dim batch=99999999999999999999", "at most"),
        ("pair.onnx -o m.so --dim bacth=1", "did you mean 'batch'"),
        ("pair.onnx -o m.so --shape x=1,3", "joined by 'x'"),
        ("pair.onnx -o m.so --shape x=" + "1x" * 20 + "1", "at most 12 axes"),
        ("pair.onnx -o m.so --bind bias.npy", "NAME=FILE"),
        ("pair.onnx -o m.so --bind bais=bias.npy", "did you mean 'bias'"),
        ("pair.onnx -o m.so --outputs summ", "did you mean 'sum'"),
        ("pair.onnx -o m.so --outputs sum,", "empty"),
        ("pair.onnx -o m.so --name my-model", "did you mean 'my_model'"),
        ("pair.onnx -o m.so --cpu pentium9000", "pentium9000"),
        ("pair.onnx -o m.so --target abacus", "abacus"),
        ("pair.onnx -o m.so --depfile m.h", "both named"),
        ("pair.onnx -o m.so --depfile pair.onnx", "would overwrite"),
        ("pair.onnx --dump kernel", "did you mean 'kernels'"),
        ("pair.so -o m.so", "compiled already"),
        ("inpsect pair.onnx", "did you mean 'inspect'"),
        ("inspect pair.a", "for a linker"),
        ("run pair.onnx --on nativ", "did you mean 'native'"),
        ("run pair.onnx --format csv", "'npy', 'pb' and 'png'"),
        ("run pair.onnx --input x=x.npy", "--input bias=FILE"),
        ("run pair.onnx --input x=x.npy --input bais=bias.npy", "did you mean 'bias'"),
        ("run pair.onnx --input x=x.npy --input x=x.npy --dynamic", "twice"),
        ("run pair.onnx --input x=x.npy --data .", "not both"),
        ("run pair.so --dim batch=1", "--dim needs the ONNX file"),
        ("run pair.so --on ref", "--on ref needs the ONNX file"),
        ("bench pair.onnx --threads 0", "whole number"),
    ],
)
def test_wrong_usage(line, message, folder):
    before = contents(folder)
    assert message in error(*line.split(), status=2)
    assert contents(folder) == before
