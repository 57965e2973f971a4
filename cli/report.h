/* Pieces that the reports of several commands share. */
#pragma once

#include "cli/model.h"

/* "512 B", "1.2 MB" */
const char *quantity_string(Arena *arena, double quantity, const char *unit);
/* "12.5 us", "3.10 ms" */
const char *duration_string(Arena *arena, int64_t nanoseconds);
/* -1 if sizes vary, since the program then counts its work at sizes that mean nothing to a user. */
int64_t known_work(const Model *model, int64_t multiply_adds);
/* null if it is negative, for not known. */
const char *cost_json(Arena *arena, int64_t cost);

void print_json_strings(Text *report, const char *const *strings, int count);
/* The end of a launch's line in a table. */
void print_nodes(Text *report, const LaunchRecord *launch);
/* The members that describe a launch, without the braces. */
void print_launch_json(Text *report, const Model *model, const LaunchRecord *launch);
