/*
 * Which extents broadcast. Most models never stretch an open extent, and code that may is slower.
 * So a graph that assumes EQUAL_EXTENTS only checks that two open extents are equal. Its fallback
 * reads each through a slice whose step is 0 in the runs where the extent is 1.
 */
#include "ir/tensor/internal.h"

static const char TOGETHER[] = "the extents that are broadcast together";

/* An extent such as that of x[-1:], which is 1 unless x is empty, stretches as a 1 does. */
static bool stretches_if_present(Dim extent, Dim to)
{
    return !dim_is_constant(extent) && dim_proves_at_most(extent, dim(1)) &&
           !dim_proves_at_most(to, dim(1));
}

bool t_may_stretch(Graph *g, Dim extent, Dim to)
{
    Range range = dim_range(extent);
    if (range.min > 1 || range.max < 1 || t_knows_equal(g, extent, to) ||
        t_knows_at_most(g, dim(2), extent))
        return false;
    /* min(n, 512), say, is 1 only where n is. */
    return !dim_proves_at_most(dim_min(to, dim(2)), extent) ||
           !dim_proves_at_most(dim_min(extent, dim(1)), to);
}

/* Whether the general form is needed, and allowed. */
static bool stretches_at_run_time(Graph *g, Dim extent, Dim to)
{
    bool always_stretches =
        stretches_if_present(extent, to) && t_knows_equal(g, extent, dim_min(to, dim(1)));
    if (always_stretches || !t_may_stretch(g, extent, to) || t_assumes(g, EQUAL_EXTENTS))
        return false;
    g->assumptions->has_stretched = true;
    return true;
}

static bool cannot_broadcast(Dim a, Dim b)
{
    return dim_proves_unequal(a, b) && dim_proves_unequal(a, dim(1)) &&
           dim_proves_unequal(b, dim(1));
}

void t_require_broadcast(Graph *g, Dim a, Dim b)
{
    if (poisoned(g) || dim_is(a, 1) || dim_is(b, 1) || dim_broadcast_includes(a, b) ||
        dim_broadcast_includes(b, a))
        return;
    if (cannot_broadcast(a, b))
        t_fail(g, "the extents %s and %s do not broadcast", dim_string(g->arena, a),
               dim_string(g->arena, b));
    else
        add_check(g, (Effect){EFFECT_BROADCAST, a, b, .what = TOGETHER});
}

/* Returns false if they cannot broadcast, as far as the graph's assumptions go. */
static bool broadcast_extents(Graph *g, Dim a, Dim b, Dim *extent)
{
    if (cannot_broadcast(a, b))
        return false;
    if (dim_is(a, 1) || dim_is(b, 1)) {
        *extent = dim_is(a, 1) ? b : a;
    } else if (stretches_at_run_time(g, a, b) || stretches_at_run_time(g, b, a)) {
        t_require_broadcast(g, a, b);
        *extent = dim_broadcast(a, b);
    } else if (stretches_if_present(a, b) || stretches_if_present(b, a)) {
        *extent = stretches_if_present(a, b) ? b : a;
    } else if (dim_proves_unequal(a, b)) {
        return false;
    } else {
        *extent = t_require_equal(g, a, b, TOGETHER);
    }
    return true;
}

Shape t_broadcast_shapes(Graph *g, Shape a, Shape b)
{
    Shape result = a.rank >= b.rank ? a : b;
    for (int back = 1; back <= a.rank && back <= b.rank; back++)
        if (!broadcast_extents(g, a.dims[a.rank - back], b.dims[b.rank - back],
                               &result.dims[result.rank - back]))
            t_fail(g, "the shapes %s and %s do not broadcast", shape_string(g->arena, a),
                   shape_string(g->arena, b));
    return result;
}

Dim step_to_stretch(Dim extent)
{
    return dim_alias("step", dim_test_less(dim(1), extent));
}

/* Checks that the extent is `to` or 1. */
static Dim stretching_step(Graph *g, Dim extent, Dim to)
{
    t_require_broadcast(g, extent, to);
    t_require_equal(g, dim_broadcast(to, extent), to,
                    "an extent and the one that it is broadcast to");
    return step_to_stretch(extent);
}

Value t_stretch(Graph *g, Value x, int axis, Dim to)
{
    Slice slice = slice_of_all();
    slice.steps[axis] = stretching_step(g, x->shape.dims[axis], to);
    return t_slice(g, x, &slice, shape_with(x->shape, axis, to));
}

/* Finds the step at which to read an axis as one of the extent `to`, and checks that it can be. */
static bool find_step(Graph *g, Dim extent, Dim to, Dim *step)
{
    if (!cannot_broadcast(extent, to) && stretches_at_run_time(g, extent, to)) {
        *step = stretching_step(g, extent, to);
        return true;
    }
    /* It cannot be relabelled as 1: there may be no element to read. */
    if (stretches_if_present(extent, to)) {
        *step = dim(0);
        to = dim_min(to, dim(1));
    }
    if (dim_proves_unequal(extent, to))
        return false;
    /* `to` is the broadcast of others with it, which has had its check. */
    if (!dim_broadcast_includes(to, extent))
        t_require_equal(g, extent, to, TOGETHER);
    return true;
}

Value align_with(Graph *g, Value x, Shape shape)
{
    if (poisoned(g))
        return poison(g);
    int added = shape.rank - x->shape.rank;
    bool fits = added >= 0;
    Shape aligned = x->shape;
    Slice slice = slice_of_all();
    for (int axis = 0; fits && axis < aligned.rank; axis++) {
        if (dim_is(x->shape.dims[axis], 1))
            continue;
        aligned.dims[axis] = shape.dims[added + axis];
        fits = find_step(g, x->shape.dims[axis], aligned.dims[axis], &slice.steps[axis]);
    }
    if (!fits)
        return t_fail(g, "the shape %s does not broadcast to %s", shape_string(g->arena, x->shape),
                      shape_string(g->arena, shape));
    return t_with_rank(g, t_slice(g, x, &slice, aligned), shape.rank);
}
