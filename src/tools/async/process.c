/*
 * A process stands still only for the walk itself. Its debug data is read and its memory is
 * scanned before, and the tasks that start meanwhile are found through their runtime's lists.
 */
#include "tools/async/process.h"

#include <inttypes.h>

#include "base/must.h"
#include "procfs/resident.h"
#include "tools/async/mapped.h"

#define BLOCK_SIZE (32 * ST_KIB)

struct st_async_process {
    struct st_target *target;
    struct st_async_mapped mapped;
    bool has_indexes;
    bool is_warm;
};

struct process_snapshot {
    struct st_target *target;
    struct st_async_request *request;
    struct st_snapshot_input input;
    struct st_async_tree *tree;
    bool has_ended;

    ST_VEC(struct st_async_thread) threads;
    st_u64s scan_hits;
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

void st_async_process_free(struct st_async_process *process)
{
    if (process) {
        st_async_mapped_free(&process->mapped);
        st_target_close(process->target);
        free(process);
    }
}

/* Completes the input with the threads of the last stop, and with the request as it is now. */
static const struct st_snapshot_input *complete_input(struct process_snapshot *self)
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

    self->input.threads = self->threads.items;
    self->input.thread_count = self->threads.count;
    self->input.roots = self->request->roots;
    self->input.root_count = self->request->root_count;
    self->input.wants_locals = self->request->wants_locals;
    return &self->input;
}

/* Unwinding opens files, and may fetch them. With the registers in hand, the process can go on. */
static bool warm_up(struct st_async_process *process, struct process_snapshot *self,
                    struct st_error *err)
{
    if (!self->target->is_running || process->is_warm || self->request->stops_once) {
        return true;
    }
    process->is_warm = true;
    if (!st_target_stop(self->target, NULL, NULL, err)) {
        return false;
    }
    st_async_warm_up(complete_input(self));
    return true;
}

static bool add_range(void *context, uint64_t start, uint64_t end)
{
    st_vec_add((st_address_ranges *)context, (struct st_address_range){start, end});
    return true;
}

/* To read a page that the process has never touched would cost it memory, and us time. */
static void scan_touched_pages(struct process_snapshot *self)
{
    st_address_ranges touched ST_AUTO_FREE = {0};
    struct st_snapshot_input input = self->input;
    int pagemap = st_pagemap_open(self->target->procfs);
    for (size_t i = 0; i < input.range_count; i++) {
        st_each_touched_run(pagemap, input.ranges[i].start, input.ranges[i].end, add_range,
                            &touched);
    }
    st_pagemap_close(pagemap);

    input.ranges = touched.items;
    input.range_count = touched.count;
    input.thread_count = 0; /* their stacks are left out at the stop, as they are then */
    st_async_search(&input, &self->scan_hits);
}

static void while_stopped(void *context)
{
    struct process_snapshot *self = context;
    if (self->request->on_stop) {
        self->request->on_stop(self->request);
    }
    const struct st_snapshot_input *input = complete_input(self);
    self->has_ended = self->target->is_running && input->thread_count == 0;
    if (!self->has_ended) {
        st_async_snapshot(input, self->tree);
    }
}

static bool take_snapshot(struct process_snapshot *self, struct st_error *err)
{
    struct st_target *target = self->target;
    if (target->procfs) {
        scan_touched_pages(self);
    }
    if (!st_target_stop(target, while_stopped, self, err)) {
        return false;
    }
    if (self->has_ended) {
        return st_fail_as(err, ESRCH, "process %" PRIu64 ": it has ended", target->pid);
    }
    self->tree->target = st_arena_string(&self->tree->arena, st_slice_of(target->name));
    return true;
}

static bool update_mappings(struct st_async_process *process, struct st_error *err)
{
    return st_target_refresh(process->target, err) &&
           st_async_mapped_update(&process->mapped, process->target, err);
}

bool st_async_process_snapshot(struct st_async_process *process, struct st_async_request *request,
                               struct st_async_tree *tree, struct st_error *err)
{
    struct st_target *target = process->target;
    if (target->arch && (!target->arch->convention || target->arch->word_size < sizeof(uint64_t))) {
        return st_fail(err, "futures cannot be read on %s", target->arch->name);
    }

    /* The first update reads the debug data, and a running process's heaps grow meanwhile. */
    if (target->is_running && !process->has_indexes && !update_mappings(process, err)) {
        return false;
    }
    if (!update_mappings(process, err)) {
        return false;
    }
    process->has_indexes = true;

    struct process_snapshot self = {.target = target, .request = request, .tree = tree};
    self.input = (struct st_snapshot_input){
        .unwind = st_target_unwind_view(target),
        .rust = {st_target_memory(target), BLOCK_SIZE},
        .scan_hits = target->procfs ? &self.scan_hits : NULL,
    };
    self.input.unwind.checks_all_calls = target->core != NULL;
    st_async_mapped_describe(&process->mapped, &self.input);

    bool ok = warm_up(process, &self, err) && take_snapshot(&self, err);
    st_vec_free(&self.threads);
    st_vec_free(&self.scan_hits);
    return ok;
}
