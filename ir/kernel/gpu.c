/* What only the kernels of a GPU have. */
#include "ir/kernel/builder.h"

void k_take_group(Builder *b, int threads, Expr *group, Dim *thread)
{
    Function *function = b->function;
    KType type = scalar_type(b->target->index_type);
    ASSERT(b->target->is_gpu && !function->group && threads <= GPU_THREADS);
    function->group = builder_variable(b, VARIABLE_PARAMETER, type, "group", 0);
    function->thread = builder_variable(b, VARIABLE_PARAMETER, type, "thread", 0);
    function->threads = threads;
    function->is_exact = b->target->is_exact;
    *group = k_get(b, function->group);
    *thread = k_as_index(b, k_get(b, function->thread), dim(threads));
}

Buffer *k_shared(Builder *b, const char *hint, Type element, int count)
{
    Buffer *buffer = k_buffer(b, hint, element);
    buffer->is_scratch = true;
    buffer->shared_count = count;
    return buffer;
}

/* The sign bit of the workgroup's index, which depends on a parameter. */
Expr k_opaque_zero(Builder *b)
{
    Expr group = k_get(b, b->function->group);
    return k_binary(b, K_SHIFT_RIGHT, group, k_like(b, group, 31));
}

/* A barrier to reassociation: a compiler must round a result before it can XOR its bits. */
Expr builder_keep_rounding(Builder *b, Expr operand)
{
    /* An expression built before the function has a workgroup is only a trial, and is never
     * printed. */
    if (operand->op < K_ADD || operand->op > K_FMA || !b->function->group)
        return operand;
    Expr bits = k_binary(b, K_XOR, k_bitcast(b, operand, TYPE_I32), k_opaque_zero(b));
    return k_bitcast(b, bits, TYPE_F32);
}

/* A driver may assume that there is no NaN, and so that x == x. */
Expr builder_test_nan(Builder *b, Expr x)
{
    Expr size = k_binary(b, K_AND, k_bitcast(b, x, TYPE_I32), k_integer(b, TYPE_I32, INT32_MAX));
    return k_binary(b, K_LESS, k_integer(b, TYPE_I32, 0x7f800000), size);
}

typedef struct Census {
    const Buffer *buffer;
    int quads, others;
} Census;

static void count_access(Census *census, const Access *access)
{
    if (access->buffer == census->buffer)
        ++*(access->is_quad ? &census->quads : &census->others);
}

static void count_loads(Census *census, Expr x)
{
    if (x && x->op == K_LOAD && x->type.lanes > 1)
        count_access(census, &x->access);
    for (int i = 0; x && i < x->operand_count; i++)
        count_loads(census, x->operands[i]);
}

static void count_block(Census *census, const Block *block)
{
    for (int i = 0; block && i < block->count; i++) {
        const Statement *statement = &block->items[i];
        if (statement->kind == S_STORE)
            count_access(census, &statement->access);
        count_loads(census, statement->value);
        count_loads(census, statement->access.index);
        count_block(census, statement->body);
        count_block(census, statement->otherwise);
    }
}

void builder_find_quads(Function *function)
{
    for (int i = 0; i < function->buffers.count; i++) {
        Census census = {function->buffers.items[i]};
        count_block(&census, &function->body);
        function->buffers.items[i]->has_quads = census.quads && !census.others;
    }
}
