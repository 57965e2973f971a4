/*
 * Depthwise convolution and pooling on a GPU. A thread computes a run of neighbouring outputs for
 * one vector of channels, so each input that their windows share is loaded once.
 */
#include "codegen/lower/access/window.h"
#include "codegen/lower/generic/reduction.h"
#include "codegen/lower/gpu/gpu.h"

enum { MAX_RUN = 4 };

typedef struct Run {
    const Window *window;
    int length;  /* Outputs along the window's last axis. */
    Shape first; /* The first output's position. */
    Lanes lanes;
    const Variable *acc[MAX_RUN];
} Run;

static void declare_identity(Kernel *k, const Variable **variable, const char *hint, Lanes lanes)
{
    Type type = k->anchor->type;
    Expr identity = math_constant(k->b, type, scalar_identity(window_operator(k->anchor), type));
    k_declare(k->b, variable, hint, k_splat(k->b, identity, lanes.count));
}

/* Which tap of output `number` reads the input `reach` past the run's first, or -1. */
static int64_t tap_at(const Window *window, int number, int64_t reach)
{
    int axis = window->rank - 1;
    int64_t distance = reach - number * window->stride[axis];
    int64_t tap = distance / window->dilation[axis];
    return distance >= 0 && distance % window->dilation[axis] == 0 &&
                   tap < window->size[axis].constant
               ? tap
               : -1;
}

/* Accumulates one line of the input, at `source`, with one row of the filter, at `tap`. */
static void add_line(Kernel *k, const Run *run, Shape source, Shape tap)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0];
    int axis = run->window->rank - 1;
    bool is_conv = k->anchor->primitive == T_CONV;
    Expr weights[MAX_UNROLLED_TAPS] = {0};
    for (int64_t t = 0; is_conv && t < run->window->size[axis].constant; t++)
        k_let(b, &weights[t], "weight",
              kernel_read_centered(k, 1, shape_join(tap, SHAPE(dim(t), dim(0), run->lanes.index)),
                                   run->lanes));

    Dim start = window_source(run->window, axis, run->first.dims[axis + 1], dim(0));
    for (int64_t reach = 0; reach >= 0;
         reach = run_next_distance(run->window, run->length, reach)) {
        Dim at = dim_offset(start, reach);
        const Variable *element;
        declare_identity(k, &element, "element", run->lanes);
        K_IF(b, is_inside(b, at, x->shape.dims[axis + 1]))
            k_set(b, element,
                  kernel_read_centered(k, 0, shape_with(source, axis + 1, at), run->lanes));
        for (int i = 0; i < run->length; i++) {
            int64_t t = tap_at(run->window, i, reach);
            Expr total = k_get(b, run->acc[i]), value = k_get(b, element);
            if (t >= 0)
                k_set(b, run->acc[i],
                      is_conv ? add_product(b, total, value, weights[t])
                              : math_binary(b, window_operator(k->anchor), total, value));
        }
    }
}

static void add_lines(Kernel *k, const Run *run, Shape source, Shape tap)
{
    int axis = tap.rank;
    if (axis == run->window->rank - 1) {
        add_line(k, run, source, tap);
        return;
    }
    K_FOR(k->b, t, run->window->size[axis]) {
        Dim at = window_source(run->window, axis, source.dims[axis + 1], t);
        K_IF(k->b, is_inside(k->b, at, k->anchor->operands[0]->shape.dims[axis + 1]))
            add_lines(k, run, shape_with(source, axis + 1, at), shape_insert(tap, axis, t));
    }
}

void schedule_gpu_window(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape, grid = shape;
    int last = shape.rank - 1, along = last - 1, width = kernel_lanes_along(k, shape.dims[last]);
    Run run = {k->anchor->attributes.window, lanes_for(shape.dims[along], MAX_RUN)};
    bool is_conv = k->anchor->primitive == T_CONV;
    k->description =
        arena_format(k_arena(b), "%s %dx%d", is_conv ? "depthwise" : "pool", run.length, width);
    k->multiply_adds = is_conv ? conv_multiply_adds(k->anchor) : dim(0);
    if (!is_conv)
        k->cycles = dim_mul(shape_count(shape), shape_count(window_size(run.window)));
    Dim multiplier = dim(1);
    if (is_conv)
        multiplier = dim_div(shape.dims[last], dim(k->anchor->attributes.number));
    grid.dims[along] = dim_ceil_div(shape.dims[along], dim(run.length));
    grid.dims[last] = dim_div(shape.dims[last], dim(width));

    K_FOR_TASKS(k, task, grid) {
        run.lanes = lanes_at(b, dim_scale(task.dims[last], width), width, dim(width));
        run.first = shape_with(task, along, dim_scale(task.dims[along], run.length));
        run.first.dims[last] = run.lanes.index;
        for (int i = 0; i < run.length; i++)
            declare_identity(k, &run.acc[i], "total", run.lanes);
        add_lines(k, &run, shape_with(run.first, last, dim_div(run.lanes.index, multiplier)),
                  SCALAR_SHAPE);
        for (int i = 0; i < run.length; i++) {
            Dim at = dim_offset(run.first.dims[along], i);
            K_IF(b, k_dim_less(b, at, shape.dims[along]))
                kernel_write(k, shape_with(run.first, along, at), run.lanes, k_get(b, run.acc[i]));
        }
    }
}
