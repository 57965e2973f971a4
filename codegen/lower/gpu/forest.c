/*
 * A forest on a GPU. A team of threads shares a row: each walks one of the next few trees, and then
 * each adds up one column of all their leaves, in the order of the trees.
 */
#include "codegen/lower/access/forest.h"
#include "codegen/lower/gpu/gpu.h"

enum { TEAMS = 4 };

/* Takes the trees from `first` on, one for each thread of the team. */
static void add_round(Kernel *k, Shape position, Dim first, Buffer *reached, const Variable *total)
{
    Builder *b = k->b;
    Dim trees = k->anchor->operands[FOREST_TREES]->shape.dims[1];
    Dim slots = dim_scale(k->team.number, TEAM_THREADS);
    Walkers walkers = {.row = position.dims[1]};
    walkers_add_tree(k, &walkers, position.dims[0],
                     dim_min(dim_add(first, k->team.member), dim_offset(trees, -1)));
    Expr value;
    walkers_run(k, &walkers, &value);
    k_store(b, reached, dim_add(slots, k->team.member), value);
    k_barrier(b);
    for (int i = 0; i < TEAM_THREADS; i++) {
        K_IF(b, k_dim_less(b, dim_offset(first, i), trees)) {
            value = k_load(b, reached, dim_offset(slots, i), 1);
            k_set(b, total, forest_add_leaf(k, k_get(b, total), value, position.dims[2], ONE_LANE));
        }
    }
    k_barrier(b);
}

void schedule_gpu_forest(Kernel *k)
{
    Builder *b = k->b;
    Shape shape = k->anchor->shape;
    Dim trees = k->anchor->operands[FOREST_TREES]->shape.dims[1];
    Dim width = shape.dims[2], threads = dim(TEAM_THREADS);
    k->description = "forest";
    k->cycles = dim_mul(shape_count(shape), trees);
    k->team.count = TEAMS;
    K_FOR_TASKS(k, task, shape_with(shape, 2, dim_ceil_div(width, threads))) {
        Buffer *reached = kernel_share(k, "reached", k->anchor->operands[FOREST_NODES]->type,
                                       TEAMS * TEAM_THREADS);
        Dim column = dim_madd(task.dims[2], threads, k->team.member);
        Shape position = shape_with(task, 2, dim_min(column, dim_offset(width, -1)));
        const Variable *total;
        k_declare(b, &total, "total", forest_identity(k, 1));
        K_FOR(b, round, dim_ceil_div(trees, threads))
            add_round(k, position, dim_mul(round, threads), reached, total);
        K_IF(b, k_dim_less(b, column, dim_mul(width, k->team.has_task)))
            kernel_write(k, position, ONE_LANE, k_get(b, total));
    }
}
