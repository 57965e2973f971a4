/* A model's descriptor: the structs of runtime/onnxcc.h and runtime/plan.h, as constants. */
#include "codegen/header.h"
#include "codegen/llvm/printer.h"
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)PART_PRESENCE == ONNXCC_PART_PRESENCE, "a Part is an onnxcc_part");

static LLVMValueRef print_class_names(const Module *module, const Labels *labels)
{
    const Bytes *texts = module->program->boundary->strings->texts.items;
    Strings names = {0};
    for (int i = 0; labels && labels->type == TYPE_STRING && i < labels->count; i++)
        LIST_PUSH(module->arena, &names, (const char *)texts[labels->items[i]].data);
    return constant_strings(module, names);
}

static LLVMValueRef print_tensor_info(const Module *module, const ProgramTensor *tensor)
{
    LLVMValueRef dims[MAX_RANK], minima[MAX_RANK], maxima[MAX_RANK], labels[MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        Range range = tensor->axes[axis].range;
        dims[axis] = constant_index(module, range.min == range.max ? range.min : -1);
        minima[axis] = constant_index(module, range.min < 0 ? 0 : range.min);
        maxima[axis] = constant_index(module, header_is_bounded(range) ? range.max : -1);
        labels[axis] = constant_string(module, tensor->axes[axis].label);
    }
    /* One statement for each global, since the order in which they are made reaches the output. */
    LLVMValueRef fields[13];
    fields[0] = constant_index(module, sizeof(onnxcc_tensor_info));
    fields[1] = constant_string(module, tensor->name);
    fields[2] = constant_i32(module, header_type_code(tensor->type));
    fields[3] = constant_i32(module, tensor->rank);
    fields[4] = constant_array(module, dims, tensor->rank);
    fields[5] = constant_array(module, minima, tensor->rank);
    fields[6] = constant_array(module, maxima, tensor->rank);
    fields[7] = constant_array(module, labels, tensor->rank);
    const Labels *classes = tensor->form.labels;
    fields[8] = constant_bytes(module, tensor->form.default_elements, tensor->max_bytes);
    fields[9] = constant_bytes(module, classes ? classes->items : NULL,
                               classes ? classes->count * (int64_t)sizeof *classes->items : 0);
    fields[10] = print_class_names(module, classes);
    fields[11] = constant_i32(module, tensor->form.part);
    fields[12] = constant_i32(module, tensor->form.default_elements ? tensor->max_bytes : 0);
    return constant_struct(module, sizeof(onnxcc_tensor_info), fields, COUNT_OF(fields));
}

static LLVMValueRef print_ports(const Module *module, const ProgramTensor *tensors, int count)
{
    LLVMValueRef *ports = ARENA_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++) {
        LLVMValueRef fields[] = {
            print_tensor_info(module, &tensors[i]),
            constant_i32(module, type_bytes(tensors[i].type)),
            constant_i32(module, tensors[i].dims_slot),
            constant_i32(module, tensors[i].bytes_slot),
            constant_i32(module, tensors[i].rank_slot),
        };
        ports[i] = constant_global(module,
                                   constant_struct(module, sizeof(Port), fields, COUNT_OF(fields)));
    }
    return constant_array(module, ports, count);
}

static LLVMValueRef print_slots(const Module *module, const int *slots, int count)
{
    LLVMValueRef *numbers = ARENA_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        numbers[i] = constant_i32(module, slots[i]);
    return constant_array(module, numbers, count);
}

static LLVMValueRef print_failure(const Module *module, const ProgramError *error)
{
    LLVMValueRef message = constant_string(module, error->message);
    LLVMValueRef fields[] = {
        message,
        print_slots(module, error->slots.items, error->slots.count),
        constant_i32(module, header_error_code(error->kind)),
    };
    return constant_struct(module, sizeof(Failure), fields, COUNT_OF(fields));
}

typedef LIST(Span) Spans;

static int compare_offsets(const void *left, const void *right)
{
    const Weights *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* The parts of the library's weights that this variant reads. They bridge any small gap. */
static Spans spans_of_weights(const Module *module, bool with_tables)
{
    const uint64_t largest_gap = 1 << 16;
    int count = module->program->weights.count;
    Weights *sorted = ARENA_COPY(module->arena, Weights, module->program->weights.items, count);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_offsets);
    Spans spans = {0};
    for (int i = 0; i < count; i++) {
        if (!with_tables && !sorted[i].is_read_whole)
            continue;
        Span next = {sorted[i].offset, sorted[i].byte_count};
        Span *last = spans.count ? &spans.items[spans.count - 1] : NULL;
        if (last && next.offset <= last->offset + last->bytes + largest_gap)
            last->bytes = next.offset + next.bytes - last->offset;
        else if (next.bytes)
            LIST_PUSH(module->arena, &spans, next);
    }
    return spans;
}

static int64_t bytes_in(Spans spans)
{
    int64_t sum = 0;
    for (int i = 0; i < spans.count; i++)
        sum += (int64_t)spans.items[i].bytes;
    return sum;
}

static LLVMValueRef print_spans(const Module *module, Spans spans)
{
    LLVMValueRef *rows = ARENA_ARRAY(module->arena, LLVMValueRef, spans.count + 1);
    for (int i = 0; i <= spans.count; i++) {
        Span span = i < spans.count ? spans.items[i] : (Span){0};
        LLVMValueRef fields[] = {constant_index(module, (int64_t)span.offset),
                                 constant_index(module, (int64_t)span.bytes)};
        rows[i] = constant_struct(module, sizeof(Span), fields, COUNT_OF(fields));
    }
    return constant_array(module, rows, spans.count + 1);
}

static LLVMValueRef print_plan(const Module *module, Spans spans)
{
    const Program *program = module->program;
    LLVMValueRef *failures = ARENA_ARRAY(module->arena, LLVMValueRef, program->errors.count);
    for (int i = 0; i < program->errors.count; i++)
        failures[i] = print_failure(module, &program->errors.items[i]);
    LLVMValueRef segments = constant_array(module, module->segments, program->segments.count);
    LLVMValueRef parts = print_spans(module, spans);
    LLVMValueRef none = LLVMConstNull(module->pointer);
    LLVMValueRef gpu = program->target.device ? print_gpu_plan(module) : none;
    LLVMValueRef lengths =
        print_slots(module, program->length_slots.items, program->length_slots.count);
    LLVMValueRef refusal =
        program->truncation_refusal ? constant_string(module, program->truncation_refusal) : none;
    LLVMValueRef fields[] = {
        segments,
        constant_array(module, failures, program->errors.count),
        module->weights,
        parts,
        gpu,
        module->profile ? module->profile : none,
        module->strings.table,
        lengths,
        refusal,
        constant_i32(module, program->frame_slots),
        constant_i32(module, machine_needs(module->machine, module->program)),
        constant_i32(module, module->uses_threads),
        constant_i32(module, program->kept_slots),
        constant_i32(module, program->length_slots.count),
        constant_i32(module, program->draws),
        constant_i32(module, program->inputs.count),
    };
    return constant_global(module, constant_struct(module, sizeof(Plan), fields, COUNT_OF(fields)));
}

static int64_t multiply_adds_of(const Program *program)
{
    int64_t sum = 0;
    for (int i = 0; i < program->launches.count; i++)
        if (__builtin_add_overflow(sum, program->launches.items[i].multiply_adds, &sum))
            return INT64_MAX;
    return sum;
}

static LLVMValueRef print_model(const Module *module, LLVMValueRef functions)
{
    const Program *program = module->program;
    LLVMValueRef plan = print_plan(module, spans_of_weights(module, false));
    LLVMValueRef name = constant_string(module, module->prefix);
    LLVMValueRef triple = constant_string(module, module->machine->triple);
    LLVMValueRef cpu = constant_string(module, module->machine->cpu);
    LLVMValueRef inputs = print_ports(module, program->inputs.items, program->inputs.count);
    LLVMValueRef outputs = print_ports(module, program->outputs.items, program->outputs.count);
    LLVMValueRef device =
        program->target.device ? constant_string(module, "vulkan") : LLVMConstNull(module->pointer);
    Strings folded = program->boundary->folded_inputs;
    int required = program_required_count(program);
    LLVMValueRef fields[] = {
        constant_index(module, sizeof(onnxcc_model)),
        functions,
        plan,
        name,
        triple,
        cpu,
        constant_i32(module, required),
        constant_i32(module, program->outputs.count),
        inputs,
        outputs,
        constant_index(module, bytes_in(spans_of_weights(module, true))),
        constant_index(module, header_workspace_bytes(program)),
        constant_index(module, multiply_adds_of(program)),
        device,
        module->metadata,
        constant_i32(module, program->inputs.count - required),
        constant_i32(module, folded.count),
        constant_strings(module, folded),
        module->strings.bytes,
        module->strings.offsets,
        constant_i32(module, module->strings.count),
        constant_i32(module, program->kept_slots || program->draws),
    };
    return constant_global(module,
                           constant_struct(module, sizeof(onnxcc_model), fields, COUNT_OF(fields)));
}

/* Returns the first variant that the CPU can run. The last is returned unchecked: it is for the
 * oldest CPU, so its session gives the best error message on one that is older still. */
static void print_getter(Module *modules, const LLVMValueRef *models, int count, const char *prefix)
{
    begin_exported(modules, arena_format(modules->arena, "%s_describe", prefix),
                   LLVMFunctionType(modules->pointer, NULL, 0, false));
    for (int i = 0; i < count - 1; i++) {
        LLVMBasicBlockRef otherwise = emit_cpu_check(&modules[i]);
        LLVMBuildRet(modules->builder, models[i]);
        LLVMPositionBuilderAtEnd(modules->builder, otherwise);
    }
    LLVMBuildRet(modules->builder, models[count - 1]);
}

void print_descriptor(Module *modules, int count, bool is_shared)
{
    LLVMValueRef functions = LLVMAddGlobal(modules->llvm, modules->i64, "session_functions");
    LLVMSetVisibility(functions, LLVMHiddenVisibility);
    LLVMValueRef *models = ARENA_ARRAY(modules->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        models[i] = print_model(&modules[i], functions);
    print_getter(modules, models, count, modules->prefix);
    if (is_shared && strcmp(modules->prefix, "onnxcc") != 0)
        print_getter(modules, models, count, "onnxcc");
}
