"""The page of --demo. tests/web/demo.test.js drops these files on it."""

import json
import os
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.codegen.test_wasm import DIGITS, NEGATIVE, WEB, run_node
from tests.harness import make_model, run_onnxcc
from tests.models.test_digits import SAMPLE, sample
from tests.pretrained.sources import exported, photo

pytestmark = pytest.mark.no_sanitizer
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "<b>seven</b>", "eight", "nine"]


def add_demo(folder, name, model, *options, **properties):
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, folder / f"{name}.onnx")
    run_onnxcc(folder / f"{name}.onnx", "-o", folder / f"{name}.wasm", "--demo", *options)


def visit(folder, **expected):
    (folder / "expected.json").write_text(json.dumps(expected))
    environment = os.environ | {"SITE": str(folder)}
    run_node("--test-reporter=spec", WEB / "demo.test.js", env=environment, timeout=900)


def test_pictures_sounds_arrays_and_the_camera(tmp_path):
    add_demo(tmp_path, "digits", onnx.load(DIGITS), names=str(dict(enumerate(NAMES))))
    add_demo(tmp_path, "gray", onnx.load(DIGITS), "--image=image:gray", labels="\n".join(NAMES))
    negative = make_model(NEGATIVE, constants={"one": 1.0})
    add_demo(tmp_path, "negative", negative)
    add_demo(tmp_path, "pixels", negative, "--image=x", "--image-output=y")
    louder = make_model("(float[1,n] x) => (float[1,n] y) { y = Add(x, x) }")
    add_demo(tmp_path, "louder", louder, sample_rate="8000")

    Image.open(SAMPLE).resize((280, 280)).save(tmp_path / "seven.png")
    halves = Image.new("RGB", (128, 64), "blue")
    halves.paste("red", (0, 0, 64, 64))
    halves.save(tmp_path / "halves.png")
    np.save(tmp_path / "seven.npy", np.asfortranarray(sample()["image"][0], np.float64))
    np.save(tmp_path / "wrong.npy", np.zeros([3, 3], np.float32))
    with wave.open(str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((1, 2, 44100, 0, "NONE", ""))
        file.writeframes(np.int16(2**14 * np.sin(np.arange(44100) / 200)).tobytes())
    seven = {"file": "seven.png", "label": NAMES[7]}
    visit(tmp_path, classifiers={"digits": seven, "gray": seven}, negatives=["negative", "pixels"])


@pytest.mark.full
def test_a_pretrained_classifier_names_a_photo(tmp_path):
    settings = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    labels = json.dumps(json.loads(settings.read_text())["id2label"])
    add_demo(tmp_path, "resnet", onnx.load(exported("resnet18", "torchscript")), id2label=labels)
    photo("coffee", 400, 600).save(tmp_path / "coffee.jpg")
    visit(tmp_path, classifiers={"resnet": {"file": "coffee.jpg", "label": "espresso"}})
