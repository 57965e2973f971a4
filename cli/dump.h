/* --dump STAGE */
#pragma once

#include "cli/model.h"

/* What --dump takes, in order. */
Strings dump_stages(Arena *arena);
/* A pass may run more than once; its name stands for the last time. */
bool pass_is_stage(const Pass *pass);
bool dump_check_options(const Options *options, Diagnostic *diagnostic);

bool dump_is(const Options *options, const char *stage);
/* Whether that stage is all that the command asks for. */
bool dump_ends_at(const Options *options, const char *stage);

/* Prints the graph if --dump names this stage. */
void dump_graph(const Model *model, const char *stage);
/* Prints the program if --dump names one of its forms. */
void dump_program(const Model *model);
