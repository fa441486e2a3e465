#include "tools/profile/frames.h"

#include "base/must.h"
#include "module/enclosing_symbol.h"
#include "tools/profile/live_memory.h"
#include "unwind/function.h"
#include "unwind/table.h"

#define RECORD_SIZE (2 * sizeof(uint64_t))
#define RECORD_OVERHEAD (2 * ST_KIB) /* a perf record's other parts shorten the largest copy */
#define FARTHEST_FRAME (8 * ST_MIB)  /* what lies farther from the copy is on another stack */

struct sample_walk {
    const struct st_sample *sample;
    const struct st_task *process;
    struct st_walk_memo *memo; /* optional */
    const struct st_sampling *sampling;
    struct st_unwind_target target;
    struct st_user_frames *out;
};

static bool find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    const struct sample_walk *self = context;
    const struct st_vma *code = st_vmas_find(&self->process->code, runtime_addr);
    if (code) {
        struct st_query query = st_vma_query(code, runtime_addr);
        *range = (struct st_code_range){code->start, code->end - code->start, query.module,
                                        runtime_addr - query.elf_addr};
    }
    return code != NULL;
}

static bool is_generated(const struct sample_walk *self, uint64_t runtime_addr)
{
    const struct st_vma *code = st_vmas_find(&self->process->code, runtime_addr);
    return code && ((const struct st_segment *)code->owner)->is_generated;
}

/* The stack has moved on since the sample. Code mostly has not. */
static enum st_memory_status read_generated(const struct sample_walk *self, uint64_t runtime_addr,
                                            void *to, size_t size)
{
    struct st_generator *generator = self->process->generator;
    return generator && is_generated(self, runtime_addr) &&
                   st_code_copy_read(&generator->code, self->sample->time_ns, runtime_addr, to,
                                     size)
               ? ST_MEMORY_READ
               : ST_MEMORY_NOT_SAVED;
}

static enum st_memory_status read_past_copy(void *context, uint64_t runtime_addr, void *to,
                                            size_t size)
{
    const struct sample_walk *self = context;
    if (self->sample->live) {
        return st_live_read(self->sample->live, runtime_addr, to, size);
    }
    for (size_t i = 0; i < ST_OTHER_COPIES; i++) {
        const struct st_stack_copy *copy = &self->sample->others[i];
        if (copy->size && st_fits(runtime_addr - copy->address, size, copy->size)) {
            memcpy(to, copy->bytes + (runtime_addr - copy->address), size);
            return ST_MEMORY_READ;
        }
    }
    return read_generated(self, runtime_addr, to, size);
}

static bool is_in_symbol(struct sample_walk *self, uint64_t pc, const char *name)
{
    struct st_code_range code;
    struct st_enclosing_symbol found;
    return find_code(self, pc, &code) && code.module &&
           st_find_function_symbol(code.module, pc - code.bias, &found) &&
           st_slice_is(found.name, name);
}

/* A C library without frame pointers ends a sound chain just short of the root. */
static bool ends_in_start_code(struct sample_walk *self)
{
    const st_u64s *pcs = &self->out->pcs;
    uint64_t last = *st_vec_last(pcs);
    return is_in_symbol(self, last, "start_thread") || is_in_symbol(self, last, "_start") ||
           is_in_symbol(self, last, "__libc_start_call_main") ||
           (pcs->count > 1 && is_in_symbol(self, pcs->items[pcs->count - 2], "main"));
}

static const struct st_row *row_at(struct sample_walk *self, uint64_t pc)
{
    struct st_code_range code;
    const struct st_row *row = NULL;
    if (find_code(self, pc, &code) && code.module) {
        st_module_row(code.module, pc - code.bias, &row);
    }
    return row;
}

/* Whether the rules show that a function keeps no frame record, so that a chain skips its caller.
 */
static bool lacks_record(const struct st_arch *arch, const struct st_row *row)
{
    if (row->kind >= ST_ROW_OF_GO) {
        return false; /* its rules go by the stack pointer, but each caller has a record */
    }
    if (arch->record_ends_frame && row->cfa.kind == ST_RULE_IS_REGISTER) {
        return row->cfa.source != arch->fp;
    }
    bool saves_pointer = false;
    for (size_t i = 0; i < row->rule_count; i++) {
        saves_pointer |= row->rules[i].number == arch->fp;
    }
    return row->is_signal_frame || !saves_pointer;
}

/*
 * Appends the kernel's chain of return addresses from `first`, as far as it leads to code. Where it
 * carries on from a walk, which has no gaps, it ends before one. `cut` is why it may break off.
 */
static void take_chain(struct sample_walk *self, size_t first, enum st_cut cut)
{
    const struct st_sample *sample = self->sample;
    struct st_user_frames *out = self->out;
    size_t next = first;
    for (;; next++) {
        uint64_t last = *st_vec_last(&out->pcs);
        const struct st_row *row =
            sample->registers && self->target.arch ? row_at(self, last) : NULL;
        enum st_frame_role role =
            self->target.arch ? st_role_at(&self->target, last) : ST_ROLE_PLAIN;
        if (role == ST_ROLE_ROOT || role == ST_ROLE_DEAD_END) {
            out->cut = role == ST_ROLE_ROOT ? ST_CUT_NONE : ST_CUT_UNREADABLE;
            return;
        }
        if (next == sample->user_depth ||
            (next > first && row && lacks_record(self->target.arch, row))) {
            break;
        }
        uint64_t pc = sample->user[next] - (role != ST_ROLE_INJECTED);
        if (!st_vmas_find(&self->process->code, pc)) {
            break;
        }
        st_vec_add(&out->pcs, pc);
    }
    if (next == sample->user_depth && sample->is_user_cut) {
        cut = ST_CUT_DEPTH;
    } else if (cut == ST_CUT_FRAME_POINTER && is_generated(self, *st_vec_last(&out->pcs))) {
        cut = ST_CUT_GENERATED;
    }
    out->cut = ends_in_start_code(self) ? ST_CUT_NONE : cut;
}

/* Where the kernel's chain has this frame's return address; `user_depth` if it does not. */
static size_t place_in_chain(const struct st_sample *sample, const struct st_unwind_target *target,
                             const struct st_frame *frame)
{
    const struct st_arch *arch = target->arch;
    uint64_t offset = (uint64_t)(int64_t)arch->record_offset;
    uint64_t own = frame->registers.values[arch->fp];
    bool has_record =
        st_register_is_known(&frame->registers, arch->fp) &&
        (!frame->cfa || !arch->record_ends_frame || frame->cfa == own + offset + RECORD_SIZE);

    uint64_t pointer = sample->registers->values[arch->fp];
    for (size_t place = 1; has_record && place < sample->user_depth; place++) {
        if (pointer == own) {
            return place;
        }
        has_record = st_memory_sized_word(&target->memory, pointer + offset,
                                          target->arch->word_size, &pointer) == ST_MEMORY_READ;
    }
    return sample->user_depth;
}

/* Why the copy lacks an address. */
static enum st_cut explain_missing(const struct sample_walk *self, uint64_t address)
{
    const struct st_sample *sample = self->sample;
    const struct st_sampling *sampling = self->sampling;
    const struct st_memory *memory = &self->target.memory;
    struct st_stack_copy copy = sample->others[0].size
                                    ? sample->others[0]
                                    : (struct st_stack_copy){memory->copy_addr, memory->copy_size};
    if (sample->live || address - copy.address > copy.size + FARTHEST_FRAME) {
        return ST_CUT_UNREADABLE;
    }
    if (copy.size + (sample->is_stack_cut ? ST_LIVE_PAGE : RECORD_OVERHEAD) >
        sampling->stack_bytes) {
        bool is_framed = sample->is_user_cut && self->out->pcs.count >= sampling->chain_limit;
        return is_framed ? ST_CUT_DEPTH : ST_CUT_COPY;
    }

    /* Once the kernel has mapped those pages, it copies past them for the next samples. */
    if (sampling->stops_at_holes && address - copy.address < sampling->stack_bytes) {
        st_live_touch(sample->tid, copy.address + copy.size, address);
    }
    return sample->is_stack_cut ? ST_CUT_GUESS : ST_CUT_UNREADABLE;
}

static enum st_cut explain_stop(struct sample_walk *self, const struct st_frame *last,
                                struct st_stop stop, bool is_in_chain)
{
    if (stop.reason == ST_STOP_NOT_SAVED && (last->cfa || is_in_chain)) {
        return explain_missing(self, stop.address);
    }

    struct st_code_range code;
    uint64_t pc = st_frame_lookup_pc(last);
    if (is_generated(self, pc)) {
        return ST_CUT_GENERATED;
    }
    if (!find_code(self, pc, &code) || !code.module) {
        return ST_CUT_NO_FILE;
    }
    return last->cfa || stop.reason == ST_STOP_OTHER_STACK ? ST_CUT_UNREADABLE : ST_CUT_NO_RULES;
}

/* /proc gives only the pc and the stack pointer, and the innermost frames may not save the rest. */
static bool recover_frame_pointer(struct sample_walk *self, const struct st_frame *frame,
                                  struct st_registers *out)
{
    const struct st_arch *arch = self->target.arch;
    uint64_t pc = st_frame_lookup_pc(frame);
    struct st_code_range code;
    int64_t distance;
    *out = frame->registers;
    if (st_register_is_known(out, arch->fp) || !st_register_is_known(out, arch->sp) ||
        !find_code(self, pc, &code) || !code.module ||
        !st_frame_pointer_distance(code.module, pc - code.bias, &distance)) {
        return false;
    }
    out->pc = pc;
    st_register_set(out, arch->fp, out->values[arch->sp] + (uint64_t)distance);
    return true;
}

static struct st_stop walk_from(struct sample_walk *self, const struct st_registers *registers,
                                struct st_frame *last)
{
    struct st_generator *generator = self->process->generator;
    struct st_walk walk;
    self->target.generates_frameless = generator && generator->frameless_lead > 0;
    st_walk_start(&walk, &self->target, registers);
    st_must(st_walk_to_end(&walk, self->memo, &self->out->pcs, last));
    if (generator && walk.frameless_lead) {
        generator->frameless_lead += walk.frameless_lead;
    }
    return walk.stop;
}

static void unwind(struct sample_walk *self)
{
    const struct st_sample *sample = self->sample;
    self->target.memory =
        (struct st_memory){sample->registers->values[self->target.arch->sp], sample->stack_size,
                           sample->stack, read_past_copy, self};

    /* A new thread is in `clone`, whose rules are for its parent. */
    if (sample->is_newborn && sample->tid != sample->pid) {
        st_vec_add(&self->out->pcs, sample->registers->pc);
        return;
    }

    struct st_frame last;
    struct st_registers recovered;
    struct st_stop stop = walk_from(self, sample->registers, &last);
    if (stop.reason == ST_STOP_LOST_REGISTER && sample->live &&
        recover_frame_pointer(self, &last, &recovered)) {
        self->out->pcs.count--;
        self->target.checks_all_calls = true;
        stop = walk_from(self, &recovered, &last);
    }
    if (stop.reason == ST_STOP_OUTERMOST) {
        return;
    }

    size_t place = stop.reason == ST_STOP_NOT_SAVED ? place_in_chain(sample, &self->target, &last)
                                                    : sample->user_depth;
    bool is_in_chain = place < sample->user_depth;
    self->out->cut = explain_stop(self, &last, stop, is_in_chain);
    if (is_in_chain) {
        take_chain(self, place, self->out->cut);
    }
}

static void find_frames(struct sample_walk *self, struct st_task *thread)
{
    const struct st_sample *sample = self->sample;
    const struct st_replay *replay = self->sampling->replay;
    const struct st_arch *arch = replay ? replay->arch : st_sampled_arch();
    self->target = (struct st_unwind_target){
        .arch = sample->is_32_bit ? NULL : arch,
        .find_code = find_code,
        .context = self,
    };
    if (!sample->registers || !self->target.arch) {
        st_vec_add(&self->out->pcs, sample->user[0]);
        take_chain(self, 1, sample->is_32_bit ? ST_CUT_32_BIT : ST_CUT_FRAME_POINTER);
        return;
    }

    bool is_ours = !atomic_exchange_explicit(&thread->is_memo_busy, true, memory_order_acquire);
    self->memo = is_ours ? &thread->memo : NULL;
    if (is_ours && thread->memo_version != self->process->code_version) {
        st_walk_memo_clear(&thread->memo);
        thread->memo_version = self->process->code_version;
    }
    unwind(self);
    if (is_ours) {
        atomic_store_explicit(&thread->is_memo_busy, false, memory_order_release);
    }
}

static bool is_in_known_code(const struct st_sample *sample, const struct st_task *process)
{
    return sample->user_depth > 0 && st_vmas_find(&process->code, sample->user[0]);
}

void st_unwind_sample(struct st_tasks *tasks, const struct st_sample *sample,
                      const struct st_sampling *sampling, struct st_user_frames *out)
{
    struct st_task *process = st_tasks_get(tasks, sample->pid, sample->pid);
    struct st_task *thread = st_tasks_get(tasks, sample->pid, sample->tid);
    bool is_known = is_in_known_code(sample, process);
    out->pcs.count = 0;
    out->cut = ST_CUT_NONE;

    /* Late in an exec, the registers are still those of a program that is gone. */
    process->is_starting &= !is_known && (sample->kernel_depth > 0 || sample->live);
    if (sample->user_depth == 0 || process->is_starting || process->awaits_exec) {
        return;
    }
    if (!is_known) {
        st_tasks_look_for(tasks, process, sample->user[0], sample->time_ns);
    }
    struct sample_walk self = {sample, process, .sampling = sampling, .out = out};
    find_frames(&self, thread);
}

void st_unwind_waiting_thread(struct st_tasks *tasks, const struct st_sample *sample,
                              const struct st_sampling *sampling, struct st_user_frames *out)
{
    struct st_live_memory live = {.tid = sample->tid};
    struct st_sample whole = *sample;
    whole.live = &live;
    whole.user = &sample->registers->pc;
    whole.user_depth = 1;
    st_unwind_sample(tasks, &whole, sampling, out);
}

bool st_unwind_known_task(const struct st_tasks *tasks, const struct st_sample *sample,
                          const struct st_sampling *sampling, struct st_user_frames *out)
{
    const struct st_task *process = st_map_get_pointer(&tasks->by_tid, sample->pid);
    struct st_task *thread = st_map_get_pointer(&tasks->by_tid, sample->tid);
    out->pcs.count = 0;
    out->cut = ST_CUT_NONE;
    if (sample->user_depth == 0) {
        return true;
    }
    if (!process || !thread || process->is_stale || process->is_starting ||
        !is_in_known_code(sample, process)) {
        return false;
    }
    struct sample_walk self = {sample, process, .sampling = sampling, .out = out};
    find_frames(&self, thread);
    return true;
}
