#include "ir/graph/outline.h"

#include "support/integers.h"

Outline outline_of_port(const Port *port)
{
    Dim bytes = dim_scale(shape_count(port->value->shape), type_bytes(port->value->type));
    const OpenRank *open = port->open_rank;
    Outline outline = {open ? open->usual : port->value->shape};
    outline.least_rank = open ? open->least : outline.shape.rank;
    for (int axis = 0; axis < outline.shape.rank; axis++)
        outline.ranges[axis] = open ? open->ranges[axis] : extent_range(outline.shape.dims[axis]);
    outline.max_bytes = dim_is_bounded(bytes) ? dim_range(bytes).max : -1;
    return outline;
}

static void widen(Outline *outline, Outline other)
{
    for (int axis = 0; axis < other.shape.rank; axis++) {
        Range *range = &outline->ranges[axis], more = other.ranges[axis];
        if (axis == outline->shape.rank) {
            shape_push(&outline->shape, other.shape.dims[axis]);
            *range = more;
        }
        if (dim_is_constant(outline->shape.dims[axis]))
            outline->shape.dims[axis] = other.shape.dims[axis];
        *range = (Range){smaller(range->min, more.min), larger(range->max, more.max)};
    }
    outline->least_rank = (int)smaller(outline->least_rank, other.least_rank);
    outline->max_bytes = outline->max_bytes < 0 || other.max_bytes < 0
                             ? -1
                             : larger(outline->max_bytes, other.max_bytes);
}

Outline outline_of_output(const Graph *g, int number)
{
    Outline outline = outline_of_port(&g->outputs.items[number]);
    for (g = g->fallback; g; g = g->fallback)
        widen(&outline, outline_of_port(&g->outputs.items[number]));
    /* An axis that may be absent is never fixed, or hosts would take the whole shape to be. */
    for (int axis = outline.least_rank; axis < outline.shape.rank; axis++)
        outline.ranges[axis].min = 0;
    return outline;
}
