#include "codegen/spirv/unroll.h"

enum { MOST_STEPS = 1000000 };

typedef struct Unroller {
    const Program *program;
    Arena *arena;
    Diagnostic *diagnostic;
    Dispatches *dispatches;
    Scalar *values; /* By variable id */
    int launches, trips;
} Unroller;

static Scalar evaluate(const Unroller *u, Expr x)
{
    if (x->op == K_CONSTANT)
        return x->constant;
    if (x->op == K_VARIABLE)
        return u->values[x->variable->id];
    ASSERT(x->op >= K_CONVERT && x->op != K_FMA && x->type.lanes == 1);
    Type from = x->operands[0]->type.element;
    Scalar first = evaluate(u, x->operands[0]);
    if (x->op == K_SELECT)
        return evaluate(u, x->operands[first.integer ? 1 : 2]);
    if (x->op == K_CONVERT || x->op == K_BITCAST)
        return (x->op == K_CONVERT ? scalar_cast : scalar_bitcast)(from, x->type.element, first);
    return kernel_op_apply(x->op, from, first,
                           x->operand_count > 1 ? evaluate(u, x->operands[1]) : first);
}

static bool count_step(const Unroller *u, int *steps)
{
    return ++*steps <= MOST_STEPS ||
           fail(u->diagnostic, STATUS_REFUSED,
                "a plan lists every dispatch, but the model's loops make more than %d; compile it "
                "with --device vulkan -o MODEL.so instead",
                MOST_STEPS);
}

static void add_dispatch(const Unroller *u, const Launch *launch)
{
    int count = launch->kernel->parameters.count;
    int64_t *arguments = ARENA_ARRAY(u->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        arguments[i] = evaluate(u, launch->arguments[i]).integer;
    Dispatch dispatch = {launch->number, evaluate(u, launch->tasks).integer,
                         evaluate(u, launch->work).integer, arguments};
    if (dispatch.groups > 0)
        LIST_PUSH(u->arena, u->dispatches, dispatch);
}

/* These return whether the segment goes on. */
static bool run_block(Unroller *u, const Block *block);

static bool run_loop(Unroller *u, const Statement *loop)
{
    int64_t *counter = &u->values[loop->variable->id].integer;
    int64_t limit = evaluate(u, loop->limit).integer;
    for (*counter = evaluate(u, loop->value).integer; *counter < limit; *counter += loop->step)
        if (!count_step(u, &u->trips) || !run_block(u, loop->body))
            return false;
    return true;
}

static bool run_statement(Unroller *u, const Statement *s)
{
    switch (s->kind) {
    case S_DECLARE:
    case S_ASSIGN:
        u->values[s->variable->id] = evaluate(u, s->value);
        return true;
    case S_FOR:
        return run_loop(u, s);
    case S_IF:
        return run_block(u, evaluate(u, s->value).integer ? s->body : s->otherwise);
    case S_LAUNCH:
        add_dispatch(u, s->launch);
        return count_step(u, &u->launches);
    case S_RETURN:
        if (s->value->constant.integer > 0)
            fail(u->diagnostic, STATUS_REFUSED, "%s",
                 u->program->errors.items[s->value->constant.integer - 1].message);
        return false;
    case S_STORE:
    case S_PREFETCH:
    case S_BARRIER:
    case S_FETCH:
        break;
    }
    BUG("a segment with fixed sizes touches memory");
}

static bool run_block(Unroller *u, const Block *block)
{
    for (int i = 0; block && i < block->count; i++)
        if (!run_statement(u, &block->items[i]))
            return false;
    return true;
}

bool unroll_dispatches(Dispatches *dispatches, const Program *program, Arena *arena,
                       Diagnostic *diagnostic)
{
    ASSERT(program->is_fixed);
    const Function *segment = program->segments.items[1];
    Unroller u = {program, arena, diagnostic, dispatches,
                  ARENA_ARRAY(arena, Scalar, segment->variable_count)};
    run_block(&u, &segment->body);
    return !failed(diagnostic);
}
