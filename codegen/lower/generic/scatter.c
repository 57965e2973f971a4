/* Scatter and compact, whose store addresses depend on data. No two tasks write one element. */
#include "codegen/lower/generic/generic.h"
#include "ir/tensor/repeat.h"
#include "ir/tensor/tensor.h"

/* Columns per task in scatter_in_turn, where each task goes through all the updates. */
enum { TASK_COLUMNS = 256 };

static Expr read_index(Kernel *k, Value indices, Dim at)
{
    return k_convert(k->b, kernel_read(k, indices, SHAPE(at), ONE_LANE), k->target->index_type);
}

static Expr combine(Kernel *k, Expr present, Expr update)
{
    ScalarOp op = k->anchor->attributes.op;
    Type type = k->anchor->type;
    return op == OP_SELECT ? update : math_apply(k->b, op, type, type, (Expr[]){present, update});
}

/* A loop may keep the value that it scatters into where it is. */
static bool lies_at_destination(const Kernel *k, Value x)
{
    const Grouping *grouping = &k->lowering->grouping;
    x = x->primitive == T_RESHAPE && !grouping_place(grouping, x) ? x->operands[0] : x;
    const Place *place = grouping_place(grouping, x), *destination = &k->group->destination;
    return place && place->storage == destination->storage &&
           dim_equal(place->start, destination->start);
}

/* Copies the operand, and then applies the updates in turn. */
static void scatter_in_turn(Kernel *k)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0], indices = k->anchor->operands[1];
    Value updates = k->anchor->operands[2];
    Dim rows = x->shape.dims[0], columns = x->shape.dims[1];
    bool is_column = dim_is(columns, 1), is_in_place = lies_at_destination(k, x);
    int width = lanes_for(columns, kernel_lanes(k));
    Dim copied = is_in_place ? dim(0) : shape_count(x->shape);
    k->cycles = dim_div(dim_add(copied, shape_count(updates->shape)), dim(width));

    K_FOR_TASKS(k, task, SHAPE(dim_ceil_div(columns, dim(TASK_COLUMNS)))) {
        Dim first = dim_scale(task.dims[0], TASK_COLUMNS);
        Dim count = dim_min(dim_sub(columns, first), dim(TASK_COLUMNS));
        /* A single column is copied in vectors of rows. */
        K_FOR(b, row, is_in_place ? dim(0) : is_column ? dim(1) : rows) {
            K_FOR_LANES(b, lanes, is_column ? rows : count, is_column ? kernel_lanes(k) : width) {
                Shape position = is_column ? SHAPE(lanes.index, dim(0))
                                           : SHAPE(row, dim_add(first, lanes.index));
                kernel_write(k, position, lanes, kernel_read(k, x, position, lanes));
            }
        }
        K_FOR(b, turn, indices->shape.dims[0]) {
            Expr target;
            k_let(b, &target, "target", read_index(k, indices, turn));
            K_FOR_LANES(b, lanes, count, width) {
                Dim column = dim_add(first, lanes.index);
                Shape position = SHAPE(k_as_index(b, target, rows), column);
                Expr update = kernel_read(k, updates, SHAPE(turn, column), lanes);
                kernel_write(k, position, lanes,
                             combine(k, kernel_read_back(k, position, lanes), update));
            }
        }
    }
}

static Dim nth_update(Kernel *k, Expr n)
{
    Value order = k->anchor->operands[3];
    Dim count = order->shape.dims[0];
    return k_as_index(k->b, read_index(k, order, k_as_index(k->b, n, count)), count);
}

/* How many updates go to the rows before `row`, by bisection. */
static void count_before(Kernel *k, Dim row, Expr *result)
{
    Builder *b = k->b;
    Value indices = k->anchor->operands[1];
    Dim count = indices->shape.dims[0];
    const Variable *low, *high;
    k_declare(b, &low, "low", k_dim(b, dim(0)));
    k_declare(b, &high, "high", k_dim(b, count));
    K_FOR(b, halving, doublings_to_reach(dim_offset(count, 1))) {
        K_IF(b, k_binary(b, K_LESS, k_get(b, low), k_get(b, high))) {
            Expr one = k_dim(b, dim(1)), middle, is_before;
            Expr half = k_binary(b, K_SHIFT_RIGHT, k_sub(b, k_get(b, high), k_get(b, low)), one);
            k_let(b, &middle, "middle", k_add(b, k_get(b, low), half));
            Expr target = read_index(k, indices, nth_update(k, middle));
            k_let(b, &is_before, "is_before", k_binary(b, K_LESS, target, k_dim(b, row)));
            k_set(b, low, k_select(b, is_before, k_add(b, middle, one), k_get(b, low)));
            k_set(b, high, k_select(b, is_before, k_get(b, high), middle));
        }
    }
    k_let(b, result, "before", k_get(b, low));
}

/* Each element of the result finds its own updates among the sorted ones. */
static void scatter_sorted(Kernel *k)
{
    Builder *b = k->b;
    Value x = k->anchor->operands[0], updates = k->anchor->operands[2];
    Dim limit = dim_offset(updates->shape.dims[0], 1);
    k->cycles = dim_scale(shape_count(x->shape), 64);
    K_FOR_TASKS(k, position, x->shape) {
        Expr begin, end;
        count_before(k, position.dims[0], &begin);
        count_before(k, dim_offset(position.dims[0], 1), &end);
        if (k->anchor->attributes.op == OP_SELECT)
            begin = k_binary(b, K_MAX, begin, k_sub(b, end, k_dim(b, dim(1))));
        const Variable *element;
        k_declare(b, &element, "element", kernel_read(k, x, position, ONE_LANE));
        K_FOR(b, turn, k_as_index(b, k_sub(b, end, begin), limit)) {
            Shape from = SHAPE(nth_update(k, k_add(b, begin, k_dim(b, turn))), position.dims[1]);
            k_set(b, element,
                  combine(k, k_get(b, element), kernel_read(k, updates, from, ONE_LANE)));
        }
        kernel_write(k, position, ONE_LANE, k_get(b, element));
    }
}

void schedule_scatter(Kernel *k)
{
    bool is_sorted = k->anchor->operand_count > 3;
    k->description = is_sorted ? "sorted scatter" : "scatter";
    (is_sorted ? scatter_sorted : scatter_in_turn)(k);
}

void schedule_compact(Kernel *k)
{
    Builder *b = k->b;
    Value mask = k->anchor->operands[0], starts = k->anchor->operands[1];
    Dim length = mask->shape.dims[0];
    k->description = "compact";
    k->cycles = dim_scale(length, 4);
    K_FOR_TASKS(k, task, starts->shape) {
        Dim first = dim_scale(task.dims[0], COMPACT_BLOCK);
        const Variable *next;
        k_declare(b, &next, "next", read_index(k, starts, task.dims[0]));
        K_FOR(b, i, dim_min(dim_sub(length, first), dim(COMPACT_BLOCK))) {
            K_IF(b, kernel_read(k, mask, SHAPE(dim_add(first, i)), ONE_LANE)) {
                Expr slot;
                k_let(b, &slot, "slot", k_get(b, next));
                kernel_write(k, SHAPE(k_as_index(b, slot, k->anchor->shape.dims[0])), ONE_LANE,
                             k_convert(b, k_dim(b, dim_add(first, i)), TYPE_I64));
                k_set(b, next, k_add(b, slot, k_dim(b, dim(1))));
            }
        }
    }
}
