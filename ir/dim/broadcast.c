/*
 * The extent to which several open extents broadcast. It is an alias that remembers its members, so
 * that broadcasting it against one of them again, as each layer of a network does, changes nothing.
 */
#include "ir/dim/polynomial.h"

/* Past this many, the two operands count as members themselves, which keeps the formula short. */
enum { MOST_MEMBERS = 8 };

/* In the order of dim_compare. */
typedef struct Members {
    int count;
    Dim items[2 * MOST_MEMBERS];
} Members;

typedef struct Broadcast {
    Dim formula, alias;
    Members members;
} Broadcast;

static Members members_of(Dim a)
{
    const Broadcast *broadcast =
        dim_is_leaf(a) ? map_get(&a.sum->owner->broadcast_of_alias, a.sum) : NULL;
    return broadcast ? broadcast->members : (Members){1, {a}};
}

static Members unite(Members a, Members b)
{
    Members both = {0};
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        int order = i == a.count ? 1 : j == b.count ? -1 : dim_compare(a.items[i], b.items[j]);
        both.items[both.count++] = order <= 0 ? a.items[i] : b.items[j];
        i += order <= 0;
        j += order >= 0;
    }
    return both;
}

/* The largest member, or 0 if any is 0. */
static Dim formula_of(Members members)
{
    Dim largest = members.items[0], is_filled = dim(1);
    for (int i = 1; i < members.count; i++)
        largest = dim_max(largest, members.items[i]);
    for (int i = 0; i < members.count; i++)
        if (!dim_proves_at_most(dim_min(largest, dim(1)), members.items[i]))
            is_filled = dim_min(is_filled, members.items[i]);
    return dim_mul(largest, is_filled);
}

static bool same_formula(const void *a, const void *b)
{
    return dim_equal(((const Broadcast *)a)->formula, ((const Broadcast *)b)->formula);
}

bool dim_broadcast_includes(Dim whole, Dim part)
{
    Members members = members_of(whole);
    return unite(members, members_of(part)).count == members.count;
}

Dim dim_broadcast(Dim a, Dim b)
{
    if (dim_broadcast_includes(a, b) || dim_is(b, 1) || (dim_is_constant(a) && !dim_is(a, 1)))
        return a;
    if (dim_broadcast_includes(b, a) || dim_is(a, 1) || dim_is_constant(b))
        return b;
    if (dim_range(a).min > 1 || dim_range(b).min > 1)
        return dim_range(a).min > 1 ? a : b;
    Broadcast wanted = {.members = unite(members_of(a), members_of(b))};
    if (wanted.members.count > MOST_MEMBERS)
        wanted.members = unite((Members){1, {a}}, (Members){1, {b}});
    wanted.formula = formula_of(wanted.members);
    for (int i = 0; i < wanted.members.count; i++)
        if (dim_equal(wanted.formula, wanted.members.items[i]))
            return wanted.formula;

    Symbols *owner = a.sum->owner;
    uint64_t hash = hash_pointer((uint64_t)wanted.formula.constant, wanted.formula.sum);
    const Broadcast *broadcast = set_find(&owner->broadcasts, hash, &wanted, same_formula);
    if (!broadcast) {
        wanted.alias = dim_new_alias("extent", wanted.formula, dim_range(wanted.formula));
        broadcast = ARENA_COPY(owner->arena, Broadcast, &wanted, 1);
        set_add(&owner->broadcasts, hash, broadcast);
        map_put(&owner->broadcast_of_alias, wanted.alias.sum, broadcast);
    }
    return broadcast->alias;
}
