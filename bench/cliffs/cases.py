"""The cases on which the schedules were tuned."""

from collections.abc import Callable

import numpy as np

from bench.cliffs.builders import (
    Case,
    Fixed,
    Open,
    attention,
    case,
    conv,
    einsum,
    f16,
    f64,
    grid,
    i8,
    i32,
    integers,
    matmul,
    nms,
    normal,
    pad,
    reduce,
    resize,
    resize_to,
    rng,
    rnn,
    roi,
    stft,
    topk,
    transpose,
    u8,
    unary,
    uniform,
    weights,
)

CASES: dict[str, Callable[[], Case]] = {
    # Moving data
    "transpose_2d": lambda: transpose([1, 0], 2048, 2048),
    "transpose_2d_odd": lambda: transpose([1, 0], 1001, 1503),
    "transpose_nhwc_nchw": lambda: transpose([0, 3, 1, 2], 1, 112, 112, 64),
    "transpose_hwc_chw_rgb": lambda: transpose([2, 0, 1], 720, 1280, 3),
    "transpose_chw_hwc_rgb": lambda: transpose([1, 2, 0], 3, 720, 1280),
    "transpose_heads": lambda: transpose([0, 2, 1, 3], 4, 256, 12, 64),
    "transpose_keys": lambda: transpose([0, 2, 3, 1], 4, 256, 12, 64),
    "transpose_reverse_4d": lambda: transpose([3, 2, 1, 0], 32, 32, 32, 32),
    "transpose_dynamic": lambda: case(
        "y = Transpose<perm=[0,2,1]>(x)", x=Open(normal(1, 84, 8400), "N,C,L")
    ),
    "depth_to_space": lambda: case(
        'y = DepthToSpace<blocksize=2, mode="CRD">(x)', x=normal(1, 64, 128, 128)
    ),
    "space_to_depth": lambda: case("y = SpaceToDepth<blocksize=2>(x)", x=normal(1, 3, 640, 640)),
    "concat_channels": lambda: case(
        "y = Concat<axis=1>(a, b)", a=normal(1, 64, 80, 80), b=normal(1, 64, 80, 80)
    ),
    "concat_cache_dynamic": lambda: case(
        "y = Concat<axis=2>(a, b)", a=Open(normal(1, 12, 1000, 64), "_,_,P"), b=normal(1, 12, 1, 64)
    ),
    "slice_step2": lambda: case(
        "y = Slice(x, s, e, a, t)",
        x=normal(1, 3, 640, 640),
        s=[0, 1],
        e=[640, 640],
        a=[2, 3],
        t=[2, 2],
    ),
    "tile": lambda: case("y = Tile(x, r)", x=normal(64, 100), r=[16, 10]),
    "expand": lambda: case("y = Expand(x, s)", x=normal(1, 512, 1), s=[8, 512, 256]),
    "pad_constant": lambda: pad("constant", [0, 0, 1, 1, 0, 0, 1, 1], 1, 64, 112, 112),
    "pad_edge": lambda: pad("edge", [0, 0, 3, 3, 0, 0, 3, 3], 1, 32, 128, 128),
    "pad_reflect_audio": lambda: pad("reflect", [0, 200, 0, 200], 1, 480000),
    "trilu": lambda: unary("Trilu", 1024, 1024),
    "reverse_sequence": lambda: case(
        "y = ReverseSequence(x, n)", x=normal(200, 16, 256), n=integers(200, 16) + 1
    ),
    "col2im": lambda: case(
        "y = Col2Im<pads=[1,1,1,1]>(x, i, b)", x=normal(1, 32 * 9, 64 * 64), i=[64, 64], b=[3, 3]
    ),
    # Reductions
    "reduce_sum_axis0": lambda: reduce("Sum", [0], 64, 256, 256),
    "reduce_sum_axis2": lambda: reduce("Sum", [2], 64, 256, 256),
    "reduce_sum_axes02": lambda: reduce("Sum", [0, 2], 64, 256, 256),
    "reduce_sum_all": lambda: reduce("Sum", [0, 1, 2], 64, 256, 256),
    "reduce_sum_tall": lambda: reduce("Sum", [0], 300000, 3),
    "reduce_max_axis0": lambda: reduce("Max", [0], 64, 256, 256),
    "reduce_max_axis1": lambda: reduce("Max", [1], 1, 80, 8400),
    "reduce_mean_hw": lambda: reduce("Mean", [2, 3], 1, 256, 56, 56),
    "reduce_mean_channels": lambda: reduce("Mean", [1], 1, 256, 56, 56),
    "reduce_mean_tokens_dynamic": lambda: case(
        "y = ReduceMean(x, a)", x=Open(normal(8, 256, 768), "B,S"), a=[1]
    ),
    "reduce_logsumexp": lambda: reduce("LogSumExp", [1], 256, 4096),
    "reduce_sum_i64": lambda: case("y = ReduceSum(x, a)", x=integers(9, 1024, 1024), a=[1]),
    "argmax_last_50k": lambda: unary("ArgMax<axis=1>", 16, 50257),
    "argmax_channels": lambda: unary("ArgMax<axis=1>", 1, 21, 256, 256),
    "argmax_last_80": lambda: unary("ArgMax<axis=1>", 8400, 80),
    "softmax_50k": lambda: unary("Softmax", 16, 50257),
    "softmax_axis0": lambda: unary("Softmax<axis=0>", 1024, 1024),
    "softmax_last2": lambda: unary("Softmax", 200000, 2),
    "softmax_dfl": lambda: unary("Softmax<axis=1>", 1, 16, 4, 8400),
    "logsoftmax_50k": lambda: unary("LogSoftmax", 16, 50257),
    "cumsum_last": lambda: case("y = CumSum(x, a)", x=normal(256, 4096), a=1),
    "cumsum_first": lambda: case("y = CumSum(x, a)", x=normal(4096, 256), a=0),
    # Selection
    "topk_5_of_1000": lambda: topk(5, 64, 1000),
    "topk_1_of_50k": lambda: topk(1, 8, 50257),
    "topk_50_of_50k": lambda: topk(50, 1, 50257),
    "topk_2_of_8": lambda: topk(2, 4096, 8),
    "topk_20_of_1024": lambda: topk(20, 1024, 1024),
    "topk_axis0": lambda: topk(10, 1000, 256, axis=0),
    "topk_dynamic": lambda: case("y, y1 = TopK(x, k)", x=Open(normal(1, 100000), "B,N"), k=[100]),
    "nms_1_class": lambda: nms(8400, 1, 300, 0.25),
    "nms_80_classes": lambda: nms(8400, 80, 100, 0.25),
    "nms_keep_all": lambda: nms(5000, 1, 5000, 0.0),
    "nonzero_half": lambda: case("y = NonZero(x)", x=uniform(512, 512) < 0.5),
    "nonzero_sparse": lambda: case("y = NonZero(x)", x=uniform(1000, 1000) < 0.001),
    "unique_few": lambda: case("y = Unique(x)", x=integers(20, 100000)),
    "compress": lambda: case(
        "y = Compress<axis=0>(x, c)", x=normal(8400, 84), c=uniform(8400) < 0.1
    ),
    "where": lambda: case(
        "y = Where(c, a, b)",
        c=uniform(1024, 1024) < 0.5,
        a=normal(1024, 1024),
        b=normal(1024, 1024),
    ),
    "gather_embedding": lambda: case(
        "y = Gather(w, i)", w=weights(30000, 384), i=integers(30000, 8, 256)
    ),
    "gather_last_axis": lambda: case(
        "y = Gather<axis=1>(x, i)", x=normal(512, 2048), i=integers(2048, 1024)
    ),
    "gather_elements": lambda: case(
        "y = GatherElements<axis=1>(x, i)", x=normal(512, 2048), i=integers(2048, 512, 1024)
    ),
    "gather_nd_scalars": lambda: case(
        "y = GatherND(x, i)", x=normal(512, 512), i=integers(512, 200000, 2)
    ),
    "scatter_nd_rows": lambda: case(
        "y = ScatterND(x, i, u)",
        x=normal(10000, 128),
        i=rng.permutation(10000)[:2000, None],
        u=normal(2000, 128),
    ),
    "scatter_nd_add": lambda: case(
        'y = ScatterND<reduction="add">(x, i, u)',
        x=normal(2000, 64),
        i=integers(2000, 20000, 1),
        u=normal(20000, 64),
    ),
    # Elementwise
    "add_channel_bias": lambda: case(
        "y = Add(x, b)", x=normal(1, 64, 112, 112), b=weights(64, 1, 1)
    ),
    "add_last3": lambda: case("y = Add(x, b)", x=normal(720, 1280, 3), b=weights(3)),
    "exp": lambda: unary("Exp", 1000000),
    "sigmoid": lambda: unary("Sigmoid", 1000000),
    "erf": lambda: unary("Erf", 1000000),
    "gelu": lambda: unary("Gelu", 1000000),
    "sin_f64": lambda: unary("Sin", 300000, dtype=f64),
    "atan": lambda: unary("Atan", 1000000),
    "softplus": lambda: unary("Softplus", 1000000),
    "log": lambda: case("y = Log(x)", x=uniform(1000000, low=0.1)),
    "power": lambda: case("y = Pow(x, p)", x=uniform(1000000, low=0.1), p=2.2),
    "mod_float": lambda: case("y = Mod<fmod=1>(x, p)", x=uniform(1000000, high=100), p=6.28),
    "div_i32": lambda: case(
        "y = Div(x, p)",
        x=integers(1 << 30, 1000000, dtype=i32),
        p=integers(99, 1000000, dtype=i32) + 1,
    ),
    "cast_f32_f16": lambda: unary("Cast<to=10>", 1000000),
    "cast_f16_f32": lambda: unary("Cast<to=1>", 1000000, dtype=f16),
    "cast_f32_u8": lambda: case("y = Cast<to=2>(x)", x=uniform(1000000, high=255)),
    "add_f16": lambda: case(
        "y = Add(a, b)", a=normal(1000000, dtype=f16), b=normal(1000000, dtype=f16)
    ),
    "quantize": lambda: case("y = QuantizeLinear(x, s)", x=normal(1000000), s=0.02),
    "random_normal": lambda: case(
        "n = RandomNormalLike(x) z = Mul(n, zero) y = Add(x, z)", x=normal(300000), zero=1e-09
    ),
    # Sampling
    "resize_nearest_2x": lambda: resize(
        'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        normal(1, 64, 80, 80),
        [1, 1, 2, 2],
    ),
    "resize_linear_2x": lambda: resize('mode="linear"', normal(1, 64, 64, 64), [1, 1, 2, 2]),
    "resize_linear_down": lambda: resize_to(
        'mode="linear"', normal(1, 3, 1080, 1920), [1, 3, 224, 224]
    ),
    "resize_linear_dynamic": lambda: resize_to(
        'mode="linear"', Open(normal(1, 3, 720, 1280), "N,_,H,W"), [1, 3, 640, 640]
    ),
    "resize_linear_nhwc_u8": lambda: resize_to(
        'mode="linear"', integers(256, 1, 720, 1280, 3, dtype=u8), [1, 640, 640, 3]
    ),
    "resize_antialias_dynamic": lambda: resize_to(
        'mode="linear", antialias=1', Open(normal(1, 3, 720, 1280), "N,_,H,W"), [1, 3, 224, 224]
    ),
    "resize_cubic_2x": lambda: resize('mode="cubic"', normal(1, 3, 256, 256), [1, 1, 2, 2]),
    "resize_trilinear": lambda: resize('mode="linear"', normal(1, 8, 24, 24, 24), [1, 1, 2, 2, 2]),
    "grid_sample_features": lambda: grid('mode="linear"', normal(8, 32, 64, 64), 300, 4),
    "grid_sample_64_channels": lambda: grid(
        'mode="linear", padding_mode="border"', normal(1, 64, 96, 96), 96, 96
    ),
    "grid_sample_cubic": lambda: grid('mode="cubic"', normal(1, 3, 128, 128), 128, 128),
    "roi_align": lambda: roi("sampling_ratio=2"),
    "roi_align_adaptive": lambda: roi("sampling_ratio=0"),
    # Normalization and pooling
    "instance_norm": lambda: case(
        "y = InstanceNormalization(x, g, b)",
        x=normal(1, 64, 128, 128),
        g=weights(64),
        b=weights(64),
    ),
    "group_norm": lambda: case(
        "y = GroupNormalization<num_groups=32>(x, g, b)",
        21,
        x=normal(1, 320, 64, 64),
        g=weights(320),
        b=weights(320),
    ),
    "group_norm_as_exported": lambda: case(
        "c = Conv(x, w) r = Reshape(c, s) n = InstanceNormalization(r, g, g) t = Shape(c)"
        " u = Reshape(n, t) y = Conv(u, w)",
        x=normal(1, 128, 64, 64),
        w=weights(128, 128, 1, 1),
        s=[0, 32, -1],
        g=weights(32),
    ),
    "layer_norm": lambda: case(
        "y = LayerNormalization(x, g, b)", x=normal(1024, 768), g=weights(768), b=weights(768)
    ),
    "lrn": lambda: unary("LRN<size=5>", 1, 96, 55, 55),
    "max_pool_3x3": lambda: unary(
        "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>", 1, 64, 112, 112
    ),
    "max_pool_13x13": lambda: unary(
        "MaxPool<kernel_shape=[13,13], pads=[6,6,6,6]>", 1, 256, 20, 20
    ),
    "max_pool_indices": lambda: case(
        "y, y1 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)", x=normal(1, 64, 112, 112)
    ),
    "max_pool_1d": lambda: unary("MaxPool<kernel_shape=[3], strides=[3]>", 1, 64, 16000),
    "average_pool_2x2": lambda: unary(
        "AveragePool<kernel_shape=[2,2], strides=[2,2]>", 1, 128, 56, 56
    ),
    "global_average_pool": lambda: unary("GlobalAveragePool", 8, 2048, 7, 7),
    "global_max_pool": lambda: unary("GlobalMaxPool", 1, 64, 112, 112),
    # Convolution
    "conv_transpose_2d_k4": lambda: conv(
        "strides=[2,2], pads=[1,1,1,1]", normal(1, 128, 32, 32), 128, 64, 4, 4, op="ConvTranspose"
    ),
    "conv_transpose_2d_depthwise": lambda: conv(
        "strides=[2,2], pads=[1,1,1,1], group=64",
        normal(1, 64, 64, 64),
        64,
        1,
        4,
        4,
        op="ConvTranspose",
    ),
    "conv_transpose_1d_vocoder": lambda: conv(
        "strides=[8], pads=[4,4]", normal(1, 256, 200), 256, 128, 16, op="ConvTranspose"
    ),
    "conv_transpose_1d_istft": lambda: conv(
        "strides=[256]", normal(1, 1026, 100), 1026, 1, 1024, op="ConvTranspose"
    ),
    "conv1d_dilated": lambda: conv("dilations=[9], pads=[27,27]", normal(1, 64, 8000), 64, 64, 7),
    "conv1d_dilated_512": lambda: conv(
        "dilations=[512], pads=[512,0]", normal(1, 64, 8000), 64, 64, 2
    ),
    "conv1d_waveform": lambda: conv("strides=[5]", normal(1, 1, 48000), 512, 1, 10),
    "conv1d_stft": lambda: conv("strides=[160]", normal(1, 1, 160000), 402, 1, 400),
    "conv1d_fir": lambda: conv("pads=[63,63]", normal(1, 1, 160000), 1, 1, 127),
    "conv1d_to_1_channel": lambda: conv("pads=[3,3]", normal(1, 32, 48000), 1, 32, 7),
    "conv1d_grouped_128": lambda: conv("pads=[64,64], group=16", normal(1, 768, 150), 768, 48, 128),
    "conv3d": lambda: conv("pads=[1,1,1,1,1,1]", normal(1, 32, 16, 32, 32), 32, 32, 3, 3, 3),
    "conv3d_depthwise": lambda: conv(
        "pads=[1,1,1,1,1,1], group=48", normal(1, 48, 8, 28, 28), 48, 1, 3, 3, 3
    ),
    "conv_grouped_8_each": lambda: conv(
        "pads=[1,1,1,1], group=32", normal(1, 256, 28, 28), 256, 8, 3, 3
    ),
    "conv_grouped_2_each": lambda: conv(
        "pads=[1,1,1,1], group=64", normal(1, 128, 56, 56), 128, 2, 3, 3
    ),
    "conv_depthwise_7": lambda: conv(
        "pads=[3,3,3,3], group=96", normal(1, 96, 56, 56), 96, 1, 7, 7
    ),
    "conv_depthwise_multiplier": lambda: conv(
        "pads=[1,1,1,1], group=32", normal(1, 32, 56, 56), 64, 1, 3, 3
    ),
    "conv_blur_rgb": lambda: conv("pads=[5,5,5,5], group=3", normal(1, 3, 256, 256), 3, 1, 11, 11),
    "conv_sobel": lambda: conv("pads=[1,1,1,1]", normal(1, 1, 720, 1280), 1, 1, 3, 3),
    "conv_to_mask_1x1": lambda: conv("group=1", normal(1, 32, 256, 256), 1, 32, 1, 1),
    "conv_pyramid_step": lambda: case(
        'c = Conv(x, w) r = Resize<coordinate_transformation_mode="asymmetric", '
        'nearest_mode="floor">(c, , s) a = Add(r, z) y = Conv<pads=[1,1,1,1]>(a, v)',
        x=normal(1, 128, 40, 40),
        z=normal(1, 64, 80, 80),
        w=weights(64, 128, 1, 1),
        v=weights(64, 64, 3, 3),
        s=[1.0, 1.0, 2.0, 2.0],
    ),
    "conv_atrous": lambda: conv(
        "pads=[12,12,12,12], dilations=[12,12]", normal(1, 256, 33, 33), 256, 256, 3, 3
    ),
    "conv_tiny_maps_batch": lambda: conv(
        "pads=[1,1,1,1]", Open(normal(64, 256, 3, 3), "N"), 256, 256, 3, 3
    ),
    "conv_dynamic_hw_small": lambda: conv(
        "pads=[1,1,1,1]", Open(normal(1, 512, 7, 7), "N,_,H,W"), 512, 512, 3, 3
    ),
    "conv_weights_as_input": lambda: case(
        "y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 256, 16, 16), w=normal(256, 256, 3, 3)
    ),
    "conv_depthwise_f16": lambda: conv(
        "pads=[1,1,1,1], group=96", normal(1, 96, 56, 56, dtype=f16), 96, 1, 3, 3, dtype=f16
    ),
    "conv_integer": lambda: case(
        "y = ConvInteger<pads=[1,1,1,1]>(x, w)",
        x=integers(256, 1, 64, 56, 56, dtype=u8),
        w=Fixed(integers(64, 64, 64, 3, 3, dtype=u8)),
    ),
    "deform_conv": lambda: case(
        "y = DeformConv<pads=[1,1,1,1]>(x, w, o)",
        x=normal(1, 64, 32, 32),
        w=weights(64, 64, 3, 3),
        o=normal(1, 18, 32, 32),
    ),
    # Products
    "einsum_masks": lambda: einsum("bqc,bchw->bqhw", normal(1, 100, 256), normal(1, 256, 64, 64)),
    "einsum_row_dots": lambda: einsum("ij,ij->i", normal(4096, 256), normal(4096, 256)),
    "einsum_outer": lambda: einsum("i,j->ij", normal(1024), normal(1024)),
    "matmul_batched_4x4_vector": lambda: matmul(normal(50000, 4, 4), normal(50000, 4, 1)),
    "matmul_batched_16": lambda: matmul(normal(2048, 16, 16), normal(2048, 16, 16)),
    "matmul_batched_49x32": lambda: matmul(normal(192, 49, 32), normal(192, 32, 49)),
    "matmul_both_dynamic": lambda: matmul(
        Open(normal(512, 512), "M,K"), Open(normal(512, 512), "K,N")
    ),
    "matmul_both_dynamic_deep": lambda: matmul(
        Open(normal(64, 16384), "M,K"), Open(normal(16384, 64), "K,N")
    ),
    "matmul_both_dynamic_one_row": lambda: matmul(
        Open(normal(1, 1024), "M,K"), Open(normal(1024, 1024), "K,N")
    ),
    "matmul_one_row_dynamic": lambda: matmul(Open(normal(1, 768), "M"), weights(768, 3072)),
    "matmul_one_row_dynamic_small": lambda: matmul(Open(normal(1, 256), "M"), weights(256, 256)),
    "matmul_one_row_dynamic_3d": lambda: matmul(Open(normal(8, 1, 768), "B,S"), weights(768, 768)),
    "matmul_matrix_vector": lambda: matmul(normal(4096, 1024), normal(1024)),
    "matmul_constant_left": lambda: matmul(weights(2048, 1024), normal(1024, 1)),
    "matmul_to_one_column": lambda: matmul(normal(8192, 256), weights(256, 1)),
    "matmul_search": lambda: case(
        "y = Gemm<transB=1>(q, d)", q=normal(1, 384), d=Open(normal(20000, 384), "N")
    ),
    "gemm_trans_a": lambda: case(
        "y = Gemm<transA=1>(a, b)", a=normal(2048, 256), b=normal(2048, 256)
    ),
    "matmul_f16": lambda: matmul(normal(128, 768, dtype=f16), weights(768, 768, dtype=f16)),
    "matmul_f16_two_inputs": lambda: matmul(
        normal(256, 256, dtype=f16), normal(256, 256, dtype=f16)
    ),
    "matmul_f64": lambda: matmul(normal(256, 256, dtype=f64), weights(256, 256, dtype=f64)),
    "matmul_i32": lambda: matmul(
        integers(9, 256, 256, dtype=i32), integers(9, 256, 256, dtype=i32)
    ),
    "matmul_integer": lambda: case(
        "y = MatMulInteger(a, b)",
        a=integers(128, 128, 768, dtype=u8),
        b=Fixed(integers(64, 768, 768, dtype=i8)),
    ),
    "matmul_integer_one_row": lambda: case(
        "y = MatMulInteger(a, b)",
        a=Open(integers(128, 1, 768, dtype=u8), "M"),
        b=Fixed(integers(64, 768, 3072, dtype=i8)),
    ),
    "matmul_integer_two_inputs": lambda: case(
        "y = MatMulInteger(a, b)",
        a=integers(128, 12, 128, 64, dtype=u8),
        b=integers(64, 12, 64, 128, dtype=i8),
    ),
    "attention_2048": lambda: attention(
        normal(1, 4, 2048, 64, scale=0.3), normal(1, 4, 2048, 64), normal(1, 4, 2048, 64)
    ),
    "attention_decode": lambda: attention(
        normal(1, 12, 1, 64),
        Open(normal(1, 12, 1024, 64), "_,_,P"),
        Open(normal(1, 12, 1024, 64), "_,_,P"),
    ),
    "attention_decode_dynamic": lambda: attention(
        Open(normal(1, 12, 1, 64), "B,_,S"),
        Open(normal(1, 12, 1024, 64), "B,_,P"),
        Open(normal(1, 12, 1024, 64), "B,_,P"),
    ),
    # Recurrence, signals and loops
    "lstm_bidirectional_batch16": lambda: rnn("LSTM", normal(100, 16, 128), 128, 256),
    "lstm_bidirectional_batch1": lambda: rnn("LSTM", normal(200, 1, 128), 128, 256),
    "lstm_dynamic_batch1": lambda: rnn("LSTM", Open(normal(200, 1, 128), "T,B"), 128, 256),
    "gru_bidirectional_batch16": lambda: rnn("GRU", normal(100, 16, 128), 128, 256),
    "gru_dynamic_batch1": lambda: rnn("GRU", Open(normal(200, 1, 128), "T,B"), 128, 256),
    "dft_1024": lambda: unary("DFT", 64, 1024, 1),
    "dft_400": lambda: unary("DFT<onesided=1>", 100, 400, 1),
    "dft_prime_4099": lambda: unary("DFT", 4, 4099, 1),
    "dft_dynamic_4096": lambda: case("y = DFT(x)", x=Open(normal(4, 4096, 1), "B,N")),
    "stft_400": lambda: stft(400, 160, normal(1, 48000, 1)),
    "stft_1024_dynamic": lambda: stft(1024, 256, Open(normal(1, 160000, 1), "B,N")),
    "loop_10000": lambda: case(
        "y = Loop(n, , x) <body = b(int64 i, bool c, float[64] h) => (bool d, float[64] "
        "o) { d = Identity(c) m = MatMul(h, w) o = Tanh(m) }>",
        n=np.array(10000),
        x=normal(64),
        w=weights(64, 64),
    ),
    "while_2000_stacked": lambda: case(
        "h1, y = Loop(big, t, x) <body = b(int64 i, bool c, float[256] h) => (bool d, "
        "float[256] o, float[256] s) { d = Less(i, n) o = Add(h, x) s = Identity(o) }>",
        big=1 << 30,
        t=True,
        n=np.array(1999),
        x=normal(256),
    ),
    "loop_2000_sequence": lambda: case(
        "e = SequenceEmpty() q = Loop(n, , e) <body = b(int64 i, bool c, seq(float[1024])"
        " h) => (bool d, seq(float[1024]) o) { d = Identity(c) o = SequenceInsert(h, x) "
        "}> y = ConcatFromSequence<axis=0>(q)",
        n=np.array(2000),
        x=normal(1024),
    ),
    "loop_1000_scatter_row": lambda: case(
        "y = Loop(n, , x) <body = b(int64 i, bool c, float[1000,256] h) => (bool d, "
        "float[1000,256] o) { d = Identity(c) j = Reshape(i, s) o = ScatterND(h, j, u) }>",
        n=np.array(1000),
        x=normal(1000, 256),
        u=normal(1, 256),
        s=[1, 1],
    ),
}
