/* Questions about a program that several printers ask. */
#pragma once

#include "ir/kernel/program.h"

typedef bool (*StatementTest)(const Statement *statement, const void *context);

/* Whether a statement at any depth passes the test. `block` may be NULL. */
bool query_any_statement(const Block *block, StatementTest test, const void *context);
/* Whether it can return a status other than 0. */
bool query_may_fail(const Function *kernel);
/* Its place in program->kernels. */
int query_kernel_number(const Program *program, const Function *kernel);

/* Whether x takes subnormals as zeros, on a target that flushes_vectors. */
bool query_may_flush(Expr x);
