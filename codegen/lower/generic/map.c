#include "codegen/lower/generic/map.h"

#include "codegen/lower/generic/generic.h"

/* About how many instructions make a task worth its bookkeeping. */
enum { TASK_INSTRUCTIONS = 4096 };

Shape kernel_domain(const Kernel *k)
{
    return k->strip ? k->strip->shape : group_domain(k->group);
}

int inner_axis(Shape shape)
{
    int axis = shape.rank - 1;
    while (axis > 0 && dim_is(shape.dims[axis], 1))
        axis--;
    return axis < 0 ? 0 : axis;
}

Walk walk_from(const Kernel *k, int split, int width)
{
    return (Walk){kernel_domain(k), split, width, 1};
}

static Shape outer_of(Walk walk)
{
    return shape_part(walk.shape, 0, walk.split);
}

static Shape inner_of(Walk walk)
{
    return shape_part(walk.shape, walk.split, walk.shape.rank);
}

Shape walk_position(const Kernel *k, Walk walk, Shape position)
{
    Shape domain = kernel_domain(k);
    return shape_equal(walk.shape, domain) ? position
                                           : shape_reposition(walk.shape, domain, position);
}

static Shape position_in_row(const Kernel *k, Walk walk, Shape row, Lanes lanes)
{
    return walk_position(k, walk, shape_join(row, shape_delinearize(inner_of(walk), lanes.index)));
}

/* On a GPU, a task is one vector. */
static void map_threads(Kernel *k, Walk walk, Element element)
{
    Shape outer = outer_of(walk);
    Dim length = shape_count(inner_of(walk));
    int width = walk.width > 1 ? kernel_lanes_along(k, length) : 1;
    K_FOR_TASKS(k, task, SHAPE(shape_count(outer), dim_div(length, dim(width)))) {
        Lanes lanes = lanes_at(k->b, dim_scale(task.dims[1], width), width, dim(width));
        Shape position = position_in_row(k, walk, shape_delinearize(outer, task.dims[0]), lanes);
        Expr elements = NULL;
        if (element)
            element(k, position, lanes, &elements);
        K_IF(k->b, kernel_leads_team(k))
            kernel_write(k, position, lanes, elements);
    }
}

static void map_vector(Kernel *k, Walk walk, Shape row, Lanes lanes, Element element)
{
    Shape position = position_in_row(k, walk, row, lanes);
    Expr elements = NULL;
    if (element)
        element(k, position, lanes, &elements);
    kernel_write(k, position, lanes, elements);
}

/* The `chunk` elements of a row from `first` on: whole trips, and then what the row has left. */
static void map_chunk(Kernel *k, Walk walk, Shape row, Dim first, int64_t chunk, Element element)
{
    Builder *b = k->b;
    Dim length = shape_count(inner_of(walk)), width = dim(walk.width);
    Dim step = dim_scale(width, walk.period);
    K_FOR(b, trip, dim_min(dim_div(dim_sub(length, first), step), dim(chunk / step.constant))) {
        for (int i = 0; i < walk.period; i++) {
            Dim start = dim_madd(dim(i), width, dim_madd(trip, step, first));
            map_vector(k, walk, row, lanes_at(b, start, walk.width, width), element);
        }
    }
    Dim is_last = dim_test_less(dim_offset(length, -chunk), dim_offset(first, 1));
    VectorRun rest = vector_run(length, (int)step.constant, true);
    Dim vectors = walk.period == 1 ? rest.vectors : dim_ceil_div(rest.active, width);
    K_FOR(b, vector, dim_mul(vectors, is_last)) {
        Dim done = dim_mul(vector, width);
        Dim active = walk.period == 1 ? rest.active : dim_min(dim_sub(rest.active, done), width);
        map_vector(k, walk, row, lanes_at(b, dim_add(rest.first, done), walk.width, active),
                   element);
    }
}

void map_elements(Kernel *k, Walk walk, Dim cost, Element element)
{
    Dim rows = shape_count(outer_of(walk)), length = shape_count(inner_of(walk));
    int width = lanes_for(length, walk.width);
    cost = dim_offset(cost, k->group->epilogue_cost + 2);
    k->cycles = dim_mul(dim_mul(rows, dim_ceil_div(length, dim(width))), cost);
    if (k->target->is_gpu) {
        map_threads(k, walk, element);
        return;
    }
    walk.width = width;
    int64_t typical = dim_typical(cost) * walk.period;
    int64_t trips = typical > 0 && typical < TASK_INSTRUCTIONS ? TASK_INSTRUCTIONS / typical : 1;
    int64_t chunk = trips * walk.period * walk.width;
    K_FOR_TASKS(k, task, SHAPE(rows, dim_ceil_div(length, dim(chunk))))
        map_chunk(k, walk, shape_delinearize(outer_of(walk), task.dims[0]),
                  dim_scale(task.dims[1], chunk), chunk, element);
}

static int count_scattered(Kernel *k, Walk walk, int width)
{
    Shape row = {0};
    for (int i = 0; i < walk.split; i++)
        shape_push(&row, dim_index(k_symbols(k->b), "probe", walk.shape.dims[i]));
    Dim step = dim((int64_t)width * walk.period);
    Dim trip = dim_index(k_symbols(k->b), "probe", dim_ceil_div(shape_count(inner_of(walk)), step));
    Lanes lanes = lanes_at(k->b, dim_mul(trip, step), width, dim(width));
    return kernel_count_scattered(k, position_in_row(k, walk, row, lanes), lanes);
}

int walk_count_scattered(Kernel *k, Walk walk)
{
    return count_scattered(k, walk, lanes_for(shape_count(inner_of(walk)), walk.width));
}

/* The period with which the lanes of a vector keep their places in rows of this length. */
static int period_for(const Kernel *k, Dim length)
{
    const int64_t longest = 7;
    int64_t odd = dim_is_constant(length) && length.constant > 0 ? length.constant : 1;
    while (odd % 2 == 0)
        odd /= 2;
    bool is_short = dim_range(length).max < kernel_lanes(k) && !k->target->is_gpu;
    return is_short && odd <= longest ? (int)odd : 1;
}

/* Roughly the instructions that a vector's accesses take beyond one each. */
static int count_extra(Kernel *k, Walk walk, int width)
{
    int shuffled = k->shuffled_count, scattered = count_scattered(k, walk, width);
    return scattered * MAX_LANES + k->shuffled_count - shuffled;
}

Walk choose_walk(Kernel *k, Shape shape)
{
    const int64_t long_enough = 256;
    Walk walk = {shape, inner_axis(shape), kernel_lanes(k), 1};
    while (walk.split > 0) {
        Dim length = shape_count(inner_of(walk));
        if (dim_typical(length) >= long_enough)
            break;
        /* Full vectors are worth a few shuffles. */
        int allowed = count_extra(k, walk, lanes_for(length, walk.width)) +
                      (dim_range(length).max < walk.width ? MAX_LANES - 1 : 0);
        Walk wider = walk;
        wider.split--;
        int extra = count_extra(k, wider, walk.width);
        Walk unrolled = {shape, wider.split, walk.width, period_for(k, length)};
        int periodic = unrolled.period > 1 ? count_extra(k, unrolled, walk.width) : extra;
        if (extra > allowed && periodic > allowed)
            break;
        walk = periodic < extra ? unrolled : wider;
    }
    return walk;
}

void map_epilogue(Kernel *k, Walk walk)
{
    k->description = k->group->members.count ? "elementwise" : "copy";
    map_elements(k, walk, dim(0), NULL);
}

void schedule_elementwise(Kernel *k)
{
    map_epilogue(k, choose_walk(k, kernel_domain(k)));
}
