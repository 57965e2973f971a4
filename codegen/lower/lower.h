/*
 * Lowering takes an optimized graph in tensor IR, and gives a program in kernel IR. Read lower.c
 * first. plan/ fuses values into groups and places them in memory; cpu/, gpu/ and generic/ schedule
 * each group as a kernel, by way of access/; and entry/ writes the code that launches them.
 */
#pragma once

#include "codegen/lower/plan/probe.h"
#include "ir/kernel/program.h"

/*
 * Gives a program for each of `count` targets, the most capable first. They read one block of
 * weights, laid out for the first, and each adds what it cannot share to the end of it.
 *
 * The programs live in `arena` alone, weights included, so the graph may then be freed.
 * For a target with a device, the graph has been through prepare_for_gpu. `probes` may be NULL.
 * Returns false after a failure, which is in the graph's diagnostic.
 */
bool lower_graph(const Program **programs, Graph *first, const Target *targets, int count,
                 Probes *probes, Arena *arena);
/* Where such a program can be probed. The list lives with the graph. */
Stations survey_graph(Graph *g, const Target *target);
