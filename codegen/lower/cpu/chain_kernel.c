/*
 * The kernel of a chain, or of a pipeline's stage (plan/chain.h). Each stage calls its ordinary
 * schedule on a copy of its anchor that is cut down to one strip, and that schedule's tasks become
 * a serial loop. Intermediates lie in rings in the thread's scratch: index_at, in access/kernel.c,
 * redirects their loads and stores there.
 */
#include "codegen/lower/access/scratch.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"

/*
 * A slice of x: one image, and `lines` lines from `first` on. It bypasses the graph's builders,
 * which would simplify the slice into x's operands.
 */
static Value cut_operand(Arena *arena, Value x, Dim image, Dim first, Dim lines)
{
    Slice *slice = ARENA_NEW(arena, Slice);
    *slice = (Slice){.starts = {image, first}};
    for (int i = 0; i < x->shape.rank; i++)
        slice->steps[i] = dim(1);
    Node view = {T_SLICE,
                 x->type,
                 shape_with(shape_with(x->shape, 0, dim(1)), 1, lines),
                 1,
                 ARENA_COPY(arena, Value, &x, 1),
                 .attributes.slice = slice};
    return ARENA_COPY(arena, Node, &view, 1);
}

/*
 * The anchor, cut down to one strip of its output. If its window spans several lines, the input
 * image stays whole and the strip's offset becomes negative padding, so that bounds checks still
 * find the real padding.
 */
static Value cut_anchor(Arena *arena, Value whole, const Strip *strip)
{
    Node *anchor = ARENA_COPY(arena, Node, whole, 1);
    Value *operands = ARENA_COPY(arena, Value, whole->operands, whole->operand_count);
    Dim first = strip->first, lines = strip->shape.dims[1];
    if (whole->attributes.window) {
        Window *window = ARENA_COPY(arena, Window, whole->attributes.window, 1);
        window->output[0] = lines;
        first = window_source(window, 0, first, dim(0));
        lines = window_input_extent(window, 0, lines);
        if (!strip->reads_own_lines) {
            window->before[0] = dim_scale(first, -1);
            first = dim(0);
            lines = operands[0]->shape.dims[1];
        }
        anchor->attributes.window = window;
    }
    operands[0] = cut_operand(arena, operands[0], strip->image, first, lines);
    anchor->operands = operands;
    anchor->shape = strip->shape;
    return anchor;
}

/* What the stages report, taken together. */
typedef struct Report {
    Text description;
    Dim cycles, multiply_adds, scratch_count;
} Report;

/* The value of `size` for a strip of full height. Only the last strip may be shorter. */
static Dim in_full_strip(Dim size, const Strip *strip, const Stage *stage)
{
    const Atom *lines = dim_as_symbol(strip->shape.dims[1]);
    return lines ? dim_substitute(size, lines, dim(stage->lines)) : size;
}

static void make_strip(Kernel *k, const Stage *stage, Strip *strip, Report *report)
{
    const Group *group = stage->group;
    Shape whole = group_domain(group);
    Dim lines = dim(stage->lines);
    strip->first = dim_mul(strip->number, lines);
    if (!dim_is(dim_mod(whole.dims[1], lines), 0))
        k_let_dim(k->b, &lines, "lines",
                  dim_clamp(dim_sub(whole.dims[1], strip->first), dim(1), lines));
    strip->shape = shape_with(shape_with(whole, 0, dim(1)), 1, lines);
    const Window *window = group->anchor ? group->anchor->attributes.window : NULL;
    /* A pipeline's strips all have one height, so with a stride they are not each other's own. */
    strip->reads_own_lines =
        !reads_other_lines(group->anchor) && !(group->turn && window && window->stride[0] > 1);
    strip->lowest = window ? window_source(window, 0, strip->first, dim(0)) : strip->first;
    strip->winograd_out_size = stage->winograd_out_size;

    Dim rings_end = k->scratch_count;
    k->group = group;
    k->anchor = group->anchor ? cut_anchor(k_arena(k->b), group->anchor, strip) : NULL;
    k->cycles = k->multiply_adds = dim(0);
    schedule_for_cpu(k);

    text_printf(&report->description, "%s%s", report->description.length ? ", " : "",
                k->description);
    report->cycles = dim_add(report->cycles, in_full_strip(k->cycles, strip, stage));
    Dim per_image_line = dim_div(in_full_strip(k->multiply_adds, strip, stage), dim(stage->lines));
    report->multiply_adds =
        dim_madd(per_image_line, dim_mul(whole.dims[0], whole.dims[1]), report->multiply_adds);
    report->scratch_count =
        dim_max(report->scratch_count, in_full_strip(k->scratch_count, strip, stage));
    k->scratch_count = rings_end;
}

static Dim strips_of(const Stage *stage)
{
    return dim_ceil_div(group_domain(stage->group).dims[1], dim(stage->lines));
}

/* Makes each stage's strip for task number `turn`, unless no task from `task` on needs it. */
static void take_turn(Kernel *k, const Chain *chain, Strip *strip, Dim task, Dim turn,
                      Report *report)
{
    Builder *b = k->b;
    for (int i = 0; i < chain->stages.count; i++) {
        const Stage *stage = &chain->stages.items[i];
        Dim number = dim_offset(turn, stage->lookahead);
        Expr is_needed = k_dim_less(b, dim_offset(task, -stage->lookbehind - 1), number);
        K_IF(b, k_binary(b, K_AND, is_needed, is_inside(b, number, strips_of(stage)))) {
            strip->number = k_as_index(b, k_dim(b, number), strips_of(stage));
            make_strip(k, stage, strip, report);
        }
    }
}

void schedule_chain(Kernel *k)
{
    Builder *b = k->b;
    const Group *whole = k->group;
    const Chain *chain = whole->chain;
    const Stage *last = &chain->stages.items[chain->stages.count - 1];
    Strip strip = {0};
    for (const Stage *stage = chain->stages.items; stage < last; stage++) {
        Ring ring = {stage->group->destination.storage, .lines = stage->lines, stage->slots};
        Shape line = shape_part(ring.storage->shape, 2, ring.storage->shape.rank);
        ring.start =
            scratch_reserve_words(k, dim_scale(shape_count(line), ring.lines * ring.slots));
        LIST_PUSH(k_arena(b), &strip.rings, ring);
    }

    Report report = {.description = {.arena = k_arena(b)}};
    K_FOR_TASKS(k, task, SHAPE(group_domain(whole).dims[0], strips_of(last))) {
        /* With stale rings, a warm-up first replays the turns of tasks t - warmup .. t - 1. */
        Expr catches_up = scratch_is_stale(k, task.dims[1]), none = k_dim(b, dim(0));
        Expr skipped = k_select(b, catches_up, none, k_dim(b, dim(chain->warmup)));
        Dim turns = dim(chain->warmup + 1);
        strip.image = task.dims[0];
        k->strip = &strip;
        K_FOR_RANGE(b, turn, k_as_index(b, skipped, turns), turns)
            take_turn(k, chain, &strip, task.dims[1],
                      dim_add(task.dims[1], dim_offset(turn, -chain->warmup)), &report);
        k->strip = NULL;
    }
    k->group = whole;
    k->anchor = whole->anchor;
    k->description = arena_format(k_arena(b), "strips of %s", text_string(&report.description));
    k->cycles = dim_mul(report.cycles, k->tasks);
    k->multiply_adds = report.multiply_adds;
    k->scratch_count = report.scratch_count;
}

void schedule_turn(Kernel *k)
{
    const Group *group = k->group;
    const Turn *turn = group->turn;
    Dim time = dim_offset(dim_mod(turn->trip, turn->trips), -turn->lag), period = dim(turn->period);
    Dim number = dim_div(time, period), strips = strips_of(&turn->stage);
    Dim is_due = dim_min(dim_test_less(dim_mod(time, period), dim(1)),
                         dim_min(dim_test_less(dim(-1), number), dim_test_less(number, strips)));
    /* As parameters, these let equal stages share a kernel. */
    Strip strip = {
        dim_alias("image", dim_div(turn->trip, turn->trips)),
        dim_alias("strip", dim_clamp(number, dim(0), dim_max(dim_offset(strips, -1), dim(0))))};
    Report report = {.description = {.arena = k_arena(k->b)}};
    K_FOR_TASKS(k, task, SHAPE(dim(1))) {
        k->strip = &strip;
        make_strip(k, &turn->stage, &strip, &report);
        k->strip = NULL;
    }
    k->tasks = is_due;
    k->group = group;
    k->anchor = group->anchor;
    k->description = arena_format(k_arena(k->b), "strips of %s", text_string(&report.description));
    k->cycles = dim(0);
    k->multiply_adds = report.multiply_adds;
    k->scratch_count = report.scratch_count;
}
