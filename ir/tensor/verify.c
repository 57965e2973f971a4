/*
 * Each shape rule is written once, in a builder. So a node is well formed if its builder, given its
 * operands again, takes them as they are and infers the same result. What remains to verify is that
 * values belong to their graph, and that symbols are defined before they are used.
 */
#include "ir/tensor/verify.h"

#include "ir/tensor/states.h"
#include "ir/tensor/tensor.h"

typedef struct Verifier {
    const Graph *g;
    Arena *scratch;
    bool *defined; /* By symbol id. */
    Table checked; /* The aliases that are known to use only defined symbols. */
} Verifier;

static void verify_graph(const Graph *g, bool *defined, Arena *scratch);

static void expect(bool condition, Verifier *verifier, Value v, const char *problem)
{
    if (!condition)
        BUG("malformed %s from %s: %s", primitive_name(v->primitive),
            origin_string(verifier->scratch, v->origin), problem);
}

static bool is_checked(const Atom *alias, void *verifier)
{
    return map_get(&((Verifier *)verifier)->checked, alias) != NULL;
}

static void check_alias(const Atom *alias, void *context);

static void require_defined(const Atom *leaf, void *context)
{
    Verifier *verifier = context;
    if (leaf->kind == ATOM_ALIAS)
        alias_resolve(verifier->scratch, leaf, is_checked, check_alias, verifier);
    else if (!verifier->defined[leaf->id])
        BUG("symbol %d is used before it is defined", leaf->id);
}

static void check_alias(const Atom *alias, void *context)
{
    dim_find_leaves(alias->left, require_defined, context);
    map_put(&((Verifier *)context)->checked, alias, alias);
}

static void mark_defined(const Atom *leaf, void *verifier)
{
    if (leaf->kind == ATOM_SYMBOL)
        ((Verifier *)verifier)->defined[leaf->id] = true;
}

/* Requires the symbols of `a` to be defined or, if `defines`, marks them so. */
static void visit_symbols(Verifier *verifier, Dim a, bool defines)
{
    dim_find_leaves(a, defines ? mark_defined : require_defined, verifier);
}

static void verify_dims(Verifier *verifier, const Dim *dims, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        visit_symbols(verifier, dims[i], false);
}

static void verify_symbols(Verifier *verifier, Value v)
{
    const Attributes *a = &v->attributes;
    verify_dims(verifier, v->shape.dims, v->shape.rank);
    verify_dims(verifier, &a->extent, 1);
    if (a->slice) {
        verify_dims(verifier, a->slice->starts, v->shape.rank);
        verify_dims(verifier, a->slice->steps, v->shape.rank);
    }
    if (a->padding)
        verify_dims(verifier, a->padding->before, v->shape.rank);
    if (a->window) {
        verify_dims(verifier, a->window->size, a->window->rank);
        verify_dims(verifier, a->window->before, a->window->rank);
    }
    if (a->dims)
        verify_dims(verifier, a->dims, shape_count(v->shape).constant);
}

static bool same_type_and_shape(Value a, Value b)
{
    return a->type == b->type && shape_equal(a->shape, b->shape);
}

static bool has_type_and_shape(Value v, Type type, Shape shape)
{
    return v->type == type && shape_equal(v->shape, shape);
}

static void verify_loop(Verifier *verifier, Value v)
{
    const Loop *loop = v->attributes.loop;
    const Graph *body = loop->body;
    expect(loop->is_effect || !(body->effects.count || loop->sizes.count), verifier, v,
           "the body has effects");
    expect(body->inputs.count == v->operand_count, verifier, v, "the body has other inputs");
    for (int i = 0; i < v->operand_count; i++) {
        Value input = body->inputs.items[i].value;
        expect(
            has_type_and_shape(v->operands[i], input->type, loop_resize(loop, input->shape, false)),
            verifier, v, "an operand does not fit");
        if (i < loop->carried_count)
            expect(has_type_and_shape(body->outputs.items[i].value, input->type,
                                      loop_resize(loop, input->shape, true)),
                   verifier, v, "a carried value changes its type or shape");
    }
    for (int i = 0; i < loop->sizes.count; i++) {
        verify_dims(verifier, &loop->sizes.items[i].first, 1);
        verifier->defined[loop->sizes.items[i].symbol->id] = true;
    }
    verify_dims(verifier, &loop->trips, 1);
    if (loop->iteration)
        verifier->defined[loop->iteration->id] = true;
    verify_graph(body, verifier->defined, verifier->scratch);
    if (loop->iteration)
        verifier->defined[loop->iteration->id] = false;
}

/* Runs the node's builder in a graph of its own, on inputs that stand for the operands. */
static void verify_rule(Verifier *verifier, Value v)
{
    Arena *arena = arena_create();
    Diagnostic diagnostic = {.arena = arena};
    Graph *trial = graph_create(arena, verifier->g->symbols, &diagnostic);
    Value *operands = ARENA_ARRAY(arena, Value, v->operand_count);
    for (int i = 0; i < v->operand_count; i++)
        operands[i] = graph_add_input(trial, "", v->operands[i]->type, v->operands[i]->shape);

    Value again = t_rebuild(trial, v, operands);
    expect(!failed(&diagnostic), verifier, v, diagnostic.message);
    expect(same_type_and_shape(again, v), verifier, v, "its operands give another type or shape");
    /* An empty tensor of symbolic shape is a broadcast of zero, whatever it was made from. */
    if (again->primitive == v->primitive && !dim_is(shape_count(v->shape), 0))
        for (int i = 0; i < again->operand_count; i++)
            expect(again->operands[i] == operands[i], verifier, v, "an operand's shape is unfit");
    arena_destroy(arena);
}

static void verify_value(Verifier *verifier, Value v)
{
    const Graph *g = verifier->g;
    int number = v->attributes.number;
    verify_symbols(verifier, v);
    expect(v->primitive != T_POISON, verifier, v, "a failure went unnoticed");
    for (int i = 0; i < v->operand_count; i++) {
        expect((v->operands[i]->primitive == T_LOOP) == (v->primitive == T_RESULT), verifier, v,
               "results, and nothing else, use loops");
        expect(v->operands[i]->is_known || !v->is_known, verifier, v, "an operand is not known");
    }
    if (v->primitive == T_INPUT)
        expect(number < g->inputs.count && g->inputs.items[number].value == v, verifier, v,
               "it is an input of another graph");
    else if (v->primitive == T_LOOP)
        verify_loop(verifier, v);
    else if (v->primitive == T_RESULT)
        expect(number < v->operands[0]->attributes.loop->body->outputs.count, verifier, v,
               "the loop has no such result");
    else
        verify_rule(verifier, v);
}

/* Passes the effects from `next` on, up to a definition whose value has yet to be seen. */
static int verify_ready_effects(Verifier *verifier, int next, const Value *seen)
{
    for (; next < verifier->g->effects.count; next++) {
        const Effect *effect = &verifier->g->effects.items[next];
        Value v = effect->value;
        if (v && !seen[v->id])
            break;
        if (effect->kind == EFFECT_DEFINE) {
            ASSERT(v);
            expect(v->type == TYPE_I64 && v->shape.rank == 0 && dim_as_symbol(effect->left),
                   verifier, v, "a definition needs a symbol and an i64 scalar");
        }
        visit_symbols(verifier, effect->left, effect->kind == EFFECT_DEFINE);
        visit_symbols(verifier, effect->right, false);
    }
    return next;
}

static void verify_graph(const Graph *g, bool *defined, Arena *scratch)
{
    Verifier verifier = {g, scratch, defined, {.arena = scratch}};
    for (int i = 0; i < g->inputs.count; i++) {
        Shape shape = g->inputs.items[i].value->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            visit_symbols(&verifier, shape.dims[axis], true);
    }
    for (int i = 0; g->states && i < g->states->sizes.count; i++)
        defined[g->states->sizes.items[i].symbol->id] = true;
    Value *seen = ARENA_ARRAY(scratch, Value, g->node_count);
    Values order = graph_order(g, scratch);
    int next_effect = verify_ready_effects(&verifier, 0, seen);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        for (int j = 0; j < v->operand_count; j++)
            expect(seen[v->operands[j]->id] == v->operands[j], &verifier, v,
                   "an operand belongs to another graph");
        verify_value(&verifier, v);
        seen[v->id] = v;
        next_effect = verify_ready_effects(&verifier, next_effect, seen);
    }
}

void graph_verify(const Graph *g)
{
    Arena *scratch = arena_create();
    for (; g; g = g->fallback)
        verify_graph(g, ARENA_ARRAY(scratch, bool, symbols_count(g->symbols)), scratch);
    arena_destroy(scratch);
}
