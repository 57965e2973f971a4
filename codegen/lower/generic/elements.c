/* Schedules that compute each element of the result on its own, for any rank and type. */
#include "codegen/lower/access/window.h"
#include "codegen/lower/generic/generic.h"
#include "codegen/lower/generic/reduction.h"

/* The anchor's elements at a position. It may emit statements. */
typedef void (*Element)(Kernel *k, Shape position, Lanes lanes, Expr *elements);

/* About how many instructions make a task worth its bookkeeping. */
enum { TASK_INSTRUCTIONS = 4096 };

static Shape domain(const Kernel *k)
{
    return k->strip ? k->strip->shape : group_domain(k->group);
}

/* The last axis that is longer than 1, or the first. */
static int inner_axis(Shape shape)
{
    int axis = shape.rank - 1;
    while (axis > 0 && dim_is(shape.dims[axis], 1))
        axis--;
    return axis < 0 ? 0 : axis;
}

/* On a GPU, a task is one vector. */
static void map_threads(Kernel *k, Shape outer, Shape inner, int width, Element element)
{
    Dim length = shape_count(inner);
    width = width > 1 ? kernel_lanes_along(k, length) : 1;
    K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_div(length, dim(width)))) {
        Lanes lanes = lanes_at(k->b, dim_scale(task.dims[1], width), width, dim(width));
        Shape position = shape_join(shape_delinearize(outer, task.dims[0]),
                                    shape_delinearize(inner, lanes.index));
        Expr elements = NULL;
        if (element)
            element(k, position, lanes, &elements);
        K_IF(k->b, kernel_leads_team(k))
            kernel_write(k, position, lanes, elements);
    }
}

/* Writes every element. Axes from `split` on are walked as one, `width` elements at a time. */
static void map(Kernel *k, int split, int width, Dim cost, Element element)
{
    Shape shape = domain(k);
    Shape outer = shape_part(shape, 0, split), inner = shape_part(shape, split, shape.rank);
    if (k->target->is_gpu) {
        map_threads(k, outer, inner, width, element);
        return;
    }
    Dim length = shape_count(inner);
    width = lanes_for(length, width);
    cost = dim_offset(cost, k->group->epilogue_cost + 2);
    k->cycles = dim_mul(dim_mul(shape_count(outer), dim_ceil_div(length, dim(width))), cost);
    int64_t typical = dim_typical(cost);
    int64_t chunk =
        width * (typical > 0 && typical < TASK_INSTRUCTIONS ? TASK_INSTRUCTIONS / typical : 1);

    K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_ceil_div(length, dim(chunk)))) {
        Dim first = dim_scale(task.dims[1], chunk);
        Shape row = shape_delinearize(outer, task.dims[0]);
        Dim vectors = dim_min(dim_div(dim_sub(length, first), dim(width)), dim(chunk / width));
        VectorRun rest = vector_run(length, width, true);
        Dim is_last = dim_test_less(dim_offset(length, -chunk), dim_offset(first, 1));
        VectorRun runs[] = {{first, vectors, dim(width)},
                            {rest.first, dim_mul(rest.vectors, is_last), rest.active}};
        for (int i = 0; i < COUNT_OF(runs); i++) {
            K_FOR(k->b, vector, runs[i].vectors) {
                Lanes lanes = lanes_at(k->b, dim_madd(vector, dim(width), runs[i].first), width,
                                       runs[i].active);
                Shape position = shape_join(row, shape_delinearize(inner, lanes.index));
                Expr elements = NULL;
                if (element)
                    element(k, position, lanes, &elements);
                kernel_write(k, position, lanes, elements);
            }
        }
    }
}

static int count_scattered(Kernel *k, int split, int width)
{
    Shape shape = domain(k), position = {0}, inner = shape_part(shape, split, shape.rank);
    for (int i = 0; i < split; i++)
        shape_push(&position, dim_index(k_symbols(k->b), "probe", shape.dims[i]));
    Dim vector = dim_index(k_symbols(k->b), "probe", dim_ceil_div(shape_count(inner), dim(width)));
    Lanes lanes = lanes_at(k->b, dim_scale(vector, width), width, dim(width));
    return kernel_count_scattered(k, shape_join(position, shape_delinearize(inner, lanes.index)),
                                  lanes);
}

/* Collapses short inner axes into one loop, unless that makes more accesses go lane by lane. */
void schedule_elementwise(Kernel *k)
{
    const int64_t long_enough = 256;
    Shape shape = domain(k);
    int width = kernel_lanes(k), split = inner_axis(shape);
    for (; split > 0; split--) {
        Dim length = shape_count(shape_part(shape, split, shape.rank));
        if (dim_typical(length) >= long_enough ||
            count_scattered(k, split - 1, width) >
                count_scattered(k, split, lanes_for(length, width)))
            break;
    }
    k->description = k->group->members.count ? "elementwise" : "copy";
    map(k, split, width, dim(0), NULL);
}

static void check_index(Kernel *k, Shape position, Lanes lanes, Expr *index)
{
    Builder *b = k->b;
    const char *node = origin_string(k_arena(b), k->anchor->origin);
    Dim extent = k->anchor->attributes.extent;
    bool has_name = dim_is_constant(extent) || dim_as_symbol(extent);
    const char *length = has_name ? arena_format(k_arena(b), " for an axis of length %s",
                                                 dim_string(k_arena(b), extent))
                                  : "";
    int status = lowering_add_error(
        k->lowering, ERROR_INDEX,
        arena_format(k_arena(b), "%s: an index is out of range%s", node, length));

    Expr given = k_convert(b, kernel_read(k, k->anchor->operands[0], position, lanes), TYPE_I64);
    Expr limit = k_convert(b, k_dim(b, extent), TYPE_I64), zero = k_like(b, given, 0);
    Expr is_negative = k_binary(b, K_LESS, given, zero);
    k_let(b, index, "index", k_select(b, is_negative, k_add(b, given, limit), given));
    Expr is_below = k_binary(b, K_LESS, *index, zero);
    K_IF(b, k_binary(b, K_OR, is_below, k_binary(b, K_LESS_EQUAL, limit, *index))) {
        /* A GPU still runs the kernels that use the index, so give them a safe one. */
        if (k->target->is_gpu)
            kernel_write(k, position, lanes, k_number(b, register_type(k->anchor->type), 0));
        k_return(b, status);
    }
    *index = k_convert(b, *index, register_type(k->anchor->type));
}

void schedule_check_index(Kernel *k)
{
    k->description = "check index";
    map(k, 0, 1, dim(4), check_index);
}

typedef struct AxesReduction {
    Reduction reduction;
    Shape position;
    Lanes across;
} AxesReduction;

static void reduced_term(Kernel *k, const Reduction *reduction, Lanes lanes, Expr *term)
{
    const AxesReduction *axes = (const AxesReduction *)reduction;
    Shape position = term_position(k->anchor, axes->position, lanes.index);
    *term =
        kernel_read(k, k->anchor->operands[0], position, lanes.count > 1 ? lanes : axes->across);
}

static bool reduces_rows(const Kernel *k)
{
    return k->anchor->attributes.axes >> inner_axis(k->anchor->operands[0]->shape) & 1;
}

static void reduce(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    AxesReduction axes = {.position = position, .across = lanes};
    axes.reduction = (Reduction){.op = k->anchor->attributes.op,
                                 .type = register_type(k->anchor->type),
                                 .count = shape_count(reduced_shape(k->anchor)),
                                 .term = reduced_term};
    if (reduces_rows(k))
        reduce_along(k, &axes.reduction, kernel_lanes(k), result);
    else
        reduce_across(k, &axes.reduction, lanes.count, result);
}

void schedule_reduce(Kernel *k)
{
    Dim terms = shape_count(reduced_shape(k->anchor));
    k->description = "reduce";
    reduce_in_teams(k, terms, shape_count(domain(k)), !reduces_rows(k));
    if (reduces_rows(k))
        map(k, inner_axis(domain(k)), 1, dim_offset(dim_div(terms, dim(kernel_lanes(k))), 8),
            reduce);
    else
        map(k, inner_axis(domain(k)), kernel_lanes(k), terms, reduce);
}

/* Whether `challenger` beats `holder`: a NaN beats any number. */
static Expr beats(Builder *b, ScalarOp op, Expr challenger, Expr holder)
{
    if (challenger->type.element == TYPE_BOOL) {
        Expr ahead = op == OP_MAX ? challenger : holder,
             behind = op == OP_MAX ? holder : challenger;
        return k_binary(b, K_AND, ahead, k_unary(b, K_NOT, behind));
    }
    Expr loses = op == OP_MAX ? k_binary(b, K_LESS_EQUAL, challenger, holder)
                              : k_binary(b, K_LESS_EQUAL, holder, challenger);
    Expr wins = k_unary(b, K_NOT, loses);
    if (!type_is_float(holder->type.element))
        return wins;
    return k_binary(b, K_AND, wins, k_binary(b, K_EQUAL, holder, holder));
}

static void arg_reduce(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    Builder *b = k->b;
    const Attributes *attributes = &k->anchor->attributes;
    Value x = k->anchor->operands[0];
    Dim count = x->shape.dims[attributes->axis];
    const Variable *best, *winner;
    Expr worst = math_constant(b, x->type, scalar_identity(attributes->op, x->type));
    Dim start = attributes->last_wins ? dim_max(dim_offset(count, -1), dim(0)) : dim(0);
    k_declare(b, &best, "best", k_splat(b, worst, lanes.count));
    k_declare(b, &winner, "winner",
              k_splat(b, k_convert(b, k_dim(b, start), TYPE_I64), lanes.count));
    K_FOR(b, turn, count) {
        Dim i = attributes->last_wins ? dim_sub(dim_offset(count, -1), turn) : turn;
        Expr element, wins;
        k_let(b, &element, "element",
              kernel_read(k, x, shape_with(position, attributes->axis, i), lanes));
        k_let(b, &wins, "wins", beats(b, attributes->op, element, k_get(b, best)));
        k_set(b, best, k_select(b, wins, element, k_get(b, best)));
        Expr here = k_convert(b, k_dim(b, i), TYPE_I64);
        k_set(b, winner, k_select(b, wins, here, k_get(b, winner)));
    }
    *result = k_get(b, winner);
}

void schedule_arg_reduce(Kernel *k)
{
    Shape shape = k->anchor->operands[0]->shape;
    int axis = k->anchor->attributes.axis;
    k->description = "arg reduce";
    map(k, inner_axis(domain(k)), axis == inner_axis(shape) ? 1 : kernel_lanes(k),
        dim_scale(shape.dims[axis], 4), arg_reduce);
}

static void cumulate(Kernel *k, Shape outer, Shape inner, Lanes lanes)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0];
    ScalarOp op = k->anchor->attributes.op;
    const Variable *total;
    Expr start = math_constant(b, x->type, scalar_identity(op, x->type));
    k_declare(b, &total, "total", k_splat(b, start, lanes.count));
    K_FOR(b, i, x->shape.dims[outer.rank]) {
        Shape position =
            shape_join(shape_insert(outer, outer.rank, i), shape_delinearize(inner, lanes.index));
        Expr element = kernel_read(k, x, position, lanes);
        k_set(b, total, math_binary(b, op, k_get(b, total), element));
        kernel_write(k, position, lanes, k_get(b, total));
    }
}

void schedule_cumulate(Kernel *k)
{
    Shape shape = k->anchor->shape;
    int axis = k->anchor->attributes.axis;
    Shape outer = shape_part(shape, 0, axis), inner = shape_part(shape, axis + 1, shape.rank);
    Dim length = shape_count(inner);
    int width = kernel_lanes_along(k, length);
    k->description = "cumulate";
    k->cycles = dim_div(dim_scale(shape_count(shape), 4), dim(width));
    if (k->target->is_gpu) {
        K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_div(length, dim(width))))
            cumulate(k, shape_delinearize(outer, task.dims[0]), inner,
                     lanes_at(k->b, dim_scale(task.dims[1], width), width, dim(width)));
        return;
    }
    K_FOR_TASKS(k, task, outer)
        K_FOR_LANES(k->b, lanes, length, width)
            cumulate(k, task, inner, lanes);
}

static void declare_total(Kernel *k, const Variable **total, ScalarOp op, Lanes lanes)
{
    Expr start = math_constant(k->b, k->anchor->type, scalar_identity(op, k->anchor->type));
    k_declare(k->b, total, "total", k_splat(k->b, start, lanes.count));
}

static void matmul(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    Value x = k->anchor->operands[0];
    int last = position.rank - 1;
    const Variable *sum;
    declare_total(k, &sum, OP_ADD, lanes);
    K_FOR(k->b, i, shape_last(x->shape)) {
        Expr left = kernel_read_centered(k, 0, shape_with(position, last, i), lanes);
        Expr right = kernel_read_centered(k, 1, shape_with(position, last - 1, i), lanes);
        k_set(k->b, sum, add_product(k->b, k_get(k->b, sum), left, right));
    }
    *result = k_get(k->b, sum);
}

void schedule_generic_matmul(Kernel *k)
{
    Dim depth = shape_last(k->anchor->operands[0]->shape);
    k->description = "generic matmul";
    k->multiply_adds = dim_mul(shape_count(domain(k)), depth);
    map(k, domain(k).rank - 1, kernel_lanes(k), dim_scale(depth, 3), matmul);
}

/* A tap in the padding still counts, since 0 times an infinite weight is NaN. */
static void convolve_tap(Kernel *k, Shape source, Shape tap, Lanes lanes, const Variable *sum,
                         bool is_padding)
{
    Value filter = k->anchor->operands[1];
    Dim channels = filter->shape.dims[tap.rank], column = shape_last(source);
    Dim columns = dim_div(shape_last(filter->shape), dim(k->anchor->attributes.number));
    K_FOR(k->b, channel, channels) {
        source.dims[source.rank - 1] = dim_madd(dim_div(column, columns), channels, channel);
        Expr left = is_padding ? k_number(k->b, sum->type.element, 0)
                               : kernel_read_centered(k, 0, source, lanes);
        Expr right = kernel_read_centered(k, 1, shape_join(tap, SHAPE(channel, column)), lanes);
        k_set(k->b, sum, add_product(k->b, k_get(k->b, sum), left, right));
    }
}

static void visit_window(Kernel *k, Shape source, Shape tap, Lanes lanes, const Variable *total,
                         bool is_padding)
{
    Builder *b = k->b;
    const Window *window = k->anchor->attributes.window;
    Value x = k->anchor->operands[0];
    int axis = tap.rank;
    bool is_conv = k->anchor->primitive == T_CONV;
    if (axis < window->rank) {
        K_FOR(b, t, window->size[axis]) {
            Dim at = window_source(window, axis, source.dims[axis + 1], t);
            Expr is_read = is_padding ? k_integer(b, TYPE_BOOL, false)
                                      : is_inside(b, at, x->shape.dims[axis + 1]);
            Shape next = shape_insert(tap, axis, t);
            K_IF(b, is_read)
                visit_window(k, shape_with(source, axis + 1, at), next, lanes, total, false);
            if (is_conv && type_is_float(x->type))
                K_IF(b, k_unary(b, K_NOT, is_read))
                    visit_window(k, source, next, lanes, total, true);
        }
    } else if (is_conv) {
        convolve_tap(k, source, tap, lanes, total, is_padding);
    } else {
        Expr element = kernel_read(k, x, source, lanes);
        k_set(b, total, math_binary(b, k->anchor->attributes.op, k_get(b, total), element));
    }
}

static void reduce_window(Kernel *k, Shape position, Lanes lanes, Expr *result)
{
    const Variable *total;
    declare_total(k, &total, window_operator(k->anchor), lanes);
    visit_window(k, position, SCALAR_SHAPE, lanes, total, false);
    *result = k_get(k->b, total);
}

void schedule_generic_window(Kernel *k)
{
    bool is_conv = k->anchor->primitive == T_CONV;
    Dim terms = shape_count(window_size(k->anchor->attributes.window));
    k->description = is_conv ? "generic conv" : "generic pool";
    k->multiply_adds = is_conv ? conv_multiply_adds(k->anchor) : dim(0);
    if (is_conv)
        terms = dim_mul(terms, k->anchor->operands[1]->shape.dims[domain(k).rank - 2]);
    map(k, domain(k).rank - 1, kernel_lanes(k), dim_scale(terms, 3), reduce_window);
}
