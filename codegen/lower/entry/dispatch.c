/*
 * A launch on a GPU. The system resets a GPU that stays in one submission for too long, and a host
 * can only cut between dispatches. So a launch that is too much for one becomes several.
 */
#include "codegen/lower/entry/frame.h"

static Expr ceil_quotient(Builder *b, Expr x, Expr y)
{
    return k_div(b, k_add(b, x, k_sub(b, y, k_like(b, y, 1))), y);
}

void launch_in_pieces(Builder *b, Launch whole, Dim operations)
{
    Expr work = k_estimate(b, operations, GPU_WORK_UNIT);
    Expr count = k_binary(b, K_MAX, ceil_quotient(b, work, k_like(b, work, GPU_SUBMISSION_WORK)),
                          ceil_quotient(b, whole.tasks, k_like(b, work, GPU_GROUPS)));
    k_let(b, &count, "pieces", k_binary(b, K_MAX, count, k_like(b, count, 1)));
    Expr size = ceil_quotient(b, whole.tasks, count);
    K_FOR(b, piece, k_as_index(b, count, dim(DIM_LIMIT))) {
        Expr first = k_mul(b, k_dim(b, piece), size);
        Expr *arguments =
            ARENA_COPY(k_arena(b), Expr, whole.arguments, whole.kernel->parameters.count);
        arguments[PARAMETER_FIRST_GROUP] = first;
        Launch *launch = ARENA_COPY(k_arena(b), Launch, &whole, 1);
        launch->arguments = arguments;
        launch->tasks = k_binary(b, K_MIN, size, k_sub(b, whole.tasks, first));
        launch->work = k_binary(b, K_MAX, k_div(b, work, count), k_like(b, work, GPU_LEAST_WORK));
        k_launch(b, launch);
    }
}
