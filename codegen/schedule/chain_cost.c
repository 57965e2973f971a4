/*
 * Whether a chain pays, at typical sizes. It saves the trips of its inner results beyond the L2
 * cache, as far as arithmetic would not have hidden them. It loses a little in each stage, whose
 * loops are shorter, and more if its rings and weights push each other out of that cache.
 */
#include "codegen/schedule/chain.h"
#include "codegen/schedule/window.h"

#include <math.h>

/* Threads need strips to share, and each repeats the head start. A weight needs rows to serve. */
enum { LEAST_STRIPS = 12, STRIPS_A_HEAD_START = 6, LEAST_ROWS = 24 };

/* A tensor of so many L2 caches is unlikely to fit the next cache either. */
enum { LAST_CACHE = 12 };

static double count_of(Shape shape, int first, int end)
{
    return (double)dim_typical(shape_count(shape_part(shape, first, end)));
}

static double image_elements(const Stage *stage)
{
    Shape shape = group_domain(stage->group);
    return count_of(shape, 1, shape.rank);
}

static Value weights_of(const Stage *stage)
{
    Value anchor = stage->group->anchor;
    return anchor && anchor->operand_count > 1 ? anchor->operands[1] : NULL;
}

/* How many of a direct convolution's weights, and of its multiplications, the stage has. */
static double weight_share(const Stage *stage)
{
    double span = stage->winograd_side + 2;
    return stage->winograd_side ? span * span / 9 : 1;
}

static double outputs_a_row(const Stage *stage)
{
    return stage->winograd_side ? stage->winograd_side * stage->winograd_side : 1;
}

static double weight_count(const Stage *stage)
{
    Value weights = weights_of(stage);
    return weights ? count_of(weights->shape, 0, weights->shape.rank) * weight_share(stage) : 0;
}

/* Of the stage's product, in one line. */
static double rows_a_line(const Stage *stage)
{
    Shape shape = group_domain(stage->group);
    return count_of(shape, 2, shape.rank - 1) / outputs_a_row(stage);
}

/* In multiply-adds, for one image. */
static double arithmetic(const Stage *stage)
{
    double rows = count_of(group_domain(stage->group), 1, 2) * rows_a_line(stage);
    return rows * weight_count(stage) + image_elements(stage) * stage->group->tail_cost;
}

static bool shares_its_weights(const Stage *stage)
{
    Value anchor = stage->group->anchor;
    return !weights_of(stage) || (anchor->primitive == T_CONV && conv_is_depthwise(anchor)) ||
           rows_a_line(stage) * (double)stage->lines >= LEAST_ROWS;
}

/* The part of the time to move so many elements for which a stage would wait. */
static double exposure(const Stage *stage, double elements, const Target *target)
{
    double moving = 2 * target->lanes * elements;
    return moving / (moving + arithmetic(stage));
}

double chain_saving(const Chain *chain, const Target *target)
{
    const Stage *last = &chain->stages.items[chain->stages.count - 1];
    double strips = count_of(group_domain(last->group), 1, 2) / (double)last->lines;
    if (strips < LEAST_STRIPS || strips < (double)(STRIPS_A_HEAD_START * chain->head_start))
        return 0;

    double element = type_bytes(TYPE_F32), cache = (double)target->l2_bytes;
    double saved = 0, rings = 0, weights = 0, work = 0;
    for (const Stage *stage = chain->stages.items; stage <= last; stage++) {
        if (!shares_its_weights(stage))
            return 0;
        double elements = image_elements(stage), bytes = elements * element;
        weights += weight_count(stage) * element;
        rings += bytes / strips * (double)stage->slots;
        work += arithmetic(stage);
        if (stage == last || bytes <= cache)
            continue;
        double waiting = exposure(stage, elements, target) + exposure(stage + 1, elements, target);
        saved += bytes * (bytes > LAST_CACHE * cache ? fmax(waiting, 1) : waiting);
    }
    double lost = chain->stages.count * cache / 16 + work / 256;
    if (rings + weights > cache)
        lost = 4 * lost + strips * weights / 2;
    return saved - lost;
}
