/*
 * A bundle's JavaScript module, its types and its demo: runtime/js, and what is known of the model.
 */
#include "codegen/header.h"
#include "codegen/wasm/printer.h"
#include "ir/boundary_json.h"
#include "runtime/embedded.h"
#include "support/escape.h"
#include "support/integers.h"
#include "support/json.h"

#include <string.h>

static bool is_fixed(ProgramAxis axis)
{
    return axis.range.min == axis.range.max;
}

static json_t *describe_dim(Arena *arena, ProgramAxis axis)
{
    return is_fixed(axis) ? json_integer(axis.range.min) : json_text(arena, axis.label);
}

/* The module. runtime/js/plan.d.ts describes what is written here. */

static json_t *describe_port(Arena *arena, const Program *program, const ProgramTensor *tensor)
{
    json_t *port = json_object();
    json_put(port, "name", json_text(arena, tensor->name));
    json_put(port, "type", json_string(header_type_name(computed_type(tensor->type))));
    if (tensor->type == TYPE_STRING)
        json_put(port, "holdsStrings", json_true());
    put_port_form(port, arena, tensor->form, program->boundary);
    const uint8_t *usual = tensor->form.default_elements;
    json_t *bytes = usual ? json_put(port, "defaultBytes", json_array()) : NULL;
    for (int i = 0; usual && i < tensor->max_bytes; i++)
        json_push(bytes, json_integer(usual[i]));
    json_t *dims = json_put(port, "dims", json_array());
    json_t *min = json_put(port, "min", json_array());
    json_t *max = json_put(port, "max", json_array());
    for (int i = 0; i < tensor->rank; i++) {
        json_push(dims, describe_dim(arena, tensor->axes[i]));
        json_push(min, json_integer(tensor->axes[i].range.min));
        json_push(max, json_integer(smaller(tensor->axes[i].range.max, DIM_LIMIT)));
    }
    if (tensor->image)
        json_put(port, "image", json_string(pixel_format_name(tensor->image)));
    if (tensor->quantization.scale) {
        json_put(port, "scale", json_real(tensor->quantization.scale));
        json_put(port, "zeroPoint", json_integer(tensor->quantization.zero));
    }
    json_put(port, "dimsSlot", json_integer(tensor->dims_slot));
    json_put(port, "bytesSlot", json_integer(tensor->bytes_slot));
    if (tensor->rank_slot)
        json_put(port, "rankSlot", json_integer(tensor->rank_slot));
    return port;
}

static json_t *describe_error(Arena *arena, const ProgramError *error)
{
    json_t *row = json_object();
    json_put(row, "message", json_text(arena, error->message));
    json_t *slots = json_put(row, "slots", json_array());
    for (int i = 0; i < error->slots.count; i++)
        json_push(slots, json_integer(error->slots.items[i]));
    return row;
}

static json_t *describe_file(Arena *arena, BundleFile file)
{
    json_t *row = json_object();
    json_put(row, "name", json_text(arena, file.name));
    json_put(row, "bytes", json_integer(file.bytes));
    json_put(row, "stamp", json_string(file.stamp));
    return row;
}

static BundleFile file_at(const Bundle *bundle, const Build *build, int number)
{
    return number ? build->weights.items[number - 1] : bundle->code;
}

/* Each tensor has an entry in the table of addresses, and is aligned. */
static int64_t bytes_in_a_run(const ProgramTensor *tensors, int count)
{
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += smaller(tensors[i].max_bytes, FLAT_MEMORY_END) + 2 * MEMORY_ALIGNMENT;
    return bytes;
}

static void put_bounds(json_t *plan, const Program *program)
{
    if (program->max_workspace_bytes < 0 || program->max_scratch_bytes < 0 ||
        !header_has_run(program))
        return;
    int64_t bytes = smaller(program->max_workspace_bytes, FLAT_MEMORY_END) +
                    program->frame_slots * (int64_t)sizeof(int32_t) +
                    bytes_in_a_run(program->inputs.items, program->inputs.count) +
                    bytes_in_a_run(program->outputs.items, program->outputs.count);
    json_put(plan, "runBytes", json_integer(bytes));
    json_put(plan, "scratchBytes", json_integer(program->max_scratch_bytes));
}

static json_t *describe_plan(Arena *arena, const Bundle *bundle, const Build *build)
{
    const Program *program = build->program;
    json_t *plan = json_object();
    json_t *inputs = json_put(plan, "inputs", json_array());
    for (int i = 0; i < program->inputs.count; i++)
        json_push(inputs, describe_port(arena, program, &program->inputs.items[i]));
    json_t *outputs = json_put(plan, "outputs", json_array());
    for (int i = 0; i < program->outputs.count; i++)
        json_push(outputs, describe_port(arena, program, &program->outputs.items[i]));
    json_t *errors = json_put(plan, "errors", json_array());
    for (int i = 0; i < program->errors.count; i++)
        json_push(errors, describe_error(arena, &program->errors.items[i]));
    json_t *files = json_put(plan, "files", json_array());
    for (int i = 0; i <= build->weights.count; i++)
        json_push(files, describe_file(arena, file_at(bundle, build, i)));
    json_t *multiply_adds = json_put(plan, "multiplyAdds", json_array());
    json_push(multiply_adds, json_integer((int64_t)build->list_begin));
    json_push(multiply_adds, json_integer((int64_t)build->list_end));
    json_put(plan, "frameSlots", json_integer(program->frame_slots));
    json_put(plan, "keptSlots", json_integer(program->kept_slots));
    json_t *lengths = json_put(plan, "lengthSlots", json_array());
    for (int i = 0; i < program->length_slots.count; i++)
        json_push(lengths, json_integer(program->length_slots.items[i]));
    if (program->truncation_refusal)
        json_put(plan, "truncationRefusal", json_text(arena, program->truncation_refusal));
    json_put(plan, "weightsAddress", json_integer(build->weights_address));
    json_put(plan, "weightBytes", json_integer(program->weight_bytes + program->derived_bytes));
    put_bounds(plan, program);
    json_put(plan, "usesThreads", json_boolean(build->uses_threads));
    json_put(plan, "draws", json_boolean(program->draws));
    return plan;
}

static bool has_pictures(const ProgramTensor *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i].image)
            return true;
    return false;
}

/* All of a bundle's programs have the same inputs and outputs. */
static const Program *any_program(const Bundle *bundle)
{
    const Program *program = bundle->builds[ENGINE_WASM].program;
    return program ? program : bundle->builds[ENGINE_WEBGPU].program;
}

static void print_build(Text *text, const Bundle *bundle, WebEngine backend)
{
    static const char *const names[] = {[ENGINE_WASM] = "wasm", [ENGINE_WEBGPU] = "webgpu"};
    const Build *build = &bundle->builds[backend];
    if (!build->program)
        return;
    text_printf(text, "\nBACKENDS.%s = {\n  urls: () => [\n", names[backend]);
    for (int i = 0; i <= build->weights.count; i++)
        text_printf(text, "    new URL(\"./%s\", import.meta.url),\n",
                    escape_url(text->arena, file_at(bundle, build, i).name));
    text_printf(text, "  ],\n};\nBACKENDS.%s.plan = ", names[backend]);
    json_print_compact(text, describe_plan(text->arena, bundle, build));
    text_put(text, ";\n");
}

/* It is parsed, since in a literal the key "__proto__" would not be mere text. */
static void print_boundary(Text *text, const Program *program)
{
    Arena *arena = text->arena;
    const Boundary *boundary = program->boundary;
    json_t *root = json_object();
    json_put(root, "strings",
             program_has_strings(program) ? string_table_json(arena, boundary->strings)
                                          : json_array());
    json_put(root, "foldedInputs",
             json_texts(arena, boundary->folded_inputs.items, boundary->folded_inputs.count));
    json_put(root, "metadata", metadata_json(arena, &boundary->metadata));
    Text document = {arena};
    json_print_compact(&document, root);
    text_put(text, "  boundary: JSON.parse(");
    json_print_compact(text, json_string(text_string(&document)));
    text_put(text, "),\n");
}

void loader_print(Text *text, const Bundle *bundle)
{
    const Program *program = any_program(bundle);
    bool has_gpu = bundle->builds[ENGINE_WEBGPU].program != NULL;
    text_put(
        text,
        "// A model compiled by onnxcc. The .d.mts file beside this one says how to use it.\n\n"
        "const BACKENDS = {};\n");
    for (int backend = 0; backend < ENGINE_COUNT; backend++)
        print_build(text, bundle, (WebEngine)backend);
    text_printf(text, "\nconst BUNDLE = {\n  backends: BACKENDS,\n  createEngine: %s,\n",
                has_gpu ? "createBestEngine" : "createEngine");
    print_boundary(text, program);
    text_put(text, "  name: ");
    json_print_compact(text, json_text(text->arena, bundle->loader));
    text_put(text, ",\n  helper: ");
    json_print_compact(text, json_string(embedded_helper_text_js));
    text_put(text, ",\n");
    text_printf(text,
                "  newWorker: () =>\n    new Worker(new URL(\"./%s\", import.meta.url), "
                "{ type: \"module\", name: \"onnxcc-worker\" }),\n};\n\n",
                escape_url(text->arena, bundle->loader));
    text_put(text, embedded_runtime_js);
    if (has_pictures(program->inputs.items, program->inputs.count) ||
        has_pictures(program->outputs.items, program->outputs.count))
        text_put(text, embedded_pictures_js);
    if (has_gpu)
        text_put(text, embedded_webgpu_js);
    text_put(text, "\nexport const load = (options) => loadBundle(BUNDLE, options);\n"
                   "serveIfWorker(BUNDLE);\n");
}

/* Types */

static void print_comment(Text *text, const ProgramTensor *tensor)
{
    Text dims = {text->arena};
    for (int i = 0; i < tensor->rank; i++) {
        text_put(&dims, i ? ", " : "");
        json_print_compact(&dims, describe_dim(text->arena, tensor->axes[i]));
    }
    text_printf(text, "  /** %s [", header_type_name(tensor->type));
    /* A label must not end the comment. */
    for (const char *c = text_string(&dims); *c; c++)
        text_printf(text, "%s%c", *c == '/' && c[-1] == '*' ? "\\" : "", *c);
    text_put(text, "]");
    if (tensor->image)
        text_printf(text, ": %s pixels, interleaved, row by row", pixel_format_name(tensor->image));
    else if (looks_like_planar_picture(tensor))
        text_put(
            text,
            ". If this is a picture, it is planar: all of the first channel, row by row,\n"
            "   * then all of the second, then the third. ImageData is interleaved, and must be\n"
            "   * rearranged; --image and --image-output compile that in.");
    text_put(text, " */\n");
}

/* Up to where the member's type goes. */
static void begin_member(Text *text, const ProgramTensor *tensor, bool may_be_left_out)
{
    if (tensor->form.part == PART_TENSOR)
        print_comment(text, tensor);
    text_put(text, "  ");
    json_print_compact(text, json_text(text->arena, tensor->name));
    text_put(text, may_be_left_out ? "?: " : ": ");
}

static bool may_be_batch(const ProgramTensor *picture)
{
    Range batch = picture->axes[0].range;
    return picture->rank == 4 && (batch.min != 1 || batch.max != 1);
}

/* The TypeScript type of a key or a value of a map. */
static const char *element_type(Type type)
{
    return type == TYPE_STRING                    ? "string"
           : type == TYPE_I64 || type == TYPE_U64 ? "bigint"
                                                  : "number";
}

/* `tensor` is the first of a value's ports. */
static void print_input_type(Text *text, const ProgramTensor *tensor)
{
    const char *type = header_type_name(tensor->type);
    bool has_fixed_shape = true;
    for (int i = 0; i < tensor->rank; i++)
        has_fixed_shape &= is_fixed(tensor->axes[i]);
    if (tensor->image)
        text_put(text, may_be_batch(tensor) ? "Picture | readonly Picture[] | " : "Picture | ");
    if (tensor->form.part == PART_VALUES)
        text_printf(text, "MapLike<%s, %s>", element_type(tensor[1].type),
                    element_type(tensor->type));
    else if (tensor->form.part == PART_ELEMENTS)
        text_printf(text, "readonly TensorLike<\"%s\">[]", type);
    else
        text_printf(text, "TensorLike<\"%s\"> | OrtTensor", type);
    if (has_fixed_shape && tensor->form.part == PART_TENSOR)
        text_printf(text, " | TensorLike<\"%s\">[\"data\"]", type);
}

static void print_output_type(Text *text, const ProgramTensor *tensor)
{
    if (tensor->image)
        text_put(text, may_be_batch(tensor) ? "ImageData | ImageData[]" : "ImageData");
    else if (tensor->form.part == PART_VALUES)
        text_printf(text, "Map<%s, %s>", element_type(tensor[1].type), element_type(tensor->type));
    else
        text_printf(text, "Tensor<\"%s\">%s", header_type_name(tensor->type),
                    tensor->form.part == PART_ELEMENTS ? "[]" : "");
}

static void print_members(Text *text, const ProgramTensor *ports, int count, bool are_inputs)
{
    for (int first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !part_starts_value(ports[end].form.part);)
            end++;
        bool is_optional = ports[end - 1].form.part == PART_PRESENCE;
        begin_member(text, &ports[first],
                     are_inputs && (is_optional || ports[first].form.default_elements));
        (are_inputs ? print_input_type : print_output_type)(text, &ports[first]);
        text_put(text, is_optional ? " | null;\n" : ";\n");
    }
}

void loader_print_types(Text *text, const Bundle *bundle)
{
    const Program *program = any_program(bundle);
    text_put(text, "// The types of a model compiled by onnxcc.\n\n"
                   "export declare function load(options?: LoadOptions): Promise<Model>;\n\n"
                   "export type Model = ModelOf<Inputs, Outputs>;\n\nexport interface Inputs {\n");
    print_members(text, program->inputs.items, program->inputs.count, true);
    text_put(text, "}\n\nexport interface Outputs {\n");
    print_members(text, program->outputs.items, program->outputs.count, false);
    text_put(text, "}\n\n");
    /* Only a model with strings has them among the elements, which are otherwise typed arrays. */
    if (program_has_strings(program))
        text_put(text, "export interface Elements {\n  string: string[];\n}\n\n");
    /* Only a model with image inputs needs the browser's DOM types. */
    if (has_pictures(program->inputs.items, program->inputs.count))
        text_put(text, "/** ImageData, a canvas, an image, a video or its frame, or a file. */\n"
                       "export type Picture =\n"
                       "  | Pick<ImageData, \"data\" | \"width\" | \"height\">\n"
                       "  | Exclude<CanvasImageSource, SVGImageElement>\n  | Blob;\n\n");
    text_put(text, embedded_api_d_ts);
}

/* Prints the page up to the blank, and the filling in its place. Returns the rest of the page. */
static const char *fill_blank(Text *text, const char *page, const char *blank, const char *filling)
{
    const char *found = strstr(page, blank);
    ASSERT(found);
    text_append(text, page, (size_t)(found - page));
    text_put(text, filling);
    return found + strlen(blank);
}

void loader_print_demo(Text *text, const Bundle *bundle)
{
    const char *rest =
        fill_blank(text, embedded_demo_html, "MODEL.mjs", escape_url(text->arena, bundle->loader));
    text_put(text, fill_blank(text, rest, "DEMO_SCRIPT", embedded_demo_js));
}
