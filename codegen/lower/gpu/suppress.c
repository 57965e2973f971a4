/*
 * One step of greedy non-maximum suppression. Each task tests a block of boxes against the
 * survivors of the block that was settled last. The task of the next block then settles that block,
 * box by box.
 */
#include "codegen/lower/generic/boxes.h"
#include "codegen/lower/gpu/gpu.h"

/*
 * Copies the flags of `count` boxes from `first` on, and clears those that a survivor among the
 * last `tested` settled boxes suppresses.
 */
static void face_survivors(Kernel *k, Shape first, Dim count, Dim tested, Expr threshold)
{
    Builder *b = k->b;
    Value flags = k->anchor->operands[0];
    Dim settled = dim_scale(k->anchor->attributes.extent, SUPPRESS_BLOCK);
    K_FOR(b, j, count) {
        Shape position = shape_with(first, 1, dim_add(first.dims[1], j));
        Box earlier, later;
        read_box(k, position, &later);
        const Variable *alive;
        k_declare(b, &alive, "alive", kernel_read(k, flags, position, ONE_LANE));
        K_FOR(b, i, tested) {
            Shape other = shape_with(first, 1, dim_add(dim_sub(settled, tested), i));
            K_IF(b, kernel_read(k, flags, other, ONE_LANE)) {
                read_box(k, other, &earlier);
                k_set(
                    b, alive,
                    k_binary(b, K_AND, k_get(b, alive), is_spared(b, &earlier, &later, threshold)));
            }
        }
        kernel_write(k, position, ONE_LANE, k_get(b, alive));
    }
}

static void settle(Kernel *k, Shape first, Dim count, Expr threshold)
{
    Builder *b = k->b;
    K_FOR(b, i, count) {
        Shape own = shape_with(first, 1, dim_add(first.dims[1], i));
        K_IF(b, kernel_read_back(k, own, ONE_LANE)) {
            Box earlier, later;
            read_box(k, own, &earlier);
            K_FOR(b, j, dim_offset(dim_sub(count, i), -1)) {
                Shape position = shape_with(own, 1, dim_offset(dim_add(own.dims[1], j), 1));
                read_box(k, position, &later);
                Expr alive = kernel_read_back(k, position, ONE_LANE);
                kernel_write(k, position, ONE_LANE,
                             k_binary(b, K_AND, alive, is_spared(b, &earlier, &later, threshold)));
            }
        }
    }
}

void schedule_suppress(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape;
    Dim block = k->anchor->attributes.extent;
    k->description = "suppress";
    k->cycles = dim_scale(shape_count(shape), 4 * SUPPRESS_BLOCK);
    K_FOR_TASKS(k, task, SHAPE(shape.dims[0], dim_ceil_div(shape.dims[1], dim(SUPPRESS_BLOCK)))) {
        Shape first = SHAPE(task.dims[0], dim_scale(task.dims[1], SUPPRESS_BLOCK));
        Dim is_open = dim_test_less(block, dim_offset(task.dims[1], 1)), count, tested;
        k_let_dim(b, &count, "count",
                  dim_min(dim_sub(shape.dims[1], first.dims[1]), dim(SUPPRESS_BLOCK)));
        k_let_dim(b, &tested, "tested", dim_scale(dim_min(is_open, block), SUPPRESS_BLOCK));
        Expr threshold;
        k_let(b, &threshold, "threshold",
              kernel_read(k, k->anchor->operands[2], SCALAR_SHAPE, ONE_LANE));
        face_survivors(k, first, count, tested, threshold);
        K_IF(b, k_binary(b, K_EQUAL, k_dim(b, task.dims[1]), k_dim(b, block)))
            settle(k, first, count, threshold);
    }
}
