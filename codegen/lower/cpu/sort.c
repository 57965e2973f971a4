/*
 * A stable sort of each row's keys, of which only the first `count` are wanted. A task is one row:
 *
 * 1. It copies the *candidates* to the scratch. If it cuts the row into at least `count` groups,
 *    then no key above the greatest of the groups' minima can be wanted, and few keys are below it.
 * 2. It sorts them: a few by counting, in vectors, how many precede each, and more by radix.
 */
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/math/float.h"

enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS };

typedef struct Sorter {
    Dim row, length, count;
    int width;
    /* Scratch offsets. Keys and positions have two halves each, `pitch` apart, that take turns. */
    Dim keys, positions, pitch, tallies;
    const Variable *half; /* The offset of the half that holds the entries now */
} Sorter;

/* All that the scratch holds has the type of the keys. */
static Type key_type(const Kernel *k)
{
    return k->anchor->operands[0]->type;
}

static Expr number(Kernel *k, Dim value)
{
    return k_convert(k->b, k_dim(k->b, value), key_type(k));
}

/* The present value of an integer that lies below `limit`. */
static void take_index(Builder *b, Dim *index, Expr value, Dim limit)
{
    k_let(b, &value, "at", value);
    *index = k_as_index(b, value, limit);
}

static Expr read_keys(Kernel *k, const Sorter *s, Lanes lanes)
{
    Expr keys = kernel_read(k, k->anchor->operands[0], SHAPE(s->row, lanes.index), lanes);
    return k_splat(k->b, keys, lanes.count);
}

static Expr recall(Kernel *k, Dim start, Dim at)
{
    return k_load(k->b, k->scratch, dim_add(start, at), 1);
}

static void keep(Kernel *k, Dim start, Dim at, Expr value)
{
    k_store(k->b, k->scratch, dim_add(start, at), value);
}

/* Group i has the keys whose position is i modulo the number of groups. */
static void find_bound(Kernel *k, const Sorter *s, Dim groups, Expr *bound)
{
    Builder *b = k->b;
    const Variable *greatest, *least;
    k_declare(b, &greatest, "greatest", math_constant(b, key_type(k), scalar_lowest(key_type(k))));
    K_FOR(b, vector, dim_div(groups, dim(s->width))) {
        k_declare(b, &least, "least",
                  k_splat(b, math_constant(b, key_type(k), scalar_highest(key_type(k))), s->width));
        K_FOR(b, round, dim_div(s->length, groups)) {
            Dim first = dim_madd(round, groups, dim_scale(vector, s->width));
            Expr keys = read_keys(k, s, lanes_at(b, first, s->width, dim(s->width)));
            k_set(b, least, k_binary(b, K_MIN, k_get(b, least), keys));
        }
        /* Groups to spare are merged, which lowers the bound. */
        Expr minima = k_get(b, least);
        while (minima->type.lanes > 1) {
            KernelOp op = minima->type.lanes / 2 >= dim_range(s->count).max ? K_MIN : K_MAX;
            Expr low = lanes_half(b, minima, 0);
            minima = k_binary(b, op, low, lanes_half(b, minima, 1));
        }
        k_set(b, greatest, k_binary(b, K_MAX, k_get(b, greatest), minima));
    }
    k_let(b, bound, "bound", k_get(b, greatest));
}

/* Once there are enough candidates, a later key that equals the bound is not one. */
static void take_candidates(Kernel *k, const Sorter *s, Expr bound, const Variable *taken)
{
    Builder *b = k->b;
    K_FOR_LANES(b, lanes, s->length, s->width) {
        Expr limit, has_enough = k_binary(b, K_LESS_EQUAL, number(k, s->count), k_get(b, taken));
        k_let(b, &limit, "limit", k_sub(b, bound, k_convert(b, has_enough, key_type(k))));
        K_IF(b, lanes_any(b, k_binary(b, K_LESS_EQUAL, read_keys(k, s, lanes), limit))) {
            K_FOR(b, i, lanes.active) {
                Dim position = dim_add(lanes_first(lanes), i), at;
                Expr key;
                k_let(b, &key, "key", read_keys(k, s, lanes_at(b, position, 1, dim(1))));
                take_index(b, &at, k_get(b, taken), s->length);
                keep(k, s->keys, at, key);
                keep(k, s->positions, at, number(k, position));
                Expr is_taken = k_convert(b, k_binary(b, K_LESS_EQUAL, key, limit), key_type(k));
                k_set(b, taken, k_add(b, k_get(b, taken), is_taken));
            }
        }
    }
}

static void take_all(Kernel *k, const Sorter *s, const Variable *taken)
{
    Builder *b = k->b;
    K_FOR_LANES(b, lanes, s->length, s->width) {
        keep(k, s->keys, lanes_first(lanes), read_keys(k, s, lanes));
        keep(k, s->positions, lanes_first(lanes),
             k_add(b, number(k, lanes_first(lanes)), lane_numbers(b, key_type(k), lanes.count)));
    }
    k_set(b, taken, number(k, s->length));
}

/* The place in sorted order of each entry of the vector from `first` on. */
static void find_ranks(Kernel *k, const Sorter *s, Dim first, Dim entries, Expr *ranks)
{
    Builder *b = k->b;
    Expr own, numbers = k_add(b, number(k, first), lane_numbers(b, key_type(k), s->width));
    k_let(b, &own, "own", k_load(b, k->scratch, dim_add(s->keys, first), s->width));
    const Variable *rank;
    k_declare(b, &rank, "rank", k_like(b, own, 0));
    Dim bounds[] = {dim(0), first, dim_min(dim_offset(first, s->width), entries), entries};
    for (int part = 0; part < 3; part++) {
        K_FOR_RANGE(b, other, bounds[part], bounds[part + 1]) {
            Expr key = recall(k, s->keys, other), is_less = k_binary(b, K_LESS, key, own);
            Expr is_at_most = k_binary(b, K_LESS_EQUAL, key, own);
            Expr wins_tie =
                k_binary(b, K_AND, is_at_most, k_binary(b, K_LESS, number(k, other), numbers));
            Expr precedes[] = {is_at_most, k_binary(b, K_OR, is_less, wins_tie), is_less};
            k_set(b, rank, k_add(b, k_get(b, rank), k_convert(b, precedes[part], key_type(k))));
        }
    }
    *ranks = k_get(b, rank);
}

static void sort_by_rank(Kernel *k, const Sorter *s, Dim entries)
{
    Builder *b = k->b;
    Dim ranks = dim_add(s->keys, s->pitch), at;
    K_FOR(b, vector, dim_ceil_div(entries, dim(s->width))) {
        Expr found;
        find_ranks(k, s, dim_scale(vector, s->width), entries, &found);
        keep(k, ranks, dim_scale(vector, s->width), found);
    }
    K_FOR(b, i, entries) {
        take_index(b, &at, recall(k, ranks, i), s->length);
        keep(k, dim_add(s->positions, s->pitch), at, recall(k, s->positions, i));
    }
    k_set(b, s->half, k_dim(b, s->pitch));
}

static void take_digit(Builder *b, Dim *digit, Expr key, Expr shift)
{
    int64_t sign = scalar_lowest(key->type.element).integer;
    Expr bits = k_binary(b, K_SHIFT_RIGHT, with_integer(b, K_XOR, key, sign), shift);
    take_index(b, digit, with_integer(b, K_AND, bits, DIGIT_VALUES - 1), dim(DIGIT_VALUES));
}

/* One pass of a radix sort: a counting sort, into the other half, by the digit at `shift`. */
static void sort_by_digit(Kernel *k, const Sorter *s, Dim entries, Expr shift)
{
    Builder *b = k->b;
    Expr zero = number(k, dim(0)), key, tally;
    Dim from, digit, at;
    take_index(b, &from, k_get(b, s->half), dim_offset(s->pitch, 1));
    Dim to = dim_sub(s->pitch, from);
    K_FOR(b, vector, dim(DIGIT_VALUES / s->width))
        keep(k, s->tallies, dim_scale(vector, s->width), k_splat(b, zero, s->width));
    K_FOR(b, i, entries) {
        take_digit(b, &digit, recall(k, s->keys, dim_add(from, i)), shift);
        keep(k, s->tallies, digit, with_integer(b, K_ADD, recall(k, s->tallies, digit), 1));
    }
    const Variable *before;
    k_declare(b, &before, "before", zero);
    K_FOR(b, value, dim(DIGIT_VALUES)) {
        k_let(b, &tally, "tally", recall(k, s->tallies, value));
        keep(k, s->tallies, value, k_get(b, before));
        k_set(b, before, k_add(b, k_get(b, before), tally));
    }
    K_FOR(b, i, entries) {
        k_let(b, &key, "key", recall(k, s->keys, dim_add(from, i)));
        take_digit(b, &digit, key, shift);
        take_index(b, &at, recall(k, s->tallies, digit), s->length);
        keep(k, s->tallies, digit, number(k, dim_offset(at, 1)));
        keep(k, s->keys, dim_add(to, at), key);
        keep(k, s->positions, dim_add(to, at), recall(k, s->positions, dim_add(from, i)));
    }
    k_set(b, s->half, k_dim(b, to));
}

/* Digits in which all keys agree are skipped, as most are for small integers. */
static void sort_by_radix(Kernel *k, const Sorter *s, Dim entries)
{
    Builder *b = k->b;
    Expr first, shift;
    const Variable *varying;
    k_let(b, &first, "first", recall(k, s->keys, dim(0)));
    k_declare(b, &varying, "varying", k_like(b, first, 0));
    K_FOR(b, i, entries)
        k_set(
            b, varying,
            k_binary(b, K_OR, k_get(b, varying), k_binary(b, K_XOR, recall(k, s->keys, i), first)));
    K_FOR(b, digit, dim(type_bytes(key_type(k)))) {
        k_let(b, &shift, "shift", number(k, dim_scale(digit, DIGIT_BITS)));
        Expr bits = k_binary(b, K_SHIFT_RIGHT, k_get(b, varying), shift);
        K_IF(b, k_convert(b, with_integer(b, K_AND, bits, DIGIT_VALUES - 1), TYPE_BOOL))
            sort_by_digit(k, s, entries, shift);
    }
}

/* Up to so many entries, the square of their number costs less than the passes of a radix sort. */
static int64_t most_to_rank(const Sorter *s)
{
    return 32 + (int64_t)16 * s->width;
}

static void sort_row(Kernel *k, Sorter *s)
{
    Builder *b = k->b;
    const Variable *taken;
    Dim groups = dim_round_up(dim_max(s->count, dim(1)), s->width), entries, half;
    k_declare(b, &taken, "taken", number(k, dim(0)));
    k_declare(b, &s->half, "half", k_dim(b, dim(0)));
    Expr selects = k_dim_less(b, groups, dim_div(s->length, dim(2))), bound;
    K_IF(b, selects) {
        find_bound(k, s, groups, &bound);
        take_candidates(k, s, bound, taken);
    }
    K_IF(b, k_unary(b, K_NOT, selects))
        take_all(k, s, taken);

    take_index(b, &entries, k_get(b, taken), dim_offset(s->length, 1));
    Expr are_many = k_dim_less(b, dim(most_to_rank(s)), entries);
    K_IF(b, are_many)
        sort_by_radix(k, s, entries);
    K_IF(b, k_unary(b, K_NOT, are_many))
        sort_by_rank(k, s, entries);

    take_index(b, &half, k_get(b, s->half), dim_offset(s->pitch, 1));
    K_FOR_LANES(b, lanes, s->count, lanes_for(s->count, s->width)) {
        Dim at = dim_add(dim_add(s->positions, half), lanes.index);
        kernel_write(k, SHAPE(s->row, lanes.index), lanes,
                     k_convert(b, lanes_load(b, k->scratch, at, lanes), TYPE_I32));
    }
}

void schedule_sort(Kernel *k)
{
    Shape shape = k->anchor->operands[0]->shape;
    Sorter s = {.length = shape.dims[1], .count = k->anchor->shape.dims[1]};
    s.width = lanes_for(s.length, kernel_lanes(k));
    s.pitch = dim_round_up(s.length, s.width);
    scratch_open(k, key_type(k));
    s.keys = scratch_reserve_elements(k, key_type(k), dim_scale(s.pitch, 2));
    s.positions = scratch_reserve_elements(k, key_type(k), dim_scale(s.pitch, 2));
    if (dim_range(s.length).max > most_to_rank(&s))
        s.tallies = scratch_reserve_elements(k, key_type(k), dim(DIGIT_VALUES));
    k->description = "sort";
    k->cycles = dim_madd(shape_count(k->anchor->shape), dim(64), shape_count(shape));
    K_FOR_TASKS(k, task, SHAPE(shape.dims[0])) {
        s.row = task.dims[0];
        sort_row(k, &s);
    }
}
