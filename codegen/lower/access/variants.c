#include "codegen/lower/access/variants.h"

bool kernel_assumes_at_most(Kernel *k, Dim size, int64_t limit)
{
    Range range = dim_range(size);
    if (range.max <= limit)
        return true;
    /* A stage of a chain has no launch of its own, and firmware has no room for more code. */
    if (range.min > limit || k->strip || k->target->favours_size)
        return false;
    Variant *variant = &k->variant;
    if (++variant->questions != variant->number)
        return false;
    variant->guard = (SizeGuard){size, limit};
    return true;
}

Dim kernel_step_along_lanes(Kernel *k, Dim step)
{
    Variant *variant = &k->variant;
    if (dim_is_constant(step) || dim_range(step).min < 0 || dim_range(step).max > 1)
        return step;
    variant->meets_step = true;
    if (variant->number != UNSTRETCHED)
        return step;
    variant->guard.size = dim_max(variant->guard.size, dim_sub(dim(1), step));
    return dim(1);
}
