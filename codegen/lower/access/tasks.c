/* The loop over a kernel's tasks: a range of them on a CPU, one per thread or team on a GPU. */
#include "codegen/lower/access/kernel.h"

/* A multiple of every GPU's subgroup (warp) size. */
enum { PLAIN_THREADS = 64 };

bool kernel_open_workgroups(Kernel *k, Shape *task, Shape grid, Dim *thread, int threads)
{
    Expr group;
    k->tasks = shape_count(grid);
    k_take_group(k->b, threads, &group, thread);
    *task = shape_delinearize(grid, k_as_index(k->b, group, k->tasks));
    return k_open_if(k->b, k_integer(k->b, TYPE_BOOL, !dim_is(k->tasks, 0)));
}

static bool open_threads(Kernel *k, Shape *task, Shape grid)
{
    Builder *b = k->b;
    Dim count = shape_count(grid), thread;
    Expr group;
    k->tasks = dim_ceil_div(count, dim(PLAIN_THREADS));
    k_take_group(b, PLAIN_THREADS, &group, &thread);
    Expr number = k_add(b, k_mul(b, group, k_like(b, group, PLAIN_THREADS)), k_dim(b, thread));
    *task = shape_delinearize(grid, k_as_index(b, number, count));
    return !dim_is(count, 0) && k_open_if(b, k_binary(b, K_LESS, number, k_dim(b, count)));
}

static bool open_teams(Kernel *k, Shape *task, Shape grid)
{
    Team *team = &k->team;
    Dim count = shape_count(grid), teams = dim(team->count), size = dim(TEAM_THREADS), thread;
    Shape group;
    if (!kernel_open_workgroups(k, &group, SHAPE(dim_ceil_div(count, teams)), &thread,
                                team->count * TEAM_THREADS))
        return false;
    team->number = team->is_interleaved ? dim_mod(thread, teams) : dim_div(thread, size);
    team->member = team->is_interleaved ? dim_div(thread, teams) : dim_mod(thread, size);
    Dim number = dim_madd(group.dims[0], teams, team->number);
    team->has_task = dim_test_less(number, count);
    number = k_as_index(k->b, k_dim(k->b, dim_min(number, dim_offset(count, -1))), count);
    *task = shape_delinearize(grid, number);
    return true;
}

bool kernel_open_tasks(Kernel *k, Shape *task, Shape grid)
{
    if (k->target->is_gpu)
        return (k->team.count ? open_teams : open_threads)(k, task, grid);
    Dim number;
    Dim count = shape_count(grid);
    if (!k->strip)
        k->tasks = count;
    if (!(k->strip ? k_open_for(k->b, &number, "part", dim(0), count)
                   : k_open_tasks(k->b, &number, count)))
        return false;
    *task = shape_delinearize(grid, number);
    return true;
}

Expr kernel_leads_team(Kernel *k)
{
    return k->team.count ? k_dim_less(k->b, k->team.member, k->team.has_task)
                         : k_integer(k->b, TYPE_BOOL, true);
}
