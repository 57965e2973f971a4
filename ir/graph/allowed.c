#include "ir/graph/allowed.h"

#include "support/integers.h"

#include <inttypes.h>
#include <string.h>

/* A size that passes at LARGEST_TRIAL is taken to have no upper limit. */
enum { LARGEST_TRIAL = 1 << 20, USUAL_TRIAL = 4096, LONGEST_PERIOD = 64 };

typedef struct Trials {
    const Effect *check;
    Atoms unknowns;
    Range range;
    int64_t *values; /* By symbol id */
} Trials;

static void set_unknowns(const Trials *trials, int64_t size)
{
    for (int i = 0; i < trials->unknowns.count; i++)
        trials->values[trials->unknowns.items[i]->id] = size;
}

static bool passes(const Trials *trials, int64_t size)
{
    set_unknowns(trials, size);
    return check_holds(trials->check, dim_evaluate(trials->check->left, trials->values),
                       dim_evaluate(trials->check->right, trials->values));
}

static bool left_is_less(const Trials *trials, int64_t size)
{
    set_unknowns(trials, size);
    return dim_evaluate(trials->check->left, trials->values) <
           dim_evaluate(trials->check->right, trials->values);
}

/* Going from `from` toward `to`: the last size at which `test` says what it does at `from`. */
static int64_t bisect(const Trials *trials, bool (*test)(const Trials *, int64_t), int64_t from,
                      int64_t to)
{
    bool at_first = test(trials, from);
    if (test(trials, to) == at_first)
        return to;
    while (from - to > 1 || to - from > 1) {
        int64_t middle = from + (to - from) / 2;
        *(test(trials, middle) == at_first ? &from : &to) = middle;
    }
    return from;
}

static bool repeats(const bool *passed, int count, int period)
{
    for (int i = period; i < count; i++)
        if (passed[i] != passed[i - period])
            return false;
    return true;
}

/* Looks for one run of remainders, as where a network halves a picture and doubles it again. */
static bool find_period(const Trials *trials, Allowed *allowed)
{
    bool passed[2 * LONGEST_PERIOD] = {0};
    int count = (int)smaller(COUNT_OF(passed), trials->range.max - trials->range.min + 1);
    int64_t start = larger(trials->range.min, smaller(USUAL_TRIAL, trials->range.max + 1 - count));
    for (int i = 0; i < count; i++)
        passed[i] = passes(trials, start + i);
    int period = 1, runs = 0, length = 0, first = 0;
    while (!repeats(passed, count, period))
        period++;
    for (int i = 0; i < period; i++) {
        length += passed[i];
        if (passed[i] && !passed[(i + period - 1) % period]) {
            runs++;
            first = (int)((start + i) % period);
        }
    }
    *allowed = (Allowed){{first, first + length - 1}, period};
    return runs == 1 && 2 * period <= count;
}

/* A size that passes, other than 1 if possible: a usual one, or where the two sides cross. */
static bool find_passing(const Trials *trials, int64_t *size)
{
    Range range = trials->range;
    int64_t least = smaller(larger(range.min, 2), range.max);
    int64_t crossing = bisect(trials, left_is_less, least, range.max);
    const int64_t candidates[] = {range.max, least, crossing, crossing + 1, 1, range.min};
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        *size = smaller(larger(candidates[i], range.min), range.max);
        if (passes(trials, *size))
            return true;
    }
    return false;
}

static bool find_range(const Trials *trials, Allowed *allowed)
{
    Range all = trials->range, *range = &allowed->range;
    int64_t size;
    if (!find_passing(trials, &size))
        return false;
    /* A broadcast allows 1 wherever its other sizes begin, so the search leaves that out. */
    int64_t least = size > 1 ? larger(all.min, 2) : all.min;
    *allowed =
        (Allowed){{bisect(trials, passes, size, least), bisect(trials, passes, size, all.max)}};
    while (range->min > all.min && range->min <= 2 && passes(trials, range->min - 1))
        range->min--;
    allowed->has_one = all.min <= 1 && range->min > 1 && passes(trials, 1);
    for (size = larger(all.min, 2); size <= all.max; size += size / 4 + 1)
        if (passes(trials, size) != (range->min <= size && size <= range->max))
            return false;
    bool excludes_some = range->min > all.min || range->max < all.max;
    range->max = range->max == all.max && range->min < range->max ? INT64_MAX : range->max;
    return excludes_some;
}

static bool is_same(Allowed a, Allowed b)
{
    return a.range.min == b.range.min && a.range.max == b.range.max && a.period == b.period &&
           a.has_one == b.has_one;
}

/* The other sizes take values that any period divides, or the nearest that they may have. They
 * differ from each other in the first turn, and are equal in the second. */
static void set_others(const Trials *trials, Atoms others, int turn)
{
    for (int i = 0; i < others.count; i++) {
        Range range = others.items[i]->range;
        int first_namesake = 0;
        while (strcmp(others.items[first_namesake]->name, others.items[i]->name) != 0)
            first_namesake++;
        int64_t size = (int64_t)(turn ? 3 : 7 + first_namesake) * LONGEST_PERIOD;
        trials->values[others.items[i]->id] =
            smaller(larger(size, range.min + !turn), range.max - turn);
    }
}

bool find_allowed(const Effect *check, Atoms unknowns, Atoms others, Allowed *allowed)
{
    const Atom *symbol = unknowns.items[0];
    Range range = {larger(symbol->range.min, 0), smaller(symbol->range.max, LARGEST_TRIAL)};
    if (range.min >= range.max)
        return false;
    Arena *arena = arena_create();
    Trials trials = {check, unknowns, range,
                     ARENA_ARRAY(arena, int64_t, symbols_count(symbol->owner))};
    bool is_found = true;
    for (int turn = 0; turn <= (others.count > 0) && is_found; turn++) {
        Allowed found;
        set_others(&trials, others, turn);
        is_found = (find_period(&trials, &found) || find_range(&trials, &found)) &&
                   (!turn || is_same(found, *allowed));
        *allowed = found;
    }
    arena_destroy(arena);
    return is_found;
}

Dim allowed_excludes(Allowed allowed, Dim size)
{
    Range range = allowed.range;
    if (allowed.period) {
        Dim place = dim_mod(dim_offset(size, allowed.period - range.min), dim(allowed.period));
        return dim_test_less(dim(range.max - range.min), place);
    }
    Dim is_outside = dim_max(dim_test_less(size, dim(range.min)),
                             dim_test_less(dim(smaller(range.max, DIM_LIMIT)), size));
    return allowed.has_one ? dim_sub(is_outside, dim_test_equal(size, dim(1))) : is_outside;
}

const char *allowed_string(Arena *arena, Allowed allowed, int64_t step)
{
    bool is_single = allowed.range.min == allowed.range.max;
    bool has_limit = allowed.range.max != INT64_MAX;
    int64_t least = allowed.range.min * step, most = has_limit ? allowed.range.max * step : 0;
    int64_t period = allowed.period * step;
    if (period && is_single && !least)
        return arena_format(arena, "only multiples of %" PRId64, period);
    if (period && is_single)
        return arena_format(arena, "only sizes of the form %" PRId64 "n + %" PRId64, period, least);
    if (period)
        return arena_format(arena,
                            "only sizes from %" PRId64 "n + %" PRId64 " to %" PRId64 "n + %" PRId64,
                            period, least, period, most);
    const char *one = allowed.has_one ? arena_format(arena, "%" PRId64 " or ", step) : "";
    if (is_single)
        return arena_format(arena, "only %s%" PRId64, one, least);
    if (!has_limit)
        return arena_format(arena, "%sat least %" PRId64, one, least);
    if (!least)
        return arena_format(arena, "at most %" PRId64, most);
    return arena_format(arena, "%sfrom %" PRId64 " to %" PRId64, one, least, most);
}
