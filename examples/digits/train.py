"""Train the digit classifier, and write model.onnx and sample.pgm beside this file.

Needs numpy, onnx and scikit-learn; takes about a minute. The pictures are scikit-learn's copy of
"Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine Learning
Repository, CC BY 4.0). They are 8x8 and fill their frame, so each is redrawn at 28x28 with a random
size, place, slant and pen, to resemble a digit that someone draws on a screen.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper
from scipy import ndimage
from sklearn.datasets import load_digits

Array = NDArray[Any]
Weights = dict[str, Array]

HERE = Path(__file__).parent
SIDE, EPOCHS, BATCH, HELD_OUT = 28, 120, 32, 297
SHAPES = {"conv1": (25, 8), "conv2": (200, 24), "dense1": (384, 64), "dense2": (64, 10)}
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[1,1,28,28] image) => (float[1,10] probabilities) {
    c1 = Conv(image, conv1, conv1_bias)
    r1 = Relu(c1)
    p1 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r1)
    c2 = Conv(p1, conv2, conv2_bias)
    r2 = Relu(c2)
    p2 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r2)
    flat = Flatten(p2)
    d1 = Gemm(flat, dense1, dense1_bias)
    r3 = Relu(d1)
    logits = Gemm(r3, dense2, dense2_bias)
    probabilities = Softmax(logits)
}
"""


def redraw(picture: Array, random: np.random.Generator) -> Array:
    """An 8x8 digit as light ink on a dark 28x28 ground."""
    height = random.uniform(15, 26)
    width = height * random.uniform(0.65, 1.25)
    turn, slant = random.uniform(-0.2, 0.2, 2)
    matrix = np.diag([8 / height, 8 / width]) @ [[1, -turn], [turn + slant, 1]]
    centre = (SIDE - 1) / 2 + random.uniform(-1, 1, 2) * (SIDE + 2 - height) / 3
    offset = 3.5 - matrix @ centre
    ink = ndimage.affine_transform(picture / 16, matrix, offset, (SIDE, SIDE), mode="grid-constant")
    threshold, sharpness = random.uniform(0.3, 0.7), random.uniform(3, 8)
    return np.array(np.clip((ink - threshold) * sharpness + 0.5, 0, 1), np.float32)


def patches(x: Array) -> Array:
    """Each 5x5 window of channels-last pictures as one row, so that Conv is a product."""
    windows = sliding_window_view(x, (5, 5), axis=(1, 2))
    return windows.reshape(*windows.shape[:3], -1)


def unpatch(gradient: Array) -> Array:
    """The transpose of `patches`."""
    count, side = gradient.shape[:2]
    windows = gradient.reshape(count, side, side, -1, 5, 5)
    result = np.zeros((count, side + 4, side + 4, windows.shape[3]), np.float32)
    for row, column in np.ndindex(5, 5):
        result[:, row : row + side, column : column + side] += windows[..., row, column]
    return result


def pool(x: Array) -> Array:
    rows = np.maximum(x[:, ::2], x[:, 1::2])
    return np.asarray(np.maximum(rows[:, :, ::2], rows[:, :, 1::2]))


def unpool(gradient: Array, x: Array) -> Array:
    """Send each gradient to the element of `x` that won its window."""
    winners = x == pool(x).repeat(2, 1).repeat(2, 2)
    return np.asarray(gradient.repeat(2, 1).repeat(2, 2) * winners)


def forward(weights: Weights, images: Array) -> tuple[Weights, Weights]:
    """What each layer reads, and what it gives."""
    reads, gives = {}, {}
    x = images[..., None]
    for name in SHAPES:
        reads[name] = patches(x) if name.startswith("conv") else x.reshape(len(x), -1)
        rows = reads[name].reshape(-1, SHAPES[name][0]) @ weights[name] + weights[f"{name}_bias"]
        gives[name] = rows.reshape(*reads[name].shape[:-1], -1)
        x = np.maximum(pool(gives[name]) if name.startswith("conv") else gives[name], 0)
    return reads, gives


def gradients(weights: Weights, images: Array, labels: Array) -> Weights:
    """Of the mean cross-entropy, by back-propagation."""
    reads, gives = forward(weights, images)
    odds = np.exp(gives["dense2"] - gives["dense2"].max(1, keepdims=True))
    error = (odds / odds.sum(1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]) / len(labels)
    result = {}
    for name, (depth, width) in reversed(SHAPES.items()):
        if name == "conv2":
            error = unpool(error.reshape(len(labels), 4, 4, width), gives[name])
        if name == "conv1":
            error = unpool(unpatch(error), gives[name])
        if name != "dense2":
            error = error * (gives[name] > 0)
        rows = error.reshape(-1, width)
        result[name], result[f"{name}_bias"] = reads[name].reshape(-1, depth).T @ rows, rows.sum(0)
        error = (rows @ weights[name].T).reshape(reads[name].shape)
    return result


def train(pictures: Array, labels: Array, random: np.random.Generator) -> Weights:
    """Gradient descent with momentum, on pictures that are redrawn for each epoch."""
    weights = {}
    for name, (depth, width) in SHAPES.items():
        weights[name] = random.normal(0, (2 / depth) ** 0.5, (depth, width)).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(width, np.float32)
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for epoch in range(EPOCHS):
        rate = 0.02 * (1 - epoch / EPOCHS)
        images = np.stack([redraw(picture, random) for picture in pictures])
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, gradient in gradients(weights, images[batch], labels[batch]).items():
                velocity[name] = 0.9 * velocity[name] + gradient + 5e-4 * weights[name]
                weights[name] -= rate * velocity[name]
    return weights


def export(weights: Weights) -> onnx.ModelProto:
    """The model, with the weights moved from channels-last to ONNX's channels-first."""
    moved: Weights = {
        name: weights[name].T.reshape(SHAPES[name][1], -1, 5, 5) for name in ("conv1", "conv2")
    }
    moved["dense1"] = weights["dense1"].reshape(16, -1, 64).swapaxes(0, 1).reshape(-1, 64)
    model = onnx.parser.parse_model(GRAPH)
    for name, value in (weights | moved).items():
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    random = np.random.default_rng(0)
    digits = load_digits()
    weights = train(digits.images[:-HELD_OUT], digits.target[:-HELD_OUT], random)
    onnx.save(export(weights), HERE / "model.onnx")

    images = np.stack([redraw(picture, random) for picture in digits.images[-HELD_OUT:]])
    labels = digits.target[-HELD_OUT:]
    guesses = forward(weights, images)[1]["dense2"].argmax(1)
    print(f"{(guesses == labels).mean():.1%} of {HELD_OUT} held-out pictures are read correctly")
    sample = np.round(images[labels == 7][0] * 255).astype(np.uint8)
    (HERE / "sample.pgm").write_bytes(b"P5\n28 28\n255\n" + sample.tobytes())


if __name__ == "__main__":
    main()
