#include "tools/crash/threads.h"

#include "base/map.h"
#include "symbolize/batch.h"
#include "target/core/core.h"
#include "tools/crash/log/pattern.h"

#define NAMING_STEP 256

void st_thread_reader_init(struct st_thread_reader *reader, struct st_crash *crash)
{
    *reader = (struct st_thread_reader){
        .crash = crash,
        .frames = st_frame_reader_new(crash->target->space, crash->target->arch),
    };
}

void st_thread_reader_free(struct st_thread_reader *reader)
{
    st_frame_reader_free(reader->frames);
    st_call_stack_free(&reader->stack);
    st_vec_free(&reader->waits);
    st_vec_free(&reader->variables);
    st_vec_free(&reader->chain_lengths);
}

void st_thread_reader_restart(struct st_thread_reader *reader)
{
    struct st_crash *crash = reader->crash;
    crash->threads.count = 0;
    crash->frames.count = 0;
    crash->modules.count = 0;
    crash->findings.count = 0;
    reader->waits.count = 0;
}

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

static void add_frames(struct st_crash *crash, const struct st_call_stack *stack,
                       enum st_thread_state state)
{
    uint64_t callee = 0;
    struct stack_gaps gaps = {0};
    ST_VEC_EACH (found, &stack->frames) {
        struct st_crash_frame *frame = st_crash_add_frame(crash);
        frame->address = found->pc;
        frame->is_signal_return = found->is_signal_return;
        frame->is_tail_call = found->is_tail_call;
        frame->result.elf_address = found->lookup_pc; /* until it is looked up */
        if (found->found_by == ST_BY_FRAME_POINTER && !gaps.without_rules) {
            gaps.without_rules = callee;
        } else if (found->found_by == ST_BY_GOROUTINE && !gaps.callback) {
            gaps.callback = callee;
        }
        callee = frame->address;
    }

    struct st_crash_thread *thread = st_vec_last(&crash->threads);
    thread->note = describe_walk(crash, &stack->stop, gaps, state);
    thread->stray_return = stack->stop.reason == ST_STOP_NO_CALL ? stack->stop.address : 0;
}

static void keep_variable(void *context, const struct st_variable_text *text)
{
    struct st_thread_reader *reader = context;
    struct st_crash_variable variable = {
        .name = st_crash_string(reader->crash, st_slice_of(text->name)),
        .type = st_crash_string(reader->crash, st_slice_of(text->type)),
        .value = st_crash_string(reader->crash, text->value),
        .level = text->level,
        .first_line = text->first_line,
        .is_argument = text->is_argument,
    };
    st_vec_add(&reader->variables, variable);
}

/* No report shows the frames that a recursion repeats. */
static void add_variables(struct st_thread_reader *reader)
{
    struct st_crash *crash = reader->crash;
    const struct st_crash_thread *thread = st_vec_last(&crash->threads);
    struct st_variable_request request = {crash->has_locals, keep_variable, reader};
    reader->chain_lengths.count = st_min(reader->chain_lengths.count, thread->first_frame);
    st_must(st_vec_extend(&reader->chain_lengths, crash->frames.count));
    for (size_t i = 0; i < thread->frame_count; i++) {
        struct st_repeat repeat = st_crash_repeat_at(crash, thread, i);
        if (repeat.length) {
            i += repeat.length - 1;
            continue;
        }

        reader->variables.count = 0;
        size_t length = st_call_stack_read_variables(reader->frames, &reader->stack, i, &request);
        reader->chain_lengths.items[thread->first_frame + i] = (uint32_t)length;

        struct st_crash_frame *frame = &st_crash_frames(crash, thread)[i];
        size_t size = reader->variables.count * sizeof *frame->variables;
        frame->has_variables = length > 0;
        frame->variable_count = (uint32_t)reader->variables.count;
        frame->variables =
            size ? st_must(st_arena_copy(&crash->arena, reader->variables.items, size)) : NULL;
    }
}

struct copied_memory {
    struct st_target *target;
    struct st_memory copy;
};

/* A thread has gone on since its stack was copied, so of all else only constants still hold. */
static enum st_memory_status read_unchanged(void *context, uint64_t runtime_addr, void *to,
                                            size_t size)
{
    const struct copied_memory *self = context;
    struct st_target *target = self->target;
    if (st_memory_read(&self->copy, runtime_addr, to, size) == ST_MEMORY_READ) {
        return ST_MEMORY_READ;
    }
    struct st_vma vma = st_address_space_vma(target->space, runtime_addr);
    return vma.has_file && !(vma.flags & ST_MAPPING_WRITE) && size <= vma.end - runtime_addr
               ? st_target_read(target, target->current_thread, runtime_addr, to, size)
               : ST_MEMORY_NOT_SAVED;
}

static void read_stack(struct st_thread_reader *reader, const struct st_thread_stack *stack)
{
    struct st_target *target = reader->crash->target;
    struct copied_memory copied = {target, stack->view.memory};
    st_call_stack_unwind(&reader->stack, &stack->view, &stack->thread->registers, ST_FRAMES_KEPT);
    if (stack->is_copy) {
        reader->stack.memory = (struct st_memory){.read = read_unchanged, .context = &copied};
    }
    if (target->core) {
        size_t place = (size_t)(stack->thread - target->threads.items);
        reader->stack.float_registers = target->core->thread_extras.items[place].float_registers;
    }

    st_call_stack_add_tail_calls(reader->frames, &reader->stack);
    add_frames(reader->crash, &reader->stack, stack->state);
    add_variables(reader);
}

bool st_add_thread(void *context, const struct st_thread_stack *stack)
{
    struct st_thread_reader *reader = context;
    struct st_crash *crash = reader->crash;
    const struct st_thread *thread = stack->thread;
    struct st_crash_thread *added = st_crash_add_thread(crash);
    added->tid = thread->tid;
    added->has_tid = true;
    added->name = thread->name[0] ? st_crash_string(crash, st_slice_of(thread->name)) : NULL;
    if (stack->state == ST_THREAD_NO_ANSWER || !thread->registers.known) {
        added->note = crash->target->core ? "the dump does not have the thread's registers"
                                          : "the thread did not stop when asked";
        return true;
    }

    read_stack(reader, stack);
    enum st_stop_reason reason = reader->stack.stop.reason;
    if (stack->is_copy && (reason == ST_STOP_NOT_SAVED || reason == ST_STOP_OTHER_STACK)) {
        crash->frames.count = added->first_frame;
        crash->threads.count--;
        return false;
    }
    st_note_futex_wait(&reader->waits, crash->target, thread);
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

/* Variables go by their place in the inline chain, so the names must have the same chain. */
static void match_variables(struct st_crash_frame *frame, size_t chain_length)
{
    struct st_crash_variable *variables = (struct st_crash_variable *)frame->variables;
    uint32_t level = 0;
    uint32_t next = 0;
    uint32_t kept = 0;
    for (const struct symtrail_frame *at = &frame->result.frame; at; at = at->caller, level++) {
        for (; next < frame->variable_count && variables[next].level == level; next++) {
            if (!at->line || variables[next].first_line <= at->line) {
                variables[kept++] = variables[next];
            }
        }
    }
    frame->has_variables = level == chain_length && frame->result.frame.function;
    frame->variable_count = frame->has_variables ? kept : 0;
}

void st_name_threads(struct st_thread_reader *reader)
{
    struct st_crash *crash = reader->crash;
    const struct st_target *target = crash->target;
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
            match_variables(&crash->frames.items[first + i],
                            reader->chain_lengths.items[first + i]);
        }
    }
    note_modules(crash, target->space, lookup_pcs);
}
