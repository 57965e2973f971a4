"""Cases that were written after the tuning, to show whether it holds for other shapes and types."""

from collections.abc import Callable

from bench.cliffs import builders as b
from bench.cliffs.builders import Case, Fixed, Open, case, conv, normal

UNSEEN: dict[str, Callable[[], Case]] = {
    # Moving data
    "transpose_windows": lambda: b.transpose([0, 1, 3, 2, 4, 5], 2, 8, 7, 8, 7, 96),
    "transpose_f64": lambda: b.transpose([0, 2, 1], 6, 333, 250, dtype=b.f64),
    "transpose_bytes_rgba": lambda: b.transpose([2, 0, 1], 480, 640, 4, dtype=b.i8),
    "pad_reflect_image": lambda: b.pad("reflect", [0, 0, 4, 4, 0, 0, 4, 4], 1, 24, 180, 180),
    "pad_wrap_volume": lambda: b.pad("wrap", [0, 1, 2, 3, 0, 1, 2, 3], 8, 30, 50, 70),
    "slice_reversed": lambda: case(
        "y = Slice(x, s, e, a, t)", x=normal(300, 2000), s=[-1], e=[-9999], a=[1], t=[-1]
    ),
    "split_in_three": lambda: case(
        "y, y1, y2 = Split<axis=-1, num_outputs=3>(x)", x=Open(normal(4, 197, 576), "B,S")
    ),
    "col2im_stride_2": lambda: case(
        "y = Col2Im<strides=[2,2], pads=[1,1,1,1]>(x, i, b)",
        x=normal(2, 96 * 9, 14 * 14),
        i=[28, 28],
        b=[3, 3],
    ),
    "cast_i64_f32": lambda: case("y = Cast<to=1>(x)", x=b.integers(1000, 700, 900)),
    "one_hot": lambda: case("y = OneHot(x, n, v)", x=b.integers(150, 64, 64), n=150, v=[0.0, 1.0]),
    # Reductions and order
    "reduce_min_middle": lambda: b.reduce("Min", [1], 300, 77, 40),
    "reduce_l2_channels": lambda: b.reduce("L2", [1], 1, 256, 60, 80),
    "reduce_prod_short": lambda: b.reduce("Prod", [2], 500, 300, 3),
    "argmin_first_axis": lambda: b.unary("ArgMin<axis=0>", 512, 1500),
    "softmax_classes": lambda: b.unary("Softmax<axis=1>", 1, 21, 200, 200),
    "logsoftmax_29": lambda: case("y = LogSoftmax(x)", x=Open(normal(4, 1500, 29), "B,T")),
    "cumsum_reversed_i64": lambda: case(
        "y = CumSum<reverse=1, exclusive=1>(x, a)", x=b.integers(9, 40, 300, 30), a=1
    ),
    "topk_300_of_24k": lambda: b.topk(300, 2, 24000),
    "topk_middle_axis": lambda: b.topk(3, 16, 200, 100, axis=1),
    "nms_20_classes": lambda: b.nms(3000, 20, 50, 0.05),
    "unique_many": lambda: case("y = Unique(x)", x=b.integers(30000, 50000)),
    # Images
    "resize_nearest_to_size": lambda: b.resize_to(
        'mode="nearest"', normal(1, 19, 64, 128), [1, 19, 300, 500]
    ),
    "resize_linear_corners_4x": lambda: b.resize(
        'mode="linear", coordinate_transformation_mode="align_corners"',
        normal(1, 40, 33, 33),
        [1, 1, 4, 4],
    ),
    "average_pool_5x5_same": lambda: b.unary(
        "AveragePool<kernel_shape=[5,5], pads=[2,2,2,2]>", 1, 3, 300, 400
    ),
    "max_pool_3d": lambda: b.unary(
        "MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>", 1, 16, 32, 48, 48
    ),
    # Convolutions
    "conv_stem_5x5": lambda: conv(
        "strides=[2,2], pads=[2,2,2,2]", normal(1, 4, 200, 300), 12, 4, 5, 5
    ),
    "conv_1x7": lambda: conv("pads=[0,3,0,3]", normal(1, 160, 17, 17), 160, 160, 1, 7),
    "conv_grouped_4_each": lambda: conv(
        "pads=[1,1,1,1], group=32", normal(1, 128, 56, 56), 128, 4, 3, 3
    ),
    "conv1d_depthwise_31": lambda: conv(
        "pads=[15,15], group=256", Open(normal(1, 256, 500), "B,_,T"), 256, 1, 31
    ),
    "conv1d_causal_dilated": lambda: conv(
        "dilations=[16], pads=[32,0]", normal(1, 192, 3000), 192, 192, 3
    ),
    "conv3d_strided": lambda: conv(
        "strides=[1,2,2], pads=[1,1,1,1,1,1]", normal(1, 24, 10, 40, 40), 48, 24, 3, 3, 3
    ),
    "conv_transpose_3d": lambda: conv(
        "strides=[2,2,2]", normal(1, 64, 10, 12, 12), 64, 32, 2, 2, 2, op="ConvTranspose"
    ),
    # Products
    "matmul_f64_tall": lambda: b.matmul(
        normal(2000, 90, dtype=b.f64), b.weights(90, 40, dtype=b.f64)
    ),
    "matmul_adjacency": lambda: b.matmul(Fixed(normal(25, 25)), normal(300, 25, 64)),
    "gemm_both_transposed": lambda: case(
        "y = Gemm<transA=1, transB=1>(a, b)", a=normal(384, 200), b=normal(300, 384)
    ),
    "einsum_relative": lambda: b.einsum(
        "bhwc,hkc->bhwk", normal(12, 14, 14, 64), normal(14, 14, 64)
    ),
    # Recurrence, signals and loops
    "gru_one_way_small": lambda: b.rnn("GRU", Open(normal(300, 1, 40), "T,B"), 40, 64, ways=1),
    "dft_1531": lambda: b.unary("DFT", 10, 1531, 2),
    "stft_512_dynamic": lambda: b.stft(512, 128, Open(normal(2, 32000, 1), "B,N")),
    "scan_running_sum": lambda: case(
        "h, y = Scan(s, x) <num_scan_inputs=1, body = b(float[96] a, float[96] e) => "
        "(float[96] o, float[96] t) { o = Add(a, e) t = Tanh(o) }>",
        s=normal(96),
        x=Open(normal(3000, 96), "T"),
    ),
}
