#include "cli/options/options.h"

#include "cli/options/image_option.h"
#include "cli/options/values.h"
#include "driver/dump.h"
#include "support/escape.h"
#include "support/file.h"
#include "support/suggest.h"

#include <inttypes.h>
#include <string.h>

typedef struct CommandInfo {
    const char *name;
    Purpose purpose;
    const char *usage, *help;
} CommandInfo;

static const CommandInfo commands[] = {
    [COMMAND_COMPILE] = {"compile", PURPOSE_WRITE, "onnxcc MODEL.onnx -o OUT [options]",
                         "Compile a model to a library, C, a web bundle or SPIR-V"},
    [COMMAND_INSPECT] = {"inspect", PURPOSE_INSPECT, "onnxcc inspect MODEL [options]",
                         "Show a model's tensors, memory and kernels"},
    [COMMAND_RUN] = {"run", PURPOSE_RUN, "onnxcc run MODEL [options]", "Run a model on files"},
    [COMMAND_BENCH] = {"bench", PURPOSE_RUN, "onnxcc bench MODEL [options]", "Time a model"},
    [COMMAND_VERIFY] = {"verify", PURPOSE_VERIFY, "onnxcc verify MODEL.onnx [options]",
                        "Check each target, and find where one differs"},
};

/* Which commands take an option, and whether it applies to a compiled library. */
enum {
    COMPILE = 1 << COMMAND_COMPILE,
    INSPECT = 1 << COMMAND_INSPECT,
    RUN = 1 << COMMAND_RUN,
    BENCH = 1 << COMMAND_BENCH,
    VERIFY = 1 << COMMAND_VERIFY,
    RUNNERS = RUN | BENCH | VERIFY,
    TOOLS = INSPECT | RUNNERS,
    ALL = COMPILE | TOOLS,
    COMPILED_IN = 1 << 8, /* It needs the ONNX file. */
    SIZES = 1 << 9,       /* The same, except that `bench` sizes the inputs it makes up by it. */
};

/* Reads an option's value into a field of Options. */
typedef bool (*Parser)(void *field, const char *value, Diagnostic *diagnostic);

typedef struct Option {
    const char *name, *value;
    unsigned use;
    Parser parse;
    size_t field;
    const char *help;
} Option;

static bool set_flag(void *field, const char *value, Diagnostic *diagnostic)
{
    (void)value, (void)diagnostic;
    *(bool *)field = true;
    return true;
}

static bool set_text(void *field, const char *value, Diagnostic *diagnostic)
{
    *(const char **)field = value;
    return *value || fail(diagnostic, STATUS_USAGE, "the value is empty");
}

static bool parse_trace(void *field, const char *value, Diagnostic *diagnostic)
{
    Options *options = field;
    options->compile.wants_profile = true;
    return set_text(&options->trace, value, diagnostic);
}

#define FIELD(name) offsetof(Options, name)

static const Option table[] = {
    {"-o", "OUT", COMPILE, set_text, FIELD(compile.output),
     "Write NAME.so, .dll, .dylib, .a, .o, .c, .wasm or .spv, and its side files"},
    {"--depfile", "FILE", COMPILE, set_text, FIELD(depfile),
     "Write dependencies for Make or Ninja"},
    {"--split-weights", "BYTES", COMPILE, parse_bytes, FIELD(compile.most_file_bytes),
     "With .wasm: keep each file of weights within this size: 25M"},
    {"--demo", NULL, COMPILE, set_flag, FIELD(compile.has_demo),
     "With .wasm: also write NAME.html, a page that times the model"},
    {"--on", "TARGET", TOOLS & ~VERIFY, set_text, FIELD(on),
     "The target to use; the default is native"},
    {"--on", "TARGET,...", VERIFY, set_text, FIELD(on),
     "The targets to check; the default is all that can run here"},
    {"--data", "DIR", TOOLS, set_text, FIELD(data_folder),
     "Read input_0.pb, input_1.pb, ... from this folder"},
    {"--input", "NAME=FILE", TOOLS, parse_input, 0, "Read an input from .npy, .pb, PNG or JPEG"},
    {"--dynamic", NULL, TOOLS, set_flag, FIELD(is_dynamic),
     "Do not specialize the model on the inputs that are given"},
    {"--output-dir", "DIR", RUN, set_text, FIELD(output_folder),
     "Where output_N goes; the default is here"},
    {"--format", "npy|pb|png", RUN, parse_format, FIELD(format),
     "The format of the outputs; the default is npy"},
    {"--threads", "N", RUNNERS, parse_count, FIELD(threads),
     "With native or wasm: how many; native defaults to one for each CPU"},
    {"--gpu", "N|NAME", RUNNERS, set_text, FIELD(gpu),
     "With Vulkan: the GPU's number, or a part of its name"},
    {"--pipeline-cache", "FILE", RUN | BENCH, set_text, FIELD(pipeline_cache),
     "With Vulkan: keep compiled shaders in this file"},
    {"--profile", NULL, BENCH | COMPILED_IN, set_flag, FIELD(compile.wants_profile),
     "Also time each launch"},
    {"--trace", "FILE.json", BENCH | COMPILED_IN, parse_trace, 0,
     "Profile, and write a trace for Chrome or Perfetto"},
    {"--runs", "N", BENCH, parse_count, FIELD(runs),
     "How many runs to time; the default fills a second"},
    {"--seed", "N", VERIFY, parse_seed, FIELD(seed),
     "The seed of the inputs that are not given; the default is 0"},
    {"--tolerance", "X", VERIFY, parse_tolerance, FIELD(tolerance),
     "The most that an output may be off, over its largest value, even by rounding"},
    {"--against", "PROGRAM", VERIFY, set_text, FIELD(peer),
     "Also check another runtime, through a program that runs it"},
    {"--repro", "DIR", VERIFY, set_text, FIELD(repro_folder),
     "Write a small model, with data, that shows the fault"},
    {"--report", "FILE.html", VERIFY, set_text, FIELD(report),
     "Check every kernel, and plot the errors"},
    {"--json", NULL, COMPILE | INSPECT | BENCH | VERIFY, set_flag, FIELD(wants_json), "Print JSON"},
    {"--dim", "NAME=SIZE", ALL | SIZES, parse_dim, FIELD(compile.import),
     "Fix or bound a dimension: seq=128, h=32..960/32"},
    {"--shape", "INPUT=SHAPE", ALL | SIZES, parse_shape, FIELD(compile.import),
     "The same for a whole input: image=1..8x3x224x224"},
    {"--bind", "NAME=FILE", ALL | COMPILED_IN, parse_binding, 0,
     "Turn an input into a constant, from .npy or .pb"},
    {"--outputs", "A,B", ALL | COMPILED_IN, parse_outputs, FIELD(compile.import),
     "Compute these tensors instead of the model's outputs"},
    {"--slice", "OUTPUT[...]", ALL | COMPILED_IN, parse_slice, FIELD(compile.import),
     "Give, and compute, only this part of an output: 'logits[:,-1:]'"},
    {"--image", "INPUT[:...]", ALL | COMPILED_IN, parse_image, FIELD(compile.import.images),
     "Take 8-bit pixels: input:rgba|rgb|gray:mean=M,M,M:std=S,S,S:bgr"},
    {"--image-output", "OUTPUT", ALL | COMPILED_IN, parse_image,
     FIELD(compile.import.image_outputs), "Give 8-bit pixels, with the same settings"},
    {"--device", "vulkan|webgpu", ALL | COMPILED_IN, parse_device, FIELD(compile.device),
     "Run on a GPU: vulkan with a library, webgpu with a web bundle"},
    {"--target", "TRIPLE", ALL | COMPILED_IN, set_text, FIELD(compile.triple),
     "Cross-compile; the default is this machine"},
    {"--cpu", "NAME,...", ALL | COMPILED_IN, set_text, FIELD(compile.cpu),
     "The CPU to compile for; among several, a library chooses as it loads"},
    {"--exact", NULL, ALL | COMPILED_IN, set_flag, FIELD(compile.is_exact),
     "Give the same bits on every target but WebGPU"},
    {"--no-winograd", NULL, ALL | COMPILED_IN, set_flag, FIELD(compile.skips_winograd),
     "Convolve directly: slower, but with smaller weights and errors"},
    {"--weights", "f32|f16", ALL | COMPILED_IN, parse_weights, FIELD(compile.halves_weights),
     "f16 stores weights at half size, and computes in f32"},
    {"--io", "quantized", ALL | COMPILED_IN, parse_io, FIELD(compile.import.has_quantized_io),
     "Take and give the integers inside the outer QuantizeLinear and DequantizeLinear"},
    {"--state", "OUT=IN", COMPILE | INSPECT | COMPILED_IN, parse_state, FIELD(compile.states),
     "Carry an output into an input of the next run: 'present.*=past.*'"},
    {"--selftest", NULL, COMPILE | INSPECT | COMPILED_IN, set_flag, FIELD(compile.wants_selftest),
     "With generated C: add a function that checks a built-in case"},
    {"--max-ram", "BYTES", (ALL & ~VERIFY) | COMPILED_IN, parse_bytes, FIELD(compile.max_ram),
     "Take the fastest plan whose workspace, inputs, outputs and state fit: 256K"},
    {"--ram", "BANK=BYTES", (ALL & ~VERIFY) | COMPILED_IN, parse_bank, FIELD(compile.banks),
     "With generated C: a bank with a workspace of its own, the fastest first"},
    {"--reuse-input", NULL, (ALL & ~VERIFY) | COMPILED_IN, set_flag, FIELD(compile.reuses_inputs),
     "With generated C: keep the inputs in the workspace, where a run overwrites them"},
    {"--max-flash", "BYTES", COMPILE | INSPECT | COMPILED_IN, parse_bytes, FIELD(compile.max_flash),
     "Fail if the weights and the self-test need more: 1M"},
    {"--name", "PREFIX", ALL | COMPILED_IN, parse_prefix, FIELD(compile.prefix),
     "The prefix of C symbols; the default is the name of the output"},
    {"--dump", "STAGE", (ALL & ~VERIFY) | COMPILED_IN, set_text, FIELD(compile.dump),
     "Print the IR or the code after a stage"},
    {"--help", NULL, ALL, set_flag, FIELD(wants_help), "Print this"},
    {"--version", NULL, ALL, set_flag, FIELD(wants_version), "Print the version"},
};

static bool takes(Command command, const Option *option)
{
    return option->use & 1U << command;
}

static const char *commands_taking(const Option *option, Arena *arena)
{
    Text text = {.arena = arena};
    if (takes(COMMAND_COMPILE, option))
        text_printf(&text, "compiling");
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (i != COMMAND_COMPILE && takes((Command)i, option))
            text_printf(&text, "%s'onnxcc %s'", text.length ? " or " : "", commands[i].name);
    return text_string(&text);
}

static const Option *find_option(const Options *options, const char *name, Diagnostic *diagnostic)
{
    Suggestion suggestion = {.arena = options->arena, .typed = name};
    Option elsewhere = {0};
    for (const Option *option = table; option < table + COUNT_OF(table); option++) {
        bool matches = strcmp(name, option->name) == 0;
        if (matches && takes(options->command, option))
            return option;
        elsewhere.use |= matches ? option->use : 0;
        if (takes(options->command, option))
            suggestion_offer(&suggestion, option->name);
    }
    if (options->command == COMMAND_COMPILE && strcmp(name, "--output") == 0)
        fail(diagnostic, STATUS_USAGE, "unknown option '%s'; did you mean '-o'?", name);
    if (elsewhere.use)
        fail(diagnostic, STATUS_USAGE, "%s is only for %s", name,
             commands_taking(&elsewhere, options->arena));
    fail(diagnostic, STATUS_USAGE, "unknown option '%s'%s", name, suggestion_hint(&suggestion));
    return NULL;
}

/* Where the files lay is no part of what was compiled. */
static const char *without_folders(Arena *arena, const Option *option, const char *value)
{
    const char *file = option->parse == parse_binding ? strrchr(value, '=') : NULL;
    return file ? arena_format(arena, "%.*s=%s", (int)(file - value), value, path_name(file + 1))
                : value;
}

static bool apply(Options *options, const Option *option, const char *value, Diagnostic *diagnostic)
{
    if (option->value && !value)
        return fail(diagnostic, STATUS_USAGE, "%s needs a value: %s %s", option->name, option->name,
                    option->value);
    if (!option->value && value)
        return fail(diagnostic, STATUS_USAGE, "%s takes no value", option->name);
    unsigned compiled_in = options->command == COMMAND_BENCH ? COMPILED_IN : COMPILED_IN | SIZES;
    if (option->use & compiled_in && !options->compile_option)
        options->compile_option = option->name;
    if (option->use & (COMPILED_IN | SIZES))
        text_printf(
            &options->spelled, " %s%s%s", option->name, value ? " " : "",
            value ? escape_shell(options->arena, without_folders(options->arena, option, value))
                  : "");
    option->parse((char *)options + option->field, value, diagnostic);
    fail_context(diagnostic, "%s %s", option->name, value && *value ? value : "''");
    return !failed(diagnostic);
}

typedef struct Words {
    char *const *next, *const *end;
} Words;

/* --name, --name VALUE or --name=VALUE */
static bool parse_option(Options *options, const char *word, Words *words, Diagnostic *diagnostic)
{
    size_t length = strcspn(word, "=");
    const char *name = arena_format(options->arena, "%.*s", (int)length, word);
    const Option *option = find_option(options, strcmp(name, "-h") ? name : "--help", diagnostic);
    if (!option)
        return false;
    const char *value = word[length] ? word + length + 1 : NULL;
    if (option->value && !value && words->next < words->end)
        value = *words->next++;
    return apply(options, option, value, diagnostic);
}

static bool set_model(Options *options, const char *word, Diagnostic *diagnostic)
{
    if (!options->compile.model) {
        options->compile.model = word;
        return true;
    }
    if (options->command != COMMAND_COMPILE || strpbrk(options->compile.model, "./"))
        return fail(diagnostic, STATUS_USAGE, "expected one model, but got '%s' and '%s'; %s",
                    options->compile.model, word,
                    options->command == COMMAND_COMPILE ? "the output follows -o"
                                                        : "an input follows --input");
    Suggestion suggestion = {.arena = options->arena, .typed = options->compile.model};
    for (int i = COMMAND_INSPECT; i < COUNT_OF(commands); i++)
        suggestion_offer(&suggestion, commands[i].name);
    return fail(diagnostic, STATUS_USAGE, "unknown command '%s'%s", options->compile.model,
                suggestion_hint(&suggestion));
}

static Command take_command(Words *words)
{
    for (int i = 0; i < COUNT_OF(commands) && words->next < words->end; i++) {
        if (strcmp(*words->next, commands[i].name) == 0) {
            words->next++;
            return (Command)i;
        }
    }
    return COMMAND_COMPILE;
}

bool options_parse(Options *options, int count, char *const *arguments, Diagnostic *diagnostic)
{
    Words words = {arguments, arguments + count};
    options->command = take_command(&words);
    options->spelled = (Text){.arena = options->arena};
    bool only_files = false;
    while (words.next < words.end && !failed(diagnostic)) {
        const char *word = *words.next++;
        if (only_files || word[0] != '-')
            set_model(options, word, diagnostic);
        else if (strcmp(word, "--") == 0)
            only_files = true;
        else
            parse_option(options, word, &words, diagnostic);
    }
    options->compile.purpose = commands[options->command].purpose;
    if (options->compile.model)
        options->compile.command =
            arena_format(options->arena, "onnxcc " ONNXCC_VERSION ": %s%s",
                         escape_shell(options->arena, path_name(options->compile.model)),
                         text_string(&options->spelled));
    /* A list names no one back end. `verify` makes a driver for each of its members later. */
    bool is_list = options->command == COMMAND_VERIFY && options->on && strchr(options->on, ',');
    options->compile.on = is_list && !options->compile.device ? NULL : options->on;
    if (!options->compile.model && !options->wants_help && !options->wants_version)
        fail(diagnostic, STATUS_USAGE, "no model given\nusage: %s\n'onnxcc --help' says more.",
             commands[options->command].usage);
    return !failed(diagnostic);
}

static void print_choices(Text *text, Command command)
{
    text_put(text, "\n");
    if (command != COMMAND_VERIFY) {
        text_put(text, "STAGE is one of:");
        Strings stages = dump_stages(text->arena);
        for (int i = 0; i < stages.count; i++)
            text_printf(text, " %s", stages.items[i]);
        text_put(text, "\n");
    }
    if (command != COMMAND_COMPILE) {
        text_put(text, "TARGET is one of:");
        for (const BackEnd *row = back_ends; row < back_ends + BACK_END_COUNT; row++)
            if (row->name)
                text_printf(text, " %s", row->name);
        text_put(text, "\n");
    }
}

void options_print_help(Text *text, Command command)
{
    text_put(text, "Usage:\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (command == COMMAND_COMPILE || command == (Command)i)
            text_printf(text, "  %-36s %s\n", commands[i].usage, commands[i].help);
    if (command == COMMAND_COMPILE)
        text_put(text, "\n'onnxcc run --help', and so on, list the options of each tool.\n");
    else if (command != COMMAND_VERIFY)
        text_put(text, "\nMODEL is an ONNX file or a compiled .so.\n");
    text_put(text, "\nOptions:\n");
    for (const Option *option = table; option < table + COUNT_OF(table); option++) {
        if (!takes(command, option))
            continue;
        const char *spelling =
            arena_format(text->arena, "%s %s", option->name, option->value ? option->value : "");
        text_printf(text, "  %-22s  %s\n", spelling, option->help);
    }
    print_choices(text, command);
    text_put(text, "\nExit status: 0 success, 1 verify found a difference, 2 wrong usage,\n"
                   "3 the model or an input is refused, 4 something on this machine is missing.\n");
}

void options_print_compiled(Text *text, const Options *options)
{
    Arena *arena = text->arena;
    text_printf(text, "%s%s%s", options->is_dynamic ? " --dynamic" : "",
                options->compile.is_exact ? " --exact" : "",
                options->compile.halves_weights ? " --weights f16" : "");
    for (int i = 0; i < options->compile.import.dims.count; i++) {
        DimOption option = options->compile.import.dims.items[i];
        const char *bound =
            arena_format(arena, "%s=%" PRId64 "..%" PRId64 "/%" PRId64, option.name,
                         option.extent.range.min, option.extent.range.max, option.extent.step);
        text_printf(text, " --dim %s", escape_shell(arena, bound));
    }
    if (options->compile.skips_winograd)
        text_put(text, " --no-winograd");
    if (options->compile.cpu)
        text_printf(text, " --cpu %s", escape_shell(arena, options->compile.cpu));
    if (options->gpu)
        text_printf(text, " --gpu %s", escape_shell(arena, options->gpu));
    if (options->threads)
        text_printf(text, " --threads %d", options->threads);
    if (options->tolerance > 0)
        text_printf(text, " --tolerance %g", options->tolerance);
}
