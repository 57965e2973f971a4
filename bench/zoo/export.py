"""Export the zoo's graphs from their PyTorch definitions as weightless skeletons.

Needs torch, torchvision, transformers, onnx and onnxruntime. Only someone who adds a model
runs this; everyone else runs zoo.py on the committed skeletons.

    python -m bench.zoo.export OUTDIR [NAME ...]
"""

from __future__ import annotations

import io
import json
import lzma
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
import torchvision
import transformers as hf
from onnx import numpy_helper
from torch import Tensor, nn

from bench.zoo import zoo


@dataclass
class Source:
    """A module, its example inputs, and the axes that its users export as dynamic."""

    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: list[str] = field(default_factory=lambda: ["output"])
    axes: dict[str, dict[int, str]] = field(default_factory=dict)
    opset: int = 17


class Pick(nn.Module):
    """Call a transformers model by keyword and return the named fields."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *args: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, args, strict=True)))
        return tuple(result[name] for name in self.outputs)


def image(module: nn.Module, c: int, h: int, w: int, opset: int = 17) -> Source:
    return Source(module, {"input": torch.randn(1, c, h, w)}, opset=opset)


def picked(
    model: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: dict[int, str]
) -> Source:
    dynamic = dict.fromkeys(inputs, axes) if axes else {}
    return Source(Pick(model, list(inputs), outputs), inputs, outputs, dynamic)


def conv(
    cin: int, cout: int, k: int = 3, s: int = 1, g: int = 1, act: type[nn.Module] = nn.ReLU
) -> nn.Module:
    layer = nn.Conv2d(cin, cout, k, s, k // 2, groups=g, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(cout), act())


def silu(cin: int, cout: int, k: int = 3, s: int = 1) -> nn.Module:
    return conv(cin, cout, k, s, act=nn.SiLU)


def separable(cin: int, cout: int, s: int = 1) -> nn.Module:
    return nn.Sequential(conv(cin, cin, 3, s, cin), conv(cin, cout, 1))


def classify(features: int, classes: int) -> nn.Module:
    head = nn.Linear(features, classes)
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head, nn.Softmax(1))


class SplitBlock(nn.Module):
    """Split, run bottlenecks on one half, concatenate every stage."""

    def __init__(self, cin: int, cout: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.width, self.residual = cout // 2, residual
        w = self.width
        self.first, self.last = silu(cin, cout, 1), silu((2 + depth) * w, cout, 1)
        self.stages = nn.ModuleList(nn.Sequential(silu(w, w), silu(w, w)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.width, 1))
        for stage in self.stages:
            y = stage(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """A one-stage detector with the layer sizes of YOLOv8n."""

    def __init__(self) -> None:
        super().__init__()
        s, b, seq = silu, SplitBlock, nn.Sequential
        stem = seq(s(3, 16, 3, 2), s(16, 32, 3, 2), b(32, 32, 1, True))
        self.p3 = seq(stem, s(32, 64, 3, 2), b(64, 64, 2, True))
        self.p4 = seq(s(64, 128, 3, 2), b(128, 128, 2, True))
        self.p5 = seq(s(128, 256, 3, 2), b(256, 256, 1, True), s(256, 128, 1))
        self.pool, self.merge = nn.MaxPool2d(5, 1, 2), s(512, 256, 1)
        self.up = nn.Upsample(scale_factor=2.0)
        self.u4, self.u3 = b(384, 128, 1, False), b(192, 64, 1, False)
        self.d3, self.n4 = s(64, 64, 3, 2), b(192, 128, 1, False)
        self.d4, self.n5 = s(128, 128, 3, 2), b(384, 256, 1, False)
        self.box, self.cls = (
            nn.ModuleList(seq(s(c, n), s(n, n), nn.Conv2d(n, n, 1)) for c in (64, 128, 256))
            for n in (64, 80)
        )

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        pools = [self.p5(p4)]
        for _ in range(3):
            pools.append(self.pool(pools[-1]))
        p5 = self.merge(torch.cat(pools, 1))
        u4 = self.u4(torch.cat([self.up(p5), p4], 1))
        o3 = self.u3(torch.cat([self.up(u4), p3], 1))
        o4 = self.n4(torch.cat([self.d3(o3), u4], 1))
        o5 = self.n5(torch.cat([self.d4(o4), p5], 1))
        heads = zip(self.box, self.cls, (o3, o4, o5), strict=True)
        rows = torch.cat([torch.cat([b(o), c(o)], 1).flatten(2) for b, c, o in heads], 2)
        box, cls = rows.split((64, 80), 1)
        bins = torch.arange(16.0).view(1, 1, 16, 1)
        return torch.cat([(box.view(1, 4, 16, -1).softmax(2) * bins).sum(2), cls.sigmoid()], 1)


class UNet(nn.Module):
    """Three levels; one upsampling is a transposed convolution, two are bilinear."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [(3, 16), (16, 32), (32, 64), (64, 128), (128, 64), (96, 32), (48, 16)]
        self.levels = nn.ModuleList(nn.Sequential(conv(a, b), conv(b, b)) for a, b in sizes)
        self.ups = nn.ModuleList(
            [
                nn.ConvTranspose2d(128, 64, 2, 2),
                nn.Upsample(scale_factor=2.0, mode="bilinear"),
                nn.Upsample(scale_factor=2.0, mode="bilinear", align_corners=True),
            ]
        )
        self.last = nn.Conv2d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.levels[:3]:
            skips.append(level(x))
            x = torch.max_pool2d(skips[-1], 2)
        x = self.levels[3](x)
        for up, level in zip(self.ups, self.levels[4:], strict=True):
            x = level(torch.cat([up(x), skips.pop()], 1))
        return self.last(x)


class Tagger(nn.Module):
    """A two-layer bidirectional LSTM."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(64, 128, 2, batch_first=True, bidirectional=True)
        self.last = nn.Linear(256, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.lstm(x)[0])


class Residual(nn.Module):
    def __init__(self, cin: int, cout: int, s: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(cin, cout, 3, s), conv(cout, cout, act=nn.Identity))
        self.skip = nn.Conv2d(cin, cout, 1, s) if s > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def tiny_keywords() -> Source:
    stem = nn.Sequential(nn.ZeroPad2d((1, 1, 4, 5)), nn.Conv2d(1, 64, (10, 4), 2), nn.ReLU())
    body = [separable(64, 64) for _ in range(4)]
    return image(nn.Sequential(stem, *body, classify(64, 12)), 1, 49, 10, opset=13)


def tiny_resnet() -> Source:
    body = [Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)]
    return image(nn.Sequential(conv(3, 16), *body, classify(64, 10)), 3, 32, 32, opset=13)


def tiny_person() -> Source:
    widths = [8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256]
    strides = [1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1]
    body = [separable(a, b, s) for a, b, s in zip(widths, widths[1:], strides, strict=False)]
    return image(nn.Sequential(conv(3, 8, 3, 2), *body, classify(256, 2)), 3, 96, 96, opset=13)


def tiny_anomaly() -> Source:
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128]
    pairs = pairwise(widths)
    body = [nn.Sequential(nn.Linear(a, b), nn.ReLU()) for a, b in pairs]
    return Source(nn.Sequential(*body, nn.Linear(128, 640)), {"input": torch.randn(1, 640)})


def minilm() -> Source:
    config = hf.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    ones = torch.ones(1, 128, dtype=torch.int64)
    inputs = {"input_ids": ones, "attention_mask": ones.clone(), "token_type_ids": ones * 0}
    return picked(hf.BertModel(config), inputs, ["last_hidden_state"], {0: "batch", 1: "seq"})


def dinov2() -> Source:
    config = hf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224)}
    return picked(hf.Dinov2Model(config), inputs, ["last_hidden_state"], {})


def detr() -> Source:
    backbone = hf.ResNetConfig(out_features=["stage4"])
    model = hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=backbone, num_labels=91))
    inputs = {"pixel_values": torch.randn(1, 3, 750, 1333)}
    return picked(model, inputs, ["logits", "pred_boxes"], {2: "height", 3: "width"})


def whisper() -> Source:
    inputs = {"input_features": torch.randn(1, 80, 3000)}
    return picked(hf.WhisperModel(hf.WhisperConfig()).encoder, inputs, ["last_hidden_state"], {})


SOURCES: dict[str, Callable[[], Source]] = {
    "mobilenetv2": lambda: image(torchvision.models.mobilenet_v2(), 3, 224, 224, opset=11),
    "mobilenetv3": lambda: image(torchvision.models.mobilenet_v3_small(), 3, 224, 224),
    "resnet18": lambda: image(torchvision.models.resnet18(), 3, 224, 224),
    "resnet50": lambda: image(torchvision.models.resnet50(), 3, 224, 224),
    "detector": lambda: image(Detector(), 3, 640, 640),
    "unet": lambda: image(UNet(), 3, 256, 256),
    "minilm": minilm,
    "dinov2": dinov2,
    "detr": detr,
    "whisper_encoder": whisper,
    "lstm": lambda: Source(Tagger(), {"input": torch.randn(1, 64, 64)}),
    "tiny_keywords": tiny_keywords,
    "tiny_resnet": tiny_resnet,
    "tiny_person": tiny_person,
    "tiny_anomaly": tiny_anomaly,
}


def export(source: Source) -> onnx.ModelProto:
    torch.manual_seed(0)
    with torch.no_grad():  # Make every parameter distinct: the exporter merges equal ones.
        for name, tensor in source.module.state_dict().items():
            if tensor.is_floating_point():
                noise = torch.randn_like(tensor) * 0.01
                tensor.add_(noise.abs() if name.endswith("running_var") else noise)
    file = io.BytesIO()
    torch.onnx.export(
        source.module.eval(),
        tuple(source.inputs.values()),
        file,
        input_names=list(source.inputs),
        output_names=source.outputs,
        dynamic_axes=source.axes,
        opset_version=source.opset,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    shapes = {name: list(tensor.shape) for name, tensor in source.inputs.items()}
    onnx.helper.set_model_props(model, {"shapes": json.dumps(shapes)})
    return model


def describe_weights(model: onnx.ModelProto) -> None:
    """Replace each float initializer's data by its mean and deviation."""
    matrices = {n.input[1] for n in model.graph.node if n.op_type in ("Gemm", "MatMul")}
    for tensor in model.graph.initializer:
        data = numpy_helper.to_array(tensor)
        if data.dtype == np.float32 and data.size > 1:
            spread = max(data.shape) ** -0.5 if tensor.name in matrices else data.std()
            tensor.doc_string = json.dumps([float(data.mean()), float(spread)])
            tensor.ClearField("raw_data")


def calibrate(model: onnx.ModelProto) -> None:
    """Scale convolution weights, first to last, until each output has unit deviation."""
    weights = {t.name: t for t in model.graph.initializer if t.doc_string}
    convs = [n for n in model.graph.node if n.op_type.startswith("Conv") and n.input[1] in weights]
    if not convs:
        return
    probe = zoo.with_weights(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=n.output[0]) for n in convs)
    feeds = zoo.feeds(probe)
    if "pixel_values" in feeds:
        feeds["pixel_values"] = feeds["pixel_values"][..., :224, :224].copy()
    tuned = {n.input[1] for n in convs}
    for tensor in [t for t in probe.graph.initializer if t.name in tuned]:
        feeds[tensor.name] = numpy_helper.to_array(tensor)
        probe.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
        probe.graph.initializer.remove(tensor)
    session = ort.InferenceSession(probe.SerializeToString())
    for node in convs:
        scale = 1 / float(session.run([node.output[0]], feeds)[0].std())
        feeds[node.input[1]] = feeds[node.input[1]] * np.float32(scale)
        tensor = weights[node.input[1]]
        tensor.doc_string = json.dumps([x * scale for x in json.loads(tensor.doc_string)])


def write(sources: dict[str, Callable[[], Source]], folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or sources:
        model = export(sources[name]())
        describe_weights(model)
        calibrate(model)
        (folder / f"{name}.onnx.xz").write_bytes(lzma.compress(model.SerializeToString()))
        print(name, len(model.graph.node), "nodes", flush=True)


if __name__ == "__main__":
    write(SOURCES, Path(sys.argv[1]), sys.argv[2:])
