/*
 * --on c: prints a main program around the generated C, builds the two, and runs the result.
 *
 * The program reads each input's size, bytes and open dimensions from "request", so its text does
 * not depend on the data. To "reply" it writes the status, each run's time, -1, and each output's
 * dimensions and bytes. It includes the model's source, which saves starting the compiler twice.
 */
#include "cli/run/runners.h"
#include "cli/run/wire.h"
#include "support/process.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char PRELUDE[] =
    "#define _DEFAULT_SOURCE\n"
    "#include \"model.c\"\n"
    "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
    "#include <sys/mman.h>\n#include <time.h>\n#include <unistd.h>\n"
    /* 's' or 'e' for a guard page at each buffer's start or end, as in runtime/guard.c; or '-'. */
    "static char guard;\n"
    "static void *allocate(size_t alignment, size_t size) {\n"
    "    size_t page = 65536, room = (size + page - 1) / page * page;\n"
    "    void *memory;\n"
    "    if (guard == '-')\n"
    "        return posix_memalign(&memory, alignment < 8 ? 8 : alignment, size + 1) ? NULL : "
    "memory;\n"
    "    memory = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
    "    if (memory == MAP_FAILED || mprotect((char *)memory + page, room, PROT_READ | "
    "PROT_WRITE))\n"
    "        return NULL;\n"
    "    return (char *)memory + page + (guard == 'e' ? (room - size) / alignment * alignment : "
    "0);\n"
    "}\n"
    "static void fill(void **memory, size_t alignment, size_t size, FILE *file) {\n"
    "    if (!(*memory = allocate(alignment, size))) { puts(\"out of memory\"); exit(1); }\n"
    "    if (!file) memset(*memory, 0xff, size);\n"
    "    else if (fread(*memory, 1, size, file) != size) exit(1);\n"
    "}\n"
    "static int64_t now(void) {\n"
    "    struct timespec t;\n"
    "    clock_gettime(CLOCK_MONOTONIC, &t);\n"
    "    return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;\n"
    "}\n"
    "static void put(FILE *file, int64_t value) { fwrite(&value, sizeof value, 1, file); }\n"
    /* Not static, which would draw a warning for a model without inputs. */
    "int64_t take(FILE *file) {\n"
    "    int64_t value;\n"
    "    if (fread(&value, sizeof value, 1, file) != 1) exit(1);\n"
    "    return value;\n"
    "}\n";

/* Generated C gives one status for any wrong shape, so the common cases get a message here. */
static bool check_input(const ProgramTensor *input, Shape shape, Diagnostic *diagnostic)
{
    if (shape.rank != input->rank)
        return fail(diagnostic, STATUS_REFUSED, "input '%s' must have %d axes, but has %d",
                    input->name, input->rank, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        Range range = input->axes[axis].range;
        int64_t size = shape.dims[axis].constant;
        if (size < range.min || size > range.max)
            return fail(diagnostic, STATUS_REFUSED,
                        "axis %d of input '%s' must be from %" PRId64 " to %" PRId64
                        ", but is %" PRId64,
                        axis, input->name, range.min, range.max, size);
    }
    return true;
}

static void put_integer(Text *request, int64_t value)
{
    text_append(request, (const char *)&value, sizeof value);
}

static bool has_shapes(const Header *header, int input)
{
    return !header->program->is_fixed && !header->parameters.items[input].has_default;
}

static void put_input(Text *request, const Header *header, int number, const Tensor *input)
{
    put_integer(request, (int64_t)tensor_bytes(input));
    if (tensor_bytes(input))
        text_append(request, input->elements, tensor_bytes(input));
    for (int axis = 0; has_shapes(header, number) && axis < input->shape.rank; axis++)
        put_integer(request, input->shape.dims[axis].constant);
}

/* Prints the statements that read what put_input wrote. */
static void print_input(Text *text, const Header *header, int number)
{
    const Parameter *input = &header->parameters.items[number];
    text_printf(text, "    fill(&memory[%d], 1, (size_t)take(request), request);\n", number);
    for (int axis = 0; has_shapes(header, number) && axis < input->tensor->rank; axis++)
        text_printf(text, "    shapes.%s[%d] = take(request);\n", input->identifier, axis);
}

/* Declares the arguments of the run, and returns their list. */
static const char *print_arguments(Text *text, const Header *header)
{
    const Program *program = header->program;
    Text arguments = {.arena = text->arena};
    int count = header->parameters.count;
    if (header_has_overrides(program)) {
        text_printf(text, "    static %s_overrides overrides;\n", header->prefix);
        text_put(&arguments, "&overrides, ");
    }
    if (!program->is_fixed) {
        text_printf(text, "    static %s_shapes shapes;\n", header->prefix);
        text_put(&arguments, "&shapes, ");
    }
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &header->parameters.items[i];
        if (parameter->is_input)
            print_input(text, header, i);
        else
            text_printf(text, "    fill(&memory[%d], 1, %" PRId64 ", NULL);\n", i,
                        parameter->tensor->max_bytes);
        if (parameter->has_default)
            text_printf(text, "    overrides.%s = memory[%d];\n", parameter->identifier, i);
        else
            text_printf(&arguments, "memory[%d], ", i);
    }
    if (header->takes_weights) {
        text_printf(text, "    fill(&memory[%d], %d, %" PRId64 ", fopen(\"model.bin\", \"rb\"));\n",
                    count, MEMORY_ALIGNMENT, program->weight_bytes);
        text_printf(&arguments, "memory[%d], ", count);
    }
    /* The command's runs take the stream of a first run with seed 0. */
    if (program->draws)
        text_put(&arguments, "0, ");
    for (int i = 0; i < header->workspaces.count; i++) {
        text_printf(text, "    fill(&memory[%d], %d, %" PRId64 ", NULL);\n", count + 1 + i,
                    program->target.alignment, header->workspaces.items[i].bytes);
        text_printf(&arguments, "%smemory[%d]", i ? ", " : "", count + 1 + i);
    }
    return text_string(&arguments);
}

static void print_outputs(Text *text, const Header *header)
{
    for (int i = header->program->inputs.count; i < header->parameters.count; i++) {
        const Parameter *output = &header->parameters.items[i];
        Text count = {.arena = text->arena};
        if (output->rank_identifier)
            text_printf(text, "    put(reply, shapes.%s);\n", output->rank_identifier);
        for (int axis = 0; axis < output->tensor->rank; axis++) {
            const char *size =
                header->program->is_fixed
                    ? arena_format(text->arena, "%" PRId64, output->tensor->axes[axis].range.max)
                    : arena_format(text->arena, "shapes.%s[%d]", output->identifier, axis);
            text_printf(text, "    put(reply, %s);\n", size);
            text_printf(&count, " * (size_t)%s", size);
        }
        text_printf(text, "    fwrite(memory[%d], 1, %d%s, reply);\n", i,
                    type_bytes(output->tensor->type), text_string(&count));
    }
}

static void print_main(Text *text, const Header *header, Job job)
{
    const char *is_enough = job.runs == RUNS_FOR_A_SECOND
                                ? arena_format(text->arena, "run > %d || (run > %d && spent >= %d)",
                                               MOST_RUNS, FEWEST_RUNS, SECOND)
                                : arena_format(text->arena, "run > %" PRId64, job.runs);
    text_put(text, PRELUDE);
    text_printf(
        text,
        "int main(int argc, char **argv) {\n"
        "    static void *memory[%d];\n"
        "    if (argc != 3 || chdir(argv[1])) return 1;\n"
        "    guard = *argv[2];\n"
        "    FILE *request = fopen(\"request\", \"rb\"), *reply = fopen(\"reply\", \"wb\");\n"
        "    if (!request || !reply) return 1;\n",
        header->parameters.count + 1 + header->workspaces.count);
    const char *arguments = print_arguments(text, header);
    text_printf(text,
                "    for (int64_t run = 0, spent = 0; !(%s); run++) {\n"
                "        int64_t start = now(), status = %s(%s), taken = now() - start;\n"
                "        if (!run) put(reply, status);\n"
                "        if (status) return fclose(reply) != 0;\n"
                "        put(reply, taken);\n"
                "        spent = run ? spent + taken : 0;\n"
                "    }\n"
                "    put(reply, -1);\n",
                is_enough,
                header_run_name(header->program, header->prefix,
                                header_has_overrides(header->program), text->arena),
                arguments);
    print_outputs(text, header);
    text_put(text, "    return ferror(reply) || fclose(reply);\n}\n");
}

static const char *path_in(const Driver *driver, const char *folder, const char *name)
{
    return arena_format(driver->arena, "%s/%s", folder, name);
}

static bool write_files(const Artifact *artifact, const char *folder, Job job)
{
    const Driver *driver = artifact->driver;
    Text program = {.arena = driver->arena}, request = {.arena = driver->arena};
    Header header = source_header(artifact->source, driver->arena);
    for (int i = 0; i < artifact->program->inputs.count; i++) {
        const ProgramTensor *input = &artifact->program->inputs.items[i];
        if (!check_input(input, job.inputs[i].shape, driver->diagnostic))
            return false;
        put_input(&request, &header, i, &job.inputs[i]);
    }
    print_main(&program, &header, job);
    return file_write(path_in(driver, folder, "main.c"), program.bytes, program.length,
                      driver->diagnostic) &&
           file_write(path_in(driver, folder, "request"), text_string(&request), request.length,
                      driver->diagnostic);
}

static void add_words(Strings *words, Arena *arena, const char *variable, const char *otherwise)
{
    const char *text = getenv(variable);
    text = text && text[strspn(text, " \t")] ? text : otherwise;
    while (*(text += strspn(text, " \t"))) {
        int length = (int)strcspn(text, " \t");
        LIST_PUSH(arena, words, arena_format(arena, "%.*s", length, text));
        text += length;
    }
}

/* Not STATUS_REFUSED, which would blame the model or its inputs. */
static bool call(const Driver *driver, const char *const *arguments, const char *what)
{
    ProcessResult result;
    if (!process_run(&result, arguments, driver->arena, driver->diagnostic))
        return false;
    if (result.signal)
        return fail(driver->diagnostic, STATUS_MISSING, "%s was stopped by a signal: %s\n%s", what,
                    strsignal(result.signal), result.output);
    return !result.status ||
           fail(driver->diagnostic, STATUS_MISSING, "%s failed with status %d\n%s", what,
                result.status, result.output);
}

static bool build(const Driver *driver, const char *folder)
{
    Arena *arena = driver->arena;
    Strings words = {0};
    add_words(&words, arena, "CC", "cc");
    if (!process_find(arena, words.items[0]))
        return fail(driver->diagnostic, STATUS_MISSING,
                    "--on c needs a C compiler; install one as 'cc', or name it in CC");
    add_words(&words, arena, "CFLAGS", "-O2");
    const char *rest[] = {path_in(driver, folder, "main.c"), "-o", path_in(driver, folder, "main"),
                          NULL};
    for (int i = 0; i < COUNT_OF(rest); i++)
        LIST_PUSH(arena, &words, rest[i]);
    return call(driver, words.items, arena_format(arena, "the C compiler '%s'", words.items[0]));
}

/* A status does not tell which check failed, so this names every check with that status. */
static bool refuse(const Artifact *artifact, int64_t status)
{
    const Driver *driver = artifact->driver;
    Text checks = {.arena = driver->arena};
    for (int i = 0; i < artifact->program->errors.count; i++) {
        const ProgramError *error = &artifact->program->errors.items[i];
        if (header_error_code(error->kind) == status)
            text_printf(&checks, "\n  %s", source_error_text(driver->arena, error));
    }
    return fail(driver->diagnostic, STATUS_REFUSED, "the inputs fail one of these checks:%s",
                text_string(&checks));
}

static bool read_reply(const Artifact *artifact, const char *path, Outcome *outcome)
{
    const Driver *driver = artifact->driver;
    WireReader reply = {0};
    if (!file_map(&reply.file, path, driver->arena, driver->diagnostic))
        return false;
    int64_t status = wire_take_integer(&reply);
    if (status)
        return refuse(artifact, status);
    int64_t first = wire_take_integer(&reply);
    LIST(int64_t) times = {0};
    for (int64_t time; (time = wire_take_integer(&reply)) >= 0;)
        LIST_PUSH(driver->arena, &times, time);
    outcome->timing = timing_of(first, times.items, times.count);
    outcome->threads = 1;

    for (int i = 0; i < artifact->program->outputs.count; i++) {
        const ProgramTensor *info = &artifact->program->outputs.items[i];
        Tensor *output = &outcome->outputs[i];
        *output = (Tensor){.type = info->type};
        int rank = info->rank_slot ? (int)wire_take_integer(&reply) : info->rank;
        for (int axis = 0; axis < info->rank; axis++)
            shape_push(&output->shape, dim(wire_take_integer(&reply)));
        output->shape.rank = rank;
        output->elements =
            arena_copy(driver->arena, reply.file.data + reply.offset, tensor_bytes(output), 1);
        reply.offset += tensor_bytes(output);
    }
    return true;
}

static bool execute(const Artifact *artifact, const char *folder, const char *guard,
                    Outcome *outcome)
{
    const Driver *driver = artifact->driver;
    const char *arguments[] = {path_in(driver, folder, "main"), folder, guard, NULL};
    return call(driver, arguments, "the generated C") &&
           read_reply(artifact, path_in(driver, folder, "reply"), outcome);
}

bool run_source(const Artifact *artifact, Job job, Outcome *outcome)
{
    const char *folder = write_to_temporary_folder(artifact, "model.c");
    if (!folder || !write_files(artifact, folder, job) || !build(artifact->driver, folder))
        return false;
    bool is_timed = job.runs != RUNS_NONE;
    bool ran = execute(artifact, folder, is_timed ? "-" : "end", outcome);
    if (ran && !is_timed && outcome->timing.first < QUICK_RUN)
        ran = execute(artifact, folder, "start", outcome);
    outcome->has_failed_running = !ran;
    return ran;
}
