/*
 * The session API of models compiled by onnxcc, for C99 and C++. There is nothing to link: each
 * model carries its own runtime, which these functions reach through the model's descriptor. For
 * other languages, libonnxcc exports the same functions.
 *
 * A struct that starts with `size` may gain fields at its end. The others never change.
 */
#ifndef ONNXCC_H
#define ONNXCC_H

#include <stddef.h>
#include <stdint.h>

#ifndef ONNXCC_API
#define ONNXCC_API static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Functions that can fail return one of these as an int. */
enum onnxcc_status {
    ONNXCC_OK = 0,
    ONNXCC_ERROR_SHAPE = 1,    /* The model does not accept an input's rank or dimensions */
    ONNXCC_ERROR_INDEX = 2,    /* An index in the data is out of range */
    ONNXCC_ERROR_CPU = 3,      /* The model was compiled for features that this CPU lacks */
    ONNXCC_ERROR_TYPE = 4,     /* An input has another element type */
    ONNXCC_ERROR_ARGUMENT = 5, /* A pointer is null or misaligned, or an option is invalid */
    ONNXCC_ERROR_CAPACITY = 6, /* An output does not fit in the caller's buffer */
    ONNXCC_ERROR_MEMORY = 7,   /* The system or the GPU has no more memory or threads */
    ONNXCC_ERROR_LOAD = 8,     /* The file cannot be loaded; see dlerror() or GetLastError() */
    ONNXCC_ERROR_FORMAT = 9,   /* The file is a library, but not a compiled model */
    ONNXCC_ERROR_DEVICE = 10,  /* There is no GPU that can run the model, or it has failed */
    ONNXCC_ERROR_UNSUPPORTED =
        11,                     /* The call is not for this model, or is newer than its library */
    ONNXCC_ERROR_CANCELLED = 12 /* See onnxcc_session_cancel */
};

/*
 * Element types, numbered as in ONNX. A bool is one byte, 0 or 1. An element of fewer than 8 bits
 * is the low bits of a byte of its own; the rest are ignored in an input, and zero in an output.
 *
 * A string is a `const char *` to UTF-8 that ends with a NUL. Those of an output belong to the
 * model, or are the very strings of an input.
 */
enum onnxcc_type {
    ONNXCC_FLOAT32 = 1,
    ONNXCC_UINT8 = 2,
    ONNXCC_INT8 = 3,
    ONNXCC_UINT16 = 4,
    ONNXCC_INT16 = 5,
    ONNXCC_INT32 = 6,
    ONNXCC_INT64 = 7,
    ONNXCC_STRING = 8,
    ONNXCC_BOOL = 9,
    ONNXCC_FLOAT16 = 10,
    ONNXCC_FLOAT64 = 11,
    ONNXCC_UINT32 = 12,
    ONNXCC_UINT64 = 13,
    ONNXCC_BFLOAT16 = 16,
    ONNXCC_FLOAT8E4M3FN = 17,
    ONNXCC_FLOAT8E4M3FNUZ = 18,
    ONNXCC_FLOAT8E5M2 = 19,
    ONNXCC_FLOAT8E5M2FNUZ = 20,
    ONNXCC_UINT4 = 21,
    ONNXCC_INT4 = 22,
    ONNXCC_FLOAT4E2M1 = 23,
    ONNXCC_FLOAT8E8M0 = 24,
    ONNXCC_UINT2 = 25,
    ONNXCC_INT2 = 26,
    ONNXCC_FLOAT6E2M3 = 27,
    ONNXCC_FLOAT6E3M2 = 28
};

/*
 * Elements in row-major order, aligned for their type.
 *
 * For an input, set `type`, `rank`, `dims` and `data`. An output starts zeroed, and a run fills in
 * all but `capacity`. Its `dims` and `data` belong to the session and last until the next run,
 * which may take them as an input. To have an output written to your own buffer, set `data` and
 * `capacity`; the buffer must not overlap another tensor.
 */
typedef struct onnxcc_tensor {
    int32_t type;
    int32_t rank;
    const int64_t *dims;
    void *data;
    size_t bytes;    /* Of an output's elements */
    size_t capacity; /* Of the caller's buffer for an output, in bytes; 0 if there is none */
} onnxcc_tensor;

/*
 * A sequence, a map or an optional is a few tensors in a row. The first has its name, and is of one
 * of the first three kinds.
 */
enum onnxcc_part {
    ONNXCC_PART_TENSOR = 0,
    ONNXCC_PART_ELEMENTS = 1, /* Of a sequence's tensors, end to end; their shapes follow */
    ONNXCC_PART_VALUES = 2,   /* Of a map, as a vector; its keys follow */
    ONNXCC_PART_SHAPES = 3,   /* int64 [length, rank], with -1 after the extents of a lower rank */
    ONNXCC_PART_KEYS = 4,
    ONNXCC_PART_PRESENCE = 5 /* A bool scalar: whether the tensors before it, an optional, count */
};

/* What a model says of one input or output. Each array has `rank` entries. */
typedef struct onnxcc_tensor_info {
    size_t size;
    const char *name;
    int32_t type;
    int32_t rank;              /* The greatest, for an output whose rank depends on the run */
    const int64_t *dims;       /* -1 where a dimension varies */
    const int64_t *min_dims;   /* Never negative */
    const int64_t *max_dims;   /* -1 where there is no bound */
    const char *const *labels; /* Each dimension as text: "128", "seq", "(height + 31) / 32" */
    const void *default_data;  /* Of an input that may be overridden; otherwise NULL */
    /* For the matrix of a ZipMap, the key of each column; otherwise NULL. If the keys are strings,
     * these are their indices, and `class_names` has the strings. */
    const int64_t *class_labels;
    const char *const *class_names;
    int32_t part; /* An onnxcc_part */
    int32_t default_bytes;
} onnxcc_tensor_info;

/* What the ONNX file says of itself. No string is NULL. */
typedef struct onnxcc_metadata {
    size_t size;
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    int64_t version;         /* INT64_MAX if it states none */
    const char *const *keys; /* Of its metadata_props */
    const char *const *values;
    int32_t key_count;
} onnxcc_metadata;

/* Calls task(argument, i) once for each 0 <= i < count, on any threads, and waits for them all. */
typedef void (*onnxcc_parallel_for)(void *context, void (*task)(void *argument, int32_t index),
                                    void *argument, int32_t count);

/* For finding faults in a model's code: which end of each buffer touches an unreadable page. */
enum onnxcc_guard { ONNXCC_GUARD_NONE = 0, ONNXCC_GUARD_START = 1, ONNXCC_GUARD_END = 2 };

/* Zero is the default of each field. */
typedef struct onnxcc_options {
    size_t size;     /* onnxcc_session_create fills this in */
    int32_t threads; /* Counting the caller's; 0 for one on each CPU that the process may use */
    /* If set, the session starts no threads, and hands this at most `threads` tasks at a time. */
    onnxcc_parallel_for parallel_for;
    void *parallel_context;
    /*
     * For a model compiled with --device vulkan: the GPU's number (below 100) or a part of its
     * name. The default is the best that can run the model, a discrete one first.
     */
    const char *gpu;
    /* For such a model: a file that keeps compiled shaders, so that later sessions start sooner. */
    const char *pipeline_cache;
    /*
     * For a model that draws random numbers: each run draws new ones, and sessions with the same
     * seed draw the same. Without a seed they come from the system. 0 means none, unless
     * `has_seed`.
     */
    uint64_t seed;
    int32_t has_seed;
    /*
     * An onnxcc_guard, for the session's outputs, its workspace and each thread's scratch. With
     * one, they also start full of NaN, and take longer to allocate.
     */
    int32_t guard;
    /*
     * If not 0, each string of an input or an output is an int32_t: its index among the model's
     * strings or, for any other string, a number from `string_count` up that the caller chooses.
     */
    int32_t indexes_strings;
    /*
     * If not 0, an output that does not fit in the caller's buffer goes to the session's memory,
     * and the run succeeds. Its `data` then points there, and its `capacity` is 0.
     */
    int32_t outgrows_buffers;
    /*
     * If set, the thread that called a long run calls this about ten times a second. A result other
     * than 0 cancels the run.
     */
    int (*should_cancel)(void *context);
    void *cancel_context;
} onnxcc_options;

/* The GPU that a session runs on. */
typedef struct onnxcc_gpu {
    size_t size;
    const char *name;
    const char *kind; /* "discrete", "integrated", "virtual", "other", or "software" for a CPU */
    int32_t number;   /* In the order in which Vulkan lists them */
} onnxcc_gpu;

typedef struct onnxcc_model onnxcc_model;
typedef struct onnxcc_session onnxcc_session;

/* What the functions below call. A session starts with a pointer to this table. */
typedef struct onnxcc_runtime {
    size_t size;
    int (*create)(const onnxcc_model *model, const onnxcc_options *options,
                  onnxcc_session **session);
    void (*destroy)(onnxcc_session *session);
    int (*run)(onnxcc_session *session, const onnxcc_tensor *inputs, onnxcc_tensor *outputs);
    const char *(*error)(const onnxcc_session *session);
    int32_t (*threads)(const onnxcc_session *session);
    const onnxcc_gpu *(*gpu)(const onnxcc_session *session);
    void (*reset)(onnxcc_session *session);
    int (*run_with)(onnxcc_session *session, const onnxcc_tensor *overrides,
                    const onnxcc_tensor *inputs, onnxcc_tensor *outputs);
    int (*truncate_caches)(onnxcc_session *session, int64_t length);
    void (*cancel)(onnxcc_session *session);
} onnxcc_runtime;

/* A model's descriptor. A shared library also exports it as `onnxcc_describe()`. */
struct onnxcc_model {
    size_t size;
    const onnxcc_runtime *runtime;
    const void *program; /* Private to the runtime */
    const char *name;    /* The prefix of its C symbols */
    const char *target;  /* The triple that it was compiled for */
    const char *cpu;
    int32_t input_count;
    int32_t output_count;
    const onnxcc_tensor_info *const *inputs;
    const onnxcc_tensor_info *const *outputs;
    int64_t weight_bytes;
    int64_t workspace_bytes; /* The most that one thread needs; -1 if there is no bound */
    int64_t multiply_adds;   /* Of one run; at typical sizes, if dimensions vary */
    const char *device;      /* "vulkan", or NULL if the kernels run on the CPU */
    const onnxcc_metadata *metadata;
    /* So many more entries of `inputs` follow the `input_count`: the inputs that have a default. */
    int32_t overridable_count;
    /* The inputs with an initializer that cannot be overridden, since it is compiled in. */
    int32_t folded_count;
    const char *const *folded_inputs;
    /* String i starts at string_offsets[i], and has a NUL just before string_offsets[i + 1]. */
    const char *string_bytes;
    const int32_t *string_offsets;
    int32_t string_count; /* 0 if no input, output or label is a string */
    int32_t remembers;    /* Whether runs depend on earlier ones, by states or random numbers */
};

static inline const onnxcc_runtime *onnxcc_session_runtime(const onnxcc_session *session)
{
    const void *start = session;
    return *(const onnxcc_runtime *const *)start;
}

/*
 * `options` may be NULL. A failure leaves a session too, so that onnxcc_session_error can give the
 * reason: destroy it either way. A session serves one run at a time; a model serves any number of
 * sessions.
 */
ONNXCC_API int onnxcc_session_create(const onnxcc_model *model, const onnxcc_options *options,
                                     onnxcc_session **session)
{
    onnxcc_options sized;
    if (!options)
        return model->runtime->create(model, NULL, session);
    sized = *options;
    sized.size = sizeof sized;
    return model->runtime->create(model, &sized, session);
}

/* Both arrays are in graph order. The session stays usable after an error. */
ONNXCC_API int onnxcc_session_run(onnxcc_session *session, const onnxcc_tensor *inputs,
                                  onnxcc_tensor *outputs)
{
    if (!session)
        return ONNXCC_ERROR_ARGUMENT;
    return onnxcc_session_runtime(session)->run(session, inputs, outputs);
}

/*
 * The same, with a tensor for each of the model's `overridable_count` inputs that have a default.
 * One whose `data` is NULL keeps its default for this run.
 */
ONNXCC_API int onnxcc_session_run_with(onnxcc_session *session, const onnxcc_tensor *overrides,
                                       const onnxcc_tensor *inputs, onnxcc_tensor *outputs)
{
    if (!session || onnxcc_session_runtime(session)->size <= offsetof(onnxcc_runtime, run_with))
        return onnxcc_session_run(session, inputs, outputs);
    return onnxcc_session_runtime(session)->run_with(session, overrides, inputs, outputs);
}

/*
 * Returns the states of a model compiled with --state to how they were at first, and starts over
 * the numbers of random nodes that have a `seed` attribute.
 */
ONNXCC_API void onnxcc_session_reset(onnxcc_session *session)
{
    if (session && onnxcc_session_runtime(session)->size > offsetof(onnxcc_runtime, reset))
        onnxcc_session_runtime(session)->reset(session);
}

/*
 * Cuts the caches of a model compiled with --state back to their first `length` entries, in place.
 * Every state must be one that the model only appends to. A library that is older than this call
 * gives ONNXCC_ERROR_UNSUPPORTED, and no message.
 */
ONNXCC_API int onnxcc_session_truncate(onnxcc_session *session, int64_t length)
{
    if (!session)
        return ONNXCC_ERROR_ARGUMENT;
    if (onnxcc_session_runtime(session)->size <= offsetof(onnxcc_runtime, truncate_caches))
        return ONNXCC_ERROR_UNSUPPORTED;
    return onnxcc_session_runtime(session)->truncate_caches(session, length);
}

/*
 * From any thread or a signal handler: makes the run that is under way, if any, end soon with
 * ONNXCC_ERROR_CANCELLED. Its states stay as they were, and the session stays usable. A library
 * that is older than this call gives ONNXCC_ERROR_UNSUPPORTED.
 */
ONNXCC_API int onnxcc_session_cancel(onnxcc_session *session)
{
    if (!session)
        return ONNXCC_ERROR_ARGUMENT;
    if (onnxcc_session_runtime(session)->size <= offsetof(onnxcc_runtime, cancel))
        return ONNXCC_ERROR_UNSUPPORTED;
    onnxcc_session_runtime(session)->cancel(session);
    return ONNXCC_OK;
}

/* Why the latest call failed, or "" if it did not. */
ONNXCC_API const char *onnxcc_session_error(const onnxcc_session *session)
{
    return session ? onnxcc_session_runtime(session)->error(session) : "out of memory";
}

/* How many threads a run may use: fewer than were asked for, if the model is too small to share. */
ONNXCC_API int32_t onnxcc_session_threads(const onnxcc_session *session)
{
    return session ? onnxcc_session_runtime(session)->threads(session) : 0;
}

/* NULL if the session runs on the CPU, or could not be created. It lasts as long as the session. */
ONNXCC_API const onnxcc_gpu *onnxcc_session_gpu(const onnxcc_session *session)
{
    if (!session || onnxcc_session_runtime(session)->size <= offsetof(onnxcc_runtime, gpu))
        return NULL;
    return onnxcc_session_runtime(session)->gpu(session);
}

ONNXCC_API void onnxcc_session_destroy(onnxcc_session *session)
{
    if (session)
        onnxcc_session_runtime(session)->destroy(session);
}

#ifdef __cplusplus
}
#endif

#if (defined(__unix__) || defined(__APPLE__) || defined(_WIN32)) && __STDC_HOSTED__
#include <stdlib.h>
#include <string.h>

#if defined(_WIN32)
/* As in <windows.h>, whose macros a program may not want. */
#ifdef __cplusplus
extern "C" {
#endif
struct HINSTANCE__;
__declspec(dllimport) struct HINSTANCE__ *__stdcall LoadLibraryW(const wchar_t *);
__declspec(dllimport) int __stdcall FreeLibrary(struct HINSTANCE__ *);
__declspec(dllimport) intptr_t(__stdcall *__stdcall GetProcAddress(struct HINSTANCE__ *,
                                                                   const char *))();
__declspec(dllimport) int __stdcall MultiByteToWideChar(unsigned, unsigned long, const char *, int,
                                                        wchar_t *, int);
#ifdef __cplusplus
}
#endif

static inline void *onnxcc_load_library(const char *path)
{
    enum { UTF_8 = 65001 };
    size_t length = strlen(path) + 1;
    wchar_t *wide = (wchar_t *)calloc(length, sizeof *wide), *whole = NULL;
    void *library;
    if (wide && MultiByteToWideChar(UTF_8, 0, path, -1, wide, (int)length))
        whole = _wfullpath(NULL, wide, 0);
    library = whole ? LoadLibraryW(whole) : NULL;
    free(whole);
    free(wide);
    return library;
}

#define ONNXCC_FIND_SYMBOL(library, name) \
    (void *)(intptr_t)GetProcAddress((struct HINSTANCE__ *)(library), name)
#define ONNXCC_FREE_LIBRARY(library) FreeLibrary((struct HINSTANCE__ *)(library))
#else
#include <dlfcn.h>
#include <sys/stat.h>

static inline void *onnxcc_load_library(const char *path)
{
    enum { IDENTITY_BITS = 64 };
    size_t length = strlen(path) + 1;
    char *name = (char *)calloc(1, sizeof "./" * (1 + IDENTITY_BITS) + length), *rest = name;
    void *library;

    if (!name)
        return NULL;
    if (path[0] != '/') {
        *rest++ = '.';
        *rest++ = '/';
    }
    memcpy(rest, path, length);
    library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library) {
        /*
         * For a name that it knows, the loader does not look at the file. So the name is made the
         * file's own, by a run of "/" and "/." that spells the inode and the device.
         */
        struct stat file;
        uint64_t identity = stat(path, &file) ? 0 : file.st_ino ^ (uint64_t)file.st_dev << 40;
        int bit;
        for (bit = 0; bit < IDENTITY_BITS; bit++) {
            *rest++ = '/';
            if (identity >> bit & 1)
                *rest++ = '.';
        }
        *rest++ = '/';
        memcpy(rest, path, length);
        dlclose(library);
    }
    library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    free(name);
    return library;
}

#define ONNXCC_FIND_SYMBOL dlsym
#define ONNXCC_FREE_LIBRARY dlclose
#endif

/* A copy of the descriptor, in which the fields that an older library lacks are zero. */
typedef struct onnxcc_opened {
    onnxcc_model model;
    void *library;
} onnxcc_opened;

/* Unloads a model from onnxcc_open, after its sessions have been destroyed. */
ONNXCC_API void onnxcc_close(const onnxcc_model *model)
{
    onnxcc_opened *opened = (onnxcc_opened *)(uintptr_t)model;
    if (opened && opened->library)
        ONNXCC_FREE_LIBRARY(opened->library);
    free(opened);
}

/*
 * Loads a shared library by its path, which on Windows is in UTF-8. Unlike dlopen, it does not
 * search for a bare file name. On Linux it gives the file that is there now, even while a model
 * that lay there before is still loaded.
 */
ONNXCC_API int onnxcc_open(const char *path, const onnxcc_model **model)
{
    const onnxcc_model *(*describe)(void);
    const onnxcc_model *found;
    void *symbol;
    onnxcc_opened *opened = (onnxcc_opened *)calloc(1, sizeof *opened);

    *model = NULL;
    if (!opened)
        return ONNXCC_ERROR_MEMORY;
    opened->library = onnxcc_load_library(path);
    symbol = opened->library ? ONNXCC_FIND_SYMBOL(opened->library, "onnxcc_describe") : NULL;
    if (!symbol) {
        int status = opened->library ? ONNXCC_ERROR_FORMAT : ONNXCC_ERROR_LOAD;
        onnxcc_close(&opened->model);
        return status;
    }
    memcpy((void *)&describe, (const void *)&symbol, sizeof describe);
    found = describe();
    memcpy(&opened->model, found, found->size < sizeof *found ? found->size : sizeof *found);
    *model = &opened->model;
    return ONNXCC_OK;
}
#endif

#endif
