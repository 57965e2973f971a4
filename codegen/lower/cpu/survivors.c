/*
 * Greedy non-maximum suppression. A task is one row. It takes the boxes in turn, and tests each
 * against vectors of the survivors so far, which lie in the scratch.
 */
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/generic/boxes.h"

/* A box that one block of survivors has suppressed is not tested against the others. */
enum { BLOCK = 64 };

typedef struct Survivors {
    Dim fields[BOX_FIELDS]; /* Scratch offsets */
    Dim room;
    const Variable *count;
    Expr threshold;
} Survivors;

static void test_block(Kernel *k, const Survivors *s, const Box *box, Dim first, Dim count,
                       const Variable *is_alive)
{
    Builder *b = k->b;
    int width = kernel_lanes(k);
    Expr no = k_integer(b, TYPE_BOOL, false);
    const Variable *kills;
    k_declare(b, &kills, "kills", k_splat(b, no, width));
    K_FOR_LANES(b, lanes, count, width) {
        Box earlier;
        for (int i = 0; i < BOX_FIELDS; i++)
            earlier.fields[i] = lanes_load(
                b, k->scratch, dim_add(s->fields[i], dim_add(first, lanes.index)), lanes);
        Expr overlaps = k_unary(b, K_NOT, is_spared(b, &earlier, box, s->threshold));
        lanes.count = width;
        k_set(b, kills, k_binary(b, K_OR, k_get(b, kills), lanes_mask(b, lanes, overlaps, no)));
    }
    k_set(b, is_alive, k_unary(b, K_NOT, lanes_any(b, k_get(b, kills))));
}

static void admit(Kernel *k, const Survivors *s, Shape position, const Variable *is_alive)
{
    Builder *b = k->b;
    Box box;
    Expr so_far;
    read_box(k, position, &box);
    k_let(b, &so_far, "kept", k_get(b, s->count));
    Dim count = k_as_index(b, so_far, s->room);
    K_FOR(b, block, dim_ceil_div(count, dim(BLOCK))) {
        Dim first = dim_scale(block, BLOCK);
        K_IF(b, k_get(b, is_alive))
            test_block(k, s, &box, first, dim_min(dim_sub(count, first), dim(BLOCK)), is_alive);
    }
    for (int i = 0; i < BOX_FIELDS; i++)
        k_store(b, k->scratch, dim_add(s->fields[i], count), box.fields[i]);
    k_set(b, s->count, k_add(b, so_far, k_convert(b, k_get(b, is_alive), TYPE_I32)));
}

void schedule_survivors(Kernel *k)
{
    Builder *b = k->b;
    const Value *operands = k->anchor->operands;
    Shape shape = k->anchor->shape;
    Scalar limit;
    Survivors s = {.room = shape.dims[1]};
    if (t_as_scalar(operands[3], &limit))
        s.room = dim_min(s.room, dim_max(dim(limit.integer), dim(1)));
    for (int i = 0; i < BOX_FIELDS; i++)
        s.fields[i] = scratch_reserve_words(k, s.room);
    k->description = "survivors";
    k->cycles = dim_scale(shape_count(shape), BLOCK);
    K_FOR_TASKS(k, task, SHAPE(shape.dims[0])) {
        Expr most;
        k_let(b, &s.threshold, "threshold", kernel_read(k, operands[2], SCALAR_SHAPE, ONE_LANE));
        k_let(b, &most, "most", kernel_read(k, operands[3], SCALAR_SHAPE, ONE_LANE));
        k_declare(b, &s.count, "count", k_integer(b, TYPE_I32, 0));
        K_FOR(b, i, shape.dims[1]) {
            Shape position = SHAPE(task.dims[0], i);
            const Variable *is_alive;
            k_declare(b, &is_alive, "is_alive",
                      k_binary(b, K_AND, k_binary(b, K_LESS, k_get(b, s.count), most),
                               kernel_read(k, operands[0], position, ONE_LANE)));
            K_IF(b, k_get(b, is_alive))
                admit(k, &s, position, is_alive);
            kernel_write(k, position, ONE_LANE, k_get(b, is_alive));
        }
    }
}
