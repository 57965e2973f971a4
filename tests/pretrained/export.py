"""Export a pretrained model from PyTorch as its users do, with its dimensions dynamic.

This runs in the environment of environment.yml, which has PyTorch but nothing of this project.

    python export.py NAME (torchscript|dynamo) OUT.onnx
"""

import sys
from dataclasses import dataclass

import torch
from torch import nn

OPSETS = {"torchscript": 17, "dynamo": None}  # None leaves the choice to the exporter.
PICTURES = {0: "batch", 2: "height", 3: "width"}


@dataclass
class Source:
    """A module, its example inputs by name, the labels of their dynamic axes, and its outputs."""

    module: nn.Module
    inputs: dict[str, torch.Tensor]
    axes: dict[str, dict[int, str]]
    outputs: list[str]


class Wrapper(nn.Module):
    """Give a model the signature that exporters want: tensors in, tensors out."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *tensors):
        return self.call(self.model, *tensors)


def vision(model, outputs, height, width):
    """A model that takes a batch of pictures, and names its results."""
    module = Wrapper(model, lambda model, x: tuple(map(model(x).get, outputs)))
    return Source(
        module, {"pixels": torch.rand(2, 3, height, width)}, {"pixels": PICTURES}, outputs
    )


def resnet18():
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    module = Wrapper(model, lambda model, x: model(x))
    return Source(module, {"pixels": torch.rand(2, 3, 96, 128)}, {"pixels": PICTURES}, ["logits"])


def dinov2():
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    return vision(model, ["last_hidden_state", "pooler_output"], 56, 84)


def detr():
    from transformers import AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return vision(model, ["logits", "pred_boxes"], 96, 128)


def decode(model, input_ids, attention_mask, *past):
    from transformers import DynamicCache

    cache = DynamicCache(config=model.config)
    for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(key, value, layer)
    result = model(input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
    return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def distilgpt2():
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    batch, new, past, heads = 2, 3, 4, model.config.n_head
    parts = [f"{n}.{part}" for n in range(model.config.n_layer) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.ones(batch, new, dtype=torch.int64),
        "attention_mask": torch.ones(batch, past + new, dtype=torch.int64),
    }
    axes = {"input_ids": {0: "batch", 1: "new"}, "attention_mask": {0: "batch", 1: "total"}}
    for part in parts:
        inputs[f"past.{part}"] = torch.rand(batch, heads, past, model.config.n_embd // heads)
        axes[f"past.{part}"] = {0: "batch", 2: "past"}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    return Source(Wrapper(model, decode), inputs, axes, outputs)


def ssdlite():
    """Its weights are seeded, and scaled so that the boxes and scores depend on the picture."""
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=5, score_thresh=0.5, detections_per_img=300
    )
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    # One pass in training mode sets each BatchNorm to the statistics of its input.
    coarse = torch.rand(4, 3, 20, 20) * 2 - 1
    model.head(list(model.backbone(nn.functional.interpolate(coarse, 320)).values()))
    outputs = ["boxes", "scores", "labels"]
    module = Wrapper(model, lambda model, x: tuple(map(model([x])[0].get, outputs)))
    axes = {"pixels": {1: "height", 2: "width"}}
    return Source(module, {"pixels": torch.rand(3, 200, 300)}, axes, outputs)


SOURCES = {source.__name__: source for source in (resnet18, dinov2, detr, distilgpt2, ssdlite)}


def export(source, exporter, path):
    if exporter == "dynamo":
        dynamic = {"dynamic_shapes": (tuple(source.axes.values()),)}
    else:
        dynamic = {"dynamic_axes": source.axes}
    torch.onnx.export(
        source.module.eval(),
        tuple(source.inputs.values()),
        path,
        input_names=list(source.inputs),
        output_names=source.outputs,
        opset_version=OPSETS[exporter],
        dynamo=exporter == "dynamo",
        **dynamic,
    )


if __name__ == "__main__":
    name, exporter, path = sys.argv[1:]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        export(SOURCES[name](), exporter, path)
