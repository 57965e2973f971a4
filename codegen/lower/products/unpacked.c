/*
 * A matmul of the types that the microkernel does not take, such as f64 and i64. A tile of sums
 * stays in registers as it does there, but both operands are read in place.
 */
#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/generic/reduction.h"
#include "codegen/lower/products/products.h"
#include "support/integers.h"

enum { MAX_ROWS = 6, MAX_VECTORS = 4, BLOCK_TILES = 16 };

typedef struct Unpacked {
    GemmShape m;
    int rows, vectors, width;
    Shape outer;
} Unpacked;

static Shape position_of(const Unpacked *u, Dim row, Dim column)
{
    return shape_join(shape_join(u->outer, shape_delinearize(u->m.rows, row)), SHAPE(column));
}

/* The rows past the last repeat it, and are not stored. */
static void multiply_tile(Kernel *k, const Unpacked *u, Dim first, const Lanes *columns,
                          int vectors)
{
    Builder *b = k->b;
    Dim total = shape_count(u->m.rows), rows[MAX_ROWS];
    Expr zero = k_number(b, register_type(k->anchor->type), 0), x, w[MAX_VECTORS];
    const Variable *acc[MAX_ROWS][MAX_VECTORS];
    for (int i = 0; i < u->rows; i++) {
        k_let_dim(b, &rows[i], "row", dim_min(dim_offset(first, i), dim_offset(total, -1)));
        rows[i] = k_as_index(b, k_dim(b, rows[i]), total);
        for (int j = 0; j < vectors; j++)
            k_declare(b, &acc[i][j], "sum", k_splat(b, zero, columns[j].count));
    }
    K_FOR(b, depth, u->m.depth) {
        for (int j = 0; j < vectors; j++) {
            Shape position = position_of(u, dim(0), columns[j].index);
            position = shape_with(position, position.rank - 2, depth);
            k_let(b, &w[j], "w", kernel_read_centered(k, 1, position, columns[j]));
        }
        for (int i = 0; i < u->rows; i++) {
            k_let(b, &x, "x", kernel_read_centered(k, 0, position_of(u, rows[i], depth), ONE_LANE));
            for (int j = 0; j < vectors; j++)
                k_set(b, acc[i][j], add_product(b, k_get(b, acc[i][j]), x, w[j]));
        }
    }
    for (int i = 0; i < u->rows; i++)
        K_IF(b, k_dim_less(b, dim_offset(first, i), total))
            for (int j = 0; j < vectors; j++)
                kernel_write(k, position_of(u, rows[i], columns[j].index), columns[j],
                             k_get(b, acc[i][j]));
}

static void multiply_block(Kernel *k, const Unpacked *u, Dim block, const Lanes *columns,
                           int vectors)
{
    Dim tiles = dim_ceil_div(shape_count(u->m.rows), dim(u->rows));
    Dim first = dim_scale(block, BLOCK_TILES);
    K_FOR(k->b, tile, dim_min(dim_sub(tiles, first), dim(BLOCK_TILES)))
        multiply_tile(k, u, dim_scale(dim_add(first, tile), u->rows), columns, vectors);
}

void schedule_unpacked_matmul(Kernel *k)
{
    Builder *b = k->b;
    Unpacked u = {gemm_shape_of(k->anchor)};
    /* Lanes are counted in f32, so a vector of wider elements is half as long. */
    int widest = kernel_lanes(k) * 4 / type_bytes(register_type(k->anchor->type));
    u.width = lanes_for(u.m.columns, (int)larger(widest, 1));
    u.vectors = k->target->registers >= 32 ? MAX_VECTORS : 2;
    u.rows = (int)larger(smaller(dim_range(shape_count(u.m.rows)).max, MAX_ROWS), 1);
    k->description = arena_format(k_arena(b), "matmul in place %dx%d", u.rows, u.vectors * u.width);
    k->multiply_adds = dim_mul(shape_count(k->anchor->shape), u.m.depth);
    k->cycles = dim_div(k->multiply_adds, dim(u.width));

    Dim step = dim((int64_t)u.vectors * u.width);
    Dim blocks = dim_ceil_div(shape_count(u.m.rows), dim((int64_t)BLOCK_TILES * u.rows));
    K_FOR_TASKS(k, task, SHAPE(shape_count(u.m.outer), blocks, dim_ceil_div(u.m.columns, step))) {
        u.outer = shape_delinearize(u.m.outer, task.dims[0]);
        Dim first = dim_mul(task.dims[2], step);
        Expr is_whole = k_dim_less(b, task.dims[2], dim_div(u.m.columns, step));
        Lanes columns[MAX_VECTORS];
        for (int64_t j = 0; j < u.vectors; j++)
            columns[j] = lanes_at(b, dim_offset(first, j * u.width), u.width, dim(u.width));
        K_IF(b, is_whole)
            multiply_block(k, &u, task.dims[1], columns, u.vectors);
        K_IF(b, k_unary(b, K_NOT, is_whole)) {
            K_FOR_LANES(b, lanes, dim_mod(u.m.columns, step), u.width) {
                Lanes rest = lanes;
                rest.index = dim_add(first, lanes.index);
                multiply_block(k, &u, task.dims[1], &rest, 1);
            }
        }
    }
}
