/*
 * 3x3 convolution by Winograd's F(2,3) and F(4,3). A square of side * side outputs is
 *
 *     A' (sum over channels of (G w G') * (B' x B)) A
 *
 * where x is the square of (side + 2)^2 inputs, and * multiplies point by point. So there is one
 * matrix product for each point, with a row for each square. A task does those of one panel.
 *
 * At stride 2, a line is a filter of two taps on its even inputs, which takes F(2,2) or F(4,2),
 * plus one tap on its odd inputs. Those are the last `side` of its 2 * side + 1 points.
 *
 * Integers take F(2,3), all of whose points fit an i16, and come out exact.
 */
#include "codegen/schedule/winograd.h"
#include "codegen/schedule/math_float.h"
#include "codegen/schedule/schedule.h"
#include "codegen/schedule/window.h"
#include "ir/evaluate.h"
#include "ir/tensor.h"
#include "support/integers.h"

static Winograd plan(const Kernel *k, int side)
{
    Shape shape = k->anchor->shape;
    Winograd w = {(int)k->anchor->attributes.window->stride[0], side,
                  .channels = k->anchor->operands[1]->shape.dims[2], .columns = shape.dims[3]};
    w.span = (side - 1) * w.stride + 3;
    w.points = w.span * w.span;
    w.filter_span = side + 2;
    w.filter_points = w.filter_span * w.filter_span;
    w.squares = SHAPE(shape.dims[0], dim_ceil_div(shape.dims[1], dim(side)),
                      dim_ceil_div(shape.dims[2], dim(side)));
    Dim squares = shape_count(w.squares);
    w.tile = choose_tile(k, squares, w.channels, w.columns, MAX_TILE_ROWS);
    w.steps = terms_steps(w.tile.terms, w.channels);

    /* Large weights come from memory once a block; otherwise small blocks stay in nearer caches. */
    int64_t weight_bytes = w.filter_points * w.channels.constant * w.columns.constant * 4;
    bool is_heavy = weight_bytes > k->target->l2_bytes / 2 || transforms_in_tasks(k);
    int most = is_heavy ? 56 : 16;
    w.blocks = choose_blocks(k, dim_ceil_div(squares, dim(w.tile.rows)), dim(most / w.tile.rows),
                             dim_ceil_div(w.columns, dim(w.tile.columns)), is_heavy);

    /* A cycle is the time of one vector's multiply-add, of which narrower ones take less. */
    const int64_t instructions_a_point = 8, memory_bytes_a_cycle = k->target->lanes > 8 ? 6 : 3;
    int64_t vectors = (w.channels.constant + w.columns.constant) / w.tile.lanes + 1;
    w.cycles = w.points * (w.tile.cycles + dim_typical(squares) * vectors * instructions_a_point);
    if (transforms_in_tasks(k)) {
        int64_t filters = w.channels.constant * w.columns.constant;
        bool is_integer = terms_are_integers(w.tile.terms);
        int64_t instructions_a_row = is_integer ? 8 : k->target->has_f16_loads ? 40 : 64;
        w.cycles += dim_typical(w.blocks.count) * filters / w.tile.lanes * w.filter_span *
                    instructions_a_row;
        weight_bytes = 9 * filters * (is_integer ? 1 : 2);
    }
    /* At stride 2 most weights serve few points, which hide less of the wait for them. */
    int64_t waiting = weight_bytes / memory_bytes_a_cycle;
    w.cycles = (w.cycles > waiting ? w.cycles : waiting) + waiting * w.stride / 4;
    return w;
}

/* 0 if direct convolution is faster. */
static int fastest_side(const Kernel *whole, int largest)
{
    /* A dynamic batch is most often 1, for which large weights take the longest to arrive. */
    Node anchor = *whole->anchor;
    anchor.shape.dims[0] = dim(larger(dim_range(anchor.shape.dims[0]).min, 1));
    Kernel least = *whole, *k = &least;
    least.anchor = &anchor;

    const int64_t most_squares = 1 << 16;
    const Dim *filter = k->anchor->operands[1]->shape.dims;
    Dim pixels = shape_count(shape_part(k->anchor->shape, 0, 3));
    if (dim_typical(pixels) > most_squares)
        return largest;
    Tile direct = choose_tile(k, pixels, dim_scale(filter[2], 9), filter[3], MAX_LOOSE_ROWS);
    int64_t small = plan(k, 2).cycles, large = plan(k, largest).cycles;
    if (direct.cycles <= small && direct.cycles <= large)
        return 0;
    return small < large ? 2 : largest;
}

/*
 * The bound on the error in docs/numerics.md rests on each step's error being relative. The
 * transforms scale by up to 2^10 either way, and would mix an infinity into a NaN.
 */
static bool keeps_its_error_bound(const Kernel *k)
{
    double largest = evaluate_largest(k->group->graph, k->anchor->operands[1]);
    return largest >= 0x1p-100 && largest <= 0x1p100;
}

/* Four times each sum must fit an i32. Where bytes multiply four at a time, they are faster. */
static bool suits_integers(const Kernel *k)
{
    Value filter = k->anchor->operands[1];
    int64_t channels = filter->shape.dims[2].constant;
    Scalar zero;
    return choose_terms(k).count == 2 && has_packable_weights(k->anchor) &&
           t_as_scalar(k->anchor->operands[3], &zero) && channels % WORD_BYTES == 0 &&
           channels <= INT32_MAX / (4 * 9 * UINT8_MAX * UINT8_MAX);
}

int winograd_side(const Kernel *k)
{
    const int64_t least_channels = 8;
    const Window *window = k->anchor->attributes.window;
    Value filter = k->anchor->operands[1];
    if (k->target->skips_winograd || k->target->favours_size || window->rank != 2 ||
        window->stride[0] > 2 || !filter->is_known || k->anchor->attributes.number != 1 ||
        filter->shape.dims[2].constant < least_channels)
        return 0;
    for (int i = 0; i < 2; i++)
        if (!dim_is(window->size[i], 3) || window->stride[i] != window->stride[0] ||
            window->dilation[i] != 1)
            return 0;
    if (is_integer_product(k->anchor))
        return window->stride[0] == 1 && suits_integers(k) ? fastest_side(k, 2) : 0;
    int side = k->target->is_exact ? 0 : fastest_side(k, 4);
    return side && keeps_its_error_bound(k) ? side : 0;
}

/* The input positions along one side of a square. Those in the padding read a neighbour instead. */
typedef struct Side {
    Dim at[MAX_SPAN];
    Expr is_inside[MAX_SPAN];
} Side;

static void find_side(Kernel *k, const Winograd *w, int axis, Dim square, Side *side)
{
    Dim extent = k->anchor->operands[0]->shape.dims[axis + 1];
    for (int i = 0; i < w->span; i++) {
        Dim at =
            window_source(k->anchor->attributes.window, axis, dim_scale(square, w->side), dim(i));
        k_let_dim(k->b, &side->at[i], "at", dim_clamp(at, dim(0), dim_offset(extent, -1)));
        side->is_inside[i] = is_inside(k->b, at, extent);
    }
}

static void transform_input(Kernel *k, const Winograd *w, Shape square, Dim to)
{
    Builder *b = k->b;
    Side down, across;
    find_side(k, w, 0, square.dims[1], &down);
    find_side(k, w, 1, square.dims[2], &across);
    Expr zero = staged_zero(k, w->tile.terms);
    int width = lanes_for(w->channels, kernel_lanes(k));
    K_FOR_LANES(b, lanes, w->channels, width) {
        Expr x[MAX_SPAN * MAX_SPAN] = {0};
        for (int j = 0; j < w->span; j++) {
            for (int i = 0; i < w->span; i++) {
                Shape position = SHAPE(square.dims[0], down.at[i], across.at[j], lanes.index);
                Expr loaded = read_to_stage(k, w->tile.terms, position, lanes);
                Expr is_real = k_binary(b, K_AND, down.is_inside[i], across.is_inside[j]);
                k_let(b, &x[i * MAX_SPAN + j], "x", k_select(b, is_real, loaded, zero));
            }
            transform_input_line(b, w, &x[j], MAX_SPAN);
        }
        for (ptrdiff_t i = 0; i < w->span; i++) {
            transform_input_line(b, w, &x[i * MAX_SPAN], 1);
            for (int j = 0; j < w->span; j++)
                lanes_store(
                    b, k->scratch,
                    dim_madd(dim(i * w->span + j), w->input_pitch, dim_add(to, lanes.index)), lanes,
                    x[i * MAX_SPAN + j]);
        }
    }
}

static void write_output(Kernel *k, Shape position, Lanes lanes, Expr elements)
{
    Builder *b = k->b;
    /* Both G were doubled. */
    if (is_integer_product(k->anchor))
        elements = with_integer(b, K_SHIFT_RIGHT, elements, 2);
    Expr is_above = k_dim_less(b, position.dims[1], k->anchor->shape.dims[1]);
    K_IF(b, k_binary(b, K_AND, is_above, k_dim_less(b, position.dims[2], k->anchor->shape.dims[2])))
        kernel_write(k, position, lanes, elements);
}

static void transform_output(Kernel *k, const Winograd *w, Shape square, Dim from, Dim column)
{
    Builder *b = k->b;
    Dim count = dim_min(dim_sub(w->columns, column), dim(w->tile.columns));
    K_FOR_LANES(b, lanes, count, w->tile.lanes) {
        Expr x[MAX_SPAN * MAX_SPAN] = {0};
        for (int j = 0; j < w->span; j++) {
            for (int i = 0; i < w->span; i++) {
                Dim index = dim_madd(dim(i * w->span + j), w->product_pitch,
                                     dim_add(from, lanes_first(lanes)));
                k_let(b, &x[i * MAX_SPAN + j], "product", scratch_load(k, index, lanes.count));
            }
            transform_output_line(b, w, &x[j], MAX_SPAN);
        }
        for (ptrdiff_t i = 0; i < w->side; i++) {
            transform_output_line(b, w, &x[i * MAX_SPAN], 1);
            for (int j = 0; j < w->side; j++)
                write_output(k,
                             SHAPE(square.dims[0], dim_madd(square.dims[1], dim(w->side), dim(i)),
                                   dim_madd(square.dims[2], dim(w->side), dim(j)),
                                   dim_add(column, lanes.index)),
                             lanes, x[i * MAX_SPAN + j]);
        }
    }
}

static void multiply_tile(Kernel *k, const Winograd *w, const Panel *panel, Dim point, Dim row)
{
    Tile tile = w->tile;
    LeftRows left = {0};
    for (int i = 0; i < tile.rows; i++)
        left.start[i] =
            dim_madd(dim_offset(row, i), w->channels, dim_madd(point, w->input_pitch, w->inputs));
    Sums sums;
    sums_begin(k->b, &sums, tile, NULL);
    sums_multiply(k, &sums, &left, panel, w->steps);
    sums_spill(k, &sums,
               dim_madd(row, dim(tile.columns), dim_madd(point, w->product_pitch, w->products)),
               dim(tile.columns));
}

/* How many points of a line, from this one on, are multiplied by this one of the filter. */
static Dim sharers(const Winograd *w, Dim point)
{
    Dim is_last = dim_div(point, dim(w->filter_span - 1));
    return dim_offset(dim_scale(is_last, w->span - w->filter_span), 1);
}

static void multiply_points(Kernel *k, const Winograd *w, Dim panel_number, Dim tiles)
{
    Builder *b = k->b;
    K_FOR(b, point, dim(w->filter_points)) {
        Panel panel = find_point_panel(k, w, panel_number, point);
        Dim down = dim_div(point, dim(w->filter_span)),
            across = dim_mod(point, dim(w->filter_span));
        K_FOR(b, i, sharers(w, down)) {
            K_FOR(b, j, sharers(w, across)) {
                K_FOR(b, t, tiles) {
                    panel.ahead = prefetch_filter(k, w, &panel, panel_number, point, t);
                    multiply_tile(k, w, &panel,
                                  dim_madd(dim_add(down, i), dim(w->span), dim_add(across, j)),
                                  dim_scale(t, w->tile.rows));
                }
            }
        }
    }
}

/* An odd number of cache lines, so that the points of one square do not share a cache set. */
static Dim pitch_for(const Winograd *w, Dim row)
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

void schedule_winograd(Kernel *k, int side)
{
    Builder *b = k->b;
    Winograd w = plan(k, side);
    Terms terms = w.tile.terms;
    open_staging(k, terms);
    w.input_pitch = dim_scale(pitch_for(&w, w.steps), terms.count);
    w.product_pitch = pitch_for(&w, dim(w.tile.columns));
    w.inputs = scratch_reserve_elements(k, terms, dim_scale(w.input_pitch, w.points));
    w.products = kernel_reserve(k, dim_scale(w.product_pitch, w.points));
    plan_filter(k, &w);
    k->description = arena_format(k_arena(b), "%swinograd F(%d,%d) %dx%d",
                                  terms_are_integers(terms) ? "integer " : "", side,
                                  w.stride == 1 ? 3 : 2, w.tile.rows, w.tile.columns);
    k->multiply_adds = conv_multiply_adds(k->anchor);
    k->cycles = dim_div(k->multiply_adds, dim((int64_t)2 * w.tile.lanes * terms.count));

    K_FOR_TASKS(k, task, SHAPE(w.blocks.count, dim_ceil_div(w.columns, dim(w.tile.columns)))) {
        Dim first, tiles, panel = task.dims[1];
        block_bounds(b, &w.blocks, task.dims[0], &first, &tiles);
        first = dim_scale(first, w.tile.rows);
        Dim rows = dim_scale(tiles, w.tile.rows);
        Shape square;
        K_IF(b, begins_block(k, panel)) {
            K_FOR(b, row, rows) {
                locate_square(b, &w, dim_add(first, row), &square);
                transform_input(k, &w, square, dim_madd(row, w.channels, w.inputs));
            }
        }
        multiply_points(k, &w, panel, tiles);
        K_FOR(b, row, dim_min(rows, dim_sub(shape_count(w.squares), first))) {
            locate_square(b, &w, dim_add(first, row), &square);
            transform_output(k, &w, square, dim_madd(row, dim(w.tile.columns), w.products),
                             dim_scale(panel, w.tile.columns));
        }
    }
}
