/*
 * 3x3 convolution by Winograd's F(m,3), where m = out_size is 2 or 4. A square of m x m outputs is
 *
 *     A^T (sum over channels of (G g G^T) * (B^T x B)) A
 *
 * where g is the filter, x is the patch of (m + 2)^2 inputs, and * multiplies point by point. So
 * there is one GEMM per point, with M = squares, K = input channels and N = output channels. A task
 * does all the points for one block of squares and one panel.
 *
 * Stride 2 is polyphase: along each axis, F(m,2) on the even inputs plus the middle tap on the odd
 * ones. The odd inputs are the last m of that axis's 2m + 1 points.
 *
 * With a dilation, the outputs of a square and the inputs of its patch lie that far apart. A 3-D
 * filter is a few 3x3 *slices*, whose channels are all summed over in K. So is a 1-D filter, with
 * slices of 3 taps, of which the last may overlap the one before. Its squares are one output high.
 *
 * Integers use F(2,3), whose transformed values fit an i16, and are exact. Floats round, so a
 * square whose inputs differ too much in magnitude is convolved directly (winograd_guard.c).
 */
#include "codegen/lower/products/winograd.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/products/products.h"
#include "codegen/math/float.h"
#include "ir/tensor/tensor.h"

/* The window's axis for down or across. A 1-D window's down is -1. */
static int window_axis(const Kernel *k, int axis)
{
    return k->anchor->attributes.window->rank - 2 + axis;
}

Dim square_output(const Kernel *k, const Winograd *w, int axis, Shape square, Dim i)
{
    axis = window_axis(k, axis);
    if (axis < 0)
        return dim(0);
    Dim dilation = dim(k->anchor->attributes.window->dilation[axis]), at = square.dims[axis + 1];
    return dim_madd(dim_madd(dim_div(at, dilation), dim(w->out_size), i), dilation,
                    dim_mod(at, dilation));
}

Dim patch_input(const Kernel *k, const Winograd *w, int axis, Shape square, Dim slice, Dim i)
{
    const Window *window = k->anchor->attributes.window;
    if (window_axis(k, axis) < 0)
        return dim(0);
    if (window->rank == 1)
        i = dim_add(i, dim_min(dim_scale(slice, 3), dim_offset(window->size[0], -3)));
    return window_source(window, window_axis(k, axis), square_output(k, w, axis, square, dim(0)),
                         i);
}

Shape patch_image(const Kernel *k, Shape square, Dim slice)
{
    const Window *window = k->anchor->attributes.window;
    return window->rank < 3
               ? SHAPE(square.dims[0])
               : SHAPE(square.dims[0], window_source(window, 0, square.dims[1], slice));
}

Shape pixel_of(const Winograd *w, Shape image, Dim y, Dim x)
{
    return shape_join(image, w->patch_height > 1 ? SHAPE(y, x) : SHAPE(x));
}

/*
 * The input coordinates of a patch along one axis. Those in the padding take the nearest pixel
 * of the patch.
 */
typedef struct PatchAxis {
    Dim at[MAX_PATCH_SIZE];
    Expr is_inside[MAX_PATCH_SIZE];
} PatchAxis;

static void find_patch_axis(Kernel *k, const Winograd *w, int axis, Shape square, Dim slice,
                            PatchAxis *found)
{
    if (window_axis(k, axis) < 0) {
        *found = (PatchAxis){{dim(0)}, {k_integer(k->b, TYPE_BOOL, 1)}};
        return;
    }
    Dim extent = k->anchor->operands[0]->shape.dims[window_axis(k, axis) + 1];
    Dim dilation = dim(k->anchor->attributes.window->dilation[window_axis(k, axis)]);
    Dim last = dim_offset(extent, -1);
    Dim low = dim_mod(patch_input(k, w, axis, square, slice, dim(0)), dilation);
    Dim high = dim_sub(last, dim_mod(dim_sub(last, low), dilation));
    for (int i = 0; i < w->patch_size; i++) {
        Dim at = patch_input(k, w, axis, square, slice, dim(i));
        k_let_dim(k->b, &found->at[i], "at",
                  dim_clamp(at, dim_min(low, dim_max(last, dim(0))), high));
        found->is_inside[i] = is_inside(k->b, at, extent);
    }
}

/* Stores B^T x B of one slice of a square's patch in the scratch. `to` is that of all slices. */
static void transform_slice(Kernel *k, const Winograd *w, Shape square, Dim slice, Dim to,
                            Guard *guard)
{
    Builder *b = k->b;
    Shape input = k->anchor->operands[0]->shape, image = patch_image(k, square, slice);
    PatchAxis down, across;
    find_patch_axis(k, w, 0, square, slice, &down);
    find_patch_axis(k, w, 1, square, slice, &across);
    if (image.rank > 1) {
        Expr is_real = is_inside(b, image.dims[1], input.dims[1]);
        for (int i = 0; i < w->patch_size; i++)
            down.is_inside[i] = k_binary(b, K_AND, down.is_inside[i], is_real);
        k_let_dim(b, &image.dims[1], "at",
                  dim_clamp(image.dims[1], dim(0), dim_offset(input.dims[1], -1)));
    }
    Expr zero = staged_zero_point(k, w->tile.form);
    Dim channels = shape_last(input);
    K_FOR_LANES(b, lanes, channels, lanes_for(channels, kernel_lanes(k))) {
        Expr x[MAX_PATCH_SIZE * MAX_PATCH_SIZE] = {0};
        for (int j = 0; j < w->patch_size; j++) {
            for (int i = 0; i < w->patch_height; i++) {
                Shape position =
                    shape_join(pixel_of(w, image, down.at[i], across.at[j]), SHAPE(lanes.index));
                Expr loaded;
                k_let(b, &loaded, "pixel", read_to_stage(k, w->tile.form, position, lanes));
                if (guard)
                    guard_see(b, w, guard, i, j, loaded);
                Expr is_real = k_binary(b, K_AND, down.is_inside[i], across.is_inside[j]);
                k_let(b, &x[i * MAX_PATCH_SIZE + j], "x", k_select(b, is_real, loaded, zero));
            }
            if (w->patch_height > 1)
                transform_input_1d(b, w, &x[j], MAX_PATCH_SIZE);
        }
        Dim channel = dim_madd(slice, channels, lanes.index);
        if (guard)
            guard_end_vector(k, w, guard, slice, lanes);
        for (ptrdiff_t i = 0; i < w->patch_height; i++) {
            transform_input_1d(b, w, &x[i * MAX_PATCH_SIZE], 1);
            for (int j = 0; j < w->patch_size; j++)
                lanes_store(
                    b, k->scratch,
                    dim_madd(dim(i * w->patch_size + j), w->input_pitch, dim_add(to, channel)),
                    lanes, x[i * MAX_PATCH_SIZE + j]);
        }
    }
}

/* Stores B^T x B of a square's patch in the scratch, at `to`. `guard` is NULL for integers. */
static void transform_input(Kernel *k, const Winograd *w, Shape square, Dim to, Guard *guard)
{
    if (guard)
        guard_begin(k->b, w, guard,
                    lanes_for(shape_last(k->anchor->operands[0]->shape), kernel_lanes(k)));
    K_FOR(k->b, slice, w->slices)
        transform_slice(k, w, square, slice, to, guard);
}

/* Whether each output of the square has a window that holds a pixel, not padding alone. */
static Expr meets_the_image(Kernel *k, const Winograd *w, Shape square)
{
    Builder *b = k->b;
    const Window *window = k->anchor->attributes.window;
    Expr meets = k_integer(b, TYPE_BOOL, 1);
    for (int axis = 0; axis < window->rank; axis++) {
        Dim extent = k->anchor->operands[0]->shape.dims[axis + 1];
        Dim dilation = dim(window->dilation[axis]), first = square.dims[axis + 1], last = first;
        if (axis >= window_axis(k, 0)) {
            first = square_output(k, w, axis - window_axis(k, 0), square, dim(0));
            Dim others = dim_div(dim_sub(dim_offset(window->output[axis], -1), first), dilation);
            last = dim_madd(dim_min(others, dim(w->out_size - 1)), dilation, first);
        }
        Dim last_tap = dim_offset(window->size[axis], -1);
        Expr tests[] = {k_dim_less(b, dim_offset(dilation, -1), extent),
                        k_dim_less(b, dim(-1), window_source(window, axis, first, last_tap)),
                        k_dim_less(b, window_source(window, axis, last, dim(0)), extent)};
        for (int i = 0; i < COUNT_OF(tests); i++)
            meets = k_binary(b, K_AND, meets, tests[i]);
    }
    return meets;
}

/*
 * Stores the transformed patch of the block's square number `row` in the scratch, or the raw patch
 * if that square must be convolved directly.
 */
static void stage_square(Kernel *k, const Winograd *w, Shape square, Dim row)
{
    Builder *b = k->b;
    Dim to = dim_madd(row, w->channels, w->inputs);
    if (w->tile.form->is_integer) {
        /* An empty image has no pixel to read in place of padding. Its points are all zero. */
        K_IF(b, k_dim_less(b, dim(0), shape_count(k->anchor->operands[0]->shape)))
            transform_input(k, w, square, to, NULL);
        K_ELSE(b)
            K_FOR(b, point, dim(w->points))
                scratch_fill(k, dim_madd(point, w->input_pitch, to), w->channels,
                             staged_zero_point(k, w->tile.form));
        return;
    }
    const Variable *is_direct;
    k_declare(b, &is_direct, "is_direct", k_integer(b, TYPE_BOOL, 1));
    K_IF(b, meets_the_image(k, w, square)) {
        Guard guard;
        transform_input(k, w, square, to, &guard);
        k_set(b, is_direct, guard_needs_direct(k, w, &guard));
    }
    Expr flag =
        k_select(b, k_get(b, is_direct), k_number(b, TYPE_F32, 1), k_number(b, TYPE_F32, 0));
    scratch_store_words(k, dim_add(w->is_direct, row), flag);
    K_IF(b, k_get(b, is_direct))
        stage_patch(k, w, square, to);
}

static void write_output(Kernel *k, Shape position, Lanes lanes, Expr elements)
{
    Builder *b = k->b;
    /* The integer filter transform uses 2G on both sides, so divide by 4. */
    if (is_integer_product(k->anchor))
        elements = with_integer(b, K_SHIFT_RIGHT, elements, 2);
    /* Squares at the bottom and the right may overhang the output. */
    Expr is_output = k_integer(b, TYPE_BOOL, 1);
    for (int axis = position.rank > 3 ? position.rank - 3 : 1; axis < position.rank - 1; axis++)
        is_output = k_binary(b, K_AND, is_output,
                             k_dim_less(b, position.dims[axis], k->anchor->shape.dims[axis]));
    K_IF(b, is_output)
        kernel_write(k, position, lanes, elements);
}

static Shape output_position(const Kernel *k, const Winograd *w, Shape square, Dim i, Dim j,
                             Dim column)
{
    Shape image = shape_part(square, 0, square.rank > 2 ? square.rank - 2 : 1);
    return shape_join(
        pixel_of(w, image, square_output(k, w, 0, square, i), square_output(k, w, 1, square, j)),
        SHAPE(column));
}

static Dim columns_from(const Winograd *w, Dim column)
{
    return dim_min(dim_sub(w->columns, column), dim(w->tile.columns));
}

static void transform_output(Kernel *k, const Winograd *w, Shape square, Dim from, Dim column)
{
    Builder *b = k->b;
    K_FOR_LANES(b, lanes, columns_from(w, column), w->tile.lanes) {
        Expr x[MAX_PATCH_SIZE * MAX_PATCH_SIZE] = {0};
        for (int j = 0; j < w->patch_size; j++) {
            for (int i = 0; i < w->patch_height; i++) {
                Dim index = dim_madd(dim(i * w->patch_size + j), w->product_pitch,
                                     dim_add(from, lanes_first(lanes)));
                k_let(b, &x[i * MAX_PATCH_SIZE + j], "product",
                      scratch_load_words(k, index, lanes.count));
            }
            if (w->patch_height > 1)
                transform_output_1d(b, w, &x[j], MAX_PATCH_SIZE);
        }
        for (ptrdiff_t i = 0; i < w->out_height; i++) {
            transform_output_1d(b, w, &x[i * MAX_PATCH_SIZE], 1);
            for (int j = 0; j < w->out_size; j++)
                write_output(
                    k, output_position(k, w, square, dim(i), dim(j), dim_add(column, lanes.index)),
                    lanes, x[i * MAX_PATCH_SIZE + j]);
        }
    }
}

/* Writes the outputs that convolve_patch left in the scratch. */
static void copy_output(Kernel *k, const Winograd *w, Shape square, Dim from, Dim column)
{
    Builder *b = k->b;
    Dim out_size = dim(w->out_size);
    K_FOR(b, i, dim(w->out_height)) {
        K_FOR(b, j, out_size) {
            Dim start = dim_madd(dim_madd(i, out_size, j), w->product_pitch, from);
            K_FOR_LANES(b, lanes, columns_from(w, column), w->tile.lanes)
                write_output(
                    k, output_position(k, w, square, i, j, dim_add(column, lanes.index)), lanes,
                    scratch_load_words(k, dim_add(start, lanes_first(lanes)), lanes.count));
        }
    }
}

/* Writes one panel's columns of the block's square number `row`. */
static void finish_square(Kernel *k, const Winograd *w, Shape square, Dim row, Dim panel_number)
{
    Builder *b = k->b;
    Dim products = dim_madd(row, dim(w->tile.columns), w->products);
    Dim column = dim_scale(panel_number, w->tile.columns);
    Expr is_transformed =
        w->tile.form->is_integer
            ? k_integer(b, TYPE_BOOL, 1)
            : is_below(b, scratch_load_words(k, dim_add(w->is_direct, row), 1), 1);
    K_IF(b, is_transformed)
        transform_output(k, w, square, products, column);
    K_ELSE(b) {
        convolve_patch(k, w, panel_number, dim_madd(row, w->channels, w->inputs), products);
        copy_output(k, w, square, products, column);
    }
}

static void multiply_tile(Kernel *k, const Winograd *w, const Panel *panel, Dim point, Dim row)
{
    Tile tile = w->tile;
    LhsRows lhs = {0};
    for (int i = 0; i < tile.rows; i++)
        lhs.start[i] =
            dim_madd(dim_offset(row, i), w->channels, dim_madd(point, w->input_pitch, w->inputs));
    Accumulators acc;
    acc_init(k->b, &acc, tile, NULL);
    acc_multiply(k, &acc, &lhs, panel, w->steps);
    acc_to_scratch(k, &acc,
                   dim_madd(row, dim(tile.columns), dim_madd(point, w->product_pitch, w->products)),
                   dim(tile.columns));
}

/*
 * Along one axis, how many input points, from `point` on, are multiplied by the filter's point of
 * that number. It is 1, except that at stride 2 the m odd inputs all use the filter's last point.
 */
static Dim sharers(const Winograd *w, Dim point)
{
    Dim is_last = dim_div(point, dim(w->filter_size - 1));
    return dim_offset(dim_scale(is_last, w->patch_size - w->filter_size), 1);
}

static void multiply_points(Kernel *k, const Winograd *w, Dim panel_number, Dim tiles)
{
    Builder *b = k->b;
    K_FOR(b, point, dim(w->filter_points)) {
        Panel panel = find_point_panel(k, w, panel_number, point);
        Dim down = dim_div(point, dim(w->filter_size)),
            across = dim_mod(point, dim(w->filter_size));
        K_FOR(b, i, sharers(w, down)) {
            K_FOR(b, j, sharers(w, across)) {
                K_FOR(b, t, tiles) {
                    panel.ahead = prefetch_filter(k, w, &panel, panel_number, point, t);
                    multiply_tile(
                        k, w, &panel,
                        dim_madd(dim_add(down, i), dim(w->patch_size), dim_add(across, j)),
                        dim_scale(t, w->tile.rows));
                }
            }
        }
    }
}

/*
 * The stride between points, in words, given the words per square (`row`). It is an odd number of
 * cache lines, so that the points of one square do not map to the same cache set.
 */
static Dim padded_pitch(const Winograd *w, Dim row)
{
    const int64_t line = 16;
    int64_t count = dim_range(w->blocks.longest).max * w->tile.rows * row.constant;
    return dim(((count + line - 1) / line | 1) * line);
}

static void locate_square(Builder *b, const Winograd *w, Dim number, Shape *square)
{
    Dim last = dim_offset(shape_count(w->squares), -1);
    *square = shape_delinearize(w->squares, dim_clamp(number, dim(0), last));
    for (int i = 0; i < square->rank; i++) {
        k_let_dim(b, &square->dims[i], "square", square->dims[i]);
        square->dims[i] = k_as_index(b, k_dim(b, square->dims[i]), w->squares.dims[i]);
    }
}

void schedule_winograd(Kernel *k, int out_size)
{
    Builder *b = k->b;
    Winograd w = plan_winograd(k, out_size);
    const GemmForm *form = w.tile.form;
    gemm_open(k, form);
    w.input_pitch = dim_scale(padded_pitch(&w, w.steps), form->kr);
    w.product_pitch = padded_pitch(&w, dim(w.tile.columns));
    w.inputs = scratch_reserve_elements(k, form->lhs, dim_scale(w.input_pitch, w.points));
    w.products = scratch_reserve_words(k, dim_scale(w.product_pitch, w.points));
    if (!form->is_integer)
        w.is_direct = scratch_reserve_words(k, dim(dim_range(w.blocks.longest).max * w.tile.rows));
    plan_filter(k, &w);
    k->description =
        arena_format(k_arena(b), "%swinograd F(%d,%d) %dx%d", form->is_integer ? "integer " : "",
                     out_size, w.stride == 1 ? 3 : 2, w.tile.rows, w.tile.columns);
    k->multiply_adds = conv_multiply_adds(k->anchor);
    k->cycles = dim_div(k->multiply_adds, dim((int64_t)2 * w.tile.lanes * form->kr));

    K_FOR_TASKS(k, task, SHAPE(w.blocks.count, dim_ceil_div(w.columns, dim(w.tile.columns)))) {
        Dim first, tiles, panel = task.dims[1];
        block_bounds(b, &w.blocks, task.dims[0], &first, &tiles);
        first = dim_scale(first, w.tile.rows);
        Dim rows = dim_scale(tiles, w.tile.rows);
        Shape square;
        K_IF(b, scratch_is_stale(k, panel)) {
            K_FOR(b, row, rows) {
                locate_square(b, &w, dim_add(first, row), &square);
                stage_square(k, &w, square, row);
            }
        }
        multiply_points(k, &w, panel, tiles);
        K_FOR(b, row, dim_min(rows, dim_sub(shape_count(w.squares), first))) {
            locate_square(b, &w, dim_add(first, row), &square);
            finish_square(k, &w, square, row, panel);
        }
    }
}
