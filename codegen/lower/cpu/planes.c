/*
 * Convolution and pooling on planes (plan/planes.h). A task is a block of one group's output: a few
 * lines, and a stretch of each. It first stages the inputs that those read, padded. A stride along
 * the lines is taken apart into its *phases* there, so that each tap of a vector is one plain load.
 * The register tile is a few output channels by a few vectors, and each weight is broadcast.
 *
 * Sums ascend over the taps and then the channels, as in a GEMM, and so have the same bits.
 */
#include "codegen/lower/access/packing.h"
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/access/weights.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/generic/reduction.h"
#include "support/integers.h"

enum { MAX_CHANNELS = 6, MAX_VECTORS = 4, MOST_COLUMNS = 1024 };

typedef struct Planes {
    const Window *window;
    int last; /* The window's last axis */
    int width;
    Dim groups;
    int64_t inputs, outputs; /* The channels of one group */
    int channels, vectors;   /* Of the tile */
    Shape block;             /* The most outputs of a task along each axis */
    /* In the scratch, from `staged` on: [inputs][positions along each axis...][phases][columns] */
    Dim staged, plane_pitch, phase_pitch;
    Shape pitches;
    Value packed; /* The filter in panels, if a GEMM reads it too; otherwise NULL */
    Packing packing;

    Dim image, group;
    Shape first, count; /* The task's outputs */
} Planes;

/* Where a tile's vectors lie in the block: one after another along a line, or below each other. */
typedef struct PlaneTile {
    Dim channel;
    int vectors;
    Shape at[MAX_VECTORS];
    const Variable *acc[MAX_CHANNELS][MAX_VECTORS];
} PlaneTile;

static bool is_conv(const Kernel *k)
{
    return k->anchor->primitive == T_CONV;
}

static Expr identity(Kernel *k)
{
    return math_constant(k->b, TYPE_F32, scalar_identity(window_operator(k->anchor), TYPE_F32));
}

/* The columns of one phase that so many outputs read, in whole vectors. */
static Dim phase_columns(const Planes *p, Dim outputs)
{
    Dim extent = window_input_extent(p->window, p->last, dim_round_up(outputs, p->width));
    return dim_round_up(dim_ceil_div(extent, dim(p->window->stride[p->last])), p->width);
}

static void choose_tile(const Kernel *k, Planes *p)
{
    int room = k->target->registers - 2;
    p->channels = (int)smaller(p->outputs, MAX_CHANNELS);
    while (p->outputs % p->channels && p->channels > MAX_CHANNELS - 2)
        p->channels--;
    p->vectors = MAX_VECTORS;
    while ((p->channels + 1) * p->vectors > room)
        p->vectors /= 2;
}

/* A block's inputs stay in the L1 cache where they can, and else in a part of the L2. */
static void choose_block(Kernel *k, Planes *p)
{
    const int64_t least_lines = 8; /* So that few are staged twice */
    const Window *window = p->window;
    int64_t step = (int64_t)p->width * p->vectors, budget = k->target->l1_bytes / 2 / WORD_BYTES;
    int64_t per_column = p->inputs * window->stride[p->last];
    for (int i = 0; i < p->last; i++)
        per_column *= window_input_extent(window, i, dim(1)).constant;
    int64_t halo = window_input_extent(window, p->last, dim(1)).constant;
    int64_t columns = smaller(larger(budget / per_column, 4 * step), MOST_COLUMNS);
    columns = round_up(larger(columns, 2 * halo), step);
    p->block = shape_filled(window->rank, dim(1));
    p->block.dims[p->last] = dim(
        round_up(smaller(larger(dim_range(window->output[p->last]).max, 1), columns), p->width));
    if (p->last) {
        int64_t lines = larger(budget / (per_column * p->block.dims[p->last].constant), 1) *
                        window_input_extent(window, p->last - 1, dim(1)).constant;
        int64_t fitting =
            k->target->l2_bytes / 4 / WORD_BYTES / (per_column * p->block.dims[p->last].constant);
        lines = larger(lines, larger(smaller(fitting, least_lines), 1));
        lines = smaller(lines, larger(dim_range(window->output[p->last - 1]).max, 1));
        p->block.dims[p->last - 1] = dim(lines);
    }

    p->phase_pitch = phase_columns(p, p->block.dims[p->last]);
    p->plane_pitch = dim_scale(p->phase_pitch, window->stride[p->last]);
    p->pitches = p->block;
    for (int i = p->last - 1; i >= 0; i--) {
        p->pitches.dims[i] = p->plane_pitch;
        p->plane_pitch = dim_mul(p->plane_pitch, window_input_extent(window, i, p->block.dims[i]));
    }
    /* An odd number of cache lines spreads the planes over the sets. */
    int64_t line = LINE_BYTES / WORD_BYTES;
    p->plane_pitch = dim((ceil_div(p->plane_pitch.constant, line) | 1) * line);
    p->staged = scratch_reserve_words(k, dim_scale(p->plane_pitch, p->inputs));
}

/* Stages the columns start, start + stride and so on of the line at `source`. */
static void stage_phase(Kernel *k, const Planes *p, Shape source, Dim channel, Dim start, Dim to)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0];
    Dim stride = dim(p->window->stride[p->last]), extent = x->shape.dims[p->last + 1], begin, end;
    Dim columns = phase_columns(p, p->count.dims[p->last]);
    k_let_dim(b, &begin, "begin",
              dim_clamp(dim_ceil_div(dim_scale(start, -1), stride), dim(0), columns));
    k_let_dim(b, &end, "end",
              dim_clamp(dim_ceil_div(dim_sub(extent, start), stride), begin, columns));
    Dim count = dim_max(dim_sub(end, begin), dim(0)), width = dim(p->width);
    K_FOR(b, vector, dim_ceil_div(begin, width))
        scratch_store_words(k, dim_madd(vector, width, to), k_splat(b, identity(k), p->width));
    K_FOR_RANGE(b, vector, dim_div(end, width), dim_div(columns, width))
        scratch_store_words(k, dim_madd(vector, width, to), k_splat(b, identity(k), p->width));
    /* The last vector overlaps the one before it, since a partial one would go lane by lane. */
    Expr is_long = k_dim_less(b, dim(p->width - 1), count);
    for (int lanes_wide = p->width; lanes_wide; lanes_wide = lanes_wide > 1) {
        Dim step = dim(lanes_wide);
        K_IF(b, lanes_wide > 1 ? is_long : k_unary(b, K_NOT, is_long)) {
            K_FOR(b, vector, dim_ceil_div(count, step)) {
                Dim at;
                k_let_dim(b, &at, "at",
                          dim_add(begin, dim_min(dim_mul(vector, step), dim_sub(count, step))));
                Lanes lanes = lanes_at(b, at, lanes_wide, step);
                Shape position =
                    shape_join(source, SHAPE(dim_madd(lanes.index, stride, start), channel));
                lanes_store(b, k->scratch, dim_add(to, lanes.index), lanes,
                            kernel_read(k, x, position, lanes));
            }
        }
    }
}

static void stage_plane(Kernel *k, const Planes *p, Shape source, Dim channel, Dim to)
{
    Builder *b = k->b;
    int axis = source.rank - 1;
    Dim origin = window_source(p->window, axis, p->first.dims[axis], dim(0));
    if (axis == p->last) {
        K_FOR(b, phase, dim(p->window->stride[axis]))
            stage_phase(k, p, source, channel, dim_add(origin, phase),
                        dim_madd(phase, p->phase_pitch, to));
        return;
    }
    K_FOR(b, i, window_input_extent(p->window, axis, p->count.dims[axis])) {
        Dim at = dim_add(origin, i), start = dim_madd(i, p->pitches.dims[axis], to);
        Expr is_real = is_inside(b, at, k->anchor->operands[0]->shape.dims[axis + 1]);
        K_IF(b, is_real)
            stage_plane(k, p, shape_insert(source, source.rank, at), channel, start);
        K_IF(b, k_unary(b, K_NOT, is_real))
            scratch_fill(k, start, p->pitches.dims[axis], identity(k));
    }
}

/* Where a tap of the output at `at` lies in a staged plane. */
static Dim staged_offset(const Planes *p, Shape at, Shape tap)
{
    const Window *window = p->window;
    Dim along = dim_scale(tap.dims[p->last], window->dilation[p->last]);
    Dim stride = dim(window->stride[p->last]);
    Dim offset = dim_madd(dim_mod(along, stride), p->phase_pitch,
                          dim_add(at.dims[p->last], dim_div(along, stride)));
    for (int i = 0; i < p->last; i++) {
        Dim line = dim_add(dim_scale(at.dims[i], window->stride[i]),
                           dim_scale(tap.dims[i], window->dilation[i]));
        offset = dim_madd(line, p->pitches.dims[i], offset);
    }
    return dim_add(p->staged, offset);
}

/* Weights are stored once, so a filter that a GEMM packs is read from its panels. */
static void share_filter(Kernel *k, Planes *p)
{
    const int common_width = LINE_BYTES / WORD_BYTES;
    Graph *g = k->group->graph;
    Value filter = k->anchor->operands[1];
    const Packing *settled = packing_find(k->lowering, g, filter);
    if (!filter->is_known || conv_is_depthwise(k->anchor) ||
        !(settled || packing_is_contested(k->lowering, g, filter)))
        return;
    p->packing = settled ? *settled : (Packing){common_width, common_width, 1, 1};
    Dim depth = dim_scale(shape_count(window_size(p->window)), p->inputs);
    Value matrices = t_reshape(g, filter, SHAPE(depth, p->groups, dim(p->outputs)));
    p->packed = pack_matrices(g, t_move_axis(g, matrices, 1, 0), p->packing);
    packing_settle(k->lowering, g, filter, p->packing);
    weights_inherit(k->lowering, p->packed, filter);
}

/* The weight of the group's output `channel`. Past the last, that one is computed again. */
static Expr read_weight(Kernel *k, const Planes *p, Shape tap, Dim input, Dim channel)
{
    Dim outputs = dim(p->outputs), inputs = dim(p->inputs);
    channel = dim_min(channel, dim_offset(outputs, -1));
    if (!p->packed)
        return kernel_read(k, k->anchor->operands[1],
                           shape_join(tap, SHAPE(input, dim_madd(p->group, outputs, channel))),
                           ONE_LANE);
    Shape taps = window_size(p->window);
    Dim row = dim_madd(shape_linearize(taps, tap), inputs, input);
    Dim column = dim_madd(p->group, packed_columns(p->packing, outputs), channel);
    Dim index = packed_index(p->packing, dim_mul(shape_count(taps), inputs), row, column);
    return kernel_read(k, p->packed, SHAPE(index), ONE_LANE);
}

static void accumulate(Kernel *k, const Planes *p, const PlaneTile *tile, Shape tap, Dim input)
{
    Builder *b = k->b;
    Expr x[MAX_VECTORS], w = NULL;
    for (int j = 0; j < tile->vectors; j++) {
        Dim at = dim_madd(input, p->plane_pitch, staged_offset(p, tile->at[j], tap));
        k_let(b, &x[j], "x", scratch_load_words(k, at, p->width));
    }
    for (int i = 0; i < p->channels; i++) {
        if (is_conv(k)) {
            Expr weight = read_weight(k, p, tap, input, dim_offset(tile->channel, i));
            k_let(b, &w, "w", k_splat(b, weight, p->width));
        }
        for (int j = 0; j < tile->vectors; j++) {
            Expr total = k_get(b, tile->acc[i][j]);
            k_set(b, tile->acc[i][j],
                  w ? k_madd(b, x[j], w, total)
                    : math_binary(b, k->anchor->attributes.op, total, x[j]));
        }
    }
}

static void accumulate_window(Kernel *k, const Planes *p, const PlaneTile *tile)
{
    const int64_t most_unrolled = 48;
    Builder *b = k->b;
    Shape lines = shape_part(window_size(p->window), 0, p->last);
    int64_t taps = p->window->size[p->last].constant;
    int64_t unrolled =
        p->inputs == 1 && taps * p->channels * tile->vectors <= most_unrolled ? taps : 1;
    K_FOR(b, line, shape_count(lines))
        K_FOR(b, column, dim(taps / unrolled))
            for (int i = 0; i < unrolled; i++)
                K_FOR(b, input, dim(p->inputs))
                    accumulate(
                        k, p, tile,
                        shape_join(shape_delinearize(lines, line), SHAPE(dim_offset(column, i))),
                        input);
}

/* Takes the tile's results through the scratch, so that the epilogue is generated once. */
static void write_tile(Kernel *k, const Planes *p, const PlaneTile *tile, Dim spill)
{
    Builder *b = k->b;
    Dim pitch = dim((int64_t)tile->vectors * p->width);
    for (int i = 0; i < p->channels; i++)
        for (int j = 0; j < tile->vectors; j++)
            scratch_store_words(k, dim_offset(spill, i * pitch.constant + (int64_t)j * p->width),
                                k_get(b, tile->acc[i][j]));
    Shape position = SHAPE(p->image);
    for (int axis = 0; axis <= p->last; axis++)
        shape_push(&position, dim_add(p->first.dims[axis], tile->at[0].dims[axis]));
    Dim columns = dim_min(dim_sub(p->count.dims[p->last], tile->at[0].dims[p->last]), pitch);
    K_FOR(b, i, dim_min(dim_sub(dim(p->outputs), tile->channel), dim(p->channels))) {
        Dim channel = dim_madd(p->group, dim(p->outputs), dim_add(tile->channel, i));
        K_FOR_LANES(b, lanes, columns, p->width) {
            Shape own =
                shape_with(position, p->last + 1, dim_add(shape_last(position), lanes.index));
            Dim at = dim_madd(i, pitch, dim_add(spill, lanes_first(lanes)));
            kernel_write(k, shape_insert(own, own.rank, channel), lanes,
                         scratch_load_words(k, at, lanes.count));
        }
    }
}

static void compute_tile(Kernel *k, const Planes *p, Dim channel, Shape at, int vectors, Dim spill)
{
    PlaneTile tile = {channel, vectors};
    for (int j = 0; j < vectors; j++) {
        tile.at[j] = shape_with(at, p->last, dim_offset(at.dims[p->last], (int64_t)j * p->width));
        for (int i = 0; i < p->channels; i++)
            k_declare(k->b, &tile.acc[i][j], "total", k_splat(k->b, identity(k), p->width));
    }
    accumulate_window(k, p, &tile);
    write_tile(k, p, &tile, spill);
}

/* Whole tiles, and then one of the vectors that are left or, if that number is open, single ones.
 */
static void compute_line(Kernel *k, const Planes *p, Dim channel, Shape line, Dim spill)
{
    Builder *b = k->b;
    Dim vectors = dim_ceil_div(p->count.dims[p->last], dim(p->width));
    Dim whole = dim_div(vectors, dim(p->vectors)), rest = dim_mod(vectors, dim(p->vectors));
    Dim step = dim((int64_t)p->vectors * p->width);
    K_FOR(b, tile, whole)
        compute_tile(k, p, channel, shape_with(line, p->last, dim_mul(tile, step)), p->vectors,
                     spill);
    int together = dim_is_constant(rest) ? (int)larger(rest.constant, 1) : 1;
    K_FOR(b, tile, dim_div(rest, dim(together))) {
        Dim column = dim_madd(whole, step, dim_scale(tile, p->width));
        compute_tile(k, p, channel, shape_with(line, p->last, column), together, spill);
    }
}

void schedule_planes(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape;
    Planes p = {
        k->anchor->attributes.window, shape.rank - 3, kernel_lanes(k), shape_last(shape), 1, 1};
    if (is_conv(k)) {
        p.groups = dim(k->anchor->attributes.number);
        p.inputs = k->anchor->operands[1]->shape.dims[p.last + 1].constant;
        p.outputs = shape_last(shape).constant / p.groups.constant;
        share_filter(k, &p);
    }
    choose_tile(k, &p);
    choose_block(k, &p);
    Dim spill = scratch_reserve_words(k, dim((int64_t)p.channels * p.vectors * p.width));
    Dim terms =
        dim_mul(shape_count(shape), dim_scale(shape_count(window_size(p.window)), p.inputs));
    k->description = arena_format(k_arena(b), "%s on planes %dx%d", is_conv(k) ? "conv" : "pool",
                                  p.channels, p.vectors * p.width);
    k->multiply_adds = is_conv(k) ? terms : dim(0);
    k->cycles = dim_div(dim_madd(shape_count(shape), dim(8), terms), dim(p.width));

    Shape grid = SHAPE(shape.dims[0], p.groups);
    for (int i = 0; i <= p.last; i++)
        shape_push(&grid, dim_ceil_div(p.window->output[i], p.block.dims[i]));
    K_FOR_TASKS(k, task, grid) {
        p.image = task.dims[0];
        p.group = task.dims[1];
        p.first = p.count = p.block;
        for (int i = 0; i <= p.last; i++) {
            Dim size = p.block.dims[i], extent = p.window->output[i];
            p.first.dims[i] = dim_mul(task.dims[i + 2], size);
            if (!dim_is(dim_mod(extent, size), 0))
                k_let_dim(b, &p.count.dims[i], "count",
                          dim_clamp(dim_sub(extent, p.first.dims[i]), dim(1), size));
        }
        K_FOR(b, input, dim(p.inputs))
            stage_plane(k, &p, SHAPE(p.image), dim_madd(p.group, dim(p.inputs), input),
                        dim_madd(input, p.plane_pitch, p.staged));
        Shape lines = shape_with(p.count, p.last, dim(1));
        K_FOR(b, tile, dim(ceil_div(p.outputs, p.channels)))
            K_FOR(b, line, shape_count(lines))
                compute_line(
                    k, &p, dim_scale(tile, p.channels),
                    shape_with(shape_filled(lines.rank, dim(0)), larger(p.last - 1, 0), line),
                    spill);
    }
}
