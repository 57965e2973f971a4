#include "codegen/lower/access/scratch.h"

void scratch_open(Kernel *k, Type element)
{
    k->scratch = kernel_own(k, k_buffer(k->b, "scratch", element));
    k->scratch->is_scratch = true;
}

Dim scratch_reserve_words(Kernel *k, Dim count)
{
    if (!k->scratch)
        scratch_open(k, TYPE_F32);
    Dim first = k->scratch_count;
    k->scratch_count = dim_add(first, dim_round_up(count, k->target->lanes));
    return first;
}

Dim scratch_reserve_elements(Kernel *k, Type element, Dim count)
{
    int bytes = type_bytes(element);
    Dim first = scratch_reserve_words(k, dim_ceil_div(dim_scale(count, bytes), dim(WORD_BYTES)));
    return dim_div(dim_scale(first, WORD_BYTES), dim(bytes));
}

static int elements_per_word(const Kernel *k)
{
    return WORD_BYTES / type_bytes(k->scratch->element);
}

Expr scratch_load_words(Kernel *k, Dim word, int lanes)
{
    return k_load_words(k->b, k->scratch, dim_scale(word, elements_per_word(k)), lanes);
}

void scratch_store_words(Kernel *k, Dim word, Expr value)
{
    k_store_words(k->b, k->scratch, dim_scale(word, elements_per_word(k)),
                  k_bitcast(k->b, value, register_type(k->scratch->element)));
}

void scratch_prefetch(Kernel *k, Dim word)
{
    k_prefetch(k->b, k->scratch, dim_scale(word, elements_per_word(k)));
}

void scratch_fill(Kernel *k, Dim start, Dim count, Expr element)
{
    int width = lanes_for(count, k->target->lanes);
    K_FOR_LANES(k->b, lanes, count, width)
        lanes_store(k->b, k->scratch, dim_add(start, lanes.index), lanes, element);
}

Expr scratch_is_stale(Kernel *k, Dim part)
{
    Expr is_first_part = k_dim_less(k->b, part, dim(1));
    return k->strip ? is_first_part : k_binary(k->b, K_OR, is_first_part, k_is_first_task(k->b));
}
