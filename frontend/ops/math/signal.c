/* DFT, STFT, the windows and the mel filter bank. fourier.h has the transform itself. */
#include "frontend/ops/math/fourier.h"

#include <math.h>

/* The whole spectrum of a real signal, whose upper half mirrors the conjugate of the lower. */
static Value mirrored(Graph *g, Value half, Dim length)
{
    static const int8_t signs[] = {1, -1};
    Dim lower = dim_offset(dim_div(length, dim(2)), 1), upper = dim_sub(length, lower);
    half = with_length(g, half, lower);
    Value conjugate =
        t_cast(g, t_constant(g, TYPE_I8, SHAPE(half->shape.dims[1], dim(1)), signs), half->type);
    Value halves[] = {half, t_mul(g, t_slice_axis(g, half, 2, upper, upper, -1), conjugate)};
    return t_concat(g, halves, 2, 2);
}

static bool check_signal(const OnnxNode *node, Value x, int least_rank, int most_rank)
{
    if (!onnx_check_rank(node, x, least_rank, most_rank, "the signal") ||
        !onnx_check_float(node, x, "the signal"))
        return false;
    if (!dim_is(shape_last(x->shape), 1) && !dim_is(shape_last(x->shape), 2))
        t_fail(
            node->g,
            "the last extent of the signal is %s, but must be fixed: 1 if it is real, 2 if complex",
            dim_string(node->g->arena, shape_last(x->shape)));
    return !onnx_failed(node);
}

static Dim one_sided_if(bool is_one_sided, Dim length)
{
    return is_one_sided ? dim_offset(dim_div(length, dim(2)), 1) : length;
}

#define ANY_LENGTH ((Range){1, DIM_LIMIT})

void lower_dft(Graph *g, OnnxNode *node)
{
    Value x = node->in[0];
    int rank = x->shape.rank;
    bool is_inverse = onnx_flag(node, "inverse", false),
         is_one_sided = onnx_flag(node, "onesided", false);
    Integers given = onnx_input_ints(node, 2, "axis");
    int axis = given.count ? onnx_resolve_axis(node, given.items[0], rank)
                           : onnx_axis(node, "axis", node->opset < 20 ? 1 : -2, rank);
    if (axis == rank - 1)
        t_fail(g, "the axis must not be the last one, which holds the real and imaginary parts");
    if (!check_signal(node, x, 2, MAX_RANK))
        return;
    bool gives_real = is_inverse && is_one_sided;
    Dim extent = x->shape.dims[axis];
    Dim length = onnx_input_dim(node, 1, gives_real ? dim_offset(dim_scale(extent, 2), -2) : extent,
                                ANY_LENGTH, "dft_length");
    Shape outer = shape_part(shape_remove(x->shape, axis), 0, rank - 2);
    Value y = t_reshape(g, t_move_axis(g, x, axis, rank - 1),
                        SHAPE(shape_count(outer), shape_last(x->shape), extent));
    if (onnx_failed(node))
        return;

    Dim count = one_sided_if(is_one_sided && !is_inverse, length);
    y = fourier_transform(g, gives_real ? mirrored(g, y, length) : with_length(g, y, length), count,
                          is_inverse);
    if (is_inverse)
        y = t_div(g, y, dim_like(g, y, length));
    Dim parts = dim(gives_real ? 1 : 2);
    y = t_reshape(g, t_slice_axis(g, y, 1, dim(0), parts, 1),
                  shape_join(outer, SHAPE(parts, count)));
    node->out[0] = t_move_axis(g, y, rank - 1, axis);
}

/*
 * A real signal's Nyquist bin has no imaginary part, and in a smooth frame its real part is so
 * small that it may round to 0 too. Exporters write the phase as atan(imaginary / real), which
 * would then be NaN. So that real part gains a share of bin 0 that is far below the rounding error.
 */
static Value with_nonzero_nyquist(Graph *g, Value y, Dim length)
{
    if (failed(g->diagnostic))
        return y;
    Value doubled = scaled(g, positions_along(g, y->shape, 2), 2);
    Value is_nyquist = t_binary(g, OP_EQUAL, doubled, t_dim(g, length));
    Value is_real = is_below(g, positions_along(g, y->shape, 1), 1);
    Value first = t_slice_axis(g, t_slice_axis(g, y, 1, dim(0), dim(1), 1), 2, dim(0), dim(1), 1);
    Value raised = t_add(g, y, scaled(g, t_unary(g, OP_ABS, first), 0x1p-60));
    return t_select(g, t_binary(g, OP_AND, is_nyquist, is_real), raised, y);
}

void lower_stft(Graph *g, OnnxNode *node)
{
    Value x = node->in[0], window = node->in[2];
    /* PyTorch's exporter leaves out the axis of the parts. */
    x = x->shape.rank == 2 ? t_insert_axis(g, x, 2) : x;
    if (!check_signal(node, x, 3, 3) ||
        (window && !onnx_check_rank(node, window, 1, 1, "the window")))
        return;
    Dim batch = x->shape.dims[0], extent = x->shape.dims[1], parts = x->shape.dims[2];
    Dim step = onnx_input_dim(node, 1, dim(1), ANY_LENGTH, "frame_step");
    Dim length = onnx_input_dim(node, 3, window ? window->shape.dims[0] : extent, ANY_LENGTH,
                                "frame_length");
    t_require_at_most(g, length, extent, "the length of a frame");
    if (onnx_failed(node))
        return;
    Shape frames = SHAPE(dim_offset(dim_div(dim_sub(extent, length), step), 1), length);
    Value times = t_add(g, t_mul(g, positions_along(g, frames, 0), t_dim(g, step)),
                        positions_along(g, frames, 1));
    Value y = t_move_axis(g, t_gather(g, x, times, 1), 3, 2);
    if (window && onnx_check_shape(node, window, SHAPE(length), "the window"))
        y = t_mul(g, y, window);

    Dim count = one_sided_if(onnx_flag(node, "onesided", true), length);
    y = fourier_transform(g, t_reshape(g, y, SHAPE(dim_mul(batch, frames.dims[0]), parts, length)),
                          count, false);
    if (dim_is(parts, 1))
        y = with_nonzero_nyquist(g, y, length);
    y = t_move_axis(g, t_reshape(g, y, SHAPE(batch, frames.dims[0], dim(2), count)), 2, 3);
    node->out[0] = y;
}

/* a - b cos(2 pi i / period) + c cos(4 pi i / period) */
static void lower_cosine_window(Graph *g, OnnxNode *node, double a, double b, double c)
{
    Type type = onnx_type(node, "output_datatype", TYPE_F32);
    Type real = type == TYPE_F64 ? type : TYPE_F32;
    Dim size = onnx_input_dim(node, 0, dim(0), ANY_EXTENT, "size");
    Dim period = onnx_flag(node, "periodic", true) ? size : dim_offset(size, -1);
    Value i = t_iota(g, size);
    Value y = t_sub(g, t_number(g, real, a), scaled(g, cosine_of_turn(g, i, period, real), b));
    if (c != 0)
        y = t_add(g, y, scaled(g, cosine_of_turn(g, scaled(g, i, 2), period, real), c));
    node->out[0] = t_cast(g, y, type);
}

void lower_hann_window(Graph *g, OnnxNode *node)
{
    lower_cosine_window(g, node, 0.5, 0.5, 0);
}

void lower_hamming_window(Graph *g, OnnxNode *node)
{
    double alpha = node->opset < 29 ? 25.0 / 46 : 0.54;
    lower_cosine_window(g, node, onnx_float(node, "alpha", alpha),
                        onnx_float(node, "beta", 1 - alpha), 0);
}

void lower_blackman_window(Graph *g, OnnxNode *node)
{
    lower_cosine_window(g, node, 0.42, 0.5, 0.08);
}

/*
 * The frequency bins at which the triangles begin, peak and end: evenly spaced in log(1 + f / 700).
 */
static Value mel_corners(Graph *g, OnnxNode *node, Dim count, Dim length)
{
    static const char *const names[] = {"sample_rate", "lower_edge_hertz", "upper_edge_hertz"};
    const double knee = 700;
    /* f64 keeps the floor from landing on the wrong bin, but not every GPU has it. */
    Type type = TYPE_F64;
    Value given[3];
    for (int i = 0; i < 3; i++) {
        node->in[2 + i] = onnx_input_specialized(node, 2 + i);
        given[i] = onnx_input_scalar(node, 2 + i, names[i]);
        type = given[i]->is_known && dim_is_constant(dim_add(count, length)) ? type : TYPE_F32;
    }
    Value low = t_unary(g, OP_LOG1P, scaled(g, t_cast(g, given[1], type), 1 / knee));
    Value high = t_unary(g, OP_LOG1P, scaled(g, t_cast(g, given[2], type), 1 / knee));
    Value step = t_div(g, t_sub(g, high, low), dim_like(g, low, count));
    Value pitches = t_add(g, t_mul(g, t_cast(g, t_iota(g, count), type), step), low);
    Value hertz = scaled(g, t_unary(g, OP_EXPM1, pitches), knee);
    Value bins = t_div(g, t_mul(g, hertz, dim_like(g, low, dim_offset(length, 1))),
                       t_cast(g, given[0], type));
    return t_unary(g, OP_FLOOR, bins);
}

void lower_mel_weight_matrix(Graph *g, OnnxNode *node)
{
    Type type = onnx_type(node, "output_datatype", TYPE_F32),
         real = type == TYPE_F64 ? type : TYPE_F32;
    Dim bands = onnx_input_dim(node, 0, dim(0), ANY_EXTENT, "num_mel_bins");
    Dim length = onnx_input_dim(node, 1, dim(0), ANY_EXTENT, "dft_length");
    Value corners = t_cast(g, mel_corners(g, node, dim_offset(bands, 2), length), real);
    Value left = t_slice_axis(g, corners, 0, dim(0), bands, 1),
          peak = t_slice_axis(g, corners, 0, dim(1), bands, 1);
    Value right = t_slice_axis(g, corners, 0, dim(2), bands, 1);
    Value bin = t_insert_axis(g, t_cast(g, t_iota(g, one_sided_if(true, length)), real), 1);
    Value foot = t_select(g, t_binary(g, OP_LESS, bin, peak), left, right);
    Value slope = t_div(g, t_sub(g, bin, foot), t_sub(g, peak, foot)), zero = t_number(g, real, 0);
    Value is_inside =
        t_binary(g, OP_AND, t_binary(g, OP_LESS, left, bin), t_binary(g, OP_LESS, bin, right));
    Value y = t_select(g, t_binary(g, OP_EQUAL, bin, peak), t_number(g, real, 1),
                       t_select(g, is_inside, slope, zero));
    node->out[0] = t_cast(g, y, type);
}
