/*
 * Depthwise convolution and pooling, read in place and vectorized over the channels of NHWC. A task
 * is one line of the output. The register tile is a run of neighbouring outputs along that line, so
 * each input is loaded once for all the windows that hold it. Padding is skipped, not stored.
 *
 * A convolution whose groups are narrower than a vector is a sum of such convolutions, one for each
 * input channel of a group. A vector then spans several groups, and a shuffle spreads the channel.
 */
#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"
#include "ir/evaluate/evaluate.h"
#include "ir/tensor/tensor.h"

#include <math.h>

enum { MAX_RUN = 14, PIECE_TAPS = 8 };

typedef struct Slide {
    const Window *window;
    int axis;         /* The window's last axis, along which the runs lie. */
    int run;          /* Outputs per register tile. */
    Type acc_type;    /* Of the accumulators. */
    Shape line;       /* The task's position: the batch and the other axes. */
    Dim first;        /* The run's first output. */
    bool is_interior; /* The run is full, and reads no padding. */
    Lanes lanes;
    int64_t channel; /* Of the input, within its group. */
    const Variable *acc[MAX_RUN];
} Slide;

static bool is_conv(const Kernel *k)
{
    return k->anchor->primitive == T_CONV;
}

/* The input channels of one group. */
static Dim group_inputs(const Kernel *k)
{
    return is_conv(k) ? gemm_shape_of(k->anchor).channels : dim(1);
}

/* Each sum then takes a row of the filter channel by channel, which is not an exact target's order.
 */
bool has_narrow_groups(const Kernel *k)
{
    const int64_t most_inputs = 8;
    GemmShape m = gemm_shape_of(k->anchor);
    int lanes = kernel_lanes(k);
    return k->anchor->type == TYPE_F32 && !k->target->is_exact && !k->target->favours_size &&
           has_short_lines(m.window) && dim_equal(m.channels, m.columns) &&
           dim_is_constant(m.columns) && m.columns.constant <= most_inputs &&
           m.columns.constant < lanes && lanes % m.columns.constant == 0 &&
           dim_is(dim_mod(shape_last(k->anchor->shape), dim(lanes)), 0) && m.rhs->is_known &&
           isfinite(evaluate_largest(k->group->graph, m.rhs));
}

/*
 * A vector multiply-add of floats takes as little as a third of the time of one of integers. So a
 * short sum of 8-bit products accumulates in f32, starting from this bias. Within 2^22 of it,
 * consecutive floats are consecutive integers, so subtracting its bits gives the i32 sum without a
 * conversion, which is slow in WebAssembly.
 */
static const double MAGIC_BIAS = 0x1.8p23;

static Type choose_acc_type(const Kernel *k, const Window *window)
{
    const int64_t max_taps = ((1 << 22) - 1) / (UINT8_MAX * UINT8_MAX);
    bool suits_floats = is_integer_product(k->anchor) && kernel_lanes(k) > 1 &&
                        !k->target->flushes_vectors &&
                        dim_range(shape_count(window_size(window))).max <= max_taps;
    return suits_floats ? TYPE_F32 : register_type(k->anchor->type);
}

static Expr initial_acc(Kernel *k, const Slide *slide)
{
    if (slide->acc_type != register_type(k->anchor->type))
        return k_number(k->b, slide->acc_type, MAGIC_BIAS);
    Scalar identity = scalar_identity(window_operator(k->anchor), k->anchor->type);
    return k_constant(k->b, (KType){slide->acc_type, 1}, identity);
}

static Expr final_acc(Kernel *k, const Slide *slide, int output)
{
    Builder *b = k->b;
    Type type = register_type(k->anchor->type);
    Expr total = k_get(b, slide->acc[output]);
    if (slide->acc_type == type)
        return total;
    return k_sub(b, k_bitcast(b, total, type), k_bitcast(b, initial_acc(k, slide), type));
}

static Expr read_centered(Kernel *k, const Slide *slide, int number, Shape position)
{
    return k_convert(k->b, kernel_read_centered(k, number, position, slide->lanes),
                     slide->acc_type);
}

/* A long row of the filter is taken in pieces, each of which stays in registers. */
static int64_t piece_taps(const Window *window)
{
    return has_short_lines(window) ? window->size[window->rank - 1].constant : PIECE_TAPS;
}

/* The longest run that fits the registers, shortened so that a line's runs are about equal. */
static int choose_run(const Kernel *k, const Window *window)
{
    /* The epilogue is unrolled once per output, so only a cheap one allows a long run. */
    const int epilogue_instructions = 160, short_run = 8;
    int axis = window->rank - 1;
    bool is_integer =
        !type_is_float(k->anchor->type) && k->target->integer_registers && kernel_lanes(k) == 1;
    int registers = is_integer ? k->target->integer_registers + 2
                               : target_registers(k->target, kernel_lanes(k)) +
                                     2 * k->target->has_scalar_operands;
    /* One filter row stays in registers, and a few are left for the input and temporaries. */
    int64_t most = registers - (is_conv(k) ? piece_taps(window) : 0) - 3;
    int64_t width = dim_typical(window->output[axis]);
    int64_t limit = width <= MAX_RUN && k->group->epilogue_cost * MAX_RUN < epilogue_instructions
                        ? MAX_RUN
                        : short_run;
    most = most < 1 ? 1 : most > limit ? limit : most;
    if (!dim_is_constant(window->output[axis]))
        return (int)most;
    int64_t runs = (width + most - 1) / most;
    return (int)((width + runs - 1) / runs);
}

/* Adds x, the input `at` past the run's first, to each accumulator whose window holds it. */
static void use_input(Kernel *k, const Slide *slide, int64_t at, Expr x, const Expr *weights)
{
    Builder *b = k->b;
    for (int i = 0; i < slide->run; i++) {
        for (int tap = 0; tap < slide->window->size[slide->axis].constant; tap++) {
            Expr total = k_get(b, slide->acc[i]);
            if (run_distance(slide->window, i, tap) == at)
                k_set(b, slide->acc[i],
                      is_conv(k) ? k_madd(b, x, weights[tap], total)
                                 : math_binary(b, k->anchor->attributes.op, total, x));
        }
    }
}

/* Accumulates one line of the input, at `source`, with `taps` of the filter's row from `first` on.
 */
static void slide_piece(Kernel *k, const Slide *whole, Shape source, Shape tap, Dim first,
                        int64_t taps)
{
    Builder *b = k->b;
    Value input = k->anchor->operands[0];
    Window window = *whole->window;
    Slide piece = *whole, *slide = &piece;
    window.size[piece.axis] = dim(taps);
    piece.window = &window;
    Dim column = slide->lanes.index; /* The output channel. */
    Dim group = is_conv(k) ? dim_div(column, gemm_shape_of(k->anchor).columns) : column;
    Dim channel = dim_madd(group, group_inputs(k), dim(slide->channel));
    Expr x, *weights = ARENA_ARRAY(k_arena(b), Expr, taps);
    for (int t = 0; is_conv(k) && t < taps; t++)
        k_let(b, &weights[t], "w",
              read_centered(
                  k, slide, 1,
                  shape_join(tap, SHAPE(dim_offset(first, t), dim(slide->channel), column))));

    Dim start = window_source(slide->window, slide->axis, slide->first, first);
    Dim extent = input->shape.dims[slide->axis + 1];
    for (int64_t at = 0; at >= 0; at = run_next_distance(slide->window, slide->run, at)) {
        Dim position = dim_offset(start, at);
        K_IF(b, slide->is_interior ? k_integer(b, TYPE_BOOL, 1) : is_inside(b, position, extent)) {
            k_let(b, &x, "x",
                  read_centered(k, slide, 0, shape_join(source, SHAPE(position, channel))));
            use_input(k, slide, at, x, weights);
        }
    }
}

static void slide_lines(Kernel *k, const Slide *slide, Shape source, Shape tap)
{
    int axis = tap.rank;
    if (axis == slide->axis) {
        int64_t taps = slide->window->size[axis].constant, each = piece_taps(slide->window);
        for (Slide own = *slide; own.channel < group_inputs(k).constant; own.channel++) {
            K_FOR(k->b, piece, dim(taps / each))
                slide_piece(k, &own, source, tap, dim_scale(piece, each), each);
            if (taps % each)
                slide_piece(k, &own, source, tap, dim(taps - taps % each), taps % each);
        }
        return;
    }
    K_FOR(k->b, t, slide->window->size[axis]) {
        Dim at = window_source(slide->window, axis, source.dims[axis + 1], t);
        K_IF(k->b, is_inside(k->b, at, k->anchor->operands[0]->shape.dims[axis + 1]))
            slide_lines(k, slide, shape_with(source, axis + 1, at), shape_insert(tap, axis, t));
    }
}

static void compute_run(Kernel *k, Slide *slide)
{
    Builder *b = k->b;
    Dim channels = shape_last(k->anchor->shape), width = slide->window->output[slide->axis];
    int max_lanes = lanes_for(channels, kernel_lanes(k));
    K_FOR_LANES(b, lanes, channels, max_lanes) {
        slide->lanes = lanes;
        for (int i = 0; i < slide->run; i++)
            k_declare(b, &slide->acc[i], "total", k_splat(b, initial_acc(k, slide), lanes.count));
        slide_lines(k, slide, slide->line, SCALAR_SHAPE);
        for (int i = 0; i < slide->run; i++) {
            Dim output = dim_offset(slide->first, i);
            K_IF(b, slide->is_interior ? k_integer(b, TYPE_BOOL, 1) : k_dim_less(b, output, width))
                kernel_write(k, shape_join(slide->line, SHAPE(output, lanes.index)), lanes,
                             final_acc(k, slide, i));
        }
    }
}

void schedule_sliding(Kernel *k)
{
    const Window *window = k->anchor->attributes.window;
    Slide slide = {.window = window,
                   .axis = window->rank - 1,
                   .run = choose_run(k, window),
                   .acc_type = choose_acc_type(k, window)};
    int axis = slide.axis;
    Dim terms = dim_mul(dim_mul(shape_count(k->anchor->shape), group_inputs(k)),
                        shape_count(window_size(window)));
    const char *kind = !is_conv(k)                  ? "pool"
                       : dim_is(group_inputs(k), 1) ? "depthwise"
                                                    : "narrow groups";
    k->description =
        arena_format(k_arena(k->b), "%s%s 1x%d", type_is_float(k->anchor->type) ? "" : "integer ",
                     kind, slide.run);
    k->multiply_adds = is_conv(k) ? terms : dim(0);
    k->cycles = dim_div(dim_scale(terms, 2), dim(kernel_lanes(k)));

    /*
     * Loop partitioning: `bounds` splits a line's runs into left border, interior and right border.
     * Interior runs need no bounds checks. `whole` counts the runs before the first that is partial
     * or reads the right padding.
     */
    Dim advance = dim(slide.run * window->stride[axis]);
    Dim runs = dim_ceil_div(window->output[axis], dim(slide.run));
    Dim room = dim_sub(dim_add(k->anchor->operands[0]->shape.dims[axis + 1], window->before[axis]),
                       window_input_extent(window, axis, dim(slide.run)));
    Dim whole = dim_min(dim_offset(dim_div(room, advance), 1),
                        dim_div(window->output[axis], dim(slide.run)));
    Dim bounds[4] = {
        dim(0), dim_clamp(dim_ceil_div(window->before[axis], advance), dim(0), runs), [3] = runs};
    bounds[2] = dim_max(whole, bounds[1]);

    K_FOR_TASKS(k, line, shape_part(k->anchor->shape, 0, axis + 1)) {
        slide.line = line;
        for (int part = 0; part < 3; part++) {
            K_FOR_RANGE(k->b, run, bounds[part], bounds[part + 1]) {
                slide.first = dim_scale(run, slide.run);
                slide.is_interior = part == 1;
                compute_run(k, &slide);
            }
        }
    }
}
