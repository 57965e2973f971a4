"""The tools through which people put a model before they deploy it.

`sources` is a folder for downloads and exports, which all recipes share.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer
from transformers import AutoConfig

from bench.zoo.zoo import Feeds


def download(sources: Path, repo: str, file: str) -> Path:
    return Path(hf_hub_download(repo, file, local_dir=sources / repo.split("/")[1]))


def exported(sources: Path, repo: str, task: str, file: str = "model.onnx") -> Path:
    """What `optimum-cli export onnx` writes."""
    folder = sources / repo.split("/")[1]
    if not (folder / file).exists():
        main_export(repo, folder, task=task, do_validation=False)
    return folder / file


def traced(
    path: Path, module: Any, feed: Feeds, outputs: list[str], axes: dict[str, dict[int, str]]
) -> Path:
    """What PyTorch's TorchScript exporter writes."""
    example = tuple(map(torch.from_numpy, feed.values()))
    names = {"input_names": list(feed), "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(module.eval(), example, path, opset_version=17, dynamo=False, **names)
    return path


def built_by_genai(sources: Path, repo: str, precision: str) -> Path:
    """What onnxruntime-genai's model builder writes for a CPU."""
    name, files = repo.split("/")[1], ["*.json", "*.safetensors", "merges.txt"]
    weights = snapshot_download(repo, local_dir=sources / f"{name}-weights", allow_patterns=files)
    folder = sources / f"{name}-genai-{precision}"
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", str(weights)]
    command += [
        "-o",
        str(folder),
        "-p",
        precision,
        "-e",
        "cpu",
        "--extra_options",
        "hf_token=false",
    ]
    subprocess.run(command, cwd=sources, check=True, stdout=subprocess.DEVNULL)
    return folder / "model.onnx"


def optimized(path: Path, repo: str, level: str) -> Path:
    """What `optimum-cli onnxruntime optimize -O3`, or another level, writes."""
    optimizer = ORTOptimizer([path], AutoConfig.from_pretrained(repo))
    optimizer.optimize(getattr(AutoOptimizationConfig, level)(), path.parent, file_suffix=level)
    return path.with_stem(f"{path.stem}_{level}")


def half(path: Path) -> onnx.ModelProto:
    model: onnx.ModelProto = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    return model


def eight_bits(path: Path) -> Path:
    quantize_dynamic(path, path.with_stem("int8"), per_channel=True, reduce_range=True)
    return path.with_stem("int8")


def four_bits(path: Path, **options: Any) -> onnx.ModelProto:
    quantizer = MatMulNBitsQuantizer(
        onnx.load(path), **{"block_size": 32, "is_symmetric": True} | options
    )
    quantizer.process()
    model: onnx.ModelProto = quantizer.model.model
    return model


def normal_floats(path: Path) -> onnx.ModelProto:
    """With weights in NF4, the 4-bit format of bitsandbytes."""
    quantizer = MatMulBnb4Quantizer(onnx.load(path), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    model: onnx.ModelProto = quantizer.model.model
    return model
