/* Adding batches and jumps to the tracker, and reading a stack. */
#include "arch/riscv/decode.h"
#include "tools/trace/lib/calls/frames.h"

struct st_calls *st_calls_new(const struct st_calls_options *options)
{
    struct st_calls *calls = calloc(1, sizeof *calls);
    if (calls) {
        calls->options = *options;
    }
    return calls;
}

void st_calls_revise(struct st_calls *calls, bool has_traps, bool has_gaps)
{
    calls->options.has_traps = has_traps;
    calls->options.has_gaps = has_gaps;
}

/* st_calls_transfer with the three common cases in line: a call, its return, and a plain jump. */
ST_INLINE void follow_exit(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                           uint32_t place, bool is_sure)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    struct st_call_place *to = &calls->places.items[place];
    hart->from = exit->last_pc;
    calls->to = to->pc;
    st_top(hart->context)->has_saved_sp |= exit->saves_sp;
    if (exit->kind == ST_EXIT_RETURN && st_top(hart->context)->return_addr == to->pc &&
        !calls->places.items[exit->last].switches) {
        st_close_frame(calls, hart, hart->context, 0);
        st_continue_at(calls, hart, to, 0);
    } else if (exit->kind == ST_EXIT_CALL && exit->target == place) {
        st_call(calls, hart, number, to);
    } else if (exit->kind == ST_EXIT_JUMP && exit->target == place) {
        st_continue_at(calls, hart, to, 0);
    } else {
        st_calls_transfer(calls, hart, number, to, is_sure);
    }
}

/* A block that runs on into another function makes a tail call on the way. */
static void cross(struct st_calls *calls, struct st_hart_state *hart,
                  const struct st_block_exit *exit)
{
    struct st_call_place *to = &calls->places.items[exit->crossing];
    hart->index -= exit->crossed_count;
    hart->context->ran -= exit->crossed_count;
    hart->context->cycles -= hart->crossed_cycles;
    hart->from = calls->to = to->pc;
    st_continue_at(calls, hart, to, 0);
    hart->index += exit->crossed_count;
    hart->context->ran += exit->crossed_count;
    hart->context->cycles += hart->crossed_cycles;
}

void st_calls_finish(struct st_calls *calls)
{
    const struct st_hart_state *last = calls->harts;
    for (size_t i = 0; i < ST_MAX_HARTS; i++) {
        struct st_hart_state *hart = &calls->harts[i];
        if (!hart->context) {
            continue;
        }
        if (hart->exit != ST_CALLS_NONE && !hart->has_trap &&
            calls->exits.items[hart->exit].crossed_count) {
            cross(calls, hart, &calls->exits.items[hart->exit]);
        }
        st_calls_end_context(calls, hart, hart->context);
        hart->context = NULL;
        last = hart->index >= last->index ? hart : last;
    }
    while (calls->waiting.count > 0) {
        st_calls_end_context(calls, last, calls->waiting.items[--calls->waiting.count]);
    }
    calls->waiting_frames = 0;
    st_calls_flush(calls);
}

void st_calls_free(struct st_calls *calls)
{
    if (!calls) {
        return;
    }
    calls->options.listener.on_events = NULL;
    calls->event_count = 0;
    st_calls_finish(calls);
    st_vec_free(&calls->exits);
    st_vec_free(&calls->places);
    st_vec_free(&calls->functions);
    st_vec_free(&calls->waiting);
    st_vec_free(&calls->free_slots);
    st_map_free(&calls->place_numbers);
    st_map_free(&calls->function_numbers);
    st_code_free(&calls->jumps);
    free(calls);
}

static bool start_hart(struct st_calls *calls, uint32_t number, uint64_t index, uint64_t pc)
{
    struct st_hart_state *hart = &calls->harts[number];
    *hart =
        (struct st_hart_state){.exit = ST_CALLS_NONE, .number = (uint16_t)number, .index = index};
    uint32_t place = st_calls_place(calls, pc);
    if (!calls->has_failed) {
        st_calls_start(calls, hart, &calls->places.items[place]);
    }
    return hart->context && !calls->has_failed;
}

/* Remembers a step that cannot change any stack, so that the next such costs one comparison. */
static void note_quiet(const struct st_calls *calls, struct st_block_exit *exit, uint32_t block)
{
    uint32_t place = calls->exits.items[block].first;
    const struct st_call_place *from = &calls->places.items[exit->last];
    const struct st_call_place *to = &calls->places.items[place];
    if (st_exit_reaches(exit, place) && !exit->crossed_count && !exit->saves_sp &&
        (to->is_borrowed || to->symbol == from->symbol)) {
        exit->quiet[place == exit->next] = block;
    }
}

/* How far the tracker has come in a batch. */
struct batch_progress {
    const struct st_batch *batch;
    struct st_hart_state *hart;
    uint32_t position;
    size_t write_at;
};

static void count_cycles(struct st_hart_state *hart, const struct st_timing *timings,
                         uint32_t position, const struct st_block_exit *exit)
{
    uint64_t cycle = timings[position - 1].cycle;
    hart->crossed_cycles = cycle - timings[position - 1 - exit->crossed_count].cycle;
    hart->context->cycles += cycle - hart->cycle;
    hart->cycle = cycle;
}

/* Brings the hart's counts and its sp up to the instruction before `position`, which is `exit`. */
ST_INLINE void catch_up(struct batch_progress *progress, uint32_t position,
                        const struct st_block_exit *exit)
{
    const struct st_batch *batch = progress->batch;
    struct st_hart_state *hart = progress->hart;
    if (position > 0) {
        hart->index = batch->first_index + position - 1;
    }
    hart->context->ran += position - progress->position;
    progress->position = position;
    if (ST_UNLIKELY(batch->timings)) {
        count_cycles(hart, batch->timings, position, exit);
    }

    for (; ST_UNLIKELY(progress->write_at < batch->write_count) &&
           batch->writes[progress->write_at].position < position;
         progress->write_at++) {
        const struct st_write *write = &batch->writes[progress->write_at];
        hart->sp = write->reg == ST_RV_SP ? write->value : hart->sp;
    }
}

ST_INLINE void enter_block(struct st_calls *calls, struct st_hart_state *hart, uint32_t from,
                           uint32_t block, bool has_mismatches)
{
    struct st_block_exit *exit = &calls->exits.items[from];
    if (has_mismatches) {
        st_calls_review(calls, hart->context, block);
    }
    if (ST_UNLIKELY(exit->crossed_count)) {
        cross(calls, hart, exit);
    }
    if (ST_UNLIKELY(exit->kind < ST_EXIT_CALL)) {
        note_quiet(calls, exit, block);
    }
    follow_exit(calls, hart, from, calls->exits.items[block].first, false);
}

/* It is compiled twice, so that a program that is all as its files have it pays nothing. */
ST_INLINE void run_blocks(struct st_calls *calls, const struct st_batch *batch, size_t count,
                          bool has_mismatches)
{
    struct st_hart_state *hart = &calls->harts[batch->hart];
    struct batch_progress progress = {.batch = batch, .hart = hart};
    const struct st_block_exit *exits = calls->exits.items;
    const uint32_t *blocks = batch->blocks;

    calls->block_at = 0;
    if (hart->has_trap) {
        hart->has_trap = false;
        if (has_mismatches) {
            st_calls_review(calls, hart->context, blocks[0]);
        }
        st_calls_enter_trap(calls, hart, &calls->places.items[exits[blocks[0]].first]);
    } else if (hart->exit != ST_CALLS_NONE) {
        enter_block(calls, hart, hart->exit, blocks[0], has_mismatches);
    }

    uint32_t from = blocks[0];
    uint32_t position = exits[from].count;
    for (size_t at = 1; at < count; at++) {
        uint32_t block = blocks[at];
        uint32_t taken = exits[from].quiet[0] ^ block;
        uint32_t passed = exits[from].quiet[1] ^ block;
        if ((uint64_t)taken * passed != 0) { /* one test, as either alone is hard to predict */
            calls->block_at = at;
            catch_up(&progress, position, &exits[from]);
            enter_block(calls, hart, from, block, has_mismatches);
        }
        position += exits[block].count;
        from = block;
    }
    catch_up(&progress, position, &exits[from]);
    hart->exit = from;
}

/* The epc shows where the last instruction went, unless that is the one that trapped. */
static void take_trap(struct st_calls *calls, struct st_hart_state *hart,
                      const struct st_trap *trap)
{
    uint32_t place = st_calls_place(calls, trap->epc);
    if (calls->has_failed || hart->has_trap) {
        return;
    }
    if (hart->exit != ST_CALLS_NONE) {
        const struct st_block_exit *exit = &calls->exits.items[hart->exit];
        if (exit->crossed_count) {
            cross(calls, hart, exit);
        }
        calls->block_at = SIZE_MAX;
        hart->from = exit->last_pc;
        bool may_switch =
            exit->kind == ST_EXIT_TRAP_RETURN
                ? hart->context->trap_count > 0
                : exit->kind == ST_EXIT_RETURN && calls->places.items[exit->last].switches;
        hart->is_deferred = trap->is_interrupt && may_switch && calls->waiting.count > 0;
        if (!hart->is_deferred && (trap->is_interrupt || trap->epc != exit->last_pc)) {
            follow_exit(calls, hart, hart->exit, place, true);
        }
    }
    hart->trap = *trap;
    hart->has_trap = true;
}

static bool add_blocks(struct st_calls *calls, const struct st_batch *batches, size_t count,
                       size_t block_count)
{
    struct st_hart_state *hart = &calls->harts[batches->hart];
    if (block_count == 0 && (!hart->context || !batches->trap)) {
        return !calls->has_failed;
    }
    calls->mismatch_epoch = st_trace_program_mismatch_epoch(calls->options.program);
    if (!st_calls_learn(calls, batches->code) ||
        (!hart->context && !start_hart(calls, batches->hart, batches->first_index,
                                       st_block_first(batches->code, *batches->blocks)->pc))) {
        return false;
    }

    calls->batches = batches;
    calls->batch_count = count;
    if (block_count > 0 && calls->mismatch_epoch) {
        run_blocks(calls, batches, block_count, true);
    } else if (block_count > 0) {
        run_blocks(calls, batches, block_count, false);
    }
    calls->batch_count = 0;
    return !calls->has_failed;
}

bool st_calls_add_batch(struct st_calls *calls, const struct st_batch *batches, size_t count)
{
    struct st_hart_state *hart = &calls->harts[batches->hart];
    if (add_blocks(calls, batches, count, batches->block_count) && batches->trap && hart->context) {
        take_trap(calls, hart, batches->trap);
    }
    return !calls->has_failed;
}

bool st_calls_add_until(struct st_calls *calls, const struct st_batch *batch, uint32_t position)
{
    size_t count = 0;
    for (uint64_t passed = 0; count < batch->block_count && passed <= position; count++) {
        passed += batch->code->blocks.items[batch->blocks[count]].count;
    }
    return add_blocks(calls, batch, 1, count);
}

ST_INLINE uint32_t *cached_jump(struct st_calls *calls, uint64_t pc)
{
    return &calls->jump_cache[pc / 2 % ST_JUMP_CACHE];
}

static ST_COLD bool learn_jump(struct st_calls *calls, uint32_t hart, uint64_t pc, uint32_t bits)
{
    uint32_t block = st_code_block(&calls->jumps, pc, &bits, 1);
    calls->has_failed |= block == ST_NO_BLOCK;
    if (!st_calls_learn(calls, &calls->jumps)) {
        return false;
    }
    *cached_jump(calls, pc) = block + 1;
    return calls->harts[hart].context || start_hart(calls, hart, 0, pc);
}

bool st_calls_jump(struct st_calls *calls, uint32_t number, uint64_t pc, uint32_t bits,
                   uint64_t next_pc)
{
    struct st_hart_state *hart = &calls->harts[number];
    uint32_t from = *cached_jump(calls, pc) - 1;
    if (ST_UNLIKELY(from == ST_CALLS_NONE || calls->exits.items[from].last_pc != pc ||
                    calls->exits.items[from].bits != bits || !hart->context)) {
        if (!learn_jump(calls, number, pc, bits)) {
            return false;
        }
        from = *cached_jump(calls, pc) - 1;
    }

    const struct st_open_call *top = st_top(hart->context);
    bool returns = top->return_addr == next_pc && !(next_pc & 1);
    uint32_t place = returns ? calls->exits.items[top->exit].next : calls->exits.items[from].target;
    if (calls->places.items[place].pc != next_pc) {
        place = st_calls_place(calls, next_pc);
    }
    follow_exit(calls, hart, from, place, calls->options.has_traps);
    return !calls->has_failed;
}

const struct st_code *st_calls_jumps(const struct st_calls *calls)
{
    return &calls->jumps;
}

bool st_calls_runs_alone(const struct st_calls *calls)
{
    return calls->waiting.count == 0;
}

bool st_calls_has_trap_returns(const struct st_calls *calls)
{
    return calls->has_trap_returns;
}

bool st_calls_trap(struct st_calls *calls, uint32_t number, const struct st_trap *trap,
                   uint64_t handler_pc)
{
    struct st_hart_state *hart = &calls->harts[number];
    uint32_t place = st_calls_place(calls, handler_pc);
    if (calls->has_failed || (!hart->context && !start_hart(calls, number, 0, trap->epc))) {
        return false;
    }
    hart->trap = *trap;
    st_calls_enter_trap(calls, hart, &calls->places.items[place]);
    return !calls->has_failed;
}

bool st_calls_stack(const struct st_calls *calls, uint32_t hart, uint64_t pc,
                    st_call_frames *frames)
{
    const struct st_context *context = calls->harts[hart].context;
    size_t count = context ? context->frames.count : 0;
    if (!st_vec_resize(frames, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_open_call *frame = &context->frames.items[count - 1 - i];
        frames->items[i] = (struct st_call_frame){
            .pc = pc,
            .owner = calls->functions.items[frame->function].owner,
            .is_trap = frame->is_trap,
            .is_tail = frame->is_tail,
        };
        bool is_call = !frame->is_trap && frame->exit != ST_CALLS_NONE;
        pc = is_call ? calls->exits.items[frame->exit].last_pc : frame->return_addr - 1;
    }
    return true;
}

void st_calls_forget_sp(struct st_calls *calls)
{
    for (size_t i = 0; i < ST_MAX_HARTS; i++) {
        calls->harts[i].sp = 0;
    }
}

bool st_calls_overflowed(const struct st_calls *calls)
{
    return calls->has_overflowed;
}

struct st_call_function st_calls_function(const struct st_calls *calls, uint32_t function)
{
    return calls->functions.items[function];
}
