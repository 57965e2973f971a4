/* A piece is a box (a range on each axis) whose elements are consecutive. To cut one out, the value
 * is rebuilt on just the boxes of its operands that it needs, and so on down to the constants. */
#include "ir/evaluate/pieces.h"

#include "ir/evaluate/array.h"
#include "ir/evaluate/evaluate.h"
#include "support/file.h"
#include "support/integers.h"

#include <stdlib.h>

enum {
    PIECE_ELEMENTS = 1 << 21,
    /* Beyond either limit, the pieces would repeat too much of each other's work. */
    MOST_CUTS = 256,
    MOST_OPERAND_ELEMENTS = 8 * PIECE_ELEMENTS,
    /* Dropping the pages of mapped files takes a millisecond or so. */
    LEAST_DROPPED_ELEMENTS = 1 << 16,
    PIECES_PER_DROP = 8,
};

typedef struct Box {
    int rank;
    int64_t begin[MAX_RANK], end[MAX_RANK];
} Box;

typedef struct Cutter {
    Graph *g; /* Of one piece */
    int cuts;
    bool is_wasteful;
} Cutter;

static Box whole_box(Shape shape)
{
    Box box = {shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        box.end[axis] = shape.dims[axis].constant;
    return box;
}

static Shape box_shape(const Box *box)
{
    Shape shape = SCALAR_SHAPE;
    for (int axis = 0; axis < box->rank; axis++)
        shape_push(&shape, dim(box->end[axis] - box->begin[axis]));
    return shape;
}

/* Narrows an axis to what it shares with begin .. end - 1. */
static void narrow(Box *box, int axis, int64_t begin, int64_t end)
{
    box->begin[axis] = smaller(larger(begin, box->begin[axis]), box->end[axis]);
    box->end[axis] = larger(smaller(end, box->end[axis]), box->begin[axis]);
}

/* These two bypass the builders, whose folding would scan a whole constant for each piece. */

static Value reshaped(Cutter *c, Value x, Shape shape)
{
    return graph_intern(c->g, &(Node){T_RESHAPE, x->type, shape, 1, .operands = &x});
}

/* Slices the box `part` out of x, which holds the box `whole` of the same value. */
static Value cropped(Cutter *c, Value x, const Box *whole, const Box *part)
{
    Slice slice = {0};
    Shape shape = box_shape(part);
    for (int axis = 0; axis < part->rank; axis++) {
        slice.starts[axis] = dim(part->begin[axis] - whole->begin[axis]);
        slice.steps[axis] = dim(1);
    }
    if (shape_equal(shape, x->shape))
        return x;
    return graph_intern(c->g, &(Node){T_SLICE, x->type, shape, 1, &x, .attributes.slice = &slice});
}

static Value cut(Cutter *c, Value v, const Box *box);

/* Consecutive axes that a reshape regroups. `axis` is the first longer than 1, with stride
 * `step`. */
typedef struct Run {
    const Shape *shape;
    int end, axis;
    int64_t count, step;
} Run;

static void extend_run(Run *run)
{
    int64_t extent = run->shape->dims[run->end++].constant;
    run->axis = run->count == 1 ? run->end - 1 : run->axis;
    run->step = run->count == 1 ? 1 : run->step * extent;
    run->count *= extent;
}

/* Pairs runs of axes that have equal counts. Only the first axis of each can narrow the operand. */
static Value cut_reshape(Cutter *c, Value v, const Box *box)
{
    Shape from = v->operands[0]->shape;
    Box source = whole_box(from), result = whole_box(v->shape);
    Box given = {0}, wanted = {0}; /* With one axis for each pair */
    for (Run in = {&from}, out = {&v->shape}; out.end < v->shape.rank;) {
        in.count = out.count = 1;
        extend_run(&out);
        while (in.count != out.count)
            extend_run(in.count < out.count ? &in : &out);
        narrow(&result, out.axis, box->begin[out.axis], box->end[out.axis]);
        if (out.count == 1)
            continue;
        int64_t begin = box->begin[out.axis] * out.step, end = box->end[out.axis] * out.step;
        narrow(&source, in.axis, begin / in.step, ceil_div(end, in.step));
        given.begin[given.rank] = source.begin[in.axis] * in.step;
        given.end[given.rank++] = source.end[in.axis] * in.step;
        wanted.begin[wanted.rank] = begin;
        wanted.end[wanted.rank++] = end;
    }
    Value runs = reshaped(c, cut(c, v->operands[0], &source), box_shape(&given));
    runs = cropped(c, runs, &given, &wanted);
    return cropped(c, reshaped(c, runs, box_shape(&result)), &result, box);
}

/* The box of an operand that broadcasts against `box`. Its axis `summed`, unless -1, stays
 * whole. */
static Box broadcast_box(Value operand, const Box *box, int summed)
{
    Box own = whole_box(operand->shape);
    int added = box->rank - own.rank;
    for (int axis = 0; axis < own.rank; axis++)
        if (own.end[axis] != 1 && axis != summed)
            narrow(&own, axis, box->begin[added + axis], box->end[added + axis]);
    return own;
}

/* The part of an operand that `box` covers, if its first element lies at `corner` in the result. */
static Box placed_box(Value operand, const Box *box, const Dim *corner)
{
    Box own = whole_box(operand->shape);
    for (int axis = 0; axis < own.rank; axis++)
        narrow(&own, axis, box->begin[axis] - corner[axis].constant,
               box->end[axis] - corner[axis].constant);
    return own;
}

static Box transposed_box(Value v, const Box *box)
{
    Box own = whole_box(v->operands[0]->shape);
    for (int axis = 0; axis < own.rank; axis++)
        narrow(&own, v->attributes.permutation.axes[axis], box->begin[axis], box->end[axis]);
    return own;
}

/* The box of a slice's operand that `box` needs. Also makes the slice relative to that box. */
static Box sliced_box(Value v, const Box *box, Slice *slice)
{
    Box own = whole_box(v->operands[0]->shape);
    *slice = *v->attributes.slice;
    for (int axis = 0; axis < own.rank; axis++) {
        int64_t first =
            slice->starts[axis].constant + box->begin[axis] * slice->steps[axis].constant;
        int64_t last =
            first + (box->end[axis] - box->begin[axis] - 1) * slice->steps[axis].constant;
        narrow(&own, axis, smaller(first, last), larger(first, last) + 1);
        slice->starts[axis] = dim(first - own.begin[axis]);
    }
    return own;
}

/* Rebuilds v for one box. A primitive that is not listed here is computed whole. */
static Value rebuild_for(Cutter *c, Value v, const Box *box)
{
    Node node = *v;
    Value *operands = ARENA_ARRAY(c->g->arena, Value, v->operand_count);
    Slice slice;
    Padding padding = {0};
    Dim corner[MAX_RANK] = {0};
    for (int i = 0; i < v->operand_count; i++) {
        Value operand = v->operands[i];
        Box own;
        if (v->primitive == T_TRANSPOSE) {
            own = transposed_box(v, box);
        } else if (v->primitive == T_SLICE) {
            own = sliced_box(v, box, &slice);
            node.attributes.slice = &slice;
        } else if (v->primitive == T_CONCAT) {
            int axis = v->attributes.axis;
            own = placed_box(operand, box, corner);
            corner[axis] = dim_add(corner[axis], operand->shape.dims[axis]);
        } else if (v->primitive == T_PAD && i == 0) {
            const Dim *before = v->attributes.padding->before;
            own = placed_box(operand, box, before);
            for (int axis = 0; axis < own.rank; axis++)
                padding.before[axis] = dim_offset(before[axis], own.begin[axis] - box->begin[axis]);
            node.attributes.padding = &padding;
        } else {
            bool is_factor = v->primitive == T_MATMUL && i < 2;
            own = broadcast_box(operand, box, is_factor ? operand->shape.rank - 1 - i : -1);
        }
        operands[i] = cut(c, operand, &own);
    }
    node.shape = box_shape(box);
    node.operands = operands;
    return graph_intern(c->g, &node);
}

static bool follows_boxes(Primitive primitive)
{
    return primitive_class(primitive) == VIEW || primitive == T_ELEMENTWISE ||
           primitive == T_CONCAT || primitive == T_PAD || primitive == T_MATMUL;
}

static Value cut(Cutter *c, Value v, const Box *box)
{
    Box whole = whole_box(v->shape);
    Shape shape = box_shape(box);
    bool is_cut = follows_boxes(v->primitive);
    int64_t work = constant_count(is_cut || v->primitive == T_CONSTANT ? shape : v->shape);
    for (int i = 0; i < v->operand_count && !is_cut; i++)
        work = larger(work, constant_count(v->operands[i]->shape));
    c->is_wasteful |= ++c->cuts > MOST_CUTS || work > MOST_OPERAND_ELEMENTS;
    if (shape_is_empty(shape) || c->is_wasteful)
        return graph_intern(c->g, &(Node){T_CONSTANT, v->type, .shape = shape});
    if (!is_cut)
        return cropped(c, v, &whole, box);
    return v->primitive == T_RESHAPE ? cut_reshape(c, v, box) : rebuild_for(c, v, box);
}

/* The largest piece that starts with the slice that holds element `first`. Rounds `first` down to
 * it. */
static Box piece_at(Shape shape, int64_t *first)
{
    Box box = whole_box(shape);
    int64_t step = constant_count(shape), within = *first;
    for (int axis = 0; axis < shape.rank && step > PIECE_ELEMENTS; axis++) {
        step /= box.end[axis];
        narrow(&box, axis, within / step, within / step + larger(PIECE_ELEMENTS / step, 1));
        within %= step;
    }
    *first -= within;
    return box;
}

bool evaluate_in_pieces(const Graph *g, Value v, int64_t begin, int64_t end, TakeBytes take,
                        void *context)
{
    while (v->primitive == T_RESHAPE)
        v = v->operands[0];
    int64_t size = type_bytes(v->type);
    bool goes_on = true;
    for (int pieces = 0; goes_on && begin < end;) {
        Arena *arena = arena_create();
        Cutter cutter = {graph_create(arena, g->symbols, g->diagnostic)};
        Value piece = v;
        int64_t first = begin / size;
        if (constant_count(v->shape) > PIECE_ELEMENTS) {
            Box box = piece_at(v->shape, &first);
            piece = cut(&cutter, v, &box);
        }
        if (piece == v || cutter.is_wasteful) {
            piece = v;
            first = 0;
        }
        int64_t count = constant_count(piece->shape), stop = smaller((first + count) * size, end);
        char *elements = allocate_elements(count, (size_t)size);
        goes_on = evaluate_known(g, piece, elements) &&
                  take(elements + (begin - first * size), stop - begin, context);
        begin = stop;
        free(elements);
        arena_destroy(arena);
        /* External data would otherwise stay resident, however large it is. */
        if (count >= LEAST_DROPPED_ELEMENTS && (begin == end || ++pieces % PIECES_PER_DROP == 0))
            file_drop_pages(g->arena);
    }
    return goes_on;
}
