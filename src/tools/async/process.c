/*
 * A running process stands still only while its memory is copied, and its futures are read from the
 * copy. A small process is copied whole. A large one is first read while it runs, which tells the
 * pages that matter; the tasks that start meanwhile are found through their runtime's lists.
 */
#include "tools/async/process.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/parallel.h"
#include "procfs/host.h"
#include "procfs/resident.h"
#include "target/frozen.h"
#include "tools/async/live.h"
#include "tools/async/mapped.h"

#define BLOCK_SIZE (32 * ST_KIB)
#define GLANCE_BLOCK_SIZE (4 * ST_KIB)
#define LARGEST_WHOLE_COPY (128 * ST_MIB)
#define MOST_PARTIAL_COPIES 3
#define COPIED_STACK (128 * ST_KIB) /* above each thread's stack pointer */
#define RED_ZONE 128

struct st_async_process {
    struct st_target *target;
    struct st_async_mapped mapped;
    bool has_indexes;
    st_u64s glanced_hits; /* of st_async_process_scan */
};

/* What is done while the process stands still. */
enum stop_work_kind {
    COPY_WHOLE,
    COPY_PART,
    WALK,
};

struct process_snapshot {
    struct st_async_process *process;
    struct st_target *target;
    struct st_async_request *request;
    struct st_snapshot_input input;
    struct st_async_tree *tree;
    struct st_error *err;
    enum stop_work_kind work;
    bool has_failed;

    ST_VEC(struct st_async_thread) threads;
    st_address_ranges touched;
    st_u64s scan_hits;
    struct st_frozen frozen;
};

struct st_async_process *st_async_process_new(struct st_target *target)
{
    if (!target) {
        return NULL;
    }
    struct st_async_process *process = st_xnew(struct st_async_process);
    process->target = target;
    return process;
}

void st_async_process_use(struct st_async_process *process, struct st_module *module)
{
    st_vec_add(&process->mapped.substitutes, module);
}

void st_async_process_free(struct st_async_process *process)
{
    if (process) {
        st_async_mapped_free(&process->mapped);
        st_target_close(process->target);
        st_vec_free(&process->glanced_hits);
        free(process);
    }
}

/* Completes the input with the threads of the last stop, and with the request as it is now. */
static void complete_input(struct process_snapshot *self)
{
    self->threads.count = 0;
    ST_VEC_EACH (thread, &self->target->threads) {
        const char *place = st_async_tree_format(
            self->tree, thread->name[0] ? "thread %" PRIu64 " (%s)" : "thread %" PRIu64,
            thread->tid, thread->name);
        if (thread->registers.known) {
            st_vec_add(&self->threads,
                       (struct st_async_thread){place, thread->registers, thread->signature_mask});
        }
    }

    self->input.now_ns = st_async_now(self->target);
    self->input.threads = self->threads.items;
    self->input.thread_count = self->threads.count;
    self->input.roots = self->request->roots;
    self->input.root_count = self->request->root_count;
    self->input.wants_locals = self->request->wants_locals;
    self->input.wants_frames_only = self->request->wants_frames_only;
}

static bool update_mappings(struct process_snapshot *self)
{
    struct st_async_mapped *mapped = &self->process->mapped;
    if (!st_target_refresh(self->target, self->err) ||
        !st_async_mapped_update(mapped, self->target, self->err)) {
        return false;
    }
    st_async_mapped_describe(mapped, &self->input);
    return true;
}

static bool add_range(void *context, uint64_t start, uint64_t end)
{
    st_vec_add((st_address_ranges *)context, (struct st_address_range){start, end});
    return true;
}

/* To read a page that the process has never touched would cost it memory, and us time. */
static uint64_t list_touched(struct process_snapshot *self)
{
    int pagemap = st_pagemap_open(self->target->procfs);
    self->touched.count = 0;
    for (size_t i = 0; i < self->input.range_count; i++) {
        st_each_touched_run(pagemap, self->input.ranges[i].start, self->input.ranges[i].end,
                            add_range, &self->touched);
    }
    st_pagemap_close(pagemap);

    uint64_t size = 0;
    ST_VEC_EACH (range, &self->touched) {
        size += range->end - range->start;
    }
    return size;
}

static void want_touched(struct process_snapshot *self)
{
    ST_VEC_EACH (range, &self->touched) {
        st_frozen_want(&self->frozen, range->start, range->end);
    }
}

static void want_stacks(struct process_snapshot *self)
{
    ST_VEC_EACH (thread, &self->threads) {
        uint64_t sp = thread->registers.values[self->target->arch->sp];
        struct st_vma stack = st_address_space_vma(self->target->space, sp);
        if (stack.flags & ST_MAPPING_WRITE) {
            st_frozen_want(&self->frozen, st_max(sp - RED_ZONE, stack.start),
                           st_min(sp + COPIED_STACK, stack.end));
        }
    }
}

static void scan_touched(struct process_snapshot *self, unsigned jobs)
{
    struct st_snapshot_input input = self->input;
    input.ranges = self->touched.items;
    input.range_count = self->touched.count;
    input.scan_jobs = jobs;
    input.thread_count = 0; /* their stacks are left out by the walk */
    st_async_search(&input, &self->scan_hits);
}

static void read_from_copy(struct process_snapshot *self, bool is_copy)
{
    struct st_rust_target *rust = &self->input.rust;
    rust->memory = is_copy ? st_frozen_memory(&self->frozen) : st_target_memory(self->target);
    rust->page_at = is_copy ? st_frozen_page : NULL;
}

static void while_stopped(void *context)
{
    struct process_snapshot *self = context;
    if (self->request->on_stop) {
        self->request->on_stop(self->request);
    }
    complete_input(self);
    if (self->target->is_running && self->input.thread_count == 0) {
        self->has_failed =
            !st_fail_as(self->err, ESRCH, "process %" PRIu64 ": it has ended", self->target->pid);
    } else if (self->work == WALK) {
        st_async_snapshot(&self->input, self->tree);
    } else if (!update_mappings(self)) {
        self->has_failed = true;
    } else if (self->work == COPY_WHOLE) {
        list_touched(self);
        want_touched(self);
        want_stacks(self);
        st_frozen_copy(&self->frozen);
    } else {
        want_stacks(self);
        st_frozen_copy_changes(&self->frozen);
    }
    self->request->resumed_ns = st_event_clock_ns();
}

static bool stop_for(struct process_snapshot *self, enum stop_work_kind work)
{
    self->work = work;
    return st_target_stop(self->target, while_stopped, self, self->err) && !self->has_failed;
}

static bool read_whole_copy(struct process_snapshot *self)
{
    self->frozen.is_whole = true;
    want_touched(self);
    if (!stop_for(self, COPY_WHOLE)) {
        return false;
    }
    read_from_copy(self, true);
    scan_touched(self, 1);
    st_async_snapshot(&self->input, self->tree);
    return true;
}

/* Reads the running process once for nothing but the pages that it takes. */
static bool rehearse(struct process_snapshot *self)
{
    if (!st_target_stop(self->target, NULL, NULL, self->err)) {
        return false;
    }
    complete_input(self);
    ST_VEC_EACH (hit, &self->scan_hits) {
        st_frozen_want(&self->frozen, *hit, *hit + 1);
    }
    st_frozen_copy(&self->frozen);

    struct st_async_tree unused;
    st_async_tree_init(&unused);
    st_async_snapshot(&self->input, &unused);
    st_async_tree_free(&unused);
    return true;
}

static bool read_partial_copy(struct process_snapshot *self)
{
    read_from_copy(self, true);
    if (!rehearse(self)) {
        return false;
    }

    for (int i = 0; i < MOST_PARTIAL_COPIES; i++) {
        if (!stop_for(self, COPY_PART)) {
            return false;
        }
        st_async_snapshot(&self->input, self->tree);
        if (self->frozen.misses == 0) {
            return true;
        }
        st_async_tree_free(self->tree);
        st_async_tree_init(self->tree);
    }
    read_from_copy(self, false);
    return stop_for(self, WALK);
}

static bool take_snapshot(struct process_snapshot *self)
{
    const struct st_target *target = self->target;
    if (!target->procfs) {
        return stop_for(self, WALK);
    }

    self->input.scan_hits = &self->scan_hits;
    if (list_touched(self) <= LARGEST_WHOLE_COPY && target->is_running) {
        return read_whole_copy(self);
    }
    scan_touched(self, target->is_running ? self->frozen.jobs : 1);
    return target->is_running && !self->request->stops_once ? read_partial_copy(self)
                                                            : stop_for(self, WALK);
}

bool st_async_process_snapshot(struct st_async_process *process, struct st_async_request *request,
                               struct st_async_tree *tree, struct st_error *err)
{
    struct st_target *target = process->target;
    if (target->arch && !target->arch->convention) {
        return st_fail(err, "futures cannot be read on %s", target->arch->name);
    }

    /* The first update reads the debug data, and a running process's heaps grow meanwhile. */
    struct process_snapshot self = {
        .process = process, .target = target, .request = request, .tree = tree, .err = err};
    if ((target->is_running && !process->has_indexes && !update_mappings(&self)) ||
        !update_mappings(&self)) {
        return false;
    }
    process->has_indexes = true;

    self.input.unwind = st_target_unwind_view(target);
    self.input.unwind.checks_all_calls = target->core != NULL;
    self.input.rust.block_size = BLOCK_SIZE;
    read_from_copy(&self, false);
    unsigned jobs = self.input.rust.modules[0].index->module->settings->jobs;
    st_frozen_init(&self.frozen, target, jobs ?: st_processor_count());

    struct st_async_sockets sockets;
    st_async_list_sockets(target, &sockets);
    bool ok = take_snapshot(&self);
    st_async_add_peers(&sockets, tree);
    if (ok) {
        tree->target = st_arena_string(&tree->arena, st_slice_of(target->name));
    }
    st_frozen_free(&self.frozen);
    st_vec_free(&self.threads);
    st_vec_free(&self.touched);
    st_vec_free(&self.scan_hits);
    return ok;
}

bool st_async_process_scan(struct st_async_process *process, struct st_error *err)
{
    struct process_snapshot self = {.process = process, .target = process->target, .err = err};
    if (!self.target->arch->convention) {
        return st_fail(err, "futures cannot be read on %s", self.target->arch->name);
    }
    if (!update_mappings(&self)) {
        return false;
    }

    self.input.rust.block_size = GLANCE_BLOCK_SIZE;
    read_from_copy(&self, false);
    list_touched(&self);
    scan_touched(&self, 1);
    st_vec_free(&self.touched);
    st_vec_free(&process->glanced_hits);
    process->glanced_hits = self.scan_hits;
    return true;
}

void st_async_process_glance(struct st_async_process *process,
                             const struct st_async_request *request, struct st_async_tree *tree)
{
    struct st_snapshot_input input = {
        .rust = {st_target_memory(process->target), GLANCE_BLOCK_SIZE},
        .roots = request->roots,
        .root_count = request->root_count,
        .scan_hits = &process->glanced_hits,
        .wants_frames_only = true,
    };
    st_async_mapped_describe(&process->mapped, &input);
    st_async_snapshot(&input, tree);
}
