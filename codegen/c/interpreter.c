#include "codegen/c/interpreter.h"

#include "codegen/query.h"
#include "ir/scalar.h"
#include "support/integers.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* As a Scalar, but an f32 stays one: in a double, the bits of a signalling NaN would change. */
typedef union Lane {
    int64_t integer;
    float f32;
    double f64;
} Lane;

typedef Lane Lanes[MAX_LANES];

/* The values of one function, each by its id. */
typedef struct Locals {
    Lanes *variables, *expressions;
    char **buffers;
    bool flushes_vectors;
} Locals;

typedef struct Interpreter {
    const Program *program;
    const Sample *samples;
    char **banks;
    Locals kernel; /* Reused by every kernel, and sized for the largest */
} Interpreter;

/* What the self-test passes to a model that draws random numbers. */
static const uint64_t STREAM[STREAM_WORDS] = {0};

static Scalar to_scalar(Type type, Lane lane)
{
    return type == TYPE_F32 ? (Scalar){.real = lane.f32} : (Scalar){.integer = lane.integer};
}

static Lane to_lane(Type type, Scalar scalar)
{
    return type == TYPE_F32 ? (Lane){.f32 = (float)scalar.real} : (Lane){.integer = scalar.integer};
}

static Lane load(Type type, const char *address)
{
    if (type == TYPE_F32)
        return (Lane){.f32 = *(const float *)address};
    return (Lane){.integer = scalar_load(type, address, 0).integer};
}

static void store(Type type, char *address, Lane lane)
{
    if (type == TYPE_F32)
        *(float *)address = lane.f32;
    else
        scalar_store(type, address, 0, (Scalar){.integer = lane.integer});
}

static Lane bitcast(Type from, Type to, Lane lane)
{
    _Alignas(Lane) char cell[sizeof(Lane)];
    store(from, cell, lane);
    return load(to, cell);
}

static int64_t dot(KernelOp op, int64_t a, int64_t b, int64_t sum)
{
    if (op == K_DOT_U4) {
        int64_t low = dot(K_DOT_U8, a & UINT16_MAX, b, sum);
        int64_t high = dot(K_DOT_U8, a & ~UINT16_MAX, b, sum >> 16);
        return (int64_t)(int16_t)high * 65536 + (uint16_t)low;
    }
    if (op == K_DOT_I16)
        return (int32_t)(sum + (int64_t)(int16_t)a * (int16_t)b + (a >> 16) * (b >> 16));
    for (int shift = 0; shift < 32; shift += 8) {
        int64_t factor = op == K_DOT_U8 ? (uint8_t)(a >> shift) : (int8_t)(a >> shift);
        sum += factor * (int8_t)(b >> shift);
    }
    return (int32_t)sum;
}

static int64_t even_bytes(int64_t word)
{
    return (int64_t)(int8_t)(word >> 16) * 65536 + (uint16_t)(int8_t)word;
}

/* What is done lane by lane. Operands that `x` lacks repeat its first. */
static Lane apply(Expr x, Lane a, Lane b, Lane c)
{
    Type from = x->operands[0]->type.element, to = x->type.element;
    switch (x->op) {
    case K_CONVERT:
        return to_lane(to, scalar_cast(from, to, to_scalar(from, a)));
    case K_NEAREST:
        return (Lane){scalar_cast(from, to, (Scalar){.real = nearbyintf(a.f32)}).integer};
    case K_BITCAST:
        return bitcast(from, to, a);
    case K_FMA:
        return to == TYPE_F32 ? (Lane){.f32 = fmaf(a.f32, b.f32, c.f32)}
                              : (Lane){.f64 = fma(a.f64, b.f64, c.f64)};
    case K_DOT_I16:
    case K_DOT_I8:
    case K_DOT_U8:
    case K_DOT_U4:
        return (Lane){dot(x->op, a.integer, b.integer, c.integer)};
    case K_RESCALE:
        return (Lane){
            scalar_apply(OP_RESCALE, from, to, (Scalar[]){{a.integer}, {b.integer}, {c.integer}})
                .integer};
    case K_EVEN_BYTES:
        return (Lane){even_bytes(a.integer)};
    case K_ODD_BYTES:
        return (Lane){even_bytes(a.integer >> 8)};
    case K_SELECT:
        return a.integer ? b : c;
    default:
        break;
    }
    /* A fast path: most operations are these, and kernel_op_apply is many times slower. */
    if ((x->op == K_ADD || x->op == K_MUL) && to == TYPE_F32)
        return (Lane){.f32 = x->op == K_ADD ? a.f32 + b.f32 : a.f32 * b.f32};
    if ((x->op == K_ADD || x->op == K_MUL) && (to == TYPE_I32 || to == TYPE_I64)) {
        uint64_t left = (uint64_t)a.integer, right = (uint64_t)b.integer;
        uint64_t result = x->op == K_ADD ? left + right : left * right;
        return (Lane){to == TYPE_I32 ? (int32_t)result : (int64_t)result};
    }
    return to_lane(to, kernel_op_apply(x->op, from, to_scalar(from, a), to_scalar(from, b)));
}

static Lane flushed(Lane lane)
{
    return fabsf(lane.f32) < FLT_MIN ? (Lane){.f32 = copysignf(0, lane.f32)} : lane;
}

static Lane apply_flushed(Expr x, Lane a, Lane b, Lane c)
{
    if (x->op == K_MIN)
        return flushed(a).f32 < flushed(b).f32 ? a : b;
    if (x->op == K_MAX)
        return flushed(a).f32 > flushed(b).f32 ? a : b;
    Lane result = apply(x, flushed(a), flushed(b), flushed(c));
    return x->type.element == TYPE_F32 ? flushed(result) : result;
}

static const Lane *compute(const Locals *locals, Expr x);

static inline const Lane *evaluate(const Locals *locals, Expr x)
{
    return x->op == K_VARIABLE ? locals->variables[x->variable->id] : compute(locals, x);
}

static int64_t integer_of(const Locals *locals, Expr x)
{
    return evaluate(locals, x)->integer;
}

/* Loads into `loaded` or, if that is NULL, stores `stored`. */
static void transfer(const Locals *locals, const Access *access, int lanes, Lane *loaded,
                     const Lane *stored)
{
    int64_t active = access->active ? integer_of(locals, access->active) : lanes;
    int64_t index = integer_of(locals, access->index) + access->offset;
    Type type = access->buffer->element;
    int64_t size = type_bytes(type), step = access->is_words ? (int64_t)sizeof(int32_t) : size;
    for (int i = 0; i < lanes; i++) {
        if (i >= active) {
            if (loaded)
                loaded[i] = (Lane){0};
            continue;
        }
        char *address = locals->buffers[access->buffer->id] + index * size + i * step;
        int32_t word = loaded ? 0 : (int32_t)stored[i].integer;
        if (loaded && access->is_words)
            loaded[i].integer = *(int32_t *)memcpy(&word, address, sizeof word);
        else if (loaded)
            loaded[i] = load(type, address);
        else if (access->is_words)
            memcpy(address, &word, sizeof word);
        else
            store(type, address, stored[i]);
    }
}

static const Lane *compute(const Locals *locals, Expr x)
{
    Lane *result = locals->expressions[x->id];
    int lanes = x->type.lanes;
    if (x->op == K_LOAD) {
        transfer(locals, &x->access, lanes, result, NULL);
    } else if (x->op == K_CONSTANT) {
        for (int i = 0; i < lanes; i++)
            result[i] = to_lane(x->type.element, x->constant);
    } else if (x->op == K_VECTOR) {
        for (int i = 0; i < lanes; i++)
            result[i] = *evaluate(locals, x->operands[i]);
    } else {
        const Lane *a = evaluate(locals, x->operands[0]);
        const Lane *b = x->operand_count > 1 ? evaluate(locals, x->operands[1]) : a;
        const Lane *c = x->operand_count > 2 ? evaluate(locals, x->operands[2]) : a;
        int width = x->operands[0]->type.lanes;
        bool flushes = locals->flushes_vectors && query_may_flush(x);
        if (x->op == K_DOT_ACROSS) {
            *result = *c;
            for (int i = 0; i < width; i++)
                result->integer = dot(K_DOT_I8, a[i].integer, b[i].integer, result->integer);
            return result;
        }
        for (int i = 0; i < lanes; i++)
            result[i] = x->op == K_SPLAT     ? a[0]
                        : x->op == K_SHUFFLE ? (x->picks[i] < width ? a : b)[x->picks[i] % width]
                        : flushes            ? apply_flushed(x, a[i], b[i], c[i])
                                             : apply(x, a[i], b[i], c[i]);
    }
    return result;
}

static char *address_of(const Interpreter *interpreter, const Locals *locals, Binding binding)
{
    const Program *program = interpreter->program;
    const void *start = NULL;
    switch (binding.region) {
    case REGION_INPUT:
        start = interpreter->samples[binding.number].elements;
        break;
    case REGION_OUTPUT:
        start = interpreter->samples[program->inputs.count + binding.number].elements;
        break;
    case REGION_WEIGHTS:
        start = program->weights.items[binding.number].bytes;
        break;
    case REGION_STREAM:
        start = STREAM;
        break;
    case REGION_WORKSPACE:
        start = interpreter->banks[binding.number];
        break;
    }
    int64_t offset = integer_of(locals, binding.offset);
    return offset ? (char *)start + offset : (char *)start;
}

/* These return whether a function has ended, and then leave its status. */
static bool run_block(const Interpreter *interpreter, const Locals *locals, const Block *block,
                      int64_t *status);

static bool run_launch(const Interpreter *interpreter, const Locals *segment, const Launch *launch,
                       int64_t *status)
{
    const Function *kernel = launch->kernel;
    const Locals *locals = &interpreter->kernel;
    int64_t tasks = integer_of(segment, launch->tasks);
    if (tasks <= 0)
        return false;
    for (int i = 0; i < kernel->buffers.count; i++)
        locals->buffers[i] = kernel->buffers.items[i]->is_scratch
                                 ? interpreter->banks[0] + interpreter->program->max_workspace_bytes
                                 : address_of(interpreter, segment, launch->bindings[i]);
    for (int i = 0; i < kernel->parameters.count; i++)
        locals->variables[kernel->parameters.items[i]->id]->integer =
            integer_of(segment, launch->arguments[i]);
    if (kernel->begin) {
        locals->variables[kernel->begin->id]->integer = 0;
        locals->variables[kernel->end->id]->integer = tasks;
    }
    return run_block(interpreter, locals, &kernel->body, status) && *status;
}

static bool run_loop(const Interpreter *interpreter, const Locals *locals, const Statement *loop,
                     int64_t *status)
{
    int64_t *counter = &locals->variables[loop->variable->id]->integer;
    int64_t limit = integer_of(locals, loop->limit);
    for (*counter = integer_of(locals, loop->value); *counter < limit; *counter += loop->step)
        if (run_block(interpreter, locals, loop->body, status))
            return true;
    return false;
}

static bool run_statement(const Interpreter *interpreter, const Locals *locals, const Statement *s,
                          int64_t *status)
{
    switch (s->kind) {
    case S_DECLARE:
    case S_ASSIGN: {
        const Lane *value = evaluate(locals, s->value);
        for (int i = 0; i < s->variable->type.lanes; i++)
            locals->variables[s->variable->id][i] = value[i];
        return false;
    }
    case S_STORE:
        transfer(locals, &s->access, s->value->type.lanes, NULL, evaluate(locals, s->value));
        return false;
    case S_FETCH:
        *locals->variables[s->variable->id] =
            load(TYPE_I64, address_of(interpreter, locals, s->source));
        return false;
    case S_FOR:
        return run_loop(interpreter, locals, s, status);
    case S_IF:
        return run_block(interpreter, locals, integer_of(locals, s->value) ? s->body : s->otherwise,
                         status);
    case S_LAUNCH:
        return run_launch(interpreter, locals, s->launch, status);
    case S_RETURN:
        *status = integer_of(locals, s->value);
        return true;
    case S_PREFETCH:
    case S_BARRIER:
        break;
    }
    return false;
}

static bool run_block(const Interpreter *interpreter, const Locals *locals, const Block *block,
                      int64_t *status)
{
    for (int i = 0; block && i < block->count; i++)
        if (run_statement(interpreter, locals, &block->items[i], status))
            return true;
    return false;
}

static Locals locals_for(const Function *const *functions, int count, Arena *arena)
{
    int64_t variables = 1, expressions = 1, buffers = 1;
    for (int i = 0; i < count; i++) {
        variables = larger(variables, functions[i]->variable_count);
        expressions = larger(expressions, functions[i]->expression_count);
        buffers = larger(buffers, functions[i]->buffers.count);
    }
    return (Locals){ARENA_ARRAY(arena, Lanes, variables), ARENA_ARRAY(arena, Lanes, expressions),
                    ARENA_ARRAY(arena, char *, buffers)};
}

/* A state's input is overwritten, so it is bound to a copy, which becomes the state's output. */
static const Sample *bind_states(const Program *program, Sample *samples, Arena *arena)
{
    Sample *bound =
        ARENA_COPY(arena, Sample, samples, program->inputs.count + program->outputs.count);
    for (int i = 0; i < program->states.count; i++) {
        State state = program->states.items[i];
        Sample *input = &bound[state.input];
        input->elements = ARENA_COPY(arena, char, input->elements, input->byte_count);
        samples[program->inputs.count + state.output] = *input;
    }
    return bound;
}

static char **fill_banks(const Program *program, const Sample *samples, Arena *arena)
{
    char **banks = ARENA_ARRAY(arena, char *, program->arenas.count + 1);
    banks[0] = ARENA_ARRAY(arena, char, header_workspace_bytes(program));
    for (int i = 0; i < program->arenas.count; i++)
        banks[i + 1] = ARENA_ARRAY(arena, char, program->arenas.items[i].max_bytes);
    for (int i = 0; i < program->inputs.count; i++) {
        const ProgramTensor *input = &program->inputs.items[i];
        if (input->lies_in_workspace && input->max_bytes)
            memcpy(banks[input->bank] + input->offset, samples[i].elements,
                   (size_t)input->max_bytes);
    }
    return banks;
}

static void run_commit(const Interpreter *interpreter, void *frame, Arena *arena)
{
    Locals locals = locals_for(&interpreter->program->commit, 1, arena);
    locals.buffers[0] = frame;
    run_block(interpreter, &locals, &interpreter->program->commit->body, &(int64_t){0});
}

const ProgramError *interpret_program(const Program *program, Sample *samples, Arena *arena)
{
    Sample *outputs = samples + program->inputs.count;
    for (int i = 0; i < program->outputs.count; i++)
        outputs[i].elements = ARENA_ARRAY(arena, char, program->outputs.items[i].max_bytes);
    Interpreter interpreter = {program, bind_states(program, samples, arena),
                               fill_banks(program, samples, arena),
                               locals_for(program->kernels.items, program->kernels.count, arena)};
    interpreter.kernel.flushes_vectors = program->target.flushes_vectors;
    Locals segment = locals_for(program->segments.items, program->segments.count, arena);
    Type index = program->target.index_type;
    void *frame = segment.buffers[0] = (char *)ARENA_ARRAY(arena, int64_t, program->frame_slots);
    for (int i = 0; i < program->inputs.count; i++)
        for (int axis = 0; axis < program->inputs.items[i].rank; axis++)
            scalar_store(index, frame, program->inputs.items[i].dims_slot + axis,
                         (Scalar){.integer = samples[i].dims[axis]});

    int64_t status = 0;
    do {
        if (!run_block(&interpreter, &segment, &program->segments.items[-status]->body, &status))
            status = 0;
    } while (status < 0);
    if (status)
        return &program->errors.items[status - 1];
    if (program->commit)
        run_commit(&interpreter, frame, arena);

    /* The frame has no size for a state's output, which already has that of its input. */
    for (int i = 0; i < program->outputs.count; i++)
        if (!outputs[i].byte_count)
            outputs[i].byte_count =
                scalar_load(index, frame, program->outputs.items[i].bytes_slot).integer;
    return NULL;
}
