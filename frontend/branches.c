/* Joins the results of two branches, each of which becomes a loop of 0 or 1 trips. */
#include "frontend/nest.h"

#include "frontend/ranks.h"

#include <string.h>

Branches branches_open(const Scope *scope, Dim holds, int usual)
{
    Branches branches = {scope, holds, usual};
    for (int side = 0; side < 2; side++) {
        branches.nests[side] = nest_open(scope);
        scope_learn(&branches.nests[side]->scope, holds, side);
    }
    return branches;
}

const char *branch_failure(Attempt attempt, const Importer *importer)
{
    if (attempt.g->diagnostic->status != STATUS_REFUSED || importer->is_past_a_limit)
        return NULL;
    const char *message = attempt_undo(attempt);
    bool has_formula = strstr(message, "min(") || strstr(message, "max(");
    return has_formula ? "its shapes do not fit" : message;
}

static Graph *body_of(const Branches *branches, int side)
{
    return branches->nests[side]->scope.g;
}

static bool is_visible_outside(const Branches *branches, int side, Dim size)
{
    return loop_keeps(&branches->nests[side]->loop, size);
}

/* A size of one branch, as the graph around it can know it once the branch has run. */
static Dim export_size(const Branches *branches, int side, Dim size)
{
    Nest *nest = branches->nests[side];
    if (is_visible_outside(branches, side, size))
        return size;
    const char *label =
        arena_format(nest->scope.g->arena, "%d.size%d", side, nest->loop.sizes.count);
    Dim exported = nest_add_size(nest, label, dim(0), dim_range(size).max);
    nest_resize(nest, exported, size);
    return exported;
}

static const Forms *export_forms(const Branches *branches, int side, const Forms *forms)
{
    Forms *own = ARENA_COPY(branches->scope->g->arena, Forms, forms, 1);
    own->holds = export_size(branches, side, forms->holds);
    for (int i = 0; i < 2 && forms->sides[i]; i++)
        own->sides[i] = export_forms(branches, side, forms->sides[i]);
    for (int axis = 0; axis < forms->shape.rank; axis++)
        own->shape.dims[axis] = export_size(branches, side, forms->shape.dims[axis]);
    return own;
}

static bool is_tensor(Item item)
{
    return item.kind == ITEM_TENSOR && !item.is_present;
}

static bool differ_in_rank(Item a, Item b)
{
    return is_tensor(a) && is_tensor(b) && a.parts.items[0]->type == b.parts.items[0]->type &&
           (a.forms || b.forms || a.parts.items[0]->shape.rank != b.parts.items[0]->shape.rank);
}

/* Makes the two results of one number alike in form. Returns their forms, if their rank is open. */
static const Forms *match_results(const Branches *branches, Item *const *results, int number)
{
    Arena *arena = branches->scope->g->arena;
    Item *pair[] = {&results[0][number], &results[1][number]};
    if (!differ_in_rank(*pair[0], *pair[1])) {
        for (int side = 0; side < 2; side++)
            *pair[side] =
                pin_rank(&branches->nests[side]->scope, *pair[side], "an optional has one rank");
        for (int side = 0; side < 2; side++)
            *pair[side] = item_widen(body_of(branches, side), *pair[side], *pair[!side]);
        return NULL;
    }
    const Forms *sides[2];
    for (int side = 0; side < 2; side++) {
        Value own = pair[side]->parts.items[0];
        const Forms *forms = pair[side]->forms;
        sides[side] =
            export_forms(branches, side, forms ? forms : forms_of_shape(arena, own->shape));
        *pair[side] =
            item_of_tensor(body_of(branches, side), flattened(body_of(branches, side), own));
    }
    return forms_either(arena, branches->holds, branches->usual, sides[0], sides[1]);
}

/* One value of each branch. */
typedef struct Pair {
    Value sides[2];
} Pair;

/*
 * Where the condition is n == 1, one branch has 1 for what the other calls n. This gives it the
 * other's formulas, so that the result has them too.
 */
static void restate_extents(const Branches *branches, Pair *pair)
{
    Graph *g = branches->scope->g;
    Atoms symbols = dim_symbols(g->arena, g->symbols, &branches->holds, 1);
    for (int side = 0; side < 2 && symbols.count == 1; side++) {
        Dim is_one = dim_test_equal(dim_of_atom(symbols.items[0]), dim(1));
        if (!dim_is(scope_decide(&branches->nests[side]->scope, is_one), 1))
            continue;
        Shape shape = pair->sides[side]->shape, other = pair->sides[!side]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (is_visible_outside(branches, !side, other.dims[axis]) &&
                dim_equal(dim_substitute(other.dims[axis], symbols.items[0], dim(1)),
                          dim_substitute(shape.dims[axis], symbols.items[0], dim(1))))
                shape.dims[axis] = other.dims[axis];
        Slice all = slice_of_all();
        pair->sides[side] = t_slice(body_of(branches, side), pair->sides[side], &all, shape);
    }
}

static bool defines_sizes(const Graph *body)
{
    for (int i = 0; i < body->effects.count; i++)
        if (body->effects.items[i].value)
            return true;
    return false;
}

/* A select instead of a branch, if both results are constants or Dims, which so stay foldable.
 * Otherwise NULL. */
static Value select_plainly(const Branches *branches, Pair pair)
{
    Graph *g = branches->scope->g;
    Value sides[2];
    for (int side = 0; side < 2; side++) {
        const Graph *body = body_of(branches, side);
        sides[side] = defines_sizes(body) ? NULL : t_transplant(g, body, pair.sides[side]);
    }
    if (!sides[0] || !sides[1] || !shape_equal(sides[0]->shape, sides[1]->shape))
        return NULL;
    return t_select(g, t_dims(g, TYPE_BOOL, SCALAR_SHAPE, &branches->holds), sides[1], sides[0]);
}

static bool keeps_order(Value v)
{
    Slice all = slice_of_all();
    bool keeps = v->primitive == T_SLICE;
    for (int axis = 0; keeps && axis < v->shape.rank; axis++)
        keeps = dim_is(v->attributes.slice->starts[axis], 0) &&
                dim_equal(v->attributes.slice->steps[axis], all.steps[axis]);
    return keeps || v->primitive == T_RESHAPE;
}

/* The value outside whose elements v has in the same order, or NULL. */
static Value reshaped_operand(const Branches *branches, int side, Value v)
{
    for (; keeps_order(v); v = v->operands[0])
        if (!t_knows_equal(body_of(branches, side), shape_count(v->shape),
                           shape_count(v->operands[0]->shape)))
            return NULL;
    return v->primitive == T_INPUT ? branches->nests[side]->operands.items[v->attributes.number]
                                   : NULL;
}

/* No branch either, if both only reshape one tensor, as PyTorch's conditional squeeze does. */
static Value reshape_plainly(const Branches *branches, Pair original, Pair pair, bool has_open_rank)
{
    Value x = reshaped_operand(branches, 0, original.sides[0]);
    if (!x || x != reshaped_operand(branches, 1, original.sides[1]))
        return NULL;
    if (has_open_rank)
        return x;
    Shape shape = pair.sides[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim no = shape.dims[axis], yes = pair.sides[1]->shape.dims[axis];
        if (!is_visible_outside(branches, 0, no) || !is_visible_outside(branches, 1, yes))
            return NULL;
        if (!dim_equal(no, yes))
            shape.dims[axis] =
                dim_alias("size", dim_max(dim_select(branches->holds, yes, no), dim(0)));
    }
    return t_reshape(branches->scope->g, x, shape);
}

/* Makes the branch's loop carry a result: `before` (zeros if NULL), replaced if the branch runs. */
static void carry_result(const Branches *branches, int side, int number, Pair pair, Value before)
{
    Graph *g = branches->scope->g;
    Nest *nest = branches->nests[side];
    Value own = pair.sides[side];
    Shape shape = own->shape, empty = own->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dim_equal(shape.dims[axis], pair.sides[!side]->shape.dims[axis]))
            continue;
        empty.dims[axis] = dim(0);
        Dim first = before ? before->shape.dims[axis] : dim(0);
        int64_t most = dim_range(dim_max(first, own->shape.dims[axis])).max;
        shape.dims[axis] =
            nest_add_size(nest, arena_format(g->arena, "%d.%d", number, axis), first, most);
        nest_resize(nest, shape.dims[axis], own->shape.dims[axis]);
    }
    nest_carry(nest, before ? before : zeros_of(g, own->type, empty), shape);
}

/* Closes both loops. They carry the values that `merged` lacks, which it then receives. */
static void run_branches(const Branches *branches, const Pair *pairs, Values merged)
{
    Graph *g = branches->scope->g;
    LIST(int) carried = {0};
    for (int i = 0; i < merged.count; i++)
        if (!merged.items[i])
            LIST_PUSH(g->arena, &carried, i);
    for (int side = 0; side < 2 && !failed(g->diagnostic); side++) {
        Values outputs = {0};
        for (int i = 0; i < carried.count; i++) {
            int number = carried.items[i];
            carry_result(branches, side, number, pairs[number], merged.items[number]);
            LIST_PUSH(g->arena, &outputs, pairs[number].sides[side]);
        }
        Dim trips = side ? branches->holds : dim_sub(dim(1), branches->holds);
        const Value *results = nest_close(branches->nests[side], trips, outputs);
        for (int i = 0; i < carried.count; i++)
            merged.items[carried.items[i]] = results[i];
    }
}

bool branches_join(const Branches *branches, Item *const *results, Items joined)
{
    Graph *g = branches->scope->g;
    const Forms **forms = ARENA_ARRAY(g->arena, const Forms *, joined.count + 1);
    LIST(Pair) pairs = {0};
    Values merged = {0};
    for (int i = 0; i < joined.count; i++) {
        forms[i] = match_results(branches, results, i);
        if (failed(g->diagnostic) || !items_match(results[0][i], results[1][i]))
            return false;
        Values no = {0}, yes = {0};
        item_flatten(g->arena, results[0][i], &no);
        item_flatten(g->arena, results[1][i], &yes);
        for (int j = 0; j < no.count; j++) {
            Pair original = {{no.items[j], yes.items[j]}}, pair = original;
            restate_extents(branches, &pair);
            Value plain = select_plainly(branches, original);
            LIST_PUSH(g->arena, &pairs, pair);
            LIST_PUSH(g->arena, &merged,
                      plain ? plain : reshape_plainly(branches, original, pair, forms[i]));
        }
    }
    run_branches(branches, pairs.items, merged);
    const Value *cursor = merged.items;
    for (int i = 0; i < joined.count && !failed(g->diagnostic); i++) {
        joined.items[i] = item_like(g->arena, results[0][i], &cursor);
        if (forms[i])
            joined.items[i] =
                item_of_forms(branches->scope, joined.items[i].parts.items[0], forms[i]);
    }
    return !failed(g->diagnostic);
}
