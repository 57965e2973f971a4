"""Fourier transforms at lengths that ONNX's cases do not reach, against numpy in doubles."""

import numpy as np
import pytest

import onnxcc
from tests.harness import Tolerance, assert_matches, make_model, noise
from tests.operators.sweeps import first_and_full

OF_LARGEST = Tolerance(of_largest=1e-6)


def as_pairs(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def as_complex(x):
    return x[..., 0].astype(np.float64) + 1j * x[..., 1]


@pytest.mark.parametrize("length", [263, *first_and_full(400, 1, 67, 2 * 509)])
def test_complex_transform(check, length):
    x = noise(2, length, 2)
    check("y = DFT(x)", {"x": x}, want=[as_pairs(np.fft.fft(as_complex(x)))], tolerance=OF_LARGEST)


def test_one_library_takes_any_length():
    """A short length, a power of two and any other each have their own method."""
    text = """(float[B, N, 2] x, float[B, N, 1] real) => (float[] y, float[] z, float[] half) {
        y = DFT(x)  z = DFT<inverse=1>(x)  half = DFT<onesided=1>(real) }"""
    session = onnxcc.compile(make_model(text))
    for length in (1, 2, 64, 65, 128, 1000, 4099, 100_003):
        x, real = noise(2, length, 2), noise(2, length, 1)
        transforms = np.fft.fft(as_complex(x)), np.fft.ifft(as_complex(x))
        want = [*transforms, np.fft.rfft(np.float64(real[..., 0]))]
        got = session.run(None, {"x": x, "real": real})
        assert_matches(got, list(map(as_pairs, want)), OF_LARGEST, f"length {length}")


@pytest.mark.parametrize("extent", first_and_full("N", 1 << 18))
def test_long_power_of_two(extent):
    """As one product, its table would take a terabyte."""
    model = make_model(f"(float[1, {extent}, 2] x) => (float[] y) {{ y = DFT(x) }}")
    x = noise(1, 1 << 18, 2)
    got = onnxcc.compile(model).run(None, {"x": x})
    assert_matches(got, [as_pairs(np.fft.fft(as_complex(x)))], OF_LARGEST)


@pytest.mark.full
def test_inverse_of_a_power_of_two_along_the_first_axis(check):
    x = noise(256, 3, 2)
    want = [as_pairs(np.fft.ifft(as_complex(x), axis=0))]
    check("y = DFT<inverse=1, axis=0>(x)", {"x": x}, want=want, tolerance=OF_LARGEST, opset=17)


@pytest.mark.parametrize("length", first_and_full(7, 96))
def test_real_signals_are_cut_or_extended(check, length):
    x, spectrum = noise(3, 20, 1), noise(3, 20, 2)
    nodes = "y = DFT<onesided=1>(x, n)  z = DFT<onesided=1, inverse=1>(spectrum, n)"
    want = [as_pairs(np.fft.rfft(x[..., 0].astype(np.float64), length))]
    want.append(np.fft.irfft(as_complex(spectrum), length)[..., None].astype(np.float32))
    check(nodes, {"x": x, "spectrum": spectrum}, {"n": length}, want=want, tolerance=OF_LARGEST)


def test_spectrogram_of_speech(check):
    x = noise(2, 1500, 1)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    want = [as_pairs(np.fft.rfft(frames * np.hanning(401)[:-1]))]
    nodes = "w = HannWindow(n)  y = STFT(x, step, w)"
    check(nodes, {"x": x}, {"n": 400, "step": 160}, want=want, tolerance=OF_LARGEST)


def test_mel_filters_of_speech(check):
    sizes = {"bands": 80, "n": 400, "rate": 16000, "low": 20.0, "high": 7600.0}
    nodes = "m = MelWeightMatrix(bands, n, rate, low, high)  y = MatMul(x, m)"
    check(nodes, {"x": noise(3, 201)}, sizes)


def test_a_smooth_frame_has_a_phase_at_the_nyquist_frequency(check):
    text = """spectrum = STFT(x, four, "", four)  bin = Gather<axis=2>(spectrum, two)
        real, imaginary = Split<axis=2, num_outputs=2>(bin)
        slope = Div(imaginary, real)  phase = Atan(slope)"""
    x = np.float32([[[1], [2], [2], [1]]])
    check(text, {"x": x}, {"four": 4, "two": 2}, want=[np.zeros((1, 1, 1), np.float32)])
