/* pad(x, fill) -> concat(fill, x, fill) along each axis, so that no schedule needs to know pads. */
#include "passes/rewrite.h"

static Value expand_pad(Rewriter *r, Value v)
{
    if (v->primitive != T_PAD)
        return v;
    Value x = v->operands[0], fill = v->operands[1];
    for (int axis = v->shape.rank - 1; axis >= 0 && !failed(r->g->diagnostic); axis--) {
        Dim before = v->attributes.padding->before[axis];
        Dim after = dim_sub(v->shape.dims[axis], dim_add(before, x->shape.dims[axis]));
        Value front = t_broadcast(r->g, fill, shape_with(x->shape, axis, before));
        Value back = t_broadcast(r->g, fill, shape_with(x->shape, axis, after));
        x = t_concat(r->g, (Value[]){front, x, back}, 3, axis);
    }
    return x;
}

Graph *expand_pads(const Graph *g)
{
    return rewrite(g, expand_pad);
}
