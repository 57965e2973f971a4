/*
 * Elementwise kernels and copies, whose reads may go through any views. Where a plain walk would
 * load lane by lane, two things are tried. One is to walk in the shape behind a reshape, as a Tile
 * or a DepthToSpace has. The other is to take the result in patches of four rows, and to transpose
 * in registers the operands that lie the other way.
 */
#include "codegen/lower/access/transposed.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/generic/map.h"

/* A task's rows and columns. Both sides of a transpose then take whole cache lines. */
enum { BLOCK = 64 };

/* The walk's axes from `split` on are the columns, and those of begin .. end - 1 the rows. */
typedef struct Transposition {
    Walk walk;
    int begin, end;
} Transposition;

typedef struct Operand {
    Value value;
    Shape position;
    Expr rows[QUAD];
} Operand;

typedef LIST(Operand) Operands;

/* Collects what the group's members read, behind v, that lies transposed. */
static void find_transposed(Kernel *k, Value v, Shape position, Patch patch, Table *seen,
                            Operands *found)
{
    const Grouping *grouping = &k->lowering->grouping;
    if (map_get(seen, v))
        return;
    map_put(seen, v, v);
    bool is_member = grouping_is_member(grouping, k->group, v);
    if (is_member && v->primitive == T_ELEMENTWISE)
        for (int i = 0; i < v->operand_count; i++)
            find_transposed(k, v->operands[i], broadcast_position(v->operands[i], position), patch,
                            seen, found);
    else if (is_member && primitive_class(v->primitive) == VIEW &&
             grouping_is_member(grouping, k->group, v->operands[0]))
        find_transposed(k, v->operands[0], t_position_in_operand(v, position), patch, seen, found);
    else if (lies_transposed(k, v, position, patch))
        LIST_PUSH(k_arena(k->b), found, (Operand){v, position});
}

static Operands transposed_operands(Kernel *k, Shape position, Patch patch)
{
    Operands found = {0};
    find_transposed(k, k->group->root, position, patch, &(Table){.arena = k_arena(k->b)}, &found);
    return found;
}

static Shape rows_of(const Transposition *t)
{
    return shape_part(t->walk.shape, t->begin, t->end);
}

static Shape columns_of(const Transposition *t)
{
    return shape_part(t->walk.shape, t->walk.split, t->walk.shape.rank);
}

/* The axes that are neither rows nor columns. */
static Shape others_of(const Transposition *t)
{
    return shape_join(shape_part(t->walk.shape, 0, t->begin),
                      shape_part(t->walk.shape, t->end, t->walk.split));
}

static Shape position_of(const Kernel *k, const Transposition *t, Shape others, Dim row, Dim column)
{
    Shape position =
        shape_join(shape_part(others, 0, t->begin), shape_delinearize(rows_of(t), row));
    position = shape_join(position, shape_part(others, t->begin, others.rank));
    return walk_position(k, t->walk,
                         shape_join(position, shape_delinearize(columns_of(t), column)));
}

static Dim any_multiple(Kernel *k, Dim extent, int step)
{
    return dim_scale(dim_index(k_symbols(k->b), "probe", dim_ceil_div(extent, dim(step))), step);
}

/* How many accesses would still go lane by lane, or -1 if there is no patch to take. */
static int count_scattered(Kernel *k, const Transposition *t)
{
    Dim rows = shape_count(rows_of(t)), columns = shape_count(columns_of(t));
    int width = lanes_for(columns, t->walk.width);
    if (dim_range(rows).max < QUAD || width < QUAD)
        return -1;
    Shape others = others_of(t);
    for (int i = 0; i < others.rank; i++)
        others.dims[i] = any_multiple(k, others.dims[i], 1);
    Patch patch = {.rows = lanes_at(k->b, any_multiple(k, rows, QUAD), QUAD, dim(QUAD))};
    patch.columns = lanes_at(k->b, any_multiple(k, columns, width), width, dim(width));
    Shape position = position_of(k, t, others, patch.rows.index, patch.columns.index);
    Operands operands = transposed_operands(k, position, patch);
    for (int i = 0; i < operands.count; i++) {
        Value v = operands.items[i].value;
        LIST_PUSH(k_arena(k->b), &k->preloads,
                  (Preload){v, patch_row(patch, operands.items[i].position, 0),
                            math_constant(k->b, v->type, scalar_of(v->type, 1))});
    }
    int scattered = kernel_count_scattered(k, patch_row(patch, position, 0), patch.columns);
    k->preloads.count = 0;
    return operands.count ? scattered : -1;
}

static bool is_within(Kernel *k, Transposition t, int most_scattered)
{
    int scattered = count_scattered(k, &t);
    return scattered >= 0 && scattered <= most_scattered;
}

/* Finds rows that leave fewer than `scattered` accesses, and makes both sides as long as it can. */
static bool find_transposition(Kernel *k, Walk walk, int scattered, Transposition *t)
{
    *t = (Transposition){walk};
    t->walk.split = inner_axis(walk.shape);
    for (t->end = t->walk.split; t->end > 0; t->end--) {
        t->begin = t->end - 1;
        int left = count_scattered(k, t);
        if (left < 0 || left >= scattered)
            continue;
        while (t->begin > 0 && is_within(k, (Transposition){t->walk, t->begin - 1, t->end}, left))
            t->begin--;
        Transposition wider = *t;
        while (--wider.walk.split >= t->end && is_within(k, wider, left))
            *t = wider;
        return true;
    }
    return false;
}

static void write_patch(Kernel *k, Shape position, Patch patch)
{
    Operands operands = transposed_operands(k, position, patch);
    for (int i = 0; i < operands.count; i++) {
        Operand *operand = &operands.items[i];
        kernel_read_patch(k, operand->value, operand->position, patch, operand->rows);
    }
    for (int row = 0; row < QUAD; row++) {
        for (int i = 0; i < operands.count; i++) {
            const Operand *operand = &operands.items[i];
            LIST_PUSH(k_arena(k->b), &k->preloads,
                      (Preload){operand->value, patch_row(patch, operand->position, row),
                                operand->rows[row]});
        }
        kernel_write(k, patch_row(patch, position, row), patch.columns, NULL);
        k->preloads.count = 0;
    }
}

/* The elements of a block that begins at `first`. */
static Dim block_extent(Dim extent, Dim first)
{
    return dim_is(dim_mod(extent, dim(BLOCK)), 0) ? dim(BLOCK)
                                                  : dim_min(dim_sub(extent, first), dim(BLOCK));
}

static void transpose_vector(Kernel *k, const Transposition *t, Shape others, Dim first, Dim rows,
                             Lanes columns)
{
    Builder *b = k->b;
    Dim quads = columns.count < QUAD ? dim(0) : dim_div(rows, dim(QUAD));
    K_FOR(b, quad, quads) {
        Patch patch = {lanes_at(b, dim_madd(quad, dim(QUAD), first), QUAD, dim(QUAD)), columns};
        write_patch(k, position_of(k, t, others, patch.rows.index, columns.index), patch);
    }
    bool has_rest = columns.count < QUAD || !dim_is(dim_mod(shape_count(rows_of(t)), dim(QUAD)), 0);
    K_FOR_RANGE(b, row, dim_scale(quads, QUAD), has_rest ? rows : dim(0))
        kernel_write(k, position_of(k, t, others, dim_add(first, row), columns.index), columns,
                     NULL);
}

static void schedule_transposition(Kernel *k, const Transposition *t)
{
    Builder *b = k->b;
    Dim rows = shape_count(rows_of(t)), columns = shape_count(columns_of(t));
    int width = lanes_for(columns, t->walk.width);
    k->description = "transpose";
    k->cycles =
        dim_div(dim_scale(shape_count(t->walk.shape), k->group->epilogue_cost + 8), dim(width));
    Shape grid = SHAPE(shape_count(others_of(t)), dim_ceil_div(rows, dim(BLOCK)),
                       dim_ceil_div(columns, dim(BLOCK)));
    K_FOR_TASKS(k, task, grid) {
        Shape others = shape_delinearize(others_of(t), task.dims[0]);
        Dim top = dim_scale(task.dims[1], BLOCK), left = dim_scale(task.dims[2], BLOCK);
        Dim count = block_extent(rows, top);
        Dim vectors = dim_div(block_extent(columns, left), dim(width));
        K_FOR(b, vector, vectors)
            transpose_vector(k, t, others, top, count,
                             lanes_at(b, dim_madd(vector, dim(width), left), width, dim(width)));
        VectorRun rest = vector_run(columns, width, true);
        Dim is_last = dim_test_less(dim_offset(columns, -BLOCK), dim_offset(left, 1));
        K_FOR(b, vector, dim_mul(rest.vectors, is_last))
            transpose_vector(k, t, others, top, count, lanes_at(b, rest.first, width, rest.active));
    }
}

/* The shape behind the first reshape on the way from v to what it is computed from, or v's own. */
static Shape shape_behind(const Kernel *k, Value v, int depth)
{
    const Grouping *grouping = &k->lowering->grouping;
    if (v->is_known || !depth || (v != k->group->root && grouping_place(grouping, v)))
        return v->shape;
    if (v->primitive == T_RESHAPE)
        return v->operands[0]->shape;
    for (int i = 0; v->primitive == T_ELEMENTWISE && i < v->operand_count; i++) {
        Value operand = v->operands[i];
        Shape shape =
            shape_equal(operand->shape, v->shape) ? shape_behind(k, operand, depth - 1) : v->shape;
        if (!shape_equal(shape, v->shape))
            return shape;
    }
    return v->shape;
}

void schedule_moves(Kernel *k)
{
    const int search_depth = 4;
    Walk walks[2] = {choose_walk(k, kernel_domain(k))};
    int scattered = walk_count_scattered(k, walks[0]), count = 1, best = 0;
    if (!scattered || k->strip) {
        map_epilogue(k, walks[0]);
        return;
    }
    Shape behind = shape_behind(k, k->group->root, search_depth);
    if (!shape_equal(behind, walks[0].shape)) {
        walks[count++] = choose_walk(k, behind);
        int own = walk_count_scattered(k, walks[1]);
        bool is_long = dim_typical(shape_count(shape_part(behind, walks[1].split, behind.rank))) >=
                       kernel_lanes(k);
        best = own < scattered && is_long;
        scattered = best ? own : scattered;
    }
    Transposition t;
    for (int i = 0; i < count && scattered; i++) {
        if (find_transposition(k, walks[i], scattered, &t)) {
            schedule_transposition(k, &t);
            return;
        }
    }
    map_epilogue(k, walks[best]);
}

static void copy_ascending(Kernel *k, Shape position)
{
    Value root = k->group->root;
    if (position.rank == root->shape.rank) {
        kernel_store(k, position, ONE_LANE, kernel_read(k, root, position, ONE_LANE));
        return;
    }
    K_FOR(k->b, i, root->shape.dims[position.rank])
        copy_ascending(k, shape_join(position, SHAPE(i)));
}

void schedule_shift(Kernel *k)
{
    k->description = "shift in place";
    k->cycles = shape_count(k->group->root->shape);
    K_FOR_TASKS(k, task, SHAPE(dim(1)))
        copy_ascending(k, SCALAR_SHAPE);
}
