"""The attention and normalization operators of ONNX Runtime, against its own kernels."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import onnxcc
from tests.harness import (
    CLOSE,
    RefusedError,
    Tolerance,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
)
from tests.harness.models import describe
from tests.harness.oracles import onnxruntime_session
from tests.harness.targets import VULKAN_ENVIRONMENT

LOWEST = float(np.finfo(np.float32).min)
HALVES = Tolerance(rtol=4e-3, of_largest=4e-3)


@dataclass
class Stored:
    """An operand that is an initializer, and no input."""

    array: np.ndarray


def int32(values):
    return np.array(values, np.int32)


def weights(*shape, seed=0):
    return Stored(noise(*shape, seed=seed) / 4)


def node(operator, operands, outputs=1, domain="com.microsoft", **attributes):
    return operator, operands, outputs, {"domain": domain, **attributes}


def side_by_side(nodes, opset=21, floats=np.float32):
    """A model of independent nodes, and its inputs. None stands for an absent operand."""
    graph, inputs = helper.make_graph([], "main", [], []), {}
    for number, (operator, operands, count, attributes) in enumerate(nodes):
        names = ["" if v is None else f"x{number}_{i}" for i, v in enumerate(operands)]
        for name, operand in zip(names, operands, strict=True):
            array = operand.array if isinstance(operand, Stored) else operand
            if name and array.dtype == np.float32:
                array = array.astype(floats)
            if isinstance(operand, Stored):
                graph.initializer.append(numpy_helper.from_array(array, name))
            elif name:
                inputs[name] = array
                graph.input.append(describe(name, array))
        outputs = [f"y{number}_{i}" for i in range(count)]
        graph.node.append(helper.make_node(operator, names, outputs, **attributes))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        if count == 4:  # ONNX Runtime cannot infer the type of the scores.
            graph.output[-1].type.tensor_type.elem_type = describe(
                "", floats(0)
            ).type.tensor_type.elem_type
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), inputs


def truth(*nodes):
    return run_onnxruntime(*side_by_side(nodes))


def keep(*shape, seed=0):
    return noise(*shape, seed=seed, dtype=bool).astype(np.int32)


# Two sequences of five tokens, in two heads of depth 8, after three earlier tokens.
X, PROJECTION = noise(2, 5, 12), [weights(12, 48), weights(48)]
PAST, BIAS = noise(2, 2, 2, 3, 8), noise(2, 2, 5, 8)
Q, K, V = (noise(2, 5, 16, seed=seed) for seed in range(3))


def attention(*rest, outputs=1, **attributes):
    return node("Attention", [X, *PROJECTION, *rest], outputs, num_heads=2, **attributes)


def multi_head(*operands, outputs=1, **attributes):
    return node("MultiHeadAttention", operands, outputs, num_heads=2, **attributes)


def one_token(*rest, outputs=3, **attributes):
    operands = [Q[:, :1], K[:, :1], V[:, :1], *rest]
    attributes |= {"num_heads": 2, "past_present_share_buffer": 1}
    return node("DecoderMaskedMultiHeadAttention", operands, outputs, **attributes)


def quantized(weight_type, columns, *rest, outputs=1, **attributes):
    x, matrix = noise(2, 5, 12, dtype=np.uint8), noise(12, 48, dtype=weight_type)
    scales = [np.array(0.1, np.float32), Stored(np.abs(noise(*columns)) / 9)]
    zeros = [np.array(4, np.uint8), Stored(noise(*columns, seed=1, dtype=weight_type))]
    operands = [x, Stored(matrix), weights(48), *scales, int32([5, 2]), *zeros, *rest]
    return node("QAttention", operands, outputs, num_heads=2, **attributes)


def caches(pairs):
    angles = noise(40, pairs)
    return [Stored(np.cos(angles)), Stored(np.sin(angles))]


def grouped(tokens, lengths, room, *rest, total=None, is_packed=False, outputs=3, **attributes):
    """Four query heads of depth 16 that share two key heads, with a past of `room` if not None."""
    batch = len(lengths)
    new = [noise(batch, tokens, width, seed=i) for i, width in enumerate([64, 32, 32])]
    new = [np.concatenate(new, 2), None, None] if is_packed else new
    past = [None if room is None else noise(batch, 2, room, 16, seed=i) for i in range(2)]
    operands = [*new, *past, int32(lengths) - 1, Stored(int32(total or max(lengths))), *rest]
    return node("GroupQueryAttention", operands, outputs, num_heads=4, kv_num_heads=2, **attributes)


def multimodal(**attributes):
    positions = noise(3, 2, 5, dtype=np.uint8).astype(np.int64)
    return node("MRotaryEmbedding", [Q, positions, *caches(8)], num_heads=1, **attributes)


def embedding(segments=True, mask=None, positions=None, outputs=2, **attributes):
    ids = [noise(2, 5, dtype=np.uint8).astype(np.int32), keep(2, 5) if segments else None]
    tables = [weights(10, 12), weights(7, 12), weights(2, 12) if segments else None]
    operands = [*ids, *tables, weights(12), weights(12, seed=1), mask, positions]
    return node("EmbedLayerNormalization", operands, outputs, **attributes)


def quantized_embedding():
    ids = [noise(2, 5, dtype=np.uint8).astype(np.int32), keep(2, 5)]
    shapes = [(10, 12), (7, 12), (2, 12), (12,), (12,)]
    tables = [Stored(noise(*shape, seed=i, dtype=np.uint8)) for i, shape in enumerate(shapes)]
    scales = [Stored(np.array(0.1 * i, np.float32)) for i in range(1, 6)]
    zeros = [Stored(np.array(i, np.uint8)) for i in range(1, 6)]
    return node("QEmbedLayerNormalization", [*ids, *tables, keep(2, 5, seed=1), *scales, *zeros], 2)


def linear(query_heads, key_heads, states, past=None, **attributes):
    new = [noise(2, 5, 4 * query_heads), noise(2, 5, 4 * key_heads, seed=1) / 2]
    gates = [-np.abs(noise(2, 5, states)), np.abs(noise(2, 5, states, seed=1)) / 3]
    operands = [*new, noise(2, 5, 6 * states), past, *gates]
    heads = {"q_num_heads": query_heads, "kv_num_heads": states}
    return node("LinearAttention", operands, 2, **heads, **attributes)


BUFFERS = [noise(2, 2, 9, 8), noise(2, 2, 9, 8, seed=1), int32([3])]
BEAMS = keep(1, 2, 9)
IDS = noise(2, 5, dtype=np.uint8).astype(np.int64)
ROW = [weights(12, seed=seed) for seed in range(3)]
FAMILIES = {
    "masks": [
        attention(int32([5, 2]), mask_filter_value=LOWEST),
        attention(int32([0, 3]), mask_filter_value=LOWEST, unidirectional=1),
        attention(int32([5, 4, 1, 2])),
        attention(int32([4, 2, 0, 5, 10, 0, 5, 10])),
        attention(keep(2, 5), mask_filter_value=-2.0),
        attention(keep(2, 5, 5), unidirectional=1, mask_filter_value=-3.0),
        attention(int32([[0], [1]]), mask_filter_value=LOWEST),
    ],
    "attention": [
        attention(outputs=2, scale=0.2),
        attention(keep(2, 8), PAST, outputs=2, unidirectional=1, mask_filter_value=-9.0),
        attention(keep(2, 5), None, noise(1, 1, 5, 5), scale=0.0),
        node(
            "Attention", [X, weights(12, 28), weights(28)], num_heads=2, qkv_hidden_sizes=[8, 8, 12]
        ),
        node("Attention", [X, noise(12, 48) / 4], num_heads=4),
    ],
    "quantized": [
        quantized(np.int8, [48]),
        quantized(np.uint8, [1], PAST, outputs=2, unidirectional=1, scale=0.2),
        quantized_embedding(),
    ],
    "multi_head": [
        multi_head(Q, noise(2, 7, 16), noise(2, 7, 20), weights(52), int32([7, 3])),
        multi_head(Q, noise(2, 7, 16), noise(2, 7, 16, seed=1), unidirectional=1, scale=0.5),
        multi_head(
            Q, K, V, None, keep(2, 5, 8), BIAS[:1], *PAST, outputs=4, mask_filter_value=-4.0
        ),
        multi_head(Q, K, V, weights(48), None, BIAS[:, :1], *PAST, outputs=3, unidirectional=1),
        multi_head(Q, *PAST, weights(48), keep(2, 3), outputs=3, mask_filter_value=-4.0),
    ],
    "shared_buffers": [
        multi_head(Q[:, :1], K[:, :1], V[:, :1], None, None, None, *BUFFERS, outputs=3),
        multi_head(Q[:, :1], K[:, :1], V[:, :1], None, None, None, *BUFFERS, BEAMS, outputs=3),
        one_token(
            keep(2, 4), noise(1, 2, 1, 4), *BUFFERS, outputs=4, output_qk=1, mask_filter_value=-4.0
        ),
        one_token(None, None, *BUFFERS, int32([2]), BEAMS, weights(48)),
        node("DecoderMaskedMultiHeadAttention", [Q[:, :1], *PAST], num_heads=2),
    ],
    "grouped_prompts": [
        grouped(5, [5, 2], None),
        grouped(5, [3, 5], 0, *caches(8), do_rotary=1, is_packed=True),
        grouped(5, [5, 4], 9, *caches(8), IDS, do_rotary=1, rotary_interleaved=1),
        grouped(5, [5, 3], None, causal=0, scale=0.1),
        grouped(5, [5, 2], 0, local_window_size=2, softcap=1.5, outputs=4, qk_output=1),
    ],
    "grouped_steps": [
        grouped(1, [7, 3], 6, *caches(8), do_rotary=1, local_window_size=4),
        grouped(1, [4, 6], 9, *caches(8), IDS[:, :1], do_rotary=1, is_packed=True),
        grouped(3, [7], 4, None, None, None, noise(1, 4, 3, 7), smooth_softmax=1),
        grouped(3, [6], 9, None, None, None, None, noise(4), total=7, outputs=4, qk_output=2),
    ],
    "rotary": [
        node("RotaryEmbedding", [Q, IDS, *caches(4)]),
        node("RotaryEmbedding", [noise(2, 3, 5, 8), np.array([6]), *caches(4)], interleaved=1),
        node(
            "RotaryEmbedding", [Q, IDS, *caches(2)], num_heads=2, rotary_embedding_dim=4, scale=2.0
        ),
        node("RotaryEmbedding", [Q, IDS, *caches(8)], is_packed_batching=1),
        multimodal(mrope_section=[3, 4, 1], scale=2.0),
        multimodal(mrope_section=[5, 2, 1], mrope_layout=1),
    ],
    "norms": [
        node("SkipLayerNormalization", [X, noise(2, 5, 12, seed=1), *ROW], 4),
        node("SkipLayerNormalization", [X, noise(5, 12), ROW[0]], epsilon=0.5),
        node("SkipSimplifiedLayerNormalization", [X, noise(1, 5, 12), *ROW[:2]], 4),
        node("SkipSimplifiedLayerNormalization", [X[0], X[1], ROW[0]], epsilon=0.5),
        node("LayerNormalization", [X, weights(5, 12), weights(5, 12, seed=1)], 3, "", axis=1),
        node("SimplifiedLayerNormalization", [X, ROW[0]], 2, "", epsilon=0.5, stash_type=1),
        embedding(mask=keep(2, 5, seed=1), outputs=3, mask_index_type=1),
        embedding(segments=False, positions=int32([[4, 0, 6, 1, 1]]), epsilon=0.5),
    ],
    "linear": [
        linear(4, 2, 2, noise(2, 2, 4, 6), chunk_size=16),
        linear(2, 2, 4, scale=0.3),
        node("LinearAttentionGate", [X, *ROW[:2], X + 1], 2),
        node("GatedRMSNorm", [X, weights(4), X + 1]),
        node("GatedRMSNorm", [X, ROW[0], X + 1], activation="sigmoid", epsilon=0.5),
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_against_onnx_runtime(check, family):
    check(*side_by_side(FAMILIES[family], opset=14))


def test_halves(check):
    nodes = [FAMILIES[family][1] for family in ["masks", "attention", "norms", "grouped_steps"]]
    check(*side_by_side(nodes, floats=np.float16), tolerance=HALVES)


def test_a_layer_may_read_the_cache_of_another_and_add_nothing(check):
    operator, operands, outputs, attributes = grouped(2, [6], 6, *caches(8), do_rotary=1)
    operands[1:3] = [noise(1, 0, 32)] * 2
    check(*side_by_side([(operator, operands, outputs, attributes)]))


def test_forms_that_have_no_kernel_for_a_cpu(check):
    """The truth is ONNX Runtime's for an equivalent that has one."""
    packed = np.stack([x.reshape(2, 5, 2, 8) for x in (Q, K, V)], 3)
    square = keep(2, 1, 11, 11)
    spare = np.pad(PAST, [(0, 0)] * 3 + [(0, 7), (0, 0)], constant_values=7)
    nodes = [
        multi_head(packed, None, None, weights(48)),
        multi_head(Q, packed[:, :, :, 1:]),
        attention(square, PAST, outputs=2, mask_filter_value=-4.0),
        attention(None, spare, None, int32([3]), outputs=2, past_present_share_buffer=1),
        attention(do_rotary=1, rotary_embedding_dim=4),
    ]
    angles = np.arange(5, dtype=np.float32)[:, None] / np.float32([1, 100])
    *turned, value = np.split(X @ PROJECTION[0].array + PROJECTION[1].array, 3, 2)
    rotary = [np.array([0]), np.cos(angles), np.sin(angles)]
    options = {"num_heads": 2, "rotary_embedding_dim": 4}
    turned = truth(*(node("RotaryEmbedding", [x.copy(), *rotary], **options) for x in turned))
    want = truth(
        multi_head(Q, K, V, weights(48)),
        multi_head(Q, K, V),
        attention(square[:, 0, 3:8, :8], PAST, outputs=2, mask_filter_value=-4.0),
        attention(None, PAST, outputs=2),
        multi_head(*turned, value),
    )
    want[5] = np.concatenate([want[5], spare[:, :, :, 8:]], 3)
    check(*side_by_side(nodes), want=want)


def run_in_shared_buffers(model, inputs):
    """ONNX Runtime's SparseAttention needs each present to be in the memory of its past."""
    session = onnxruntime_session(model)
    binding = session.io_binding()
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in inputs.items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for each in model.graph.node:
        binding.bind_output(each.output[0])
        for past, present in zip(each.input[3:5], each.output[1:], strict=True):
            binding.bind_ortvalue_output(present, values[past])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def test_sparse_attention(check):
    rows = Stored(int32([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]]))
    columns = Stored(int32([[0, 0, 1, 1, 2, 0, 2, 3], [0, 1, 0, 2, 1, 3, -1, -1]]))

    def sparse(tokens, lengths):
        new = [noise(2, tokens, width, seed=i) for i, width in enumerate([64, 32, 32])]
        is_old = np.arange(16)[:, None] < np.reshape(lengths, (2, 1, 1, 1)) - tokens
        past = [noise(2, 2, 16, 16, seed=i) * is_old for i in range(2)]
        sizes = [Stored(int32(max(lengths))), int32(lengths)]
        attributes = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 4, "do_rotary": 1}
        return node(
            "SparseAttention", [*new, *past, rows, columns, *sizes, *caches(8)], 3, **attributes
        )

    model, inputs = side_by_side([sparse(14, [14, 14]), sparse(1, [15, 15])])
    check(model, inputs, want=run_in_shared_buffers(model, inputs))


# Two layers, which take their lengths from a mask, as onnxruntime-genai's builder has it.
DECODER = """(TYPE[B, S, 128] x, int32[B, T] mask, TYPE[B, 2, P, 16] k1, TYPE[B, 2, P, 16] v1,
              TYPE[B, 2, P, 16] k2, TYPE[B, 2, P, 16] v2)
  => (TYPE[] y, TYPE[] all_k1, TYPE[] all_v1, TYPE[] all_k2, TYPE[] all_v2) {
    lengths = ReduceSum<keepdims=0>(mask, axes)  last = Sub(lengths, one)
    shape = Shape<start=1>(mask)  total = Cast<to=6>(shape)
    h, all_k1, all_v1 = LAYER(x, "", "", k1, v1, last, total, cosines, sines)
    twice = Concat<axis=2>(h, h)
    y, all_k2, all_v2 = LAYER(twice, "", "", k2, v2, last, total, cosines, sines) }"""
STATE = {f"all_{name}": name for name in ["k1", "v1", "k2", "v2"]}


def decoder(floats):
    layer = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>"
    text = DECODER.replace("LAYER", layer)
    text = text.replace("TYPE", "float16" if floats == np.float16 else "float")
    cosines, sines = (cache.array.astype(floats) for cache in caches(8))
    constants = {"axes": [1], "one": np.int32(1), "cosines": cosines, "sines": sines}
    return make_model(text, constants=constants)


@pytest.mark.parametrize(
    ("device", "floats"), [(None, np.float32), (None, np.float16), ("vulkan", np.float32)]
)
def test_a_cache_as_a_state(device, floats, monkeypatch):
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    session = onnxcc.compile(decoder(floats), state=STATE, device=device)
    oracle = onnxruntime_session(decoder(floats))
    # A step has a number of new tokens, and the length of each sequence after it.
    padded = [(5, [5, 2]), *((1, [6 + i, 3 + i]) for i in range(8))]
    with_tokens_taken_back = [
        (3, [3]),
        (1, [4]),
        (9, [13]),
        (2, [11]),
        (1, [12]),
        (1, [13]),
        (1, [14]),
    ]
    for steps in (padded, with_tokens_taken_back):
        session.reset()
        batch = len(steps[0][1])
        state = {name: np.zeros((batch, 2, 0, 16), floats) for name in STATE.values()}
        for seed, (tokens, lengths) in enumerate(steps):
            mask = int32(np.arange(max(lengths)) < np.array(lengths)[:, None])
            inputs = {"x": noise(batch, tokens, 128, seed=seed, dtype=floats), "mask": mask}
            y, *values = oracle.run(None, inputs | state)
            state = dict(zip(STATE.values(), values, strict=True))
            tolerance = HALVES if floats == np.float16 else CLOSE
            assert_matches(session.run(None, inputs), [y], tolerance, f"step {seed}")


@pytest.mark.parametrize("floats", [np.float32, np.float16])
def test_a_cache_grows_in_place_by_one_size_from_data(floats, tmp_path):
    onnx.save(decoder(floats), tmp_path / "model.onnx")
    options = [f"--state={given}={taken}" for given, taken in STATE.items()]
    copied = run_onnxcc(tmp_path / "model.onnx", "--dump", "kernels").stdout
    kept = run_onnxcc(tmp_path / "model.onnx", *options, "--dump", "kernels").stdout
    # The fallbacks' segments come after those of the usual graph, which ends with a return.
    copied, kept = (dump.partition("  return 0:i32\n}")[0] for dump in (copied, kept))
    assert copied.count("segment launch_") == 2
    # The first two segments of a model with states move them when their room runs out.
    each_run = kept.partition("segment launch_2")[2]
    assert each_run.count("  launch ") == copied.count("  launch ") - len(STATE)


def compile_nodes(folder, nodes, *options):
    onnx.save(side_by_side(nodes)[0], folder / "model.onnx")
    return run_onnxcc(folder / "model.onnx", "-o", folder / "model.so", *options).stdout


def test_each_reaches_the_fused_primitive(tmp_path):
    families = ["masks", "attention", "quantized", "multi_head", "grouped_prompts", "grouped_steps"]
    text = compile_nodes(tmp_path, [FAMILIES[name][1] for name in families], "--dump", "attention")
    assert text.count("= attention") == len(families)
    assert "softmax" not in text


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (grouped(1, [3], 2, k_quant_type="PER_TENSOR"), "a quantized key-value cache"),
        (grouped(1, [3], 2, sliding_window_cache=1), "sliding_window_cache is not supported"),
        (grouped(1, [3], 2, *[None] * 9, int32([1])), "query_seqlens are not supported"),
        (grouped(1, [3], 2, do_rotary=1), "needs the inputs cos_cache and sin_cache"),
        (grouped(1, [5], 2), "total_sequence_length is out of range"),
        (attention(int32([1, 2, 3])), "the length of the mask"),
        (attention(qkv_hidden_sizes=[-8, 8, 48]), "the size of a part"),
        (multi_head(Q, K), "it needs a key and a value"),
        (node("BeamSearch", [IDS]), "compile the decoder on its own"),
    ],
)
def test_refusals(tmp_path, refused, message):
    with pytest.raises(RefusedError, match=message):
        compile_nodes(tmp_path, [refused])
