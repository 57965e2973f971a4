"""Real networks, compiled with no flags, against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import onnxcc
from bench.zoo import is_quantized, zoo
from tests.harness import Case, Tolerance, assert_matches, noise, run_onnxcc
from tests.harness.cache import cached
from tests.harness.oracles import onnxruntime_session
from tests.harness.targets import TARGETS, Setting, run_case

TOLERANCE = Tolerance(of_largest=1e-4)
TINY = [name for name in zoo.FLOAT if name.startswith("tiny_")] + ["lstm"]
SMALL = ["mobilenetv2", "mobilenetv3", "resnet18", "minilm"]
REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is playing a guitar on the street.",
    "Someone performs music outdoors.",
    "The compiler folds batch normalization into the preceding convolution's weights.",
    "Größe, café and 東京 are not ASCII!",
    "Yes",
]


def float_name(name):
    return name.rpartition("_")[0] if is_quantized(name) else name


def zoo_model(name):
    sources = [zoo.SKELETONS.parent / file for file in ["zoo.py", "seeded.py"]]
    sources.append(zoo.SKELETONS / f"{float_name(name)}.onnx.xz")
    return cached(f"zoo_{name}", sources, lambda root: zoo.build(name, root)) / name / "model.onnx"


def zoo_runs():
    for name in zoo.FLOAT:
        marks = [] if name in TINY else [pytest.mark.no_sanitizer]
        marks += [] if name in TINY + SMALL else [pytest.mark.full]
        for target in TARGETS:
            # The plain evaluator would need minutes for the others.
            if target.name != "ref" or name in TINY:
                is_slow = target.name in ("c", "vulkan", "webgpu") and name not in TINY
                is_slow |= target.name == "webgpu" and name != "tiny_anomaly"
                slow = [pytest.mark.full] if is_slow else []
                yield pytest.param(name, target, marks=marks + slow, id=f"{name}-{target.name}")


@pytest.mark.parametrize(("name", "target"), list(zoo_runs()))
def test_model(name, target, tmp_path):
    run_case(Case(zoo_model(name), TOLERANCE), Setting(target, "fixed"), tmp_path)


def check_one_library(model, all_feeds, folder):
    """Compile once, and run one session on each of the feeds in turn."""
    run_onnxcc(model, "-o", folder / "model.so")
    ours, theirs = onnxcc.load(folder / "model.so", threads=2), onnxruntime_session(model)
    for feeds in all_feeds:
        shapes = str({name: array.shape for name, array in feeds.items()})
        assert_matches(ours.run(None, feeds), theirs.run(None, feeds), TOLERANCE, shapes)


def tokens(batch, length):
    random = np.random.RandomState(batch * length)
    lengths = random.randint(1, length + 1, (batch, 1))
    return {
        "input_ids": random.randint(1000, 30000, (batch, length), np.int64),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": random.randint(0, 2, (batch, length), np.int64),
    }


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_one_minilm_library_serves_all_sizes(tmp_path):
    sizes = [
        (1, 1),
        (2, 7),
        (3, 16),
        (4, 33),
        (5, 2),
        (6, 129),
        (7, 63),
        (8, 512),
        (1, 511),
        (8, 1),
    ]
    check_one_library(zoo_model("minilm"), [tokens(*size) for size in sizes], tmp_path)


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_one_detr_library_serves_two_sizes(tmp_path):
    feeds = [{"pixel_values": noise(1, 3, *size)} for size in [(480, 641), (750, 1333)]]
    check_one_library(zoo_model("detr"), feeds, tmp_path)


def encoded_sentences():
    """All of them as one batch, and then each alone."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = Padding()

    def encode(sentences):
        rows = tokenizer.compile().encode_batch(sentences)
        return {
            "input_ids": np.int64([row.ids for row in rows]),
            "attention_mask": np.int64([row.attention_mask for row in rows]),
            "token_type_ids": np.int64([row.type_ids for row in rows]),
        }

    return [encode(SENTENCES), *(encode([sentence]) for sentence in SENTENCES)]


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_pretrained_minilm_on_real_sentences(tmp_path):
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    check_one_library(model, encoded_sentences(), tmp_path)
