#include "tools/crash/stacks.h"

#include <inttypes.h>
#include <signal.h>

#include "base/map.h"
#include "base/must.h"
#include "module/build_check.h"
#include "symbolize/batch.h"
#include "symbolize/process.h"
#include "target/core/core.h"
#include "tools/crash/log/pattern.h"
#include "unwind/walk.h"

#define NAMING_STEP 256
#define MOST_FRAMES_CHECKED 256
#define PUSH_REACH 4096 /* how far below the stack pointer a function may write */
#define LARGEST_FRAME (16 * ST_MIB)

/* Where frames may be missing in the middle of a stack: the first callee of each kind, or 0. */
struct stack_gaps {
    uint64_t without_rules;
    uint64_t callback;
};

static const char *describe_walk(struct st_crash *crash, const struct st_stop *stop,
                                 struct stack_gaps gaps, enum st_thread_state state)
{
    struct st_buffer note ST_CLEANUP(st_buffer_free) = {0};
    if (gaps.without_rules) {
        st_put(&note, "frame pointers were followed from ");
        st_put_address(&note, gaps.without_rules);
        st_put(&note, ", so callers that keep none may be missing");
    }
    if (gaps.callback) {
        st_put(&note, note.bytes.count ? "; " : "");
        st_put(&note, "the C frames that called ");
        st_put_address(&note, gaps.callback);
        st_put(&note, " are missing, as Go reuses their stack in a panic");
    }
    if (stop->reason != ST_STOP_OUTERMOST) {
        st_put(&note, note.bytes.count ? "; then " : "");
        st_put_stop(&note, stop);
    }
    if (note.bytes.count && state == ST_THREAD_BLOCKED) {
        st_put(&note, " (the thread is blocked in the kernel, and shows only its pc and sp)");
    }

    st_must(!note.failed);
    return note.bytes.count ? st_crash_string(crash, st_buffer_slice(&note)) : NULL;
}

/* Unwinds into the last thread that was added. */
static struct st_stop add_frames(struct st_crash *crash, const struct st_thread_stack *stack)
{
    struct st_walk walk;
    uint64_t callee = 0;
    struct stack_gaps gaps = {0};
    st_walk_start(&walk, &stack->view, &stack->thread->registers);
    while (st_walk_next(&walk)) {
        struct st_crash_frame *frame = st_crash_add_frame(crash);
        frame->address = walk.frame.registers.pc;
        frame->is_signal_return = walk.frame.is_signal_return;
        frame->result.elf_address = st_frame_lookup_pc(&walk.frame); /* until it is looked up */
        if (walk.frame.found_by == ST_BY_FRAME_POINTER && !gaps.without_rules) {
            gaps.without_rules = callee;
        } else if (walk.frame.found_by == ST_BY_GOROUTINE && !gaps.callback) {
            gaps.callback = callee;
        }
        callee = frame->address;
    }
    st_vec_last(&crash->threads)->note = describe_walk(crash, &walk.stop, gaps, stack->state);
    return walk.stop;
}

static bool add_thread(void *context, const struct st_thread_stack *stack)
{
    struct st_crash *crash = context;
    const char *name = stack->thread->name;
    struct st_crash_thread *added = st_crash_add_thread(crash);
    added->tid = stack->thread->tid;
    added->has_tid = true;
    added->name = name[0] ? st_crash_string(crash, st_slice_of(name)) : NULL;

    struct st_stop stop = {ST_STOP_NOT_YET};
    if (stack->state == ST_THREAD_NO_ANSWER) {
        added->note = "the thread did not stop when asked";
    } else {
        stop = add_frames(crash, stack);
    }
    if (stack->is_copy &&
        (stop.reason == ST_STOP_NOT_SAVED || stop.reason == ST_STOP_OTHER_STACK)) {
        crash->frames.count = added->first_frame;
        crash->threads.count--;
        return false;
    }
    added->stray_return = stop.reason == ST_STOP_NO_CALL ? stop.address : 0;
    return true;
}

/* A file's message begins with a path. If that is the module's own, reports have said it. */
static void list_problem(struct st_crash *crash, const struct st_mapped_file *file)
{
    const char *path = file->mapping.path.text;
    const char *problem = st_crash_string(crash, st_slice_of(st_without_name(file->problem, path)));
    st_vec_add(&crash->modules, (struct st_crash_module){.path = path, .problem = problem});
}

static void note_modules(struct st_crash *crash, struct st_address_space *space,
                         const uint64_t *lookup_pcs)
{
    struct st_map listed ST_CLEANUP(st_map_free) = {0};
    for (size_t i = 0; i < crash->frames.count; i++) {
        struct st_location place;
        if (st_address_space_locate(space, lookup_pcs[i], &place)) {
            crash->frames.items[i].module = place.query.module;
        }
        if (crash->frames.items[i].module || crash->frames.items[i].result.symbol) {
            continue;
        }
        const struct st_mapped_file *file = place.vma.has_file ? place.vma.file : NULL;
        if (file && file->problem && !st_map_get(&listed, (uintptr_t)file)) {
            st_must(st_map_put(&listed, (uintptr_t)file, 1));
            list_problem(crash, file);
        }
    }
}

/* Names all frames as one batch, and lists the files that could not be used. */
static void name_frames(struct st_crash *crash, const struct st_target *target)
{
    size_t count = crash->frames.count;
    uint64_t *lookup_pcs ST_AUTO_FREE = st_xnew_array(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        lookup_pcs[i] = crash->frames.items[i].result.elf_address;
    }

    struct st_lookup_batch batch = st_batch_of_addresses(target->source, lookup_pcs, count, 0);
    st_must(st_batch_prepare(&batch) != -ENOMEM);
    for (size_t first = 0; first < count; first += NAMING_STEP) {
        struct symtrail_result results[NAMING_STEP];
        size_t step = st_min(count - first, NAMING_STEP);
        st_must(st_batch_answer(&batch, first, step, results) != -ENOMEM);
        for (size_t i = 0; i < step; i++) {
            crash->frames.items[first + i].result = results[i];
        }
    }
    note_modules(crash, target->space, lookup_pcs);
}

/* The main thread, then the others by their ids. */
static int compare_threads(const void *left, const void *right, void *pid)
{
    uint32_t a = (uint32_t)(((const struct st_crash_thread *)left)->tid - *(uint64_t *)pid);
    uint32_t b = (uint32_t)(((const struct st_crash_thread *)right)->tid - *(uint64_t *)pid);
    return st_compare(a, b);
}

bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err)
{
    struct st_target *target = st_target_open_process(symbolizer, pid, NULL, err);
    crash->target = target;
    if (!target || !st_target_visit_stacks(target, add_thread, crash, err)) {
        return false;
    }
    if (crash->threads.count == 0 || st_process_source_is_outdated(target->source)) {
        return st_fail_as(err, ESRCH, "process %d: it has ended, or run another program", pid);
    }

    crash->pid = target->pid;
    qsort_r(crash->threads.items, crash->threads.count, sizeof *crash->threads.items,
            compare_threads, &crash->pid);
    crash->program = crash->threads.items[0].name;
    name_frames(crash, target);
    return true;
}

static bool is_stack_overflow(const struct st_core *core)
{
    uint64_t sp = core->threads.items[0].registers.values[core->arch->sp];
    uint64_t fault = core->signal.fault_addr;
    const struct st_mapping *stack = st_core_mapping_at(core, sp);
    if (fault < sp) {
        return sp - fault <= PUSH_REACH;
    }

    /* A large frame takes the stack pointer out of the stack before anything is written. */
    return fault - sp < LARGEST_FRAME && !(stack && (stack->flags & ST_MAPPING_WRITE)) &&
           core->threads.items[0].registers.pc != fault;
}

static const char *describe_cause(struct st_crash *crash, const struct st_core *core)
{
    const struct st_core_signal *signal = &core->signal;
    if (!signal->has_details) {
        return NULL;
    }
    if (signal->code <= 0) {
        bool is_own = signal->sender == core->pid;
        return is_own ? NULL : st_crash_printf(crash, "sent by process %u", signal->sender);
    }

    const char *what = NULL;
    if (signal->number == SIGSEGV && (signal->code == SEGV_MAPERR || signal->code == SEGV_ACCERR)) {
        if (is_stack_overflow(core)) {
            return st_crash_printf(crash, "stack overflow at %#" PRIx64, signal->fault_addr);
        }
        what = signal->code == SEGV_MAPERR ? "is not mapped" : "does not allow this access";
    } else if (signal->number == SIGBUS && signal->code != SI_KERNEL) {
        what = signal->code == BUS_ADRALN ? "is misaligned" : "has no storage behind it";
    }
    return what ? st_crash_printf(crash, "address 0x%" PRIx64 " %s", signal->fault_addr, what)
                : NULL;
}

/* Unwinds a thread, and checks its return addresses in a module. */
static void check_returns(struct st_build_check *check, struct st_target *target,
                          const struct st_thread *thread, const struct st_module *module)
{
    struct st_unwind_target view = st_target_unwind_view(target);
    view.checks_all_calls = false; /* to get past the first return address that follows no call */

    struct st_walk walk;
    st_walk_start(&walk, &view, &thread->registers);
    while (walk.frame_count < MOST_FRAMES_CHECKED && st_walk_next(&walk)) {
        uint64_t pc = walk.frame.registers.pc;
        const struct st_code_range *code = st_walk_find_code(&walk, pc - 1);
        struct st_call call;
        if (st_frame_lookup_pc(&walk.frame) == pc || !code || code->module != module) {
            continue;
        }
        uint64_t elf_addr = pc - code->bias;
        if (!st_walk_call_before(&walk, pc, &call) || call.is_call) {
            st_check_call(check);
        } else if (!walk.stop.reason) {
            st_check_stray(check, elf_addr, true);
        }
    }
    if (check->strays == 1) {
        st_check_call(check); /* one alone, as an overwritten stack has, is no majority */
    }
}

/* A return address that follows no call casts doubt on a file that no build id vouches for. */
static void check_stray(struct st_crash *crash, struct st_target *target,
                        const struct st_thread *thread, uint64_t return_addr)
{
    struct st_location place;
    if (!st_address_space_locate(target->space, return_addr - 1, &place) ||
        place.vma.file->mapping.build_id.size > 0) {
        return;
    }

    struct st_build_check check;
    struct st_error why;
    st_build_check_begin(&check, place.query.module);
    check_returns(&check, target, thread, place.query.module);
    if (st_build_verdict(&check, &why) != ST_FIT_REFUTED) {
        return;
    }

    const char *path = place.vma.file->path;
    ST_VEC_EACH (known, &crash->modules) {
        if (strcmp(known->path, path) == 0) {
            return;
        }
    }
    ST_VEC_EACH (frame, &crash->frames) {
        if (frame->result.module && strcmp(frame->result.module, path) == 0) {
            frame->result = (struct symtrail_result){.module = frame->result.module,
                                                     .elf_address = frame->result.elf_address,
                                                     .reason = SYMTRAIL_MODULE_MISMATCHED};
        }
    }
    const char *problem = st_crash_string(crash, st_slice_of(why.message));
    st_vec_add(&crash->modules, (struct st_crash_module){.path = path, .problem = problem});
}

bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err)
{
    struct st_target *target = st_target_open_core(symbolizer, path, exe, err);
    if (!target) {
        return false;
    }
    const struct st_core *core = target->core;
    if (core->missing_size > 0) {
        st_warn(&symbolizer->settings.warner,
                "%s: truncated: its last %" PRIu64 " bytes are missing", path, core->missing_size);
    }

    crash->target = target;
    if (!st_target_visit_stacks(target, add_thread, crash, err)) {
        return false;
    }
    crash->pid = target->pid;
    crash->program = target->program;
    crash->signal = core->signal.number;
    crash->cause = describe_cause(crash, core);
    crash->threads.items[0].crashed = core->signal.number != 0;
    name_frames(crash, target);
    for (size_t i = 0; i < crash->threads.count; i++) {
        uint64_t stray = crash->threads.items[i].stray_return;
        if (stray) {
            check_stray(crash, target, &target->threads.items[i], stray);
        }
    }
    return true;
}
