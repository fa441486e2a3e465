#include "tools/async/guest/kernel_threads.h"

#include "base/must.h"
#include "rust/scopes.h"
#include "unwind/expression.h"

#define MOST_FRAMES 1024
#define MOST_HOPS 2          /* further on are the parent, the children and those that wait */
#define LARGEST_STACK ST_MIB /* a context further below a hart's is of another thread */
#define WINDOW_WORDS 128     /* of a stack, that are searched for a trap frame at once */
#define MOST_SEARCHED (64 * ST_KIB) /* of a stack */

struct thread_search {
    struct st_guest *guest;
    struct st_process_search *processes;
    struct st_value_reader *reader;
    st_rust_values values; /* of one thread: its variables, from the inside out */
};

/* One that is in a register gets an address in the reader's scratch. */
static void add_variable(struct thread_search *search, const struct st_expression_input *input,
                         const struct st_rust_variable *variable)
{
    struct st_cursor code = variable->location;
    struct st_variable_piece piece;
    if (!st_evaluate_piece(&code, input, &piece) || piece.size || piece.kind == ST_PIECE_LOST) {
        return;
    }

    struct st_rust_value value = {st_rust_classify(variable->type), piece.value};
    if (piece.kind == ST_PIECE_VALUE) {
        st_bytes *scratch = &search->reader->memory.scratch;
        value.addr = ST_SCRATCH_ADDR + scratch->count;
        st_must(st_vec_append(scratch, (const uint8_t *)&piece.value, sizeof piece.value));
    }
    if (piece.kind == ST_PIECE_IN_MEMORY || value.type->size <= sizeof piece.value) {
        st_vec_add(&search->values, value);
    }
}

/* Returns the start of the frame's function, or 0. */
static uint64_t add_variables(struct thread_search *search, const struct st_frame *frame)
{
    uint64_t lookup_pc = st_frame_lookup_pc(frame);
    const struct st_rust_module *module = st_module_holding(&search->reader->target, lookup_pc);
    if (!module) {
        return 0;
    }
    struct st_rust_scope scope = st_rust_scope_at(module->index, lookup_pc - module->bias);
    struct st_memory memory = st_view_memory(&search->guest->kernel.view);
    struct st_expression_input input = {&frame->registers, &memory, .bias = module->bias,
                                        .is_32 = module->index->word_size == 4};
    struct st_variable_piece base;
    if (st_evaluate_piece(&scope.frame_base, &input, &base) && base.kind != ST_PIECE_LOST) {
        input.frame_base = &base.value;
    }

    for (size_t level = scope.call_count; level-- > 0;) {
        for (size_t i = scope.calls[level].variable_count; i-- > 0;) {
            add_variable(search, &input, &scope.calls[level].variables[i]);
        }
    }
    return scope.call_count ? scope.code.start + module->bias : 0;
}

static void unwind(struct thread_search *search, struct st_kernel_thread *thread)
{
    struct st_unwind_target view = st_guest_unwind_view(&search->guest->kernel);
    uint64_t sp = thread->registers.values[view.arch->sp];
    struct st_walk walk;
    view.checks_all_calls = true;
    thread->stack = (struct st_address_range){sp, sp};
    st_walk_start(&walk, &view, &thread->registers);
    while (walk.frame_count < MOST_FRAMES && st_walk_next(&walk)) {
        uint64_t top = st_max(walk.frame.cfa, walk.frame.registers.values[view.arch->sp]);
        if (top - sp > LARGEST_STACK) {
            break;
        }
        thread->stack.end = st_max(thread->stack.end, top);

        /* A new thread returns to the first byte of its function, and so seems to come from it. */
        thread->is_whole = walk.frame_count > 1 && walk.frame.is_interrupted;
        if (!thread->is_whole) {
            thread->outermost = add_variables(search, &walk.frame);
        }
    }
    thread->is_cut = walk.stop.reason != ST_STOP_OUTERMOST && walk.stop.reason != ST_STOP_NOT_CODE;
}

/* A value moves inwards and leaves copies behind, so the lowest trap frame is the real one. */
static void search_stack(struct st_guest *guest, struct st_kernel_thread *thread)
{
    uint64_t window = (uint64_t)WINDOW_WORDS * guest->memory.arch->word_size;
    uint64_t end = st_min(thread->stack.end, thread->stack.start + MOST_SEARCHED);
    for (uint64_t at = thread->stack.start;
         at < end && thread->user.space && !thread->user.frame.addr; at += window / 2) {
        struct st_frame_area area = {.addr = at, .size = st_min(window, end - at)};
        st_read_trap_frame(guest, area, &thread->user);
    }
}

static bool is_on_stack(const struct st_kernel_thread *thread, uint64_t runtime_addr)
{
    return runtime_addr >= thread->stack.start && runtime_addr < thread->stack.end;
}

/* A variable may be the trap frame, or point at it. It may be in the box of a closure. */
static void search_variables(struct thread_search *search, struct st_user_thread *user)
{
    ST_VEC_EACH (value, &search->values) {
        struct st_rust_type *type = value->type;
        struct st_frame_area area = {value->addr, type->size};
        if (type->kind == ST_RUST_POINTER && type->target) {
            area.addr = st_cached_peek(&search->reader->memory, value->addr, (unsigned)type->size);
            area.size = type->target->size;
        }
        bool is_large = area.size >= (ST_REGISTER_COUNT - 1U) * type->index->word_size;
        if (is_large && user->space && !user->frame.addr) {
            st_read_trap_frame(search->guest, area, user);
        }
    }
}

/*
 * Sets the frame of a thread whose tables may be known. Variables may tell of any process, so they
 * give the tables only if they hold them in place, and a trap frame too.
 */
static void find_frame(struct thread_search *search, struct st_kernel_thread *thread)
{
    struct st_user_thread *user = &thread->user;
    struct st_user_thread held;
    search_variables(search, user);
    if (!user->frame.addr && st_find_user_thread(search->processes, &search->values, 0, &held) &&
        held.frame.addr && (!user->tables.levels || user->tables.root == held.tables.root)) {
        *user = held;
    }
    search_stack(search->guest, thread);
}

static void add_hart(struct thread_search *search, const struct st_hart *hart,
                     st_kernel_threads *threads)
{
    struct st_kernel_thread thread = {.hart = hart, .registers = hart->thread.registers};
    search->values.count = 0;
    unwind(search, &thread);
    thread.user.tables = st_tables_named_by(search->processes, hart->satp);
    thread.user.space = st_guest_user_space(search->guest, thread.user.tables);
    find_frame(search, &thread);

    /* A hart may only have kept the tables of the process that it ran last. */
    if (!thread.user.frame.addr) {
        thread.user = (struct st_user_thread){0};
    }
    st_vec_add(threads, thread);
}

/* A walk takes its first pc as it is, and a return address may lie in the next inlined call. */
static uint64_t call_before(const struct st_arch *arch, struct st_guest_image image,
                            uint64_t return_addr)
{
    uint8_t code[ST_CALL_BYTES] = {0};
    uint8_t *end = code + sizeof code;
    for (size_t size = arch->instruction_alignment; size <= sizeof code;
         size += arch->instruction_alignment) {
        st_image_copy(&image, return_addr - size, end - size, arch->instruction_alignment);
        if (arch->call_before(code, return_addr).is_call) {
            return return_addr - size;
        }
    }
    return return_addr;
}

static void add_context(struct thread_search *search, const struct st_saved_context *context,
                        st_kernel_threads *threads)
{
    struct st_kernel_thread thread = {.owner = context->owner, .registers = context->registers};
    uint64_t pc = thread.registers.pc;
    struct st_guest_image image = st_guest_image_at(&search->guest->kernel, pc);
    search->values.count = 0;
    thread.is_stale = !image.program || st_image_function_at(image, pc).start == pc;
    if (!thread.is_stale) {
        thread.registers.pc = call_before(search->guest->memory.arch, image, pc);
        unwind(search, &thread);
    }

    struct st_rust_value owner = context->owner;
    st_find_user_thread(search->processes, &(st_rust_values){&owner, 1, 1}, MOST_HOPS,
                        &thread.user);
    find_frame(search, &thread);
    st_vec_add(threads, thread);
}

/* Threads begin in the same few functions, whereas a stack that was overwritten ends anywhere. */
static bool has_sound_end(const st_kernel_threads *threads, const struct st_kernel_thread *thread)
{
    bool is_sound = thread->is_whole;
    ST_VEC_EACH (other, threads) {
        is_sound |= other != thread && !other->is_stale && other->outermost &&
                    other->outermost == thread->outermost;
    }
    return is_sound && !thread->is_cut;
}

/* The context of the thread that uses this part of a stack, or NULL. It is the nearest below. */
static struct st_kernel_thread *context_on(const st_kernel_threads *threads,
                                           struct st_address_range used)
{
    struct st_kernel_thread *nearest = NULL;
    ST_VEC_EACH (thread, threads) {
        if (!thread->hart && !thread->is_stale && thread->stack.start < used.end &&
            used.end - thread->stack.start < LARGEST_STACK &&
            (!nearest || thread->stack.start > nearest->stack.start)) {
            nearest = thread;
        }
    }
    bool overlaps = nearest && nearest->stack.end > used.start;
    return overlaps || (nearest && !has_sound_end(threads, nearest)) ? nearest : NULL;
}

/* The context of the thread whose user code a hart runs, or NULL. */
static struct st_kernel_thread *context_under(struct st_guest *guest, const struct st_hart *hart,
                                              const st_kernel_threads *threads)
{
    struct st_kernel_thread *only = NULL;
    size_t count = 0;
    ST_VEC_EACH (thread, threads) {
        if (!thread->hart && thread->user.tables.levels &&
            thread->user.tables.root == st_guest_tables(&guest->memory, hart->satp).root) {
            only = thread;
            count++;
        }
    }

    uint64_t pointer;
    if (count == 1 || !st_target_read_register(guest->memory.target, hart->thread.tid,
                                               guest->memory.system->scratch_name, &pointer)) {
        return count == 1 ? only : NULL;
    }
    return context_on(threads, (struct st_address_range){pointer, pointer + 1});
}

/* The hart has the stack as it is now, but only the context's owner may tell of the tables. */
static void take_over(struct st_guest *guest, struct st_kernel_thread *running,
                      struct st_kernel_thread *saved)
{
    if (!running->user.frame.addr) {
        running->user = saved->user;
        if (is_on_stack(saved, saved->user.frame.addr)) {
            running->user.frame.addr = 0;
        }
        search_stack(guest, running);
    }
    saved->user = (struct st_user_thread){0};
}

size_t st_find_kernel_threads(struct st_guest *guest, struct st_process_search *search,
                              const st_harts *harts, const struct st_kernel_scan *scan,
                              st_kernel_threads *threads)
{
    struct thread_search self = {guest, search, st_process_search_reader(search)};
    ST_VEC_EACH (hart, harts) {
        if (!st_view_of_hart(&guest->memory, hart).is_user) {
            add_hart(&self, hart, threads);
        }
    }
    ST_VEC_EACH (context, &scan->contexts) {
        add_context(&self, context, threads);
    }
    st_vec_free(&self.values);

    struct st_kernel_thread *next_running = threads->items;
    size_t unmatched = 0;
    for (size_t i = 0; i < harts->count && scan->contexts.count > 0; i++) {
        const struct st_hart *hart = &harts->items[i];
        struct st_kernel_thread *running = next_running->hart == hart ? next_running++ : NULL;
        struct st_kernel_thread *saved =
            running ? context_on(threads, running->stack) : context_under(guest, hart, threads);
        unmatched += !saved;
        if (saved) {
            saved->is_stale = true;
            saved->user_hart = running ? NULL : hart;
        }
        if (saved && running) {
            take_over(guest, running, saved);
        }
    }

    size_t cut = 0;
    ST_VEC_EACH (thread, threads) {
        cut += !thread->hart && !thread->is_stale && thread->is_cut;
    }
    return cut - st_min(cut, unmatched);
}
