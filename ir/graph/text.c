#include "ir/graph/text.h"

#include "support/escape.h"

#include <inttypes.h>

enum { MAX_SHOWN_ELEMENTS = 8 };

typedef struct Printer {
    Text *text;
    Arena *scratch;
    int *numbers; /* By id. */
    int indent;
    Table *aliases; /* The aliases printed so far */
    Text *formulas; /* Their formulas, which are printed after the graph */
} Printer;

static void print_graph(Printer p, const Graph *g);

static void print_quoted(Printer *p, const char *name)
{
    text_printf(p->text, "\"%s\"", escape_terminal(p->scratch, name ? name : ""));
}

/* The labels of symbols come from the model too. */
static const char *escaped(const Printer *p, Dim a)
{
    return escape_terminal(p->scratch, dim_string(p->scratch, a));
}

static bool is_printed(const Atom *alias, void *printer)
{
    return map_get(((Printer *)printer)->aliases, alias) != NULL;
}

static void print_formula(const Atom *alias, void *printer)
{
    Printer *p = printer;
    map_put(p->aliases, alias, alias);
    text_printf(p->formulas, "where %s = %s\n", escaped(p, dim_of_atom(alias)),
                escaped(p, alias->left));
}

static void explain_leaf(const Atom *leaf, void *printer)
{
    alias_resolve(((Printer *)printer)->scratch, leaf, is_printed, print_formula, printer);
}

static void print_dim(Printer *p, const char *prefix, Dim a)
{
    dim_find_leaves(a, explain_leaf, p);
    text_printf(p->text, "%s%s", prefix, escaped(p, a));
}

static void print_dims(Printer *p, const char *prefix, const Dim *dims, int64_t count)
{
    text_printf(p->text, "%s[", prefix);
    for (int64_t i = 0; i < count; i++)
        print_dim(p, i ? ", " : "", dims[i]);
    text_put(p->text, "]");
}

/* Prints nothing if every integer has the default value. */
static void print_integers(Printer *p, const char *prefix, const int64_t *integers, int count,
                           int64_t usual)
{
    Dim dims[MAX_RANK];
    bool all_usual = true;
    for (int i = 0; i < count; i++) {
        dims[i] = dim(integers[i]);
        all_usual &= integers[i] == usual;
    }
    if (!all_usual)
        print_dims(p, prefix, dims, count);
}

static void print_type(Printer *p, Value v)
{
    if (declared_type(v->type) != v->type)
        text_printf(p->text, "held ");
    print_dims(p, type_name(v->type), v->shape.dims, v->shape.rank);
}

static void print_element(Printer *p, Value v, int64_t index)
{
    Scalar element = scalar_load(v->type, v->attributes.elements, index);
    if (type_is_float(v->type))
        text_printf(p->text, "%g", element.real);
    else if (v->type == TYPE_U64)
        text_printf(p->text, "%" PRIu64, (uint64_t)element.integer);
    else
        text_printf(p->text, "%" PRId64, element.integer);
}

/* A scalar constant has no line of its own: it is written where it is used. */
static bool is_literal(Value v)
{
    return v->primitive == T_CONSTANT && v->shape.rank == 0;
}

static Shape steps_of(Value slice)
{
    Shape steps = SCALAR_SHAPE;
    for (int axis = 0; axis < slice->shape.rank; axis++)
        shape_push(&steps, slice->attributes.slice->steps[axis]);
    return steps;
}

static void print_use(Printer *p, const char *prefix, Value v)
{
    text_put(p->text, prefix);
    if (is_literal(v))
        print_element(p, v, 0);
    else
        text_printf(p->text, "%%%d", p->numbers[v->id]);
}

static void print_constant(Printer *p, Value v)
{
    int64_t count = shape_count(v->shape).constant;
    if (count > MAX_SHOWN_ELEMENTS)
        return;
    text_put(p->text, " [");
    for (int64_t i = 0; i < count; i++) {
        text_put(p->text, i ? ", " : "");
        print_element(p, v, i);
    }
    text_put(p->text, "]");
}

static void print_axes(Printer *p, Value v)
{
    const Attributes *a = &v->attributes;
    Shape axes = SCALAR_SHAPE;
    for (int axis = 0; axis < v->shape.rank; axis++)
        if (v->primitive == T_TRANSPOSE || a->axes >> axis & 1)
            shape_push(&axes, dim(v->primitive == T_TRANSPOSE ? a->permutation.axes[axis] : axis));
    print_dims(p, " axes=", axes.dims, axes.rank);
}

static void print_window(Printer *p, const Window *window)
{
    print_dims(p, " size=", window->size, window->rank);
    print_dims(p, " before=", window->before, window->rank);
    print_integers(p, " stride=", window->stride, window->rank, 1);
    print_integers(p, " dilation=", window->dilation, window->rank, 1);
}

static void print_loop(Printer *p, const Loop *loop)
{
    print_dim(p, " trips=", loop->trips);
    if (loop->iteration)
        print_dim(p, " iteration=", dim_of_atom(loop->iteration));
    for (int i = 0; i < loop->sizes.count; i++) {
        const LoopSize *size = &loop->sizes.items[i];
        print_dim(p, " ", dim_of_atom(size->symbol));
        print_dims(p, "=", (Dim[]){size->first, size->next}, 2);
    }
    text_printf(p->text, " carried=%d {\n", loop->carried_count);
    Printer inner = *p;
    inner.indent += 4;
    print_graph(inner, loop->body);
    text_printf(p->text, "%*s}", p->indent, "");
}

static void print_attributes(Printer *p, const Graph *g, Value v)
{
    const Attributes *a = &v->attributes;
    switch (v->primitive) {
    case T_INPUT:
        text_put(p->text, " ");
        print_quoted(p, g->inputs.items[a->number].name);
        break;
    case T_CONSTANT:
        print_constant(p, v);
        break;
    case T_DIMS:
        print_dims(p, " ", a->dims, shape_count(v->shape).constant);
        break;
    case T_TRANSPOSE:
    case T_REDUCE:
        print_axes(p, v);
        break;
    case T_SLICE:
        print_dims(p, " starts=", a->slice->starts, v->shape.rank);
        if (!shape_equal(steps_of(v), shape_filled(v->shape.rank, dim(1))))
            print_dims(p, " steps=", a->slice->steps, v->shape.rank);
        break;
    case T_PAD:
        print_dims(p, " before=", a->padding->before, v->shape.rank);
        break;
    case T_GATHER:
    case T_CONCAT:
    case T_ARG_REDUCE:
    case T_CUMULATE:
        text_printf(p->text, " axis=%d%s", a->axis, a->last_wins ? " last_wins" : "");
        break;
    case T_CHECK_INDEX:
        print_dim(p, " extent=", a->extent);
        break;
    case T_MERGE:
    case T_SUPPRESS:
        print_dim(p, v->primitive == T_MERGE ? " limit=" : " block=", a->extent);
        break;
    case T_FOREST:
        text_printf(p->text, " column_bits=%d", a->number);
        print_dim(p, " depth=", a->extent);
        break;
    case T_CONV:
    case T_POOL:
        print_window(p, a->window);
        if (a->number > 1)
            text_printf(p->text, " groups=%d", a->number);
        break;
    case T_NORMALIZE:
        text_printf(p->text, " epsilon=%g%s", a->epsilon, a->centered ? " centered" : "");
        break;
    case T_ATTENTION:
        text_put(p->text, a->zero_nan ? " zero_nan" : "");
        break;
    case T_LOOP:
        print_loop(p, a->loop);
        break;
    case T_RESULT:
        text_printf(p->text, " number=%d", a->number);
        break;
    case T_POISON:
    case T_IOTA:
    case T_STREAM:
    case T_RESHAPE:
    case T_BROADCAST:
    case T_ELEMENTWISE:
    case T_SCATTER:
    case T_SORT:
    case T_SURVIVORS:
    case T_COMPACT:
    case T_MATMUL:
    case T_SOFTMAX:
        break;
    }
}

/* "%4 = reduce.add %3 axes=[1] : f32[n, 1]". An elementwise node goes by its operator's name. */
static void print_value(Printer *p, const Graph *g, Value v)
{
    Primitive primitive = v->primitive;
    const char *op = scalar_op_info(v->attributes.op)->name;
    text_printf(p->text, "%*s%%%d = %s", p->indent, "", p->numbers[v->id],
                primitive == T_ELEMENTWISE ? op : primitive_name(primitive));
    if (primitive == T_REDUCE || primitive == T_ARG_REDUCE || primitive == T_CUMULATE ||
        primitive == T_SCATTER || primitive == T_FOREST || primitive == T_POOL)
        text_printf(p->text, ".%s", op);
    for (int i = 0; i < v->operand_count; i++)
        print_use(p, i ? ", " : " ", v->operands[i]);
    print_attributes(p, g, v);
    if (primitive != T_LOOP) {
        text_put(p->text, " : ");
        print_type(p, v);
    }
    text_put(p->text, v->is_known && primitive != T_CONSTANT ? " known\n" : "\n");
}

static void print_effect(Printer *p, const Effect *effect)
{
    text_printf(p->text, "%*s", p->indent, "");
    if (effect->value && effect->kind == EFFECT_DEFINE) {
        print_dim(p, "define ", effect->left);
        print_use(p, " = ", effect->value);
    } else if (effect->value) {
        print_use(p, "run ", effect->value);
    } else {
        print_dim(p, "check ", effect->left);
        print_dim(p,
                  effect->kind == EFFECT_EQUAL     ? " == "
                  : effect->kind == EFFECT_AT_MOST ? " <= "
                                                   : " broadcasts with ",
                  effect->right);
    }
    text_put(p->text, "\n");
}

/* Prints the effects from `next` on, up to a definition whose value has yet to be printed. */
static int print_ready_effects(Printer *p, const Graph *g, int next, const bool *printed)
{
    for (; next < g->effects.count; next++) {
        const Effect *effect = &g->effects.items[next];
        if (effect->value && !printed[effect->value->id])
            break;
        print_effect(p, effect);
    }
    return next;
}

static void print_graph(Printer p, const Graph *g)
{
    Text *text = p.text;
    Arena *scratch = p.scratch;
    p.numbers = ARENA_ARRAY(scratch, int, g->node_count);
    bool *printed = ARENA_ARRAY(scratch, bool, g->node_count);
    Values order = graph_order(g, scratch);
    int next_number = 0, next_effect = print_ready_effects(&p, g, 0, printed);
    for (int i = 0; i < order.count; i++) {
        Value v = order.items[i];
        if (!is_literal(v)) {
            p.numbers[v->id] = next_number++;
            print_value(&p, g, v);
        }
        printed[v->id] = true;
        next_effect = print_ready_effects(&p, g, next_effect, printed);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        text_printf(text, "%*soutput ", p.indent, "");
        print_quoted(&p, g->outputs.items[i].name);
        print_use(&p, " = ", g->outputs.items[i].value);
        const OpenRank *open = g->outputs.items[i].open_rank;
        if (open) {
            print_dims(&p, " as ", open->shape.dims, open->shape.rank);
            print_dim(&p, " rank=", open->rank);
        }
        text_put(text, "\n");
    }
}

void graph_print(Text *text, const Graph *g)
{
    Arena *scratch = arena_create();
    Table aliases = {.arena = scratch};
    Text formulas = {.arena = scratch};
    print_graph((Printer){text, scratch, .aliases = &aliases, .formulas = &formulas}, g);
    text_put(text, text_string(&formulas));
    arena_destroy(scratch);
}
