/* Puts values and effects in order, gives each value its memory, and runs loops. */
#include "ir/evaluate/evaluate.h"

#include "ir/evaluate/array.h"
#include "ir/evaluate/bindings.h"
#include "ir/evaluate/perturb.h"
#include "ir/evaluate/pieces.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A value to compute, or an effect. */
typedef struct Step {
    Value value;
    const Effect *effect;
    int operand_count;
    struct Step **operands;
    int user_count;

    struct Plan *body; /* Of a loop. */
    Array *results;    /* Of a loop. */

    const Tensor *given; /* The watch's replacement for the value, or NULL. */

    Array array;
    int users_left;
    bool owns_elements;
    bool holds_operand; /* The elements are its operand's, which must therefore outlive it. */
} Step;

typedef LIST(Step *) Steps;

typedef struct Plan {
    Arena *arena;
    Table step_of_value;
    Steps steps, outputs;
    const Watch *watch;   /* NULL in a plain run, and in the body of a loop */
    Table roots;          /* Of the watch */
    Perturber *perturber; /* NULL in an unperturbed run */
} Plan;

static Plan *create_plan(Arena *arena)
{
    Plan *plan = ARENA_NEW(arena, Plan);
    plan->arena = plan->step_of_value.arena = plan->roots.arena = arena;
    return plan;
}

static void plan_graph(Plan *plan, const Graph *g);

static Step *create_step(Plan *plan, Value v)
{
    Step *step = ARENA_NEW(plan->arena, Step);
    step->value = v;
    step->operands = ARENA_ARRAY(plan->arena, Step *, v->operand_count);
    if (plan->watch && plan->watch->given && !map_get(&plan->roots, v))
        step->given = map_get(plan->watch->given, v);
    if (v->primitive == T_LOOP) {
        const Graph *body = v->attributes.loop->body;
        step->body = create_plan(plan->arena);
        step->body->perturber = plan->perturber;
        plan_graph(step->body, body);
        step->results = ARENA_ARRAY(plan->arena, Array, body->outputs.count);
    }
    map_put(&plan->step_of_value, v, step);
    return step;
}

/* Counts a use of `root`, after appending what it needs. Chains can be too long to recurse on. */
static Step *plan_value(Plan *plan, Value root)
{
    Steps pending = {0};
    Step *first = map_get(&plan->step_of_value, root);
    if (!first) {
        first = create_step(plan, root);
        LIST_PUSH(plan->arena, &pending, first);
    }
    while (pending.count) {
        Step *step = pending.items[pending.count - 1];
        if (step->given || step->operand_count == step->value->operand_count) {
            LIST_PUSH(plan->arena, &plan->steps, step);
            pending.count--;
            continue;
        }
        Value needed = step->value->operands[step->operand_count];
        Step *operand = map_get(&plan->step_of_value, needed);
        if (!operand) {
            operand = create_step(plan, needed);
            LIST_PUSH(plan->arena, &pending, operand);
        }
        operand->user_count++;
        step->operands[step->operand_count++] = operand;
    }
    first->user_count++;
    return first;
}

static void plan_effect(Plan *plan, const Effect *effect)
{
    Step *step = ARENA_NEW(plan->arena, Step);
    step->effect = effect;
    if (effect->value) {
        step->operands = ARENA_NEW(plan->arena, Step *);
        step->operands[step->operand_count++] = plan_value(plan, effect->value);
    }
    LIST_PUSH(plan->arena, &plan->steps, step);
}

static void plan_graph(Plan *plan, const Graph *g)
{
    for (int i = 0; i < g->effects.count; i++)
        plan_effect(plan, &g->effects.items[i]);
    for (int i = 0; i < g->outputs.count; i++) {
        Step *output = plan_value(plan, g->outputs.items[i].value);
        LIST_PUSH(plan->arena, &plan->outputs, output);
    }
}

/* Nothing runs after the last root. */
static void plan_roots(Plan *plan, const Graph *g, Values roots)
{
    for (int i = 0; i < roots.count; i++)
        map_put(&plan->roots, roots.items[i], roots.items[i]);
    for (int i = 0; i < g->effects.count; i++)
        plan_effect(plan, &g->effects.items[i]);
    for (int i = 0; i < roots.count; i++)
        plan_value(plan, roots.items[i])->user_count--;
    Steps *steps = &plan->steps;
    while (steps->count && (steps->items[steps->count - 1]->effect ||
                            !map_get(&plan->roots, steps->items[steps->count - 1]->value)))
        steps->count--;
}

static void free_storage(Step *step)
{
    if (step->owns_elements)
        free(step->array.elements);
    step->owns_elements = false;
    for (int i = 0; step->body && i < step->body->outputs.count; i++) {
        free(step->results[i].elements);
        step->results[i].elements = NULL;
    }
}

static void release(Step *step)
{
    while (--step->users_left == 0) {
        free_storage(step);
        if (!step->holds_operand)
            return;
        step = step->operands[0];
    }
}

/* Frees what a run leaves: its outputs, and more if it failed. */
static void plan_clear(Plan *plan)
{
    for (int i = 0; i < plan->steps.count; i++)
        free_storage(plan->steps.items[i]);
}

static void evaluate_dims(const Bindings *bindings, const Dim *dims, int count, int64_t *values)
{
    for (int i = 0; i < count; i++)
        values[i] = bindings_value(bindings, dims[i]);
}

/* Gives the array its type and extents. */
static bool describe(const Bindings *bindings, Array *array, Type type, Shape shape)
{
    *array = (Array){.type = computed_type(type), .rank = shape.rank};
    evaluate_dims(bindings, shape.dims, shape.rank, array->extents);
    int64_t bytes = type_bytes(type);
    bool is_negative = false, is_empty = false, overflows = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = dim(array->extents[axis]);
        is_negative |= array->extents[axis] < 0;
        is_empty |= array->extents[axis] == 0;
        overflows |= __builtin_mul_overflow(bytes, array->extents[axis], &bytes);
    }
    if (is_negative || (overflows && !is_empty))
        return fail(bindings->graph->diagnostic, STATUS_REFUSED, "a tensor of shape %s %s",
                    shape_string(bindings->arena, shape),
                    is_negative ? "has a negative size" : "is too large for any memory");
    return true;
}

static void allocate(Array *array)
{
    array->elements = allocate_elements(array_count(array), (size_t)type_bytes(array->type));
}

static void copy_elements(void *to, size_t slot, const Array *array)
{
    size_t bytes = array_bytes(array);
    if (bytes)
        memcpy((char *)to + slot * bytes, array->elements, bytes);
}

static bool run_plan(Bindings *bindings, Plan *plan, const Array *inputs);

static bool allocate_stacks(const Bindings *bindings, const Loop *loop, Array *results)
{
    for (int i = loop->carried_count; i < loop->body->outputs.count; i++) {
        Value output = loop->body->outputs.items[i].value;
        if (!describe(bindings, &results[i], output->type,
                      shape_insert(output->shape, 0, loop->trips)))
            return false;
        allocate(&results[i]);
    }
    return true;
}

static Array duplicate(Array array)
{
    Array copy = array;
    allocate(&copy);
    copy_elements(copy.elements, 0, &array);
    return copy;
}

/* Sets the loop's sizes all at once, as each may depend on the others. */
static void set_sizes(Bindings *bindings, const Loop *loop, bool is_next)
{
    int64_t *values = allocate_elements(loop->sizes.count, sizeof *values);
    for (int i = 0; i < loop->sizes.count; i++) {
        const LoopSize *size = &loop->sizes.items[i];
        values[i] = bindings_value(bindings, is_next ? size->next : size->first);
    }
    for (int i = 0; i < loop->sizes.count; i++)
        bindings_set(bindings, loop->sizes.items[i].symbol, values[i]);
    free(values);
}

/*
 * The results hold the carried values. An output may be another's input, so all are copied first.
 */
static bool run_trip(Bindings *bindings, Step *step, Array *inputs, int64_t trip)
{
    const Loop *loop = step->value->attributes.loop;
    for (int i = 0; i < loop->carried_count; i++)
        inputs[i] = step->results[i];
    if (loop->iteration)
        bindings_set(bindings, loop->iteration, trip);
    bool ok = run_plan(bindings, step->body, inputs);
    for (int i = 0; ok && i < step->body->outputs.count; i++) {
        const Array *output = &step->body->outputs.items[i]->array;
        if (i < loop->carried_count)
            step->results[i] = duplicate(*output);
        else
            copy_elements(step->results[i].elements, (size_t)trip, output);
    }
    for (int i = 0; ok && i < loop->carried_count; i++)
        free(inputs[i].elements);
    plan_clear(step->body);
    if (ok)
        set_sizes(bindings, loop, true);
    return ok;
}

static bool run_loop(Bindings *bindings, Step *step)
{
    const Loop *loop = step->value->attributes.loop;
    set_sizes(bindings, loop, false);
    if (!allocate_stacks(bindings, loop, step->results))
        return false;
    Array *inputs = allocate_elements(step->operand_count, sizeof *inputs);
    for (int i = 0; i < step->operand_count; i++) {
        inputs[i] = step->operands[i]->array;
        if (i < loop->carried_count)
            step->results[i] = duplicate(inputs[i]);
    }
    bool ok = true;
    for (int64_t trip = 0; ok && trip < bindings_value(bindings, loop->trips); trip++)
        ok = run_trip(bindings, step, inputs, trip);
    free(inputs);
    return ok;
}

static bool check_index(const Bindings *bindings, Array *result, const Array *indices, Dim limit)
{
    int64_t extent = bindings_value(bindings, limit), count = array_count(indices);
    int64_t lowest = type_class(indices->type) == CLASS_SIGNED ? -extent : 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = scalar_load(indices->type, indices->elements, i).integer;
        if (index < lowest || index >= extent)
            return fail(bindings->graph->diagnostic, STATUS_REFUSED,
                        "index out of range: %" PRId64 ", on an axis of length %" PRId64, index,
                        extent);
        array_store(result, i, 1, &(Scalar){.integer = index < 0 ? index + extent : index});
    }
    return true;
}

static Taps evaluate_window(const Bindings *bindings, const Window *window)
{
    Taps taps = {.rank = window->rank};
    evaluate_dims(bindings, window->size, window->rank, taps.size);
    evaluate_dims(bindings, window->before, window->rank, taps.before);
    memcpy(taps.stride, window->stride, sizeof taps.stride);
    memcpy(taps.dilation, window->dilation, sizeof taps.dilation);
    return taps;
}

/* The builders' callers guarantee valid sizes and indices, so only a watched run can get here. */
static bool refuse_misfit(const Bindings *bindings)
{
    return fail(bindings->graph->diagnostic, STATUS_REFUSED,
                "a size or an index does not fit its tensor");
}

/* Fills the step's array, which is not empty. */
static bool compute(const Bindings *bindings, Step *step, const Array *const *operands)
{
    const Attributes *a = &step->value->attributes;
    Array *result = &step->array;
    const Array *x = operands[0];
    int64_t steps[MAX_RANK], corner[MAX_RANK] = {0};
    Taps taps = a->window ? evaluate_window(bindings, a->window) : (Taps){0};

    switch (step->value->primitive) {
    case T_DIMS:
        for (int64_t i = 0; i < array_count(result); i++)
            array_store(result, i, 1, &(Scalar){.integer = bindings_value(bindings, a->dims[i])});
        break;
    case T_IOTA:
        for (int64_t i = 0; i < result->extents[0]; i++)
            array_store(result, i, 1, &(Scalar){.integer = i});
        break;
    case T_STREAM:
        memset(result->elements, 0, array_bytes(result));
        break;
    case T_TRANSPOSE:
        array_transpose(result, x, a->permutation);
        break;
    case T_BROADCAST:
        array_broadcast(result, x);
        break;
    case T_SLICE:
        evaluate_dims(bindings, a->slice->starts, result->rank, corner);
        evaluate_dims(bindings, a->slice->steps, result->rank, steps);
        array_slice(result, x, corner, steps);
        break;
    case T_ELEMENTWISE:
        array_elementwise(result, a->op, operands);
        break;
    case T_GATHER:
        return array_gather(result, x, operands[1], a->axis) || refuse_misfit(bindings);
    case T_PAD:
        evaluate_dims(bindings, a->padding->before, result->rank, corner);
        array_broadcast(result, operands[1]);
        array_place(result, x, corner);
        break;
    case T_CONCAT:
        for (int i = 0; i < step->operand_count; i++) {
            array_place(result, &step->operands[i]->array, corner);
            corner[a->axis] += step->operands[i]->array.extents[a->axis];
        }
        break;
    case T_CHECK_INDEX:
        return check_index(bindings, result, &step->operands[0]->array, a->extent);
    case T_REDUCE:
        array_reduce(result, a->op, x);
        break;
    case T_ARG_REDUCE:
        array_arg_reduce(result, a->op, x, a->axis, a->last_wins);
        break;
    case T_CUMULATE:
        array_cumulate(result, a->op, x, a->axis);
        break;
    case T_SCATTER:
        return array_scatter(result, a->op, x, operands[1], operands[2]) || refuse_misfit(bindings);
    case T_SORT:
        array_sort(result, x);
        break;
    case T_SURVIVORS:
        array_survivors(result, operands);
        break;
    case T_MERGE:
        array_merge(result, x, operands[1], bindings_value(bindings, a->extent));
        break;
    case T_COMPACT:
        return array_compact(result, x) || refuse_misfit(bindings);
    case T_SUPPRESS:
        array_suppress(result, operands, bindings_value(bindings, a->extent));
        break;
    case T_FOREST:
        array_forest(result, a->op, operands, a->number);
        break;
    case T_MATMUL:
    case T_CONV:
        array_product(result, operands, a->window ? &taps : NULL, a->number);
        break;
    case T_POOL:
        array_pool(result, a->op, x, &taps);
        break;
    case T_SOFTMAX:
        array_softmax(result, x, false);
        break;
    case T_NORMALIZE:
        array_normalize(result, x, a->epsilon, a->centered);
        break;
    case T_ATTENTION:
        array_attention(result, x, operands[1], operands[2], operands[3], a->zero_nan);
        break;
    case T_POISON:
    case T_INPUT:
    case T_CONSTANT:
    case T_RESHAPE:
    case T_LOOP:
    case T_RESULT:
        BUG("there is nothing to compute in a %s", primitive_name(step->value->primitive));
    }
    return true;
}

/* As `compute`. With a perturber, which may be NULL, it also perturbs the operands and the
 * result. */
static bool compute_perturbed(const Bindings *bindings, Step *step, Perturber *perturber)
{
    Value v = step->value;
    const Array *operands[MAX_LAYOUTS] = {0};
    Array moved[MAX_LAYOUTS] = {0};
    int count = step->operand_count < MAX_LAYOUTS ? step->operand_count : MAX_LAYOUTS;
    for (int i = 0; i < count; i++)
        operands[i] = &step->operands[i]->array;
    if (!perturber || v->is_known)
        return compute(bindings, step, operands);

    for (int i = 0; i < count; i++)
        if (perturb_operand(perturber, v, i, operands, &step->array, &moved[i]))
            operands[i] = &moved[i];
    bool is_done = compute(bindings, step, operands);
    if (is_done)
        perturb_result(perturber, v, operands, &step->array);
    for (int i = 0; i < count; i++)
        free(moved[i].elements);
    return is_done;
}

/* Points the step at its elements, if they exist already. */
static bool borrow_elements(Step *step, const Array *inputs)
{
    Value v = step->value;
    ASSERT(inputs || v->primitive != T_INPUT);
    bool is_bitcast = v->primitive == T_ELEMENTWISE && v->attributes.op == OP_BITCAST;
    if (step->given)
        step->array.elements = (void *)step->given->elements;
    else if (v->primitive == T_INPUT)
        step->array.elements = inputs[v->attributes.number].elements;
    else if (v->primitive == T_CONSTANT)
        step->array.elements = (void *)v->attributes.elements;
    else if (v->primitive == T_RESULT)
        step->array.elements = step->operands[0]->results[v->attributes.number].elements;
    else if (v->primitive == T_RESHAPE || is_bitcast)
        step->array.elements = step->operands[0]->array.elements;
    else
        return false;
    step->holds_operand = step->operand_count > 0;
    return true;
}

static bool run_step(Bindings *bindings, Step *step, const Array *inputs, Perturber *perturber)
{
    if (step->effect && step->effect->kind == EFFECT_DEFINE) {
        const Array *scalar = &step->operands[0]->array;
        return bindings_define(bindings, step->effect,
                               scalar_load(scalar->type, scalar->elements, 0).integer);
    }
    if (step->effect)
        return step->effect->kind == EFFECT_LOOP || bindings_check(bindings, step->effect);
    if (step->body)
        return run_loop(bindings, step);

    if (!describe(bindings, &step->array, step->value->type, step->value->shape))
        return bindings_blame(bindings, step->value->origin);
    if (step->given && tensor_bytes(step->given) != array_bytes(&step->array))
        return refuse_misfit(bindings);
    if (borrow_elements(step, inputs))
        return true;
    allocate(&step->array);
    step->owns_elements = true;
    if (array_count(&step->array) > 0 && !compute_perturbed(bindings, step, perturber))
        return bindings_blame(bindings, step->value->origin);
    return true;
}

static Tensor as_tensor(const Array *array)
{
    Tensor tensor = {array->type, {.rank = array->rank}, array->elements};
    for (int axis = 0; axis < array->rank; axis++)
        tensor.shape.dims[axis] = dim(array->extents[axis]);
    return tensor;
}

static void show(const Watch *watch, Step *step)
{
    Tensor tensor = as_tensor(&step->array);
    const void *replacement = watch->see(watch->context, step->value, &tensor);
    if (!replacement)
        return;
    free_storage(step);
    step->array.elements = (void *)replacement;
}

static bool run_plan(Bindings *bindings, Plan *plan, const Array *inputs)
{
    for (int i = 0; i < plan->steps.count; i++) {
        Step *step = plan->steps.items[i];
        step->users_left = step->user_count;
        if (!run_step(bindings, step, inputs, plan->perturber))
            return false;
        if (plan->watch && !step->effect && !step->body && !step->given)
            show(plan->watch, step);
        for (int k = 0; !step->holds_operand && k < step->operand_count; k++)
            release(step->operands[k]);
        if (!step->effect && !step->user_count) {
            step->users_left = 1;
            release(step);
        }
    }
    return true;
}

size_t tensor_bytes(const Tensor *tensor)
{
    return (size_t)shape_count(tensor->shape).constant * (size_t)type_bytes(tensor->type);
}

bool evaluate_known(const Graph *g, Value v, void *elements)
{
    Arena *arena = arena_create();
    Bindings bindings = {.graph = g, .arena = arena};
    Plan *plan = create_plan(arena);
    Step *root = plan_value(plan, v);
    bool ok = run_plan(&bindings, plan, NULL);
    if (ok)
        copy_elements(elements, 0, &root->array);
    plan_clear(plan);
    arena_destroy(arena);
    return ok;
}

typedef struct ElementTest {
    Type type;
    bool (*holds)(double element, void *context);
    void *context;
} ElementTest;

static bool test_elements(const void *elements, int64_t bytes, void *context)
{
    const ElementTest *test = context;
    Type type = test->type;
    for (int64_t i = 0, count = bytes / type_bytes(type); i < count; i++) {
        double element = type == TYPE_F32 ? ((const float *)elements)[i]
                                          : scalar_as_double(type, scalar_load(type, elements, i));
        if (!test->holds(element, test->context))
            return false;
    }
    return true;
}

bool evaluate_all(const Graph *g, Value v, bool (*holds)(double element, void *context),
                  void *context)
{
    return v->is_known &&
           evaluate_in_pieces(g, v, 0, shape_count(v->shape).constant * type_bytes(v->type),
                              test_elements, &(ElementTest){v->type, holds, context});
}

static bool note_magnitude(double element, void *context)
{
    double *largest = context;
    if (fabs(element) > *largest)
        *largest = fabs(element);
    return !isnan(element);
}

double evaluate_largest(const Graph *g, Value v)
{
    double largest = 0;
    return evaluate_all(g, v, note_magnitude, &largest) ? largest : INFINITY;
}

static bool run_on_inputs(Bindings *bindings, Plan *plan)
{
    int count = bindings->graph->inputs.count;
    Array *arrays = ARENA_ARRAY(plan->arena, Array, count);
    for (int i = 0; i < count; i++)
        arrays[i].elements = (void *)bindings->inputs[i].elements;
    return bindings_read_inputs(bindings) && run_plan(bindings, plan, arrays);
}

Tensor tensor_copy(const Tensor *tensor, Arena *arena)
{
    return (Tensor){tensor->type, tensor->shape,
                    arena_copy(arena, tensor->elements, tensor_bytes(tensor), 1)};
}

/* The output of a run, in the shape that its port gives it. */
static Tensor shown_output(const Bindings *bindings, const Port *port, const Array *array)
{
    Tensor output = as_tensor(array);
    if (port->form.holds_strings)
        output.type = TYPE_STRING;
    output.shape.rank = (int)bindings_value(bindings, port_rank(port));
    for (int axis = 0; port->open_rank && axis < output.shape.rank; axis++)
        output.shape.dims[axis] = dim(bindings_value(bindings, port_shape(port).dims[axis]));
    return output;
}

const Graph *evaluate_graph(const Graph *g, const Tensor *inputs, Tensor *outputs, Arena *arena)
{
    Plan *plan = create_plan(arena_create());
    Bindings bindings = {.graph = g, .inputs = inputs, .arena = plan->arena};
    plan_graph(plan, g);
    bool ok = run_on_inputs(&bindings, plan), falls_back = bindings.has_failed_check && g->fallback;
    for (int i = 0; ok && i < g->outputs.count; i++) {
        Tensor output =
            shown_output(&bindings, &g->outputs.items[i], &plan->outputs.items[i]->array);
        outputs[i] = tensor_copy(&output, arena);
    }
    plan_clear(plan);
    arena_destroy(plan->arena);
    if (!falls_back)
        return ok ? g : NULL;
    forget_failure(g->diagnostic);
    return evaluate_graph(g->fallback, inputs, outputs, arena);
}

bool evaluate_first_checks(const Graph *g, const Tensor *inputs)
{
    while (g->fallback)
        g = g->fallback;
    Bindings bindings = {.graph = g, .inputs = inputs, .arena = arena_create()};
    bool ok = bindings_read_inputs(&bindings);
    for (int i = 0; ok && i < g->effects.count && !g->effects.items[i].value; i++)
        ok = bindings_check(&bindings, &g->effects.items[i]);
    arena_destroy(bindings.arena);
    return ok;
}

bool evaluate_watched(const Graph *g, const Tensor *inputs, const Watch *watch)
{
    Plan *plan = create_plan(arena_create());
    Perturber perturber = {watch->perturbation};
    plan->watch = watch;
    plan->perturber = watch->perturbation.trial ? &perturber : NULL;
    plan_roots(plan, g, watch->roots);
    bool ok = run_on_inputs(&(Bindings){.graph = g, .inputs = inputs, .arena = plan->arena}, plan);
    plan_clear(plan);
    arena_destroy(plan->arena);
    return ok;
}
