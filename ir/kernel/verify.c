/* Checks a finished function against the rules of ir/kernel/kernel.h. */
#include "ir/kernel/builder.h"

#include <string.h>

typedef struct Verifier {
    const Function *function;
    KType index_type;
    bool *is_visible; /* By variable id */
    bool *is_seen;    /* By expression id */
} Verifier;

#define REQUIRE(v, condition) \
    ((condition) ? (void)0 : BUG("in %s, %s is false", (v)->function->name, #condition))

static bool is_register_type(KType type)
{
    bool has_lanes = type.lanes >= 1 && type.lanes <= MAX_LANES && !(type.lanes & (type.lanes - 1));
    return has_lanes && (type.element == TYPE_BOOL || type_bytes(type.element) >= 4);
}

static bool operands_have(Expr x, int first, KType type)
{
    for (int i = first; i < x->operand_count; i++)
        if (!same_type(x->operands[i]->type, type))
            return false;
    return true;
}

static bool is_uniform(Expr x, int count)
{
    return x->operand_count == count && operands_have(x, 0, x->type);
}

static bool is_valid_shuffle(Expr x)
{
    if (x->operand_count != 1 && x->operand_count != 2)
        return false;
    int width = x->operands[0]->type.lanes;
    for (int i = 0; i < x->type.lanes; i++)
        if (x->picks[i] >= width * x->operand_count)
            return false;
    return operands_have(x, 0, (KType){x->type.element, width});
}

static bool is_valid_conversion(Expr x)
{
    if (x->operand_count != 1)
        return false;
    KType from = x->operands[0]->type, to = x->type;
    return from.lanes == to.lanes && from.element != TYPE_BOOL && to.element != TYPE_BOOL &&
           (x->op == K_CONVERT || type_bytes(from.element) == type_bytes(to.element));
}

static bool is_valid_comparison(Expr x)
{
    if (x->operand_count != 2 || x->type.element != TYPE_BOOL)
        return false;
    Type compared = x->operands[0]->type.element;
    return operands_have(x, 0, (KType){compared, x->type.lanes}) &&
           (compared != TYPE_BOOL || x->op == K_EQUAL || x->op == K_NOT_EQUAL);
}

static bool is_well_typed(Expr x)
{
    Type element = x->type.element;
    switch (x->op) {
    case K_CONSTANT:
        return x->operand_count == 0;
    case K_VARIABLE:
        return x->operand_count == 0 && same_type(x->type, x->variable->type);
    case K_LOAD:
        return element == loaded_type(x->access.buffer->element) &&
               x->operand_count == (x->access.active ? 2 : 1) &&
               x->operands[0] == x->access.index &&
               (!x->access.active || x->operands[1] == x->access.active);
    case K_SPLAT:
    case K_VECTOR:
        return x->operand_count == (x->op == K_SPLAT ? 1 : x->type.lanes) &&
               operands_have(x, 0, scalar_type(element));
    case K_SHUFFLE:
        return is_valid_shuffle(x);
    case K_CONVERT:
    case K_NEAREST:
    case K_BITCAST:
        return is_valid_conversion(x);
    case K_NEG:
        return is_uniform(x, 1) && element != TYPE_BOOL;
    case K_ABS:
    case K_SQRT:
    case K_FLOOR:
    case K_CEIL:
    case K_ROUND:
        return is_uniform(x, 1) && type_is_float(element);
    case K_NOT:
    case K_AND:
    case K_OR:
    case K_XOR:
        return is_uniform(x, x->op == K_NOT ? 1 : 2) && !type_is_float(element);
    case K_ADD:
    case K_SUB:
    case K_MUL:
    case K_DIV:
    case K_MIN:
    case K_MAX:
        return is_uniform(x, 2) && element != TYPE_BOOL;
    case K_REM:
    case K_SHIFT_LEFT:
    case K_SHIFT_RIGHT:
        return is_uniform(x, 2) && type_is_integer(element);
    case K_FMA:
        return is_uniform(x, 3) && type_is_float(element);
    case K_DOT_ACROSS:
        return x->operand_count == 3 && same_type(x->type, scalar_type(TYPE_I32)) &&
               same_type(x->operands[0]->type, x->operands[1]->type) &&
               operands_have(x, 2, x->type);
    case K_RESCALE:
    case K_DOT_I16:
    case K_DOT_I8:
    case K_DOT_U8:
    case K_DOT_U4:
        return is_uniform(x, 3) && element == TYPE_I32;
    case K_TO_HALF:
    case K_FROM_HALF:
        return x->operand_count == 1 && element == (x->op == K_TO_HALF ? TYPE_I32 : TYPE_F32) &&
               operands_have(x, 0,
                             (KType){x->op == K_TO_HALF ? TYPE_F32 : TYPE_I32, x->type.lanes});
    case K_PERMUTE:
        return x->operand_count == 2 && element == TYPE_F32 &&
               x->operands[0]->type.element == TYPE_F32 &&
               operands_have(x, 1, (KType){TYPE_I32, x->type.lanes});
    case K_EVEN_BYTES:
    case K_ODD_BYTES:
        return is_uniform(x, 1) && element == TYPE_I32;
    case K_EQUAL:
    case K_NOT_EQUAL:
    case K_LESS:
    case K_LESS_EQUAL:
        return is_valid_comparison(x);
    case K_SELECT:
        return x->operand_count == 3 && operands_have(x, 1, x->type) &&
               same_type(x->operands[0]->type, (KType){TYPE_BOOL, x->type.lanes});
    }
    return false;
}

static void verify_visible(const Verifier *v, const Variable *variable)
{
    if (variable->id >= v->function->variable_count || !v->is_visible[variable->id])
        BUG("%s uses %s outside its scope", v->function->name, variable->hint);
}

static void verify_expression(const Verifier *v, Expr x);

static void verify_typed(const Verifier *v, Expr x, KType type)
{
    REQUIRE(v, x && same_type(x->type, type));
    verify_expression(v, x);
}

static void verify_access(const Verifier *v, const Access *access)
{
    const Buffer *buffer = access->buffer;
    REQUIRE(v, buffer->id < v->function->buffers.count);
    REQUIRE(v, v->function->buffers.items[buffer->id] == buffer);
    REQUIRE(v, access->offset >= 0);
    REQUIRE(v, !access->is_words || (!access->active && type_is_integer(buffer->element)));
    verify_typed(v, access->index, v->index_type);
    if (access->active)
        verify_typed(v, access->active, v->index_type);
}

static void verify_expression(const Verifier *v, Expr x)
{
    if (!is_register_type(x->type) || !is_well_typed(x))
        BUG("%s has an ill-typed %s of %d x %s", v->function->name, kernel_op_name(x->op),
            x->type.lanes, type_name(x->type.element));
    REQUIRE(v, !v->function->group || x->type.lanes <= (type_bytes(x->type.element) > 4 ? 1 : 4));
    REQUIRE(v, x->id < v->function->expression_count);
    REQUIRE(v, x->operand_count == 0 || !v->is_seen[x->id]);
    v->is_seen[x->id] = true;
    if (x->op == K_VARIABLE)
        verify_visible(v, x->variable);
    else if (x->op == K_LOAD)
        verify_access(v, &x->access);
    else
        for (int i = 0; i < x->operand_count; i++)
            verify_expression(v, x->operands[i]);
}

static void reveal(const Verifier *v, const Variable *variable, VariableKind kind, KType type)
{
    REQUIRE(v, variable->id < v->function->variable_count && !v->is_visible[variable->id]);
    REQUIRE(v, variable->kind == kind && same_type(variable->type, type));
    v->is_visible[variable->id] = true;
}

/* Only Program.setup writes weights, and only Program.commit writes inputs. */
static bool may_write(const Function *segment, RegionKind region)
{
    return region == REGION_OUTPUT || region == REGION_WORKSPACE ||
           (region == REGION_WEIGHTS && strcmp(segment->name, "setup") == 0) ||
           (region == REGION_INPUT && strcmp(segment->name, "commit") == 0);
}

static void verify_launch(const Verifier *v, const Launch *launch)
{
    const Function *kernel = launch->kernel;
    REQUIRE(v, !function_is_kernel(v->function) && function_is_kernel(kernel));
    for (int i = 0; i < kernel->buffers.count; i++) {
        const Buffer *buffer = kernel->buffers.items[i];
        if (buffer->is_scratch)
            continue;
        REQUIRE(v, !buffer->is_written || may_write(v->function, launch->bindings[i].region));
        verify_typed(v, launch->bindings[i].offset, v->index_type);
    }
    for (int i = 0; i < kernel->parameters.count; i++)
        verify_typed(v, launch->arguments[i], v->index_type);
    verify_typed(v, launch->tasks, v->index_type);
    if (launch->work)
        verify_expression(v, launch->work);
}

static void verify_block(const Verifier *v, const Block *block);

static void verify_statement(const Verifier *v, const Statement *s)
{
    switch (s->kind) {
    case S_DECLARE:
        verify_expression(v, s->value);
        reveal(v, s->variable, s->variable->kind == VARIABLE_LET ? VARIABLE_LET : VARIABLE_MUTABLE,
               s->value->type);
        break;
    case S_ASSIGN:
        verify_visible(v, s->variable);
        REQUIRE(v, s->variable->kind == VARIABLE_MUTABLE);
        verify_typed(v, s->value, s->variable->type);
        break;
    case S_STORE:
        verify_access(v, &s->access);
        verify_expression(v, s->value);
        REQUIRE(v, s->access.buffer->is_written);
        REQUIRE(v, s->value->type.element == loaded_type(s->access.buffer->element));
        break;
    case S_PREFETCH:
        verify_access(v, &s->access);
        break;
    case S_FOR:
        verify_typed(v, s->value, v->index_type);
        verify_typed(v, s->limit, v->index_type);
        REQUIRE(v, s->limit->is_stable && s->step > 0);
        reveal(v, s->variable, VARIABLE_COUNTER, v->index_type);
        verify_block(v, s->body);
        v->is_visible[s->variable->id] = false;
        break;
    case S_IF:
        verify_typed(v, s->value, scalar_type(TYPE_BOOL));
        verify_block(v, s->body);
        if (s->otherwise)
            verify_block(v, s->otherwise);
        break;
    case S_RETURN:
        verify_typed(v, s->value, scalar_type(TYPE_I32));
        break;
    case S_BARRIER:
        REQUIRE(v, v->function->group);
        break;
    case S_LAUNCH:
        verify_launch(v, s->launch);
        break;
    case S_FETCH:
        REQUIRE(v, !function_is_kernel(v->function));
        verify_typed(v, s->source.offset, v->index_type);
        reveal(v, s->variable, VARIABLE_LET, scalar_type(TYPE_I64));
        break;
    }
}

static void verify_block(const Verifier *v, const Block *block)
{
    for (int i = 0; i < block->count; i++)
        verify_statement(v, &block->items[i]);
    for (int i = 0; i < block->count; i++)
        if (block->items[i].kind == S_DECLARE || block->items[i].kind == S_FETCH)
            v->is_visible[block->items[i].variable->id] = false;
}

static void verify_signature(const Verifier *v)
{
    const Function *function = v->function;
    int scratch_count = 0, shared_bytes = 0;
    for (int i = 0; i < function->buffers.count; i++) {
        const Buffer *buffer = function->buffers.items[i];
        REQUIRE(v, buffer->id == i);
        REQUIRE(v, type_is_integer(buffer->element) || type_bytes(buffer->element) >= 4 ||
                       (buffer->element == TYPE_F16 && !buffer->is_written));
        scratch_count += buffer->is_scratch;
        shared_bytes += buffer->shared_count * type_bytes(buffer->element);
    }
    REQUIRE(v, function->group ? function->buffers.count - scratch_count <= GPU_BUFFERS
                               : scratch_count <= 1);
    REQUIRE(v, shared_bytes <= GPU_SHARED_BYTES);
    for (int i = 0; i < function->buffers.count; i++)
        if (function->buffers.items[i]->address)
            reveal(v, function->buffers.items[i]->address, VARIABLE_PARAMETER, v->index_type);
    if (!function_is_kernel(function)) {
        if (function->parameters.count)
            BUG("%s has no tasks, yet uses a symbol that nothing binds", function->name);
        return;
    }
    reveal(v, function->group ? function->group : function->begin, VARIABLE_PARAMETER,
           v->index_type);
    reveal(v, function->group ? function->thread : function->end, VARIABLE_PARAMETER,
           v->index_type);
    for (int i = 0; i < function->parameters.count; i++)
        reveal(v, function->parameters.items[i], VARIABLE_PARAMETER, v->index_type);
}

void function_verify(const Function *function, Type index_type)
{
    Arena *arena = arena_create();
    Verifier v = {function, scalar_type(index_type),
                  ARENA_ARRAY(arena, bool, function->variable_count),
                  ARENA_ARRAY(arena, bool, function->expression_count)};
    verify_signature(&v);
    verify_block(&v, &function->body);
    arena_destroy(arena);
}
