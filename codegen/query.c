#include "codegen/query.h"

bool query_any_statement(const Block *block, StatementTest test, const void *context)
{
    for (int i = 0; block && i < block->count; i++) {
        const Statement *s = &block->items[i];
        if (test(s, context) || query_any_statement(s->body, test, context) ||
            query_any_statement(s->otherwise, test, context))
            return true;
    }
    return false;
}

static bool is_failure(const Statement *s, const void *unused)
{
    (void)unused;
    return s->kind == S_RETURN && s->value->constant.integer != 0;
}

bool query_may_fail(const Function *kernel)
{
    return query_any_statement(&kernel->body, is_failure, NULL);
}

int query_kernel_number(const Program *program, const Function *kernel)
{
    int number = 0;
    while (program->kernels.items[number] != kernel)
        number++;
    return number;
}

bool query_may_flush(Expr x)
{
    bool computes = x->op == K_ADD || x->op == K_SUB || x->op == K_MUL || x->op == K_FMA;
    bool compares = x->op == K_MIN || x->op == K_MAX || (x->op >= K_EQUAL && x->op <= K_LESS_EQUAL);
    return (computes || compares) && x->type.lanes > 1 && x->operands[0]->type.element == TYPE_F32;
}
