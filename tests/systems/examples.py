"""examples.py PACKAGE FOLDER: runs a package as its own README does, and saves what it gives.

It prints how long the package took to start, and then to do its work, in seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

SENTENCE = "Welcome to the world of speech synthesis!"


def rapidocr(folder):
    from rapidocr_onnxruntime import RapidOCR

    yield
    engine = RapidOCR()
    yield
    while True:
        lines, _ = engine(str(folder / "page.png"))
        yield [text for _, text, _ in lines], [box for box, _, _ in lines]


def piper(folder):
    from piper import PiperVoice, SynthesisConfig

    yield
    voice = PiperVoice.load(folder / "voice.onnx")
    yield
    while True:
        (chunk,) = voice.synthesize(SENTENCE, SynthesisConfig(noise_scale=0, noise_w_scale=0))
        yield chunk.phonemes, chunk.audio_float_array


def magika(folder):
    from magika import Magika

    yield
    guesser = Magika()
    yield
    while True:
        results = guesser.identify_paths(
            [folder / "page.png", folder / "voice.onnx.json", __file__]
        )
        yield [str(result.output.label) for result in results], [r.score for r in results]


def timed(steps):
    start = time.perf_counter()
    return next(steps), time.perf_counter() - start


def main(package, folder):
    steps = globals()[package](Path(folder))
    next(steps)
    _, start = timed(steps)
    runs = [timed(steps) for _ in range(5)]
    words, numbers = runs[0][0]
    seconds = {"start": start, "run": min(seconds for _, seconds in runs)}
    print(json.dumps({"words": words, "numbers": np.ravel(numbers).tolist(), "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
