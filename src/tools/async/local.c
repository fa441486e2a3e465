/*
 * A process stands still only for the walk itself. Its debug data is read and its memory is
 * searched before, and the tasks that start meanwhile are found through their runtime's lists.
 */
#include "tools/async/local.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "io/file.h"
#include "procfs/procfs.h"
#include "procfs/resident.h"
#include "symbolize/process.h"
#include "target/core/process.h"
#include "target/ptrace_stop.h"
#include "tools/async/mapped.h"
#include "unwind/space.h"

#define BLOCK_SIZE (32 * ST_KIB)
#define PLACE_SIZE 64

struct st_async_local_target {
    struct st_core_process *core; /* or else the three after it */
    struct symtrail_source *source;
    struct st_procfs procfs;
    uint64_t reader; /* a living thread */
    bool has_rehearsed;
    struct st_async_mapped mapped;
};

struct job {
    struct st_async_local_target *local;
    struct st_async_request *request;
    struct st_async_target target;
    st_threads threads;
    struct st_async_tree *tree;
    struct st_error *err;
    bool is_rehearsal;
    bool ok;
};

static bool take(struct job *job, const st_threads *threads)
{
    struct st_async_thread *listed = calloc(threads->count + 1, sizeof *listed);
    char(*places)[PLACE_SIZE] = calloc(threads->count + 1, sizeof *places);
    struct st_async_target target = job->target;
    bool ok = (listed && places) || st_fail_memory(job->err);
    for (size_t i = 0; ok && i < threads->count; i++) {
        const struct st_thread *thread = &threads->items[i];
        snprintf(places[i], PLACE_SIZE,
                 thread->name[0] ? "thread %" PRIu64 " (%s)" : "thread %" PRIu64, thread->tid,
                 thread->name);
        if (thread->registers.known) {
            listed[target.thread_count++] =
                (struct st_async_thread){places[i], thread->registers, thread->signature_mask};
        }
    }
    target.threads = listed;
    target.roots = job->request->roots;
    target.root_count = job->request->root_count;
    target.wants_locals = job->request->wants_locals;
    if (ok && job->is_rehearsal) {
        st_async_warm_up(&target);
    } else if (ok) {
        ok = st_async_snapshot(&target, job->tree, job->err);
    }
    free(listed);
    free(places);
    return ok;
}

static bool name_target(struct job *job, const char *kind, uint64_t pid, const char *name)
{
    char text[PLACE_SIZE + ST_THREAD_NAME_SIZE];
    snprintf(text, sizeof text, "%s %" PRIu64 " (%s)", kind, pid, name);
    job->tree->target = st_untyped_new(&job->tree->arena, st_slice_of(text));
    return job->tree->target || st_fail_memory(job->err);
}

static bool read_core(struct job *job)
{
    const struct st_core *core = job->local->core->core;
    job->target.unwind = job->local->core->target;
    job->target.block_size = BLOCK_SIZE;
    st_async_mapped_describe(&job->local->mapped, &job->target);
    return name_target(job, "core of process", core->pid, core->name) && take(job, &core->threads);
}

static enum st_memory_status read_live(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    const struct st_async_local_target *local = context;
    return st_copy_from_thread(local->reader, runtime_addr, to, size) == size ? ST_MEMORY_READ
                                                                              : ST_MEMORY_UNMAPPED;
}

/* A question on each file makes the source take up the mappings as they are now. */
static bool refresh(struct st_async_local_target *local, struct st_error *err)
{
    st_bytes text = {0};
    st_mappings mappings = {0};
    bool ran_exec;
    bool ok =
        st_procfs_read_maps(&local->procfs, &text, &ran_exec, err) &&
        st_parse_mappings((struct st_slice){(const char *)text.items, text.count}, &mappings, err);
    struct st_address_space *space = st_process_source_space(local->source);
    ST_VEC_EACH (mapping, &mappings) {
        struct symtrail_normalized unused;
        if ((mapping->flags & ST_MAPPING_EXECUTE) &&
            (ran_exec || st_address_space_vma(space, mapping->start).inode != mapping->inode)) {
            symtrail_normalize(local->source, &mapping->start, 1, &unused);
        }
    }
    local->reader = (uint64_t)local->procfs.task;
    ok = ok && st_async_mapped_update(&local->mapped, space, &mappings, err);
    st_vec_free(&mappings);
    st_vec_free(&text);
    return ok;
}

static bool add_range(void *context, uint64_t start, uint64_t end)
{
    return st_vec_push((st_async_ranges *)context, (struct st_async_range){start, end});
}

/* To read a page that the process has never touched would cost it memory, and us time. */
static bool search_live(struct job *job, st_u64s *sightings)
{
    st_async_ranges touched = {0};
    struct st_async_target target = job->target;
    bool ok = true;
    int pagemap = st_pagemap_open(&job->local->procfs);
    for (size_t i = 0; ok && i < target.range_count; i++) {
        ok = st_each_touched_run(pagemap, target.ranges[i].start, target.ranges[i].end, add_range,
                                 &touched);
    }
    st_pagemap_close(pagemap);
    target.ranges = touched.items;
    target.range_count = touched.count;
    ok = ok && st_async_search(&target, sightings);
    st_vec_free(&touched);
    return ok || st_fail_memory(job->err);
}

static void while_paused(void *context)
{
    struct job *job = context;
    bool is_alive = false;
    ST_VEC_EACH (thread, &job->threads) {
        if (thread->registers.known && !is_alive) {
            job->local->reader = thread->tid;
            is_alive = true;
        }
    }
    if (job->request->on_pause) {
        job->request->on_pause(job->request);
    }
    job->ok = is_alive
                  ? take(job, &job->threads)
                  : st_fail_as(job->err, ESRCH, "process %d: it has ended", job->local->procfs.pid);
}

static enum st_memory_status read_held(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    const struct job *job = context;
    const struct st_debuggee *debuggee = job->request->debuggee;
    return debuggee->read(debuggee->context, job->threads.items[0].tid, runtime_addr, to, size);
}

static bool take_held(struct job *job)
{
    const struct st_debuggee *debuggee = job->request->debuggee;
    st_u64s ids = {0};
    st_u64s sightings = {0};
    bool ok = debuggee->list_threads(debuggee->context, &ids);
    ST_VEC_EACH (id, &ids) {
        struct st_hart hart;
        ok = ok && (!debuggee->read_hart(debuggee->context, *id, &hart) ||
                    st_vec_push(&job->threads, hart.thread));
    }
    ok = (ok && job->threads.count > 0) ||
         st_fail(job->err, "%s: its threads cannot be read", debuggee->name);

    job->target.unwind.memory = (struct st_memory){.read = read_held, .context = job};
    job->target.block_size = BLOCK_SIZE;
    job->target.sightings = job->local ? &sightings : NULL;
    job->tree->target = st_untyped_new(&job->tree->arena, st_slice_of(debuggee->name));
    ok = ok && (!job->local || search_live(job, &sightings)) && take(job, &job->threads);
    job->target.sightings = NULL;
    st_vec_free(&job->threads);
    job->target.sightings = NULL;
    st_vec_free(&sightings);
    st_vec_free(&ids);
    return ok;
}

bool st_async_snapshot_held(const struct st_async_target *target, struct st_async_request *request,
                            struct st_async_tree *tree, struct st_error *err)
{
    struct job job = {.request = request, .target = *target, .tree = tree, .err = err};
    return take_held(&job);
}

static void do_nothing(void *context)
{
    (void)context;
}

/* Unwinding opens files, and may fetch them. With the registers in hand, the process can go on. */
static bool rehearse(struct job job)
{
    if (job.local->has_rehearsed || job.request->pauses_once) {
        return true;
    }
    job.local->has_rehearsed = true;
    job.is_rehearsal = true;
    bool ok =
        st_ptrace_stop_process(job.local->procfs.pid, &job.threads, do_nothing, NULL, job.err) &&
        take(&job, &job.threads);
    st_vec_free(&job.threads);
    return ok;
}

static bool read_process(struct job *job)
{
    struct st_async_local_target *local = job->local;
    st_u64s sightings = {0};
    if (!refresh(local, job->err)) {
        return false;
    }
    job->target = (struct st_async_target){
        .unwind = {.arch = st_arch_of(st_native_machine()),
                   .memory = {.read = read_live, .context = local},
                   .find_code = st_space_find_code,
                   .context = st_process_source_space(local->source)},
        .block_size = BLOCK_SIZE,
        .sightings = &sightings,
    };
    st_async_mapped_describe(&local->mapped, &job->target);
    if (job->request->debuggee) {
        return take_held(job);
    }
    bool ok =
        rehearse(*job) && search_live(job, &sightings) &&
        st_ptrace_stop_process(local->procfs.pid, &job->threads, while_paused, job, job->err) &&
        job->ok &&
        name_target(job, "process", (uint64_t)local->procfs.pid, job->threads.items[0].name);
    st_vec_free(&job->threads);
    st_vec_free(&sightings);
    return ok;
}

bool st_async_local_snapshot(struct st_async_local_target *local, struct st_async_request *request,
                             struct st_async_tree *tree, struct st_error *err)
{
    struct job job = {local, request, .tree = tree, .err = err};
    return local->core ? read_core(&job) : read_process(&job);
}

struct st_async_local_target *st_async_open_process(struct symtrail *symbolizer, pid_t pid,
                                                    struct st_error *err)
{
    struct st_async_local_target *local = calloc(1, sizeof *local);
    if (!local) {
        st_fail_memory(err);
        return NULL;
    }
    local->source = st_process_source_open(symbolizer, pid, err);
    if (local->source && st_procfs_open(&local->procfs, pid, err) && refresh(local, err)) {
        return local;
    }
    st_async_local_close(local);
    return NULL;
}

struct st_async_local_target *st_async_open_core(struct symtrail *symbolizer, const char *path,
                                                 const char *exe, struct st_error *err)
{
    struct st_async_local_target *local = calloc(1, sizeof *local);
    if (!local) {
        st_fail_memory(err);
        return NULL;
    }
    struct st_core_process *core = st_core_process_open(symbolizer, path, exe, err);
    local->core = core;
    if (core && st_async_mapped_update(&local->mapped, core->space, &core->core->mappings, err)) {
        return local;
    }
    st_async_local_close(local);
    return NULL;
}

void st_async_local_close(struct st_async_local_target *local)
{
    if (!local) {
        return;
    }
    st_async_mapped_free(&local->mapped);
    st_core_process_close(local->core);
    if (local->source) {
        st_procfs_close(&local->procfs);
        symtrail_close(local->source);
    }
    free(local);
}
