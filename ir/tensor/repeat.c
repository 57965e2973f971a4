#include "ir/tensor/repeat.h"

Repeat repeat_begin(Graph *g, Dim trips)
{
    Dim trip = dim_symbol(g->symbols, "trip", (Range){0, DIM_LIMIT});
    return (Repeat){g, graph_create_like(g), trips, trip};
}

Value repeat_carry(Repeat *repeat, Value initial)
{
    ASSERT(repeat->carried_count == repeat->operands.count);
    repeat->carried_count++;
    return repeat_use(repeat, initial);
}

Value repeat_use(Repeat *repeat, Value outside)
{
    LIST_PUSH(repeat->outer->arena, &repeat->operands, outside);
    return graph_add_input(repeat->body, "", outside->type, outside->shape);
}

void repeat_while(Repeat *repeat, Value goes_on)
{
    Range truth = {0, 1};
    Dim running = dim_symbol(repeat->outer->symbols, "running", truth);
    Dim next = t_define(repeat->body, t_cast(repeat->body, goes_on, TYPE_I64), truth,
                        "the loop's condition");
    repeat->running = (LoopSize){dim_as_symbol(running), dim(1), next};
    repeat->trips = dim_mul(repeat->trips, running);
}

void repeat_end(Repeat *repeat, Value *values, int count)
{
    for (int i = 0; i < count; i++)
        graph_add_output(repeat->body, "", values[i]);
    Loop loop = {.body = repeat->body,
                 .trips = repeat->trips,
                 .iteration = dim_as_symbol(repeat->trip),
                 .carried_count = repeat->carried_count};
    if (repeat->running.symbol)
        LIST_PUSH(repeat->outer->arena, &loop.sizes, repeat->running);
    t_loop(repeat->outer, &loop, repeat->operands.items, values);
}

Dim doublings_to_reach(Dim count)
{
    Dim doublings = dim(0);
    for (int64_t power = 1; power < DIM_LIMIT; power *= 2)
        doublings = dim_add(doublings, dim_test_less(dim(power), count));
    return doublings;
}

Dim power_of_two_to_reach(Dim count)
{
    Dim total = dim(1);
    for (int64_t power = 1; power < DIM_LIMIT; power *= 2)
        total = dim_madd(dim_test_less(dim(power), count), dim(power), total);
    return dim_alias("power", total);
}
