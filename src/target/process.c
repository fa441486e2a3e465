/* A live process on this machine. */
#include <stdio.h>
#include <sys/uio.h>

#include "base/must.h"
#include "io/file.h"
#include "symbolize/process.h"
#include "target/ptrace_stop.h"

#define RED_ZONE 128
#define MOST_COPIED (128 * ST_KIB)
#define NAME_SIZE 64

struct live_process {
    struct st_target base;
    st_bytes maps; /* the mappings' paths point into it */
    char name[NAME_SIZE];
};

/* Copies up to `size` bytes from the process of a thread, and returns how many were there. */
static size_t copy_from_thread(uint64_t tid, uint64_t runtime_addr, void *to, size_t size)
{
    struct iovec ours = {to, size};
    struct iovec theirs = {(void *)(uintptr_t)runtime_addr, size};
    ssize_t copied = process_vm_readv((pid_t)tid, &ours, 1, &theirs, 1, 0);
    return copied > 0 ? (size_t)copied : 0;
}

static enum st_memory_status read_memory(struct st_target *target, uint64_t thread,
                                         uint64_t runtime_addr, void *to, size_t size)
{
    (void)target;
    return copy_from_thread(thread, runtime_addr, to, size) == size ? ST_MEMORY_READ
                                                                    : ST_MEMORY_UNMAPPED;
}

/* That of its program, since a 64-bit kernel also runs 32-bit ones; or else the host's. */
static const struct st_arch *find_arch(const struct st_procfs *procfs)
{
    char path[ST_PROCFS_PATH_SIZE];
    struct st_error ignored;
    struct st_arena arena ST_CLEANUP(st_arena_free);
    st_arena_init(&arena);
    struct st_file *file = st_file_open(st_procfs_path(procfs, "exe", path), false, &ignored);
    struct st_elf *elf = file ? st_elf_open(file, &arena, &ignored) : NULL;
    const struct st_arch *arch = elf ? st_arch_of_elf(elf) : NULL;
    st_elf_close(elf);
    st_file_close(file);
    return arch && arch->status_layout ? arch : st_host_arch();
}

static bool refresh(struct st_target *target, struct st_error *err)
{
    st_bytes *maps = &((struct live_process *)target)->maps;
    target->mappings.count = 0;
    if (!st_process_source_reload(target->source, maps, err)) {
        return false;
    }
    target->arch = find_arch(target->procfs); /* it may have run exec */
    target->current_thread = (uint64_t)target->procfs->task;
    return st_parse_mappings((struct st_slice){(const char *)maps->items, maps->count},
                             &target->mappings, err);
}

struct stop_work {
    struct live_process *process;
    void (*work)(void *context);
    void *context;
};

static void while_stopped(void *context)
{
    const struct stop_work *stop = context;
    struct live_process *self = stop->process;
    struct st_target *target = &self->base;
    ST_VEC_EACH (thread, &target->threads) {
        if (thread->registers.known) {
            target->current_thread = thread->tid;
            snprintf(self->name, sizeof self->name, "process %d (%s)", target->procfs->pid,
                     target->threads.items[0].name);
            break;
        }
    }
    if (stop->work) {
        stop->work(stop->context);
    }
}

static bool stop(struct st_target *target, void (*work)(void *context), void *context,
                 struct st_error *err)
{
    struct stop_work stop = {(struct live_process *)target, work, context};
    target->threads.count = 0;
    return st_ptrace_stop_process(target, while_stopped, &stop, err);
}

/*
 * A thread stands still only while its registers and the top of its stack are copied. Files are
 * opened and the copy is unwound after it has gone on. If a walk leads out of the copy, as on a
 * deep stack or a signal stack, that thread is stopped once more and unwound in place.
 */

struct stack_copy {
    bool is_taken;
    enum st_thread_state state;
    uint64_t start;
    st_bytes bytes;
};

struct stack_visit {
    struct st_target *target;
    st_stack_visitor *visit;
    void *context;
    struct stack_copy *copies; /* one for each thread */
};

static void copy_stack(void *context, struct st_thread *thread, enum st_thread_state state)
{
    const struct stack_visit *visit = context;
    const struct st_target *target = visit->target;
    struct stack_copy *copy = &visit->copies[thread - target->threads.items];
    uint64_t sp = thread->registers.values[target->arch->sp];
    struct st_vma stack = st_address_space_vma(target->space, sp);
    copy->is_taken = true;
    copy->state = state;
    copy->start = st_max(sp - RED_ZONE, stack.start);

    size_t size = stack.end > copy->start ? st_min(stack.end - copy->start, MOST_COPIED) : 0;
    st_must(st_vec_reserve(&copy->bytes, size));
    copy->bytes.count = copy_from_thread(thread->tid, copy->start, copy->bytes.items, size);
}

/* Once a thread has gone on, only its code is still what it was. */
static enum st_memory_status read_code(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    const struct st_target *target = context;
    return (st_address_space_vma(target->space, runtime_addr).flags & ST_MAPPING_EXECUTE) &&
                   copy_from_thread(target->current_thread, runtime_addr, to, size) == size
               ? ST_MEMORY_READ
               : ST_MEMORY_NOT_SAVED;
}

static bool visit_thread(const struct stack_visit *visit, const struct st_thread *thread,
                         enum st_thread_state state, struct st_memory memory)
{
    struct st_thread_stack stack = {
        .thread = thread,
        .state = state,
        .view = st_target_unwind_view(visit->target),
        .is_copy = memory.copy != NULL,
    };
    stack.view.memory = memory;
    stack.view.signature_mask = thread->signature_mask;
    visit->target->current_thread = thread->tid;
    return visit->visit(visit->context, &stack);
}

static bool visit_copy(const struct stack_visit *visit, const struct st_thread *thread,
                       const struct stack_copy *copy)
{
    struct st_memory memory = {
        .copy_addr = copy->start,
        .copy_size = copy->bytes.count,
        .copy = copy->bytes.items,
        .read = read_code,
        .context = visit->target,
    };
    return visit_thread(visit, thread, copy->state, memory);
}

/* The memory of a thread that stands still, with the page that was read last. */
struct stopped_memory {
    uint64_t tid;
    bool has_page;
    uint64_t page_addr;
    uint8_t page[4096];
};

static enum st_memory_status read_stopped(void *context, uint64_t runtime_addr, void *to,
                                          size_t size)
{
    struct stopped_memory *memory = context;
    const size_t page_size = sizeof memory->page;
    uint64_t offset = runtime_addr % page_size;
    if (!st_fits(offset, size, page_size)) {
        bool is_whole = copy_from_thread(memory->tid, runtime_addr, to, size) == size;
        return is_whole ? ST_MEMORY_READ : ST_MEMORY_UNMAPPED;
    }

    if (!memory->has_page || memory->page_addr != runtime_addr - offset) {
        memory->page_addr = runtime_addr - offset;
        memory->has_page =
            copy_from_thread(memory->tid, memory->page_addr, memory->page, page_size) > 0;
    }
    if (!memory->has_page) {
        return ST_MEMORY_UNMAPPED;
    }
    memcpy(to, memory->page + offset, size);
    return ST_MEMORY_READ;
}

static void visit_in_place(void *context, struct st_thread *thread, enum st_thread_state state)
{
    struct stopped_memory memory = {.tid = thread->tid};
    visit_thread(context, thread, state,
                 (struct st_memory){.read = read_stopped, .context = &memory});
}

static bool visit_stacks(struct st_target *target, st_stack_visitor *visitor, void *context,
                         struct st_error *err)
{
    st_threads *threads = &target->threads;
    threads->count = 0;
    if (!st_list_threads((pid_t)target->pid, threads, err)) {
        return false;
    }

    struct stack_copy *copies ST_AUTO_FREE = st_xnew_array(struct stack_copy, threads->count);
    struct stack_visit visit = {target, visitor, context, copies};
    st_threads unfinished ST_AUTO_FREE = {0};
    bool ok = st_ptrace_stop_threads(target, threads, copy_stack, &visit, err);
    for (size_t i = 0; i < threads->count; i++) {
        if (ok && copies[i].is_taken && !visit_copy(&visit, &threads->items[i], &copies[i])) {
            st_vec_add(&unfinished, threads->items[i]);
        }
        st_vec_free(&copies[i].bytes);
    }
    return ok && (unfinished.count == 0 ||
                  st_ptrace_stop_threads(target, &unfinished, visit_in_place, &visit, err));
}

static void close_process(struct st_target *target)
{
    struct live_process *self = (struct live_process *)target;
    symtrail_close(target->source);
    st_vec_free(&target->threads);
    st_vec_free(&target->mappings);
    st_vec_free(&self->maps);
    free(self);
}

static const struct st_target_ops ops = {
    .read = read_memory,
    .refresh = refresh,
    .close = close_process,
    .stop = stop,
    .visit_stacks = visit_stacks,
};

struct st_target *st_target_open_process(struct symtrail *symbolizer, pid_t pid,
                                         struct st_target *debugger, struct st_error *err)
{
    struct symtrail_source *source = st_process_source_open(symbolizer, pid, err);
    if (!source) {
        return NULL;
    }

    const struct st_procfs *procfs = st_process_source_procfs(source);
    struct live_process *self = st_xnew(struct live_process);
    snprintf(self->name, sizeof self->name, "process %d", pid);
    self->base = (struct st_target){
        .ops = &ops,
        .name = debugger ? debugger->name : self->name,
        .arch = find_arch(procfs),
        .current_thread = (uint64_t)procfs->task,
        .is_running = !debugger,
        .pid = (uint64_t)procfs->pid,
        .space = st_process_source_space(source),
        .source = source,
        .procfs = procfs,
        .debugger = debugger,
    };
    return &self->base;
}
