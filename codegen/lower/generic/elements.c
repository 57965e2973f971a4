/* Schedules that compute each element of the result on its own, for any rank and type. */
#include "codegen/lower/access/window.h"
#include "codegen/lower/generic/generic.h"
#include "codegen/lower/generic/map.h"
#include "codegen/lower/generic/reduction.h"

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
    given = lanes_mask(b, lanes, given, k_integer(b, TYPE_I64, 0));
    Expr is_negative = k_binary(b, K_LESS, given, zero);
    k_let(b, index, "index", k_select(b, is_negative, k_add(b, given, limit), given));
    Expr is_below = k_binary(b, K_LESS, *index, zero);
    Expr is_outside = k_binary(b, K_OR, is_below, k_binary(b, K_LESS_EQUAL, limit, *index));
    K_IF(b, lanes_any(b, is_outside)) {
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
    bool has_vectors = !k->target->is_gpu && k->target->vector_types >> TYPE_I64 & 1;
    map_elements(k, walk_from(k, 0, has_vectors ? kernel_lanes(k) : 1), dim(8), check_index);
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
    k->multiply_adds = dim_mul(shape_count(kernel_domain(k)), depth);
    map_elements(k, walk_from(k, kernel_domain(k).rank - 1, kernel_lanes(k)), dim_scale(depth, 3),
                 matmul);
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
        terms = dim_mul(terms, k->anchor->operands[1]->shape.dims[kernel_domain(k).rank - 2]);
    map_elements(k, walk_from(k, kernel_domain(k).rank - 1, kernel_lanes(k)), dim_scale(terms, 3),
                 reduce_window);
}
