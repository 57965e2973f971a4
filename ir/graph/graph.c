#include "ir/graph/graph.h"

#include <string.h>

static const struct {
    const char *name;
    PrimitiveClass class;
} primitives[] = {
#define X(name, text, class) {text, class},
    PRIMITIVES(X)
#undef X
};

const char *primitive_name(Primitive primitive)
{
    return primitives[primitive].name;
}

PrimitiveClass primitive_class(Primitive primitive)
{
    return primitives[primitive].class;
}

const char *origin_string(Arena *arena, const Origin *origin)
{
    if (!origin)
        return "the graph";
    const char *name = *origin->node_name ? origin->node_name : origin->tensor_name;
    return arena_format(arena, "%s '%s'", origin->operator_name, name);
}

Slice slice_of_all(void)
{
    Slice slice = {0};
    for (int axis = 0; axis < MAX_RANK; axis++)
        slice.steps[axis] = dim(1);
    return slice;
}

Shape port_shape(const Port *port)
{
    return port->open_rank ? port->open_rank->shape : port->value->shape;
}

Dim port_rank(const Port *port)
{
    return port->open_rank ? port->open_rank->rank : dim(port->value->shape.rank);
}

bool check_holds(const Effect *check, int64_t left, int64_t right)
{
    if (check->kind == EFFECT_AT_MOST)
        return left <= right;
    return left == right || (check->kind == EFFECT_BROADCAST && (left == 1 || right == 1));
}

Graph *graph_create(Arena *arena, Symbols *symbols, Diagnostic *diagnostic)
{
    Graph *g = ARENA_NEW(arena, Graph);
    *g = (Graph){.arena = arena, .symbols = symbols, .diagnostic = diagnostic};
    g->interned.arena = g->effect_places.arena = arena;
    g->boundary = &EMPTY_BOUNDARY;
    return g;
}

Graph *graph_create_like(const Graph *g)
{
    Graph *like = graph_create(g->arena, g->symbols, g->diagnostic);
    like->origin = g->origin;
    like->bounds = g->bounds;
    like->boundary = g->boundary;
    like->assumptions = g->assumptions;
    return like;
}

Type port_type(const Port *port)
{
    return port->form.holds_strings ? TYPE_STRING : port->value->type;
}

void graph_add_output(Graph *g, const char *name, Value value)
{
    LIST_PUSH(g->arena, &g->outputs, (Port){name, value});
}

Value graph_follow(const Graph *g, const Graph *earlier, Value v)
{
    if (g == earlier)
        return v;
    v = graph_follow(g->source, earlier, v);
    return v && v->id < g->rewritten_count ? g->rewritten[v->id] : NULL;
}

/* Interning. A node is flattened to a list of words, which serves both to hash and to compare. */

enum { MAX_KEY_WORDS = 32 + 8 * MAX_RANK };

typedef struct Key {
    int count;
    uint64_t words[MAX_KEY_WORDS];
} Key;

static void key_word(Key *key, uint64_t word)
{
    ASSERT(key->count < MAX_KEY_WORDS);
    key->words[key->count++] = word;
}

static void key_dims(Key *key, const Dim *dims, int count)
{
    for (int i = 0; i < count; i++) {
        key_word(key, (uint64_t)dims[i].constant);
        key_word(key, (uintptr_t)dims[i].sum);
    }
}

static void key_integers(Key *key, const int64_t *integers, int count)
{
    for (int i = 0; i < count; i++)
        key_word(key, (uint64_t)integers[i]);
}

/* The bytes of the elements that the node holds itself, as opposed to pointing at them. */
static size_t payload_size(const Node *node)
{
    int64_t count = constant_count(node->shape);
    if (node->primitive == T_DIMS)
        return (size_t)count * sizeof(Dim);
    if (node->primitive == T_CONSTANT && count <= MAX_SMALL_ELEMENTS)
        return (size_t)count * (size_t)type_bytes(node->type);
    return 0;
}

static const void *payload(const Node *node)
{
    return node->primitive == T_DIMS ? node->attributes.dims : node->attributes.elements;
}

/* Everything but the operands and the payload. */
static void key_of(Key *key, const Node *node)
{
    const Attributes *a = &node->attributes;
    int rank = node->shape.rank;
    int64_t fields[] = {node->primitive, node->type,  rank,       node->operand_count,
                        a->op,           a->axis,     a->number,  a->axes,
                        a->last_wins,    a->centered, a->zero_nan};
    uint64_t epsilon;
    memcpy(&epsilon, &a->epsilon, sizeof epsilon);

    key->count = 0;
    key_integers(key, fields, COUNT_OF(fields));
    key_word(key, epsilon);
    key_dims(key, node->shape.dims, rank);
    key_dims(key, &a->extent, 1);
    for (int i = 0; i < a->permutation.rank; i++)
        key_word(key, (uint64_t)a->permutation.axes[i]);
    if (a->slice) {
        key_dims(key, a->slice->starts, rank);
        key_dims(key, a->slice->steps, rank);
    }
    if (a->padding)
        key_dims(key, a->padding->before, rank);
    if (a->window) {
        key_dims(key, a->window->size, a->window->rank);
        key_dims(key, a->window->before, a->window->rank);
        key_integers(key, a->window->stride, a->window->rank);
        key_integers(key, a->window->dilation, a->window->rank);
    }
    if (a->loop)
        key_word(key, (uintptr_t)a->loop->body);
    if (node->primitive == T_CONSTANT && constant_count(node->shape) > MAX_SMALL_ELEMENTS)
        key_word(key, (uintptr_t)a->elements);
}

static uint64_t hash_node(const Node *node)
{
    Key key;
    key_of(&key, node);
    uint64_t hash = hash_bytes(0, key.words, (size_t)key.count * sizeof *key.words);
    hash = hash_bytes(hash, node->operands, (size_t)node->operand_count * sizeof(Value));
    return hash_bytes(hash, payload(node), payload_size(node));
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return size == 0 || memcmp(a, b, size) == 0;
}

static bool same_node(const void *item, const void *other)
{
    const Node *a = item, *b = other;
    Key a_key, b_key;
    key_of(&a_key, a);
    key_of(&b_key, b);
    return a_key.count == b_key.count &&
           same_bytes(a_key.words, b_key.words, (size_t)a_key.count * sizeof *a_key.words) &&
           same_bytes(a->operands, b->operands, (size_t)a->operand_count * sizeof(Value)) &&
           same_bytes(payload(a), payload(b), payload_size(a));
}

static bool all_constant(const Dim *dims, int count)
{
    for (int i = 0; i < count; i++)
        if (!dim_is_constant(dims[i]))
            return false;
    return true;
}

static bool has_constant_attributes(const Node *node)
{
    const Attributes *a = &node->attributes;
    return dim_is_constant(a->extent) &&
           (!a->slice || (all_constant(a->slice->starts, node->shape.rank) &&
                          all_constant(a->slice->steps, node->shape.rank))) &&
           (!a->padding || all_constant(a->padding->before, node->shape.rank)) &&
           (!a->window || (all_constant(a->window->size, a->window->rank) &&
                           all_constant(a->window->before, a->window->rank)));
}

/* A result much larger than its operands is cheaper to compute at run time than to store. */
static bool is_known(const Node *node)
{
    enum { MAX_GROWTH = 16 };
    Primitive primitive = node->primitive;
    if (primitive == T_CONSTANT)
        return true;
    if (primitive == T_POISON || primitive == T_INPUT || primitive == T_STREAM ||
        primitive == T_DIMS || primitive == T_LOOP || !shape_is_constant(node->shape) ||
        !has_constant_attributes(node))
        return false;
    int64_t count = constant_count(node->shape), budget = 0;
    /* Weights stay quantized, be they integers or indices into a codebook. */
    bool is_lookup = primitive == T_GATHER && type_bits(node->operands[1]->type) < 8;
    if ((node->attributes.op == OP_DEQUANTIZE || is_lookup) && count > MAX_SMALL_ELEMENTS)
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        if (!node->operands[i]->is_known)
            return false;
        if (budget < count)
            budget += MAX_GROWTH * constant_count(node->operands[i]->shape);
    }
    return count <= MAX_FREE_ELEMENTS || count <= budget;
}

static Node *copy_node(Arena *arena, const Node *node)
{
    Node *copy = ARENA_COPY(arena, Node, node, 1);
    Attributes *a = &copy->attributes;
    copy->operands = ARENA_COPY(arena, Value, node->operands, node->operand_count);
    if (a->slice)
        a->slice = ARENA_COPY(arena, Slice, a->slice, 1);
    if (a->padding)
        a->padding = ARENA_COPY(arena, Padding, a->padding, 1);
    if (a->window)
        a->window = ARENA_COPY(arena, Window, a->window, 1);
    if (a->loop)
        a->loop = ARENA_COPY(arena, Loop, a->loop, 1);
    if (node->primitive == T_DIMS)
        a->dims = arena_copy(arena, a->dims, payload_size(node), 1);
    if (node->primitive == T_CONSTANT && constant_count(node->shape) <= MAX_SMALL_ELEMENTS)
        a->elements = arena_copy(arena, a->elements, payload_size(node), 1);
    return copy;
}

Value graph_intern(Graph *g, const Node *node)
{
    uint64_t hash = hash_node(node);
    Value existing = set_find(&g->interned, hash, node, same_node);
    if (existing)
        return existing;
    Node *copy = copy_node(g->arena, node);
    copy->id = g->node_count++;
    copy->is_known = is_known(copy);
    copy->origin = g->origin;
    set_add(&g->interned, hash, copy);
    return copy;
}

/* Ordering. The walk keeps its own stack, as chains can be tens of thousands of values long. */

typedef struct Visit {
    Value value;
    int next_operand;
} Visit;

Values graph_order_from(const Graph *g, const Value *roots, int root_count, Arena *arena)
{
    Arena *scratch = arena_create();
    bool *seen = ARENA_ARRAY(scratch, bool, g->node_count);
    LIST(Visit) stack = {0};
    Values order = {0};
    for (int i = 0; i < root_count; i++) {
        if (seen[roots[i]->id])
            continue;
        LIST_PUSH(scratch, &stack, (Visit){roots[i], 0});
        while (stack.count > 0) {
            Visit *top = &stack.items[stack.count - 1];
            if (top->next_operand == top->value->operand_count) {
                seen[top->value->id] = true;
                LIST_PUSH(arena, &order, top->value);
                stack.count--;
                continue;
            }
            Value operand = top->value->operands[top->next_operand++];
            if (!seen[operand->id])
                LIST_PUSH(scratch, &stack, (Visit){operand, 0});
        }
    }
    arena_destroy(scratch);
    return order;
}

Values graph_order(const Graph *g, Arena *arena)
{
    Values roots = {0};
    for (int i = 0; i < g->effects.count; i++)
        if (g->effects.items[i].value)
            LIST_PUSH(arena, &roots, g->effects.items[i].value);
    for (int i = 0; i < g->outputs.count; i++)
        LIST_PUSH(arena, &roots, g->outputs.items[i].value);
    return graph_order_from(g, roots.items, roots.count, arena);
}
