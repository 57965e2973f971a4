/*
 * What schedules use to reach a group's tensors. This folder takes a value and a position in it,
 * and gives the loads, epilogue and stores in kernel IR, through any views. Read this file first,
 * then lanes.h.
 *
 * A schedule emits code: K_FOR and K_IF are a loop and a branch in the kernel (the K is for
 * kernel), while a C `for` unrolls at compile time. A Dim is a symbolic integer: an extent, an
 * index or an offset. A Shape also serves as a position, a tuple of indices. Images are NHWC and
 * filters HWIO.
 */
#pragma once

#include "codegen/lower/access/lanes.h"
#include "codegen/lower/access/lowering.h"
#include "codegen/math/math.h"
#include "ir/tensor/tensor.h"

/* A team has one thread per partial result of a reduction. */
enum { TEAM_THREADS = INTERLEAVED };

/* The threads of a GPU that share a task, to reduce together. A workgroup holds several teams. */
typedef struct Team {
    int count;           /* Teams per workgroup; 0 if each thread has a task of its own. */
    bool is_interleaved; /* Consecutive threads belong to different teams. */
    Dim number, member;  /* This thread's team, and its index within that team. */
    Dim has_task; /* 1, or 0 in a surplus team, which repeats the last task but must not store. */
} Team;

/*
 * A chain's circular buffer for the last few strips of an intermediate: line i lies at line i %
 * (slots * lines). index_at, in kernel.c, does the wrapping.
 */
typedef struct Ring {
    const Storage *storage; /* The storage that the ring replaces. */
    Dim start;              /* Scratch offset. */
    int64_t lines, slots;
} Ring;

/* The lines that a stage of a chain is computing. The stage's positions are relative to them. */
typedef struct Strip {
    Dim image, number, first; /* The image, the strip's index in it, and its first line. */
    Shape shape;
    /* The anchor has no halo: it reads only the input strip of this number. */
    bool reads_own_lines;
    Dim lowest; /* The first line that the anchor reads, which may lie in the padding */
    int winograd_out_size;
    LIST(Ring) rings;
} Strip;

/* size <= limit */
typedef struct SizeGuard {
    Dim size;
    int64_t limit;
} SizeGuard;

enum { UNSTRETCHED = -1 };

/* Which of a launch's variants is being generated. See variants.h. */
typedef struct Variant {
    int number; /* The question, from 1, that gets a yes; 0 in the general variant; or UNSTRETCHED
                 */
    int questions;   /* That the schedule has asked so far, and that the Dims left open */
    SizeGuard guard; /* What that yes assumed */
    bool meets_step; /* Vectors have run along an axis whose step is known only at run time */
} Variant;

/* Elements that a schedule has read already, in a faster way than kernel_read would. */
typedef struct Preload {
    Value value;
    Shape position;
    Expr elements;
} Preload;

typedef struct Kernel {
    Lowering *lowering;
    const Target *target;
    const Group *group;
    Value anchor;
    Builder *b;
    Storages storages; /* For each buffer; NULL for the scratch. */
    LIST(Buffer *) buffers;
    Buffer *scratch;
    const Strip *strip; /* NULL outside a chain. */
    Team team;          /* A schedule that wants teams sets the first two fields. */
    Variant variant;
    LIST(Preload) preloads;
    int open_gathers;    /* How many gathers are reading their sources */
    int shuffled_count;  /* How many loads have gone into vectors that were shuffled together. */
    int scattered_count; /* How many vector accesses had to be made lane by lane. */

    /* What the schedule reports. */
    const char *description;
    Dim tasks;
    Dim cycles; /* Rough, on one core. On a GPU, schedule_for_gpu makes it multiply-adds. */
    Dim multiply_adds;
    Dim scratch_count;
} Kernel;

/*
 * The loop over the kernel's tasks. Declares the Shape `task`, a position in `grid`. On a GPU it
 * runs once, since a task is a thread, or a team of them. In a strip it is a plain loop.
 */
#define K_FOR_TASKS(k, task, grid)                                \
    for (Shape task, *k_task_ = &(task); k_task_; k_task_ = NULL) \
    K_SCOPE_((k)->b, kernel_open_tasks(k, &(task), grid))

bool kernel_open_tasks(Kernel *k, Shape *task, Shape grid);

/* The same on a GPU, for tasks that are whole workgroups. Also declares the Dim `thread`. */
#define K_FOR_WORKGROUPS(k, task, grid, thread, threads)                  \
    for (Dim thread, *k_thread_ = &(thread); k_thread_; k_thread_ = NULL) \
        for (Shape task, *k_task_ = &(task); k_task_; k_task_ = NULL)     \
    K_SCOPE_((k)->b, kernel_open_workgroups(k, &(task), grid, &(thread), threads))

bool kernel_open_workgroups(Kernel *k, Shape *task, Shape grid, Dim *thread, int threads);
/* Whether this thread is the one that stores its task's result. */
Expr kernel_leads_team(Kernel *k);
/* Memory that a workgroup shares. */
Buffer *kernel_share(Kernel *k, const char *hint, Type element, int count);
/* Adds a buffer that no launch binds, and returns it. */
Buffer *kernel_own(Kernel *k, Buffer *buffer);

/* The most lanes that the group's types allow. */
int kernel_lanes(const Kernel *k);
/* The most lanes worth using along `extent`. On a GPU, 1 unless that many divide the extent. */
int kernel_lanes_along(const Kernel *k, Dim extent);

/* Elements of a value, in its register type: a scalar if the position is the same in all lanes. */
Expr kernel_read(Kernel *k, Value v, Shape position, Lanes lanes);
/* Whether that would go lane by lane. Emits nothing. */
bool kernel_reads_scattered(Kernel *k, Value v, Shape position, Lanes lanes);
/* Reads the anchor's operand 0 or 1, with broadcasting, and subtracts its zero point, if any. */
Expr kernel_read_centered(Kernel *k, int number, Shape position, Lanes lanes);
/* Loads 32-bit words from a flat constant of bytes, starting at byte `index`. */
Expr kernel_read_words(Kernel *k, Value stored, Dim index, int lanes);
/* Four of v's bytes in each lane. NULL unless they are stored next to each other. */
Expr kernel_read_bytes(Kernel *k, Value v, Shape position, Lanes bytes);
void kernel_prefetch(Kernel *k, Value stored, Dim index);
/* The same for an element behind any views. The position may lie outside v. */
void kernel_prefetch_at(Kernel *k, Value v, Shape position);

/*
 * Positions below are in the anchor, or in the root if there is none. kernel_epilogue takes the
 * anchor's elements through the epilogue, kernel_store stores what that gave, and kernel_write does
 * both. The root may overwrite what the epilogue reads, so each element is stored at most once
 * after its epilogue is computed.
 */
Expr kernel_epilogue(Kernel *k, Shape position, Lanes lanes, Expr anchor_elements);
void kernel_store(Kernel *k, Shape position, Lanes lanes, Expr root_elements);
void kernel_write(Kernel *k, Shape position, Lanes lanes, Expr anchor_elements);
/* Loads what was last stored. Only for an anchor that revises_result, which is also the root. */
Expr kernel_read_back(Kernel *k, Shape position, Lanes lanes);
/* How many of kernel_write's accesses would go lane by lane. Emits nothing. */
int kernel_count_scattered(Kernel *k, Shape position, Lanes lanes);
