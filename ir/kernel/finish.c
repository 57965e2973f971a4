/*
 * Turns the builder's draft, whose expressions are shared, into statements over trees:
 *
 *  1. A walk from the end drops dead statements, and notes where stable expressions are used.
 *  2. Each of those gets a home: the innermost block around all its uses, lifted out of every loop
 *     that does not change it.
 *  3. A walk from the start copies the statements, declaring each value before its first use.
 *
 * The last walk numbers variables and expressions anew, so the order in which the draft's were made
 * leaves no trace.
 */
#include "ir/kernel/builder.h"

/* Taller trees are cut, for the sake of readers and of parsers with a limit on nesting. */
enum { MAX_HEIGHT = 12 };

/* A block of the draft, and its copy. */
typedef struct Place Place;
struct Place {
    Place *parent;
    int depth;
    bool is_loop;
    Block *copy;
};

typedef struct Tree {
    Expr root;
    int height;
} Tree;

/* The uses of a draft's expression. Those of an unstable one are counted per statement. */
typedef struct Usage {
    bool is_live;
    int statement;
    int count;
    Place *home;
    bool is_hoisted;
    Expr name; /* The leaf that stands for it in the copy */
} Usage;

/* A draft's expression whose operands are being copied. */
typedef struct Copying {
    Expr draft;
    Place *home;
    Expr *operands; /* NULL if there are none to copy */
    int copied, height;
} Copying;

typedef struct Finisher {
    Builder *b;
    Function *function;
    Usage *usages;   /* By the draft's expression id */
    bool *is_needed; /* These two by the draft's variable id */
    const Variable **copies;
    Table places; /* Block -> Place */
    LIST(Expr *) roots;
    /* The walks keep their own stacks, as a chain of sizes can be as long as the model. */
    LIST(Expr) unmarked;
    LIST(Copying) stack;
    int statement; /* Counts the statements that the walks have met */
} Finisher;

static void add_root(Finisher *f, const Expr *root)
{
    /* The builder owns a launch's arrays, which are const only to its users. */
    if (*root)
        LIST_PUSH(f->b->draft, &f->roots, (Expr *)root);
}

/* Starts on a statement, and lists the expressions that it holds. */
static void enter_statement(Finisher *f, Statement *statement)
{
    f->statement++;
    f->roots.count = 0;
    add_root(f, &statement->value);
    add_root(f, &statement->access.index);
    add_root(f, &statement->access.active);
    add_root(f, &statement->limit);
    add_root(f, &statement->source.offset);
    const Launch *launch = statement->launch;
    if (!launch)
        return;
    for (int i = 0; i < launch->kernel->buffers.count; i++)
        add_root(f, &launch->bindings[i].offset);
    for (int i = 0; i < launch->kernel->parameters.count; i++)
        add_root(f, &launch->arguments[i]);
    add_root(f, &launch->tasks);
    add_root(f, &launch->work);
}

/* Counts a use of an unstable expression, and tells whether it is this statement's first. */
static bool count_in_statement(Finisher *f, Expr x)
{
    Usage *usage = &f->usages[x->id];
    if (usage->statement != f->statement) {
        usage->statement = f->statement;
        usage->count = 0;
        usage->name = NULL;
    }
    return usage->count++ == 0;
}

/* Finding what is used, and where */

static void mark_live(Finisher *f, Expr root)
{
    LIST_PUSH(f->b->draft, &f->unmarked, root);
    while (f->unmarked.count) {
        Expr x = f->unmarked.items[--f->unmarked.count];
        if (f->usages[x->id].is_live)
            continue;
        f->usages[x->id].is_live = true;
        if (x->variable)
            f->is_needed[x->variable->id] = true;
        for (int i = 0; i < x->operand_count; i++)
            LIST_PUSH(f->b->draft, &f->unmarked, x->operands[i]);
    }
}

static Place *common_place(Place *a, Place *b)
{
    while (a != b) {
        ASSERT(a && b);
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a;
}

static void note_use(Finisher *f, Expr x, Place *place)
{
    Usage *usage = &f->usages[x->id];
    if (x->is_stable)
        usage->home = usage->count++ ? common_place(usage->home, place) : place;
    else if (count_in_statement(f, x))
        for (int i = 0; i < x->operand_count; i++)
            note_use(f, x->operands[i], place);
}

static bool is_empty(const Block *block)
{
    return !block || block->count == 0;
}

static bool is_dead(const Finisher *f, const Statement *statement)
{
    if (statement->kind == S_DECLARE || statement->kind == S_FETCH)
        return !f->is_needed[statement->variable->id];
    return statement->body && is_empty(statement->body) && is_empty(statement->otherwise);
}

static void survey_statement(Finisher *f, Statement *statement, Place *place)
{
    if (statement->kind == S_ASSIGN)
        f->is_needed[statement->variable->id] = true;
    enter_statement(f, statement);
    for (int i = 0; i < f->roots.count; i++) {
        mark_live(f, *f->roots.items[i]);
        note_use(f, *f->roots.items[i], place);
    }
    /* Every trip uses the limit. */
    if (statement->limit)
        note_use(f, statement->limit, place);
}

static void survey_block(Finisher *f, Block *block, Place *parent, bool is_loop)
{
    Place *place = ARENA_NEW(f->b->draft, Place);
    *place = (Place){parent, parent ? parent->depth + 1 : 1, is_loop, NULL};
    map_put(&f->places, block, place);

    for (int i = 0; i < block->count; i++)
        if (block->items[i].kind == S_RETURN)
            block->count = i + 1;
    int first_kept = block->count;
    for (int i = block->count - 1; i >= 0; i--) {
        Statement *statement = &block->items[i];
        if (statement->otherwise)
            survey_block(f, statement->otherwise, place, false);
        if (statement->body)
            survey_block(f, statement->body, place, statement->kind == S_FOR);
        if (is_dead(f, statement))
            continue;
        survey_statement(f, statement, place);
        block->items[--first_kept] = *statement;
    }
    if (first_kept > 0) {
        block->items += first_kept;
        block->count -= first_kept;
    }
}

/* Visits users first, so that all the uses of an expression are recorded before it is placed. */
static void choose_homes(Finisher *f)
{
    for (int id = f->b->expressions.count - 1; id >= 0; id--) {
        Expr x = f->b->expressions.items[id];
        Usage *usage = &f->usages[id];
        if (!x->is_stable || usage->count == 0)
            continue;
        for (Place *place = usage->home; place && place->depth > x->depth; place = place->parent) {
            if (place->is_loop) {
                usage->home = place->parent;
                usage->is_hoisted = true;
            }
        }
        for (int i = 0; i < x->operand_count; i++)
            note_use(f, x->operands[i], usage->home);
    }
}

/* Copying */

static const Variable *add_variable(Finisher *f, Variable variable)
{
    variable.id = f->function->variable_count++;
    return ARENA_COPY(f->b->arena, Variable, &variable, 1);
}

static const Variable *copy_declared(Finisher *f, const Variable *variable)
{
    return f->copies[variable->id] = add_variable(f, *variable);
}

static const Variable *copy_used(Finisher *f, const Variable *variable)
{
    if (f->copies[variable->id])
        return f->copies[variable->id];
    if (variable->kind != VARIABLE_PARAMETER)
        BUG("%s uses %s outside its scope", f->function->name, variable->hint);
    Builder *b = f->b;
    LIST_PUSH(b->arena, &b->parameter_symbols, map_get(&b->parameter_symbol, variable));
    LIST_PUSH(b->arena, &f->function->parameters, copy_declared(f, variable));
    return f->copies[variable->id];
}

static Expr add_node(Finisher *f, ExprNode node)
{
    node.id = f->function->expression_count++;
    summarize_operands(&node);
    return ARENA_COPY(f->b->arena, ExprNode, &node, 1);
}

static Expr declare(Finisher *f, Place *place, const char *hint, Expr value)
{
    const Variable *variable = add_variable(
        f, (Variable){VARIABLE_LET, value->type, hint ? hint : "t", .depth = place->depth});
    LIST_PUSH(f->b->draft, place->copy,
              (Statement){.kind = S_DECLARE, .variable = variable, .value = value});
    return add_node(f, (ExprNode){.op = K_VARIABLE, .type = value->type, .variable = variable});
}

/* A vector of constants costs a printer no more than one constant does. */
static bool is_literal(Expr x)
{
    for (int i = 0; i < x->operand_count; i++)
        if (x->operands[i]->op != K_CONSTANT)
            return false;
    return x->op == K_VECTOR;
}

/* Copies an expression whose operands have been copied. */
static Tree copy_node(Finisher *f, const Copying *copying)
{
    Expr x = copying->draft;
    Usage *usage = &f->usages[x->id];
    if (usage->name)
        return (Tree){usage->name, 0};
    ExprNode node = *x;
    if (x->operand_count == 0) {
        node.variable = x->variable ? copy_used(f, x->variable) : NULL;
        return (Tree){usage->name = add_node(f, node), 0};
    }

    node.operands = copying->operands;
    if (x->op == K_LOAD) {
        node.access.index = node.operands[0];
        node.access.active = x->access.active ? node.operands[1] : NULL;
    }
    Expr copy = add_node(f, node);
    bool is_free = is_literal(x) || (x->op == K_SPLAT && f->b->target->has_scalar_operands &&
                                     !node.operands[0]->operand_count);
    if (is_free || (usage->count == 1 && !usage->is_hoisted && copying->height < MAX_HEIGHT))
        return (Tree){copy, copying->height};
    return (Tree){usage->name = declare(f, copying->home, map_get(&f->b->hints, x), copy), 0};
}

static void begin_copying(Finisher *f, Expr x, Place *place)
{
    const Usage *usage = &f->usages[x->id];
    Copying copying = {x, x->is_stable ? usage->home : place};
    if (x->operand_count && !usage->name)
        copying.operands = ARENA_ARRAY(f->b->arena, Expr, x->operand_count);
    LIST_PUSH(f->b->draft, &f->stack, copying);
}

static Expr copy_expression(Finisher *f, Expr root, Place *place)
{
    begin_copying(f, root, place);
    for (;;) {
        Copying *top = &f->stack.items[f->stack.count - 1];
        if (top->operands && top->copied < top->draft->operand_count) {
            begin_copying(f, top->draft->operands[top->copied], top->home);
            continue;
        }
        Tree tree = copy_node(f, top);
        if (--f->stack.count == 0)
            return tree.root;
        Copying *user = top - 1;
        user->operands[user->copied++] = tree.root;
        user->height = tree.height >= user->height ? tree.height + 1 : user->height;
    }
}

static void count_unstable(Finisher *f, Expr x)
{
    if (x->is_stable || x->operand_count == 0 || !count_in_statement(f, x))
        return;
    for (int i = 0; i < x->operand_count; i++)
        count_unstable(f, x->operands[i]);
}

static Block *copy_block(Finisher *f, const Block *block);

static Statement copy_statement(Finisher *f, Statement statement, Place *place)
{
    enter_statement(f, &statement);
    for (int i = 0; i < f->roots.count; i++)
        count_unstable(f, *f->roots.items[i]);
    for (int i = 0; i < f->roots.count; i++)
        *f->roots.items[i] = copy_expression(f, *f->roots.items[i], place);

    if (statement.variable)
        statement.variable = statement.kind == S_ASSIGN ? copy_used(f, statement.variable)
                                                        : copy_declared(f, statement.variable);
    if (statement.body)
        statement.body = copy_block(f, statement.body);
    statement.otherwise = is_empty(statement.otherwise) ? NULL : copy_block(f, statement.otherwise);
    return statement;
}

static Block *copy_block(Finisher *f, const Block *block)
{
    Place *place = map_get(&f->places, block);
    Block *copy = place->copy = ARENA_NEW(f->b->arena, Block);
    for (int i = 0; i < block->count; i++) {
        Statement statement = copy_statement(f, block->items[i], place);
        LIST_PUSH(f->b->draft, copy, statement);
    }
    /* The block grew in the draft's arena. Only its used part is copied out. */
    if (copy->count)
        copy->items = ARENA_COPY(f->b->arena, Statement, copy->items, copy->count);
    copy->capacity = copy->count;
    return copy;
}

Function *k_finish(Builder *b, const char *name)
{
    ASSERT(b->draft && b->scopes.count == 1);
    Function *function = b->function;
    for (int i = 0; b->prologue.count && i < function->body.count; i++)
        LIST_PUSH(b->draft, &b->prologue, function->body.items[i]);
    if (b->prologue.count)
        function->body = b->prologue;
    if (b->target->has_flat_memory)
        builder_step_addresses(b, &function->body);
    Finisher f = {
        .b = b,
        .function = function,
        .usages = ARENA_ARRAY(b->draft, Usage, b->expressions.count),
        .is_needed = ARENA_ARRAY(b->draft, bool, function->variable_count),
        .copies = ARENA_ARRAY(b->draft, const Variable *, function->variable_count),
        .places = {.arena = b->draft},
    };
    function->name = name;
    survey_block(&f, &function->body, NULL, false);
    choose_homes(&f);

    function->variable_count = 0;
    if (function->begin) {
        function->begin = copy_declared(&f, function->begin);
        function->end = copy_declared(&f, function->end);
    }
    if (function->group) {
        function->group = copy_declared(&f, function->group);
        function->thread = copy_declared(&f, function->thread);
        Variable first = {VARIABLE_PARAMETER, function->group->type, "first_group"};
        LIST_PUSH(b->arena, &b->parameter_symbols, NULL);
        LIST_PUSH(b->arena, &function->parameters, add_variable(&f, first));
    }
    for (int i = 0; i < function->buffers.count && b->target->has_flat_memory; i++)
        function->buffers.items[i]->address =
            copy_declared(&f, function->buffers.items[i]->address);
    function->body = *copy_block(&f, &function->body);
    builder_release_draft(b);
    if (function->group)
        builder_find_quads(function);
    function_verify(function, b->target->index_type);
    return function;
}
