/*
 * Finds the pipelines (plan/chain.h) that meet a goal for memory. Each run of consecutive kernels
 * is an *option*, with the bytes that are live during it and the time that it loses. Dynamic
 * programming then covers the steps with the options that lose least, among those that fit.
 *
 * No line is computed twice. What a pipeline loses is the calls, and tiles that a strip leaves
 * idle.
 */
#include "codegen/lower/access/gemm_shape.h"
#include "codegen/lower/access/window.h"
#include "codegen/lower/cpu/cpu.h"
#include "codegen/lower/cpu/stages.h"
#include "codegen/lower/plan/chain.h"
#include "codegen/lower/plan/grouper.h"
#include "codegen/lower/plan/memory.h"
#include "support/integers.h"

#include <math.h>

enum { MAX_STAGES = 16, MAX_LINES = 16, MAX_PERIOD = 1 << 12 };

/* When a stage runs, and how many of its strips are needed at once. */
typedef struct Timing {
    int64_t lag, period, slots;
} Timing;

typedef struct Option {
    int first, count; /* Steps. With no lines, it is one step as it is. */
    int64_t lines;
    Timing timings[MAX_STAGES + 1];
    Storage *overwrites;
    bool copies; /* The last result goes through a ring too, until its place is free. */
    int64_t bytes;
    double loss;
} Option;

typedef struct Finder {
    Grouping *grouping;
    StepSurvey survey;
    LIST(Option) options; /* In the order of their last steps */
} Finder;

static const Group *group_at(const Finder *finder, int step)
{
    return finder->grouping->steps.items[step].group;
}

static Storage *result_of(const Finder *finder, int step)
{
    return group_at(finder, step)->destination.storage;
}

/* Timing */

/* A reader's strip y needs the strips from y * stride - behind to y * stride + ahead. */
typedef struct Reach {
    int64_t stride, behind, ahead;
} Reach;

/* At most two: the anchor's, and the epilogue's. -1 if they are not known. */
static int find_reaches(const Finder *finder, int step, const Storage *storage, int64_t lines,
                        Reach *reaches)
{
    Use use = find_use(&finder->survey, step, storage);
    const Window *window = use.by_anchor ? window_of(group_at(finder, step)) : NULL;
    int count = 0;
    if (window) {
        int64_t before = window->before[0].constant;
        int64_t last = window_input_extent(window, 0, dim(lines)).constant - 1 - before;
        reaches[count++] =
            (Reach){window->stride[0], ceil_div(before, lines), larger(last, 0) / lines};
    }
    if (use.by_epilogue || (use.by_anchor && !window))
        reaches[count++] = (Reach){1, 0, 0};
    return use.is_opaque ? -1 : count;
}

/* Runs a stage as late as its readers allow. False if they disagree on its rate. */
static bool time_stage(const Finder *finder, Option *option, int stage)
{
    Timing *own = &option->timings[stage];
    *own = (Timing){INT64_MAX};
    int64_t longest = INT64_MIN; /* When strip 0 is last needed */
    for (int i = stage + 1; i < option->count; i++) {
        Timing reader = option->timings[i];
        Reach reaches[2];
        int count = find_reaches(finder, option->first + i,
                                 result_of(finder, option->first + stage), option->lines, reaches);
        if (count < 0)
            return false;
        for (const Reach *reach = reaches; reach < reaches + count; reach++) {
            if (reader.period % reach->stride ||
                (own->period && own->period * reach->stride != reader.period))
                return false;
            own->period = reader.period / reach->stride;
            own->lag = smaller(own->lag, reader.lag - reach->ahead * own->period);
            longest = larger(longest, reader.lag + reach->behind * own->period);
        }
    }
    own->slots = own->period ? (longest - own->lag) / own->period + 1 : 0;
    return own->period > 0;
}

static bool time_stages(const Finder *finder, Option *option)
{
    int64_t period = 1, earliest = 0;
    for (int i = 1; i < option->count; i++) {
        const Window *window = window_of(group_at(finder, option->first + i));
        period *= window ? smaller(window->stride[0], MAX_PERIOD + 1) : 1;
        if (period > MAX_PERIOD)
            return false;
    }
    option->timings[option->count - 1] = (Timing){0, period};
    for (int i = option->count - 2; i >= 0; i--) {
        if (!time_stage(finder, option, i))
            return false;
        earliest = smaller(earliest, option->timings[i].lag);
    }
    for (int i = 0; i < option->count; i++)
        option->timings[i].lag -= earliest;
    return true;
}

/* Lets the result take the place of an input that nothing reads afterwards, strip by strip. */
static bool overwrite(Finder *finder, Option *option, Storage *source)
{
    int last = option->first + option->count - 1;
    const Storage *result = result_of(finder, last);
    const Traffic *traffic = traffic_of(&finder->survey, source);
    if (source->region != REGION_WORKSPACE || source->carriage || source->type != result->type ||
        !shape_equal(source->shape, result->shape) || traffic->last_reader > last ||
        (traffic->writers && traffic->first_writer >= option->first))
        return false;
    Timing *writer = &option->timings[option->count - 1];
    int64_t free = writer->lag; /* When strip 0 of the source is last needed */
    for (int i = 0; i < option->count; i++) {
        Reach reaches[2];
        int count = find_reaches(finder, option->first + i, source, option->lines, reaches);
        if (count < 0)
            return false;
        for (const Reach *reach = reaches; reach < reaches + count; reach++) {
            if (reach->stride != 1 || option->timings[i].period != writer->period)
                return false;
            free = larger(free, option->timings[i].lag + reach->behind * writer->period);
        }
    }
    option->overwrites = source;
    option->copies = free > writer->lag || find_use(&finder->survey, last, source).by_anchor;
    option->timings[option->count] = (Timing){free, writer->period};
    writer->slots = option->copies ? (free - writer->lag) / writer->period + 1 : 0;
    return true;
}

/* Costs */

static int64_t most_bytes(Shape shape, Type type)
{
    return smaller(dim_range(shape_count(shape)).max, LARGEST_BYTES) * type_bytes(type);
}

static Shape ring_shape(const Storage *whole, const Option *option, int stage)
{
    return shape_with(shape_with(whole->shape, 0, dim(1)), 1,
                      dim(option->timings[stage].slots * option->lines));
}

/* Of all the storages that are in use at some step from `first` to `last`. */
static int64_t live_bytes(Finder *finder, int first, int last)
{
    int64_t bytes = 0;
    for (int i = 0; i < finder->grouping->workspace.count; i++) {
        const Storage *storage = finder->grouping->workspace.items[i];
        const Traffic *traffic = traffic_of(&finder->survey, storage);
        if ((traffic->writers || storage->is_given) && traffic->first_writer <= last &&
            larger(traffic->last_reader, traffic->first_writer) >= first)
            bytes += most_bytes(storage->shape, storage->type);
    }
    return bytes;
}

/* Roughly in instructions, like the losses below, which are fitted to counts on Cortex-M. */
static double work_of(const Finder *finder, const Group *group)
{
    const double per_result = 12;
    Value anchor = group->anchor;
    bool multiplies = anchor && (anchor->primitive == T_CONV || anchor->primitive == T_MATMUL);
    double terms = multiplies ? (double)dim_typical(gemm_shape_of(anchor).depth) : 1;
    return (double)dim_typical(shape_count(group_domain(group))) * (2 * terms + per_result) /
           finder->grouping->target->lanes;
}

static double loss_of(const Finder *finder, const Group *group, int64_t lines)
{
    const double per_call = 600, idle_rows = 2;
    Shape shape = group_domain(group);
    double strips = ceil((double)dim_typical(shape_count(shape_part(shape, 0, 2))) / (double)lines);
    double rows = (double)(lines * dim_typical(shape_count(shape_part(shape, 2, shape.rank - 1))));
    return strips * per_call + work_of(finder, group) * idle_rows / fmax(rows, 1);
}

/* `live` counts every result whole. */
static void add_option(Finder *finder, Option option, int64_t live)
{
    const double per_copied_byte = 4;
    option.bytes = live;
    for (int i = 0; i < option.count; i++) {
        const Storage *result = result_of(finder, option.first + i);
        int64_t whole = most_bytes(result->shape, result->type);
        if (i < option.count - 1 || option.overwrites)
            option.bytes += most_bytes(ring_shape(result, &option, i), result->type) - whole;
        if (i == option.count - 1 && option.copies)
            option.loss += (double)whole * per_copied_byte / finder->grouping->target->lanes;
        option.loss += loss_of(finder, group_at(finder, option.first + i), option.lines);
    }
    if (option.bytes < live)
        LIST_PUSH(finder->grouping->arena, &finder->options, option);
}

static void add_pipelines(Finder *finder, int first, int last)
{
    int64_t live = live_bytes(finder, first, last);
    for (int64_t lines = 1; lines <= MAX_LINES; lines *= 2) {
        Option option = {first, last - first + 1, lines};
        if (!time_stages(finder, &option))
            return;
        add_option(finder, option, live);
        Reads reads = finder->survey.candidates[first].reads;
        for (int i = 0; i < reads.count && writes_whole(&finder->survey, last); i++) {
            Option in_place = option;
            if (overwrite(finder, &in_place, reads.items[i].storage))
                add_option(finder, in_place, live);
        }
    }
}

/* An elementwise epilogue overwrites its operand anyway. */
static Option as_it_is(Finder *finder, int step)
{
    Option option = {step, 1, .bytes = live_bytes(finder, step, step)};
    Reads reads = finder->survey.candidates[step].reads;
    for (int i = 0; i < reads.count; i++) {
        const Storage *source = reads.items[i].storage, *result = result_of(finder, step);
        if (reads.items[i].is_in_step && source->region == REGION_WORKSPACE &&
            result->region == REGION_WORKSPACE && source->type == result->type &&
            traffic_of(&finder->survey, source)->last_reader == step) {
            option.bytes -= most_bytes(source->shape, source->type);
            break;
        }
    }
    return option;
}

static void list_options(Finder *finder)
{
    for (int last = 0; last < finder->grouping->steps.count; last++) {
        Option plain = as_it_is(finder, last);
        LIST_PUSH(finder->grouping->arena, &finder->options, plain);
        for (int first = last;
             finder->survey.candidates[last].group && first >= 0 && last - first < MAX_STAGES;
             first--) {
            if (first < last && !can_be_inner(&finder->survey, first, last))
                break;
            add_pipelines(finder, first, last);
        }
    }
}

/* The choice */

static int64_t least_bytes(const Finder *finder)
{
    int count = finder->grouping->steps.count;
    int64_t *least = ARENA_ARRAY(finder->grouping->arena, int64_t, count + 1);
    for (int i = 1; i <= count; i++)
        least[i] = INT64_MAX;
    for (int i = 0; i < finder->options.count; i++) {
        const Option *option = &finder->options.items[i];
        int end = option->first + option->count;
        least[end] = smaller(least[end], larger(least[option->first], option->bytes));
    }
    return least[count];
}

/* For each n, the option that ends the cheapest cover of the first n steps. */
static const Option **choose(const Finder *finder, int64_t limit)
{
    int count = finder->grouping->steps.count;
    const Option **ending = ARENA_ARRAY(finder->grouping->arena, const Option *, count + 1);
    double *lost = ARENA_ARRAY(finder->grouping->arena, double, count + 1);
    for (int i = 0; i < finder->options.count; i++) {
        const Option *option = &finder->options.items[i];
        int end = option->first + option->count;
        double own = lost[option->first] + option->loss;
        if (option->bytes <= limit && (!option->first || ending[option->first]) &&
            (!ending[end] || own < lost[end])) {
            ending[end] = option;
            lost[end] = own;
        }
    }
    return ending;
}

/* Redirects the last stage to a ring, and returns a group that copies from there. */
static Group *copy_out(Grouping *grouping, Group *last)
{
    Group copy = {last->graph, .destination = last->destination};
    Storage *ring = new_storage(grouping, REGION_WORKSPACE, 0, last->root);
    copy.root = stand_in(grouping, last->root, ring);
    last->destination = dense_place(ring);
    return ARENA_COPY(grouping->arena, Group, &copy, 1);
}

static void add_pipeline(Finder *finder, const Option *option, Plan *to)
{
    Grouping *grouping = finder->grouping;
    Arena *arena = grouping->arena;
    Group *groups[MAX_STAGES + 1];
    int count = option->count + option->copies;
    ASSERT(option->count > 0);
    for (int i = 0; i < option->count; i++)
        groups[i] = grouping->steps.items[option->first + i].group;
    if (option->copies)
        groups[count - 1] = copy_out(grouping, groups[count - 2]);

    Shape shape = group_domain(groups[count - 1]);
    Timing last = option->timings[count - 1];
    Dim strips = dim_max(dim_ceil_div(shape.dims[1], dim(option->lines)), dim(1));
    Dim trips = dim_offset(dim_scale(dim_offset(strips, -1), last.period), last.lag + 1);
    Loop *loop = ARENA_NEW(arena, Loop);
    loop->trips = dim_mul(shape.dims[0], trips);
    Dim trip = dim_index(groups[0]->graph->symbols, "trip", loop->trips);
    loop->iteration = dim_as_symbol(trip);

    LIST_PUSH(arena, &to->steps, (Step){STEP_LOOP_BEGIN, .loop = loop});
    for (int i = 0; i < count; i++) {
        Turn turn = {{groups[i], .lines = option->lines},
                     option->timings[i].lag,
                     option->timings[i].period,
                     trip,
                     trips,
                     i == count - 1 ? option->overwrites : NULL};
        groups[i]->turn = ARENA_COPY(arena, Turn, &turn, 1);
        Storage *result = groups[i]->destination.storage;
        if (i < count - 1) {
            result->shape = ring_shape(result, option, i);
            result->is_ring = true;
        }
        LIST_PUSH(arena, &to->steps, (Step){STEP_KERNEL, .group = groups[i]});
    }
    LIST_PUSH(arena, &to->steps, (Step){STEP_LOOP_END, .loop = loop});
}

MemoryTrade find_pipelines(Grouping *grouping)
{
    Finder finder = {grouping, survey_steps(grouping)};
    list_options(&finder);
    int count = grouping->steps.count;
    const Option **ending =
        choose(&finder, larger(grouping->target->memory.tensor_bytes, least_bytes(&finder)));
    const Option **starting = ARENA_ARRAY(grouping->arena, const Option *, count);
    for (int n = count; n > 0; n = ending[n]->first)
        starting[ending[n]->first] = ending[n];

    MemoryTrade trade = {0};
    double work = 1;
    Plan all = {0};
    for (int i = 0; i < count; i++)
        work += grouping->steps.items[i].kind == STEP_KERNEL
                    ? work_of(&finder, group_at(&finder, i))
                    : 0;
    for (int i = 0; i < count; i += starting[i]->count) {
        const Option *option = starting[i];
        trade.tensor_bytes = larger(trade.tensor_bytes, option->bytes);
        trade.streamed_kernels += option->lines ? option->count : 0;
        trade.slowdown += option->loss / work;
        if (option->lines)
            add_pipeline(&finder, option, &all);
        else
            LIST_PUSH(grouping->arena, &all.steps, grouping->steps.items[i]);
    }
    grouping->steps.items = all.steps.items;
    grouping->steps.count = grouping->steps.capacity = all.steps.count;
    return trade;
}
