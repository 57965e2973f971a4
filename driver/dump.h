/* --dump STAGE: prints the graph after a pass, the kernel IR, or a back end's code. */
#pragma once

#include "driver/back_end.h"

/* What --dump takes, in the order of the pipeline. */
Strings dump_stages(Arena *arena);
/* Whether --dump stops at this pass. A pass may run more than once; its name means the last run. */
bool pass_is_stage(const Pass *pass);
/* The PRINTS_ flag that a back end needs for the stage to dump; 0 if all have that stage. */
unsigned dump_language(const CompileOptions *options);
/* Refuses an unknown stage, and one that the back end lacks. */
bool dump_check_stage(const Driver *driver);
/* Whether to print that stage is all that the options ask for. */
bool dump_ends_at(const CompileOptions *options, const char *stage);

/* Prints the graph if --dump names this stage. */
void dump_graph(const Driver *driver, const Graph *g, const char *stage);
/* Says that the graph to come is a fallback, if --dump prints graphs. */
void dump_begin_fallback(const Driver *driver);
/* Prints the kernel IR or the code, if --dump names one of those. */
bool dump_programs(const Driver *driver, const Lowered *lowered);
