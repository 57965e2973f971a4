/* The choice of a schedule on a GPU. */
#include "codegen/lower/gpu/gpu.h"
#include "codegen/lower/access/window.h"

#include <string.h>

/* Mesa's lavapipe allows a shader invocation 65535 loop trips, summed over all its loops. */
enum { SAFE_TRIPS = 60000 };

static bool can_tune(const Kernel *k)
{
    Primitive primitive = k->anchor ? k->anchor->primitive : T_POISON;
    if (primitive != T_MATMUL && primitive != T_CONV && primitive != T_POOL)
        return false;
    return !has_empty_operand(k->anchor) && kernel_lanes(k) > 1;
}

static bool slides(Value anchor)
{
    return anchor->primitive == T_POOL ||
           (anchor->primitive == T_CONV && conv_is_depthwise(anchor));
}

static int status_of_cut_loops(Lowering *lowering)
{
    static const char message[] =
        "this Vulkan driver ends long loops early, as lavapipe does after "
        "65535 trips; use another device, or smaller inputs";
    for (int i = 0; i < lowering->program->errors.count; i++)
        if (strcmp(lowering->program->errors.items[i].message, message) == 0)
            return i + 1;
    return lowering_add_error(lowering, ERROR_DEVICE, message);
}

/*
 * Past that limit, the driver silently ends each loop after one trip. So a final loop of two trips,
 * which the driver cannot fold, detects whether any loop was cut short.
 */
static void check_loops(Kernel *k)
{
    Builder *b = k->b;
    const Variable *trace;
    Expr zero = k_opaque_zero(b), three = k_like(b, zero, 3), one = k_like(b, zero, 1);
    k_declare(b, &trace, "trace", zero);
    K_FOR(b, trip, k_as_index(b, k_add(b, zero, k_like(b, zero, 2)), dim(3)))
        k_set(b, trace, k_add(b, k_mul(b, k_get(b, trace), three), one));
    K_IF(b, k_binary(b, K_EQUAL, k_get(b, trace), one))
        k_return(b, status_of_cut_loops(k->lowering));
}

/* In multiply-adds, of which a GPU does many while it waits for memory. */
static Dim work_of(const Kernel *k)
{
    enum { PER_CYCLE = 8, PER_ELEMENT = 8 };
    Dim elements = shape_count((k->anchor ? k->anchor : k->group->root)->shape);
    for (int i = 0; k->anchor && i < k->anchor->operand_count; i++)
        elements = dim_add(elements, shape_count(k->anchor->operands[i]->shape));
    return dim_add(k->multiply_adds,
                   dim_add(dim_scale(k->cycles, PER_CYCLE), dim_scale(elements, PER_ELEMENT)));
}

void schedule_for_gpu(Kernel *k)
{
    Primitive primitive = k->anchor ? k->anchor->primitive : T_ELEMENTWISE;
    if (primitive == T_FOREST)
        schedule_gpu_forest(k);
    else if (primitive == T_MERGE)
        schedule_merge(k);
    else if (primitive == T_SUPPRESS)
        schedule_suppress(k);
    else if (can_tune(k) && !slides(k->anchor))
        schedule_gpu_gemm(k);
    else if (can_tune(k) && has_short_lines(k->anchor->attributes.window))
        schedule_gpu_window(k);
    else
        schedule_generic(k);
    if (k_most_trips(k->b) > SAFE_TRIPS)
        check_loops(k);
    k->cycles = work_of(k);
}
