#include "codegen/lower/access/forest.h"

void walkers_add_tree(Kernel *k, Walkers *walkers, Dim group, Dim tree)
{
    Value trees = k->anchor->operands[FOREST_TREES];
    Expr depth = kernel_read(k, trees, SHAPE(group, tree, dim(TREE_DEPTH)), ONE_LANE);
    walkers->depth = walkers->count ? k_binary(k->b, K_MAX, walkers->depth, depth) : depth;
    walkers->starts[walkers->count++] =
        kernel_read(k, trees, SHAPE(group, tree, dim(TREE_ROOT)), ONE_LANE);
}

static Expr read_field(Kernel *k, const Variable *node, int field)
{
    Value nodes = k->anchor->operands[FOREST_NODES];
    Dim index = k_as_index(k->b, k_get(k->b, node), nodes->shape.dims[0]);
    return kernel_read(k, nodes, SHAPE(index, dim(field)), ONE_LANE);
}

static Expr read_key(Kernel *k, const Walkers *walkers, int walker, Expr column)
{
    Value keys = k->anchor->operands[FOREST_KEYS];
    Dim columns = keys->shape.dims[1], index = k_as_index(k->b, column, columns);
    if (!walkers->is_staged)
        return kernel_read(k, keys, SHAPE(walkers->row, index), ONE_LANE);
    Dim first = dim_madd(dim(walker), columns, walkers->staged);
    return k_load(k->b, k->scratch, dim_add(first, index), 1);
}

/* node += distance + (key > value). `links` gathers the links, which are 0 at leaves. */
static void take_step(Kernel *k, const Walkers *walkers, int walker, const Variable *node,
                      const Variable *links)
{
    Builder *b = k->b;
    int bits = k->anchor->attributes.number;
    Expr link, at = k_get(b, node);
    k_let(b, &link, "link", read_field(k, node, NODE_LINK));
    k_set(b, links, k_binary(b, K_OR, k_get(b, links), link));
    Expr column = k_binary(b, K_AND, link, k_like(b, link, (double)((1LL << bits) - 1)));
    Expr distance = k_binary(b, K_SHIFT_RIGHT, link, k_like(b, link, bits));
    Expr key = read_key(k, walkers, walker, column);
    Expr is_high = k_binary(b, K_LESS, read_field(k, node, NODE_VALUE), key);
    Expr low = k_add(b, at, k_convert(b, distance, at->type.element));
    k_set(b, node, k_add(b, low, k_select(b, is_high, k_like(b, at, 1), k_like(b, at, 0))));
}

void walkers_run(Kernel *k, const Walkers *walkers, Expr *values)
{
    Builder *b = k->b;
    const Variable *nodes[WALKERS], *links;
    for (int i = 0; i < walkers->count; i++)
        k_declare(b, &nodes[i], "node", k_convert(b, walkers->starts[i], k->target->index_type));
    Expr zero = k_number(b, k->anchor->operands[FOREST_NODES]->type, 0);
    k_declare(b, &links, "links", k_like(b, zero, 1));
    Dim depth = k_as_index(b, walkers->depth, dim_offset(k->anchor->attributes.extent, 1));
    K_FOR(b, step, depth) {
        K_IF(b, k_binary(b, K_NOT_EQUAL, k_get(b, links), zero)) {
            k_set(b, links, zero);
            for (int i = 0; i < walkers->count; i++)
                take_step(k, walkers, i, nodes[i], links);
        }
    }
    for (int i = 0; i < walkers->count; i++)
        values[i] = read_field(k, nodes[i], NODE_VALUE);
}

bool forest_has_inline_leaves(const Kernel *k)
{
    return k->anchor->operand_count == FOREST_LEAVES;
}

static Expr read_leaf(Kernel *k, Expr value, Dim column, Lanes lanes)
{
    if (forest_has_inline_leaves(k))
        return k_bitcast(k->b, value, k->anchor->type);
    Value leaves = k->anchor->operands[FOREST_LEAVES];
    Dim row = k_as_index(k->b, value, leaves->shape.dims[0]);
    return kernel_read(k, leaves, SHAPE(row, column), lanes);
}

Expr forest_add_leaf(Kernel *k, Expr total, Expr value, Dim column, Lanes lanes)
{
    return math_binary(k->b, k->anchor->attributes.op, total, read_leaf(k, value, column, lanes));
}

Expr forest_identity(const Kernel *k, int lanes)
{
    Type type = k->anchor->type;
    Scalar identity = scalar_identity(k->anchor->attributes.op, type);
    return k_splat(k->b, math_constant(k->b, type, identity), lanes);
}
