"""A function for each field model. It takes a folder for downloads and exports, which all share.

This runs in the environment of environment.yml, and writes OUTDIR/NAME.

    python -m bench.field.recipes OUTDIR NAME
"""

import json
import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import torch
import torchvision
from diffusers import UNet2DConditionModel
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxruntime.quantization import QuantFormat
from onnxruntime.transformers.optimizer import optimize_model
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn.compose import ColumnTransformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bench.field.converters import (
    built_by_genai,
    download,
    eight_bits,
    exported,
    four_bits,
    half,
    normal_floats,
    optimized,
    traced,
)
from bench.field.inputs import first_and_later_step, noise, prompt_and_step, sentences
from bench.field.store import Deployment, run, write

Converter = Callable[[Path], Path | onnx.ModelProto]

# Encoders

MINILM = "Xenova/all-MiniLM-L6-v2"


def minilm(sources: Path, convert: Converter) -> Deployment:
    path = download(sources, MINILM, "onnx/model.onnx")
    return Deployment(convert(path), sentences(path, MINILM), path)


def minilm_fp16(sources: Path) -> Deployment:
    return minilm(sources, half)


def minilm_int8(sources: Path) -> Deployment:
    return minilm(sources, lambda _: download(sources, MINILM, "onnx/model_quantized.onnx"))


def minilm_o3(sources: Path) -> Deployment:
    return minilm(sources, lambda path: optimized(path, MINILM, "O3"))


def minilm_fused(sources: Path) -> Deployment:
    return minilm(sources, lambda path: optimize_model(str(path), "bert", 12, 384).model)


def minilm_q4(sources: Path) -> Deployment:
    return minilm(sources, four_bits)


def minilm_bnb4(sources: Path) -> Deployment:
    return minilm(sources, normal_floats)


# Decoders

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm(sources: Path, convert: Converter) -> Deployment:
    path = exported(sources, SMOLLM, "text-generation-with-past")
    return Deployment(convert(path), prompt_and_step(path, SMOLLM, 3, 64), path)


def smollm_f32(sources: Path) -> Deployment:
    return replace(smollm(sources, lambda path: path), original=None)


def smollm_fp16(sources: Path) -> Deployment:
    return smollm(sources, half)


def smollm_int8(sources: Path) -> Deployment:
    return smollm(sources, eight_bits)


def smollm_q4(sources: Path) -> Deployment:
    return smollm(sources, lambda path: four_bits(path, accuracy_level=4))


def smollm_q4_qdq(sources: Path) -> Deployment:
    return smollm(sources, lambda path: four_bits(path, quant_format=QuantFormat.QDQ))


def smollm_genai(sources: Path) -> Deployment:
    """With GroupQueryAttention."""
    original, model = (built_by_genai(sources, SMOLLM, precision) for precision in ("fp32", "int4"))
    return Deployment(model, prompt_and_step(original, SMOLLM, 3, 64), original)


def pythia_q4(sources: Path) -> Deployment:
    """Of a family that nothing was tuned on. Only scripts/bench-decoder takes it."""
    repo = "EleutherAI/pythia-160m"
    path = exported(sources, repo, "text-generation-with-past")
    return Deployment(four_bits(path, accuracy_level=4), prompt_and_step(path, repo, 12, 64), path)


def whisper_decoder(sources: Path) -> Deployment:
    task = "automatic-speech-recognition-with-past"
    path = exported(sources, "openai/whisper-tiny", task, "decoder_model_merged.onnx")
    (heard,) = run(
        path.with_stem("encoder_model"), [{"input_features": noise(1, 80, 3000)}], optimized=True
    )
    given = {"encoder_hidden_states": heard["last_hidden_state"]}
    return Deployment(path, first_and_later_step(path, given, [50258, 50259, 50359, 50363], 6, 64))


# Speech

PHONEMES = "ðə tɹˈeɪn ɪz lˈeɪt."  # noqa: RUF001


def piper(sources: Path) -> Deployment:
    """With its noise turned off."""
    repo, voice = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    table = json.loads(download(sources, repo, f"{voice}.json").read_text())["phoneme_id_map"]
    ids = [i for sign in f"^{PHONEMES}" for i in table[sign] + table["_"]] + table["$"]
    feed = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], "f4"),
    }
    return Deployment(download(sources, repo, voice), [feed])


def speaker(sources: Path, file: str) -> Deployment:
    """The voice is noise, since the speed does not depend on it."""
    repo = "onnx-community/Kokoro-82M-v1.0-ONNX"
    table = json.loads(download(sources, repo, "tokenizer.json").read_text())["model"]["vocab"]
    ids = np.array([[0, *(table[sign] for sign in PHONEMES), 0]])
    feed = {"input_ids": ids, "style": (noise(1, 256) - 0.5) / 4, "speed": np.ones(1, "f4")}
    return Deployment(download(sources, repo, file), [feed], is_chaotic=True)


def kokoro(sources: Path) -> Deployment:
    return speaker(sources, "onnx/model.onnx")


def kokoro_int8(sources: Path) -> Deployment:
    return speaker(sources, "onnx/model_quantized.onnx")


# Pictures, with seeded weights


def diffusion_unet(sources: Path) -> Deployment:
    """With guidance, a batch of two shares one timestep."""
    torch.manual_seed(0)
    down = "CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"
    up = "UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"
    blocks = {"down_block_types": down, "up_block_types": up, "block_out_channels": (64, 128, 128)}
    net = UNet2DConditionModel(
        32, layers_per_block=1, cross_attention_dim=128, attention_head_dim=4, **blocks
    )
    feed = {
        "sample": noise(2, 4, 32, 32),
        "timestep": np.array([10], "f4"),
        "text": noise(2, 77, 128),
    }
    axes = {
        "sample": {0: "batch", 2: "height", 3: "width"},
        "timestep": {0: "steps"},
        "text": {0: "batch", 1: "seq"},
    }
    return Deployment(traced(sources / "unet.onnx", net, feed, ["noise"], axes), [feed])


def video_resnet(sources: Path) -> Deployment:
    torch.manual_seed(0)
    feed = {"clip": noise(1, 3, 8, 56, 56)}
    net = torchvision.models.video.r3d_18()
    return Deployment(
        traced(sources / "r3d.onnx", net, feed, ["y"], {"clip": {0: "batch"}}), [feed]
    )


# Tables, exported with the converters' defaults, so with a ZipMap


def table() -> tuple[Any, Any]:
    x, y = make_classification(6000, 30, n_informative=12, n_classes=3, random_state=0)
    return x.astype("f4"), y


def random_forest(sources: Path) -> Deployment:
    x, y = table()
    forest = RandomForestClassifier(100, max_depth=12, random_state=0).fit(x[:5000], y[:5000])
    return Deployment(to_onnx(forest, x[:1]), [{"X": x[-1:]}, {"X": x[5000:]}])


def boosted_trees(sources: Path) -> Deployment:
    """LightGBM, with missing values."""
    x, y = table()
    x[noise(*x.shape) < 0.05] = np.nan
    trees = lightgbm.LGBMClassifier(n_estimators=200, verbose=-1).fit(x[:5000], y[:5000])
    model = onnxmltools.convert_lightgbm(trees, initial_types=[("X", FloatTensorType([None, 30]))])
    return Deployment(model, [{"X": x[-1:]}, {"X": x[5000:]}])


def mixed_columns(sources: Path) -> Deployment:
    """Numbers with gaps, a column of words (one of them unseen), and words as the labels."""
    x, y = table()
    x[noise(*x.shape) < 0.05] = np.nan
    names = np.array(["Lyon", "Kraków", "東京", "", "Quito"], object)
    towns = names[np.arange(6000) % 4 + (y > 1), None]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = ColumnTransformer(
        [("x", numbers, slice(0, 30)), ("town", OneHotEncoder(handle_unknown="ignore"), [30])]
    )
    labels = np.array(["stay", "leave", "unsure"])[y]
    pipeline = make_pipeline(columns, LogisticRegression())
    pipeline.fit(np.hstack([x, towns])[:5000], labels[:5000])
    types = [
        ("x", data_types.FloatTensorType([None, 30])),
        ("town", data_types.StringTensorType([None, 1])),
    ]
    towns[-2] = "Oslo"
    feeds = [{"x": x[first:], "town": towns[first:]} for first in (-1, 5000)]
    return Deployment(to_onnx(pipeline, initial_types=types), feeds)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    root, wanted = Path(sys.argv[1]).resolve(), sys.argv[2]
    (root / ".sources").mkdir(parents=True, exist_ok=True)
    write(globals()[wanted](root / ".sources"), root / wanted)
