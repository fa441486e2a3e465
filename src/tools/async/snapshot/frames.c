/* The physical stacks: each active function, the future that it polls, and its variables. */
#include "rust/origin.h"
#include "tools/async/snapshot/state.h"
#include "unwind/expression.h"

#define MOST_FRAMES 65536      /* of a thread */
#define LARGEST_ASSEMBLED 1024 /* variable that is put together from pieces */
#define LONGEST_PROLOGUE 48    /* bytes, until the first argument is stored */
#define LARGEST_STACK (8 * ST_MIB)

static bool find_in_modules(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    const struct st_rust_module *found = st_module_holding(context, runtime_addr);
    if (!found) {
        return false;
    }
    struct st_module *module = found->index->module;
    struct st_span span = st_layout_span(&module->code.layout, runtime_addr - found->bias);
    *range = (struct st_code_range){span.elf_addr + found->bias, span.last, module, found->bias};
    return span.mask != 0;
}

/* Appends a thread's frames, innermost first, and tells why they end. */
static struct st_stop unwind(struct st_snapshot *self, const struct st_async_thread *thread)
{
    struct st_unwind_target target = self->input->unwind;
    target.memory = (struct st_memory){.read = st_memory_cache_read, &self->reader.memory};
    target.signature_mask = thread->signature_mask;
    if (!target.find_code) {
        target.find_code = find_in_modules;
        target.context = &self->reader.target;
    }

    struct st_walk walk;
    struct st_machine_frame added = {{thread->registers, .is_interrupted = true}};
    bool can_walk = target.arch && st_register_is_known(&thread->registers, target.arch->sp);
    if (can_walk) {
        st_walk_start(&walk, &target, &thread->registers);
    }
    for (size_t i = 0; can_walk ? i < MOST_FRAMES && st_walk_next(&walk) : i == 0; i++) {
        added.frame = can_walk ? walk.frame : added.frame;
        uint64_t lookup_pc = st_frame_lookup_pc(&added.frame);
        if (!target.find_code(target.context, lookup_pc, &added.code)) {
            added.code = (struct st_code_range){0};
        }
        added.module = st_module_holding(&self->reader.target, lookup_pc);
        added.scope = added.module
                          ? st_rust_scope_at(added.module->index, lookup_pc - added.module->bias)
                          : (struct st_rust_scope){0};
        st_vec_add(&self->machine_frames, added);
    }
    if (!can_walk || walk.stop.reason == ST_STOP_NOT_YET) {
        return (struct st_stop){can_walk ? ST_STOP_TOO_DEEP : ST_STOP_LOST_REGISTER,
                                added.frame.registers.pc};
    }
    return walk.stop;
}

static bool copy_piece(struct st_snapshot *self, const struct st_variable_piece *piece, uint8_t *to,
                       size_t size)
{
    if (piece->kind == ST_PIECE_VALUE) {
        memcpy(to, &piece->value, st_min(size, sizeof piece->value));
        return size <= sizeof piece->value;
    }
    return piece->kind == ST_PIECE_IN_MEMORY &&
           st_memory_cache_read(&self->reader.memory, piece->value, to, size) == ST_MEMORY_READ;
}

/* Gives a variable its address, in the scratch if it has none in memory. False if it is lost. */
static bool locate(struct st_snapshot *self, const struct st_expression_input *input,
                   struct st_cursor code, struct st_frame_variable *variable)
{
    struct st_variable_piece piece;
    uint64_t size = variable->value.type->size;
    if (!st_evaluate_piece(&code, input, &piece) || size == 0) {
        return false;
    }
    if (piece.size == 0 && piece.kind != ST_PIECE_VALUE) {
        variable->value.addr = piece.value;
        variable->is_whole = true;
        return piece.kind == ST_PIECE_IN_MEMORY;
    }

    st_bytes *scratch = &self->reader.memory.scratch;
    if (size > LARGEST_ASSEMBLED) {
        return false;
    }
    st_must(st_vec_reserve(scratch, size));
    uint8_t *bytes = memset(scratch->items + scratch->count, 0, size);
    uint64_t known = 0;
    uint64_t at = 0;
    do {
        uint64_t piece_size = st_min(piece.size ? piece.size : size, size - at);
        known += copy_piece(self, &piece, bytes + at, piece_size) ? piece_size : 0;
        at += piece_size;
    } while (at < size && st_evaluate_piece(&code, input, &piece));

    variable->value.addr = ST_SCRATCH_ADDR + scratch->count;
    variable->is_whole = known == size;
    scratch->count += size;
    return known > 0;
}

static void add_variables(struct st_snapshot *self, const struct st_expression_input *input,
                          const struct st_rust_call *call, bool is_in_prologue,
                          struct st_async_frame *frame)
{
    for (size_t i = 0; i < call->variable_count; i++) {
        const struct st_rust_variable *described = &call->variables[i];
        struct st_frame_variable variable = {described->name, {described->type}, described->line};
        bool matters = self->input->wants_locals ||
                       (described->type->reach & (ST_REACHES_ROOT | ST_REACHES_CLAIM));
        if (!matters || !locate(self, input, described->location, &variable)) {
            continue;
        }
        /* In the prologue, a slot still holds what an earlier call has left there. */
        if (described->is_state && is_in_prologue && !st_is_scratch(variable.value.addr)) {
            continue;
        }
        if (described->is_state) {
            frame->addr =
                st_cached_peek(&self->reader.memory, variable.value.addr, input->is_32 ? 4 : 8);
        } else {
            st_vec_add(&self->variables, variable);
            frame->variable_count++;
        }
    }
}

static void add_calls(struct st_snapshot *self, uint32_t thread, uint32_t index)
{
    const struct st_frame *machine = &self->machine_frames.items[index].frame;
    const struct st_rust_module *module = self->machine_frames.items[index].module;
    struct st_rust_scope scope = self->machine_frames.items[index].scope;
    struct st_async_frame frame = {.thread = thread, .machine_frame = index, .node = ST_NONE};
    if (scope.call_count == 0) {
        st_vec_add(&self->frames, frame);
        return;
    }

    struct st_memory memory = {.read = st_memory_cache_read, &self->reader.memory};
    struct st_expression_input input = {&machine->registers, &memory, .bias = module->bias,
                                        .is_32 = module->index->word_size == 4};
    struct st_variable_piece base;
    if (st_evaluate_piece(&scope.frame_base, &input, &base) && base.kind != ST_PIECE_LOST) {
        input.frame_base = &base.value;
    }
    const struct st_arch *arch = self->input->unwind.arch;
    bool is_popped = arch && machine->cfa == machine->registers.values[arch->sp];
    bool is_in_prologue =
        machine->is_interrupted &&
        (is_popped || machine->registers.pc - module->bias - scope.code.start < LONGEST_PROLOGUE);
    for (; frame.level < scope.call_count; frame.level++) {
        struct st_rust_type *future = scope.calls[frame.level].future;
        frame.future = future;
        frame.is_anchor =
            future && (future->kind == ST_RUST_COROUTINE || !st_rust_is_library_future(future));
        frame.addr = 0;
        frame.first_variable = (uint32_t)self->variables.count;
        frame.variable_count = 0;
        add_variables(self, &input, &scope.calls[frame.level], is_in_prologue, &frame);
        st_vec_add(&self->frames, frame);
    }
}

static void measure_stack(struct st_snapshot *self, struct st_async_stack *stack, size_t first)
{
    const struct st_arch *arch = self->input->unwind.arch;
    if (!arch || first == self->machine_frames.count) {
        return;
    }
    const struct st_frame *outermost = &st_vec_last(&self->machine_frames)->frame;
    uint64_t sp = self->machine_frames.items[first].frame.registers.values[arch->sp];
    uint64_t top = st_max(outermost->cfa, outermost->registers.values[arch->sp]);
    stack->bottom = sp;
    for (size_t i = 0; i < self->input->range_count; i++) {
        const struct st_address_range *range = &self->input->ranges[i];
        if (sp >= range->start && sp < range->end) {
            stack->bottom = st_max(range->start, sp - st_min(sp, LARGEST_STACK));
            top = st_min(top, range->end);
        }
    }
    stack->live = (struct st_address_range){sp, st_max(top, sp)};
}

static void link_anchors(struct st_snapshot *self, struct st_async_stack *stack)
{
    stack->first_anchor = stack->end;
    for (uint32_t i = stack->end; i-- > stack->first;) {
        struct st_async_frame *frame = &self->frames.items[i];
        frame->next_anchor = stack->first_anchor;
        if (frame->is_anchor) {
            stack->first_anchor = i;
        }
        if (frame->is_anchor && frame->addr) {
            uint64_t key = st_value_key((struct st_rust_value){frame->future, frame->addr});
            st_must(st_map_put(&self->running, key, i + 1));
        }
    }
}

/* Whether a coroutine may have suspended between these lines. */
static bool awaits_between(const struct st_rust_type *type, uint32_t first, uint32_t last)
{
    for (size_t i = ST_COROUTINE_SUSPENDED; i < type->variant_count; i++) {
        const struct st_rust_variant *variant = &type->variants[i];
        if (variant->is_in_macro || (variant->place.line >= first && variant->place.line <= last)) {
            return true;
        }
    }
    return false;
}

/* A local that no .await needs is on the stack. It stays in scope, but is gone in the next poll. */
static void drop_stale_variables(struct st_snapshot *self, struct st_async_frame *frame)
{
    const struct st_async_stack *stack = &self->stacks[frame->thread];
    struct st_frame_variable *variables = self->variables.items + frame->first_variable;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < frame->variable_count; i++) {
        uint64_t addr = variables[i].value.addr;
        bool is_on_stack = st_is_on_stack(stack, addr) && addr - frame->addr >= frame->future->size;
        if (!is_on_stack || !awaits_between(frame->future, variables[i].line, frame->line)) {
            variables[kept++] = variables[i];
        }
    }
    frame->variable_count = kept;
}

void st_unwind_threads(struct st_snapshot *self)
{
    for (uint32_t thread = 0; thread < self->input->thread_count; thread++) {
        struct st_async_stack *stack = &self->stacks[thread];
        size_t first = self->machine_frames.count;
        stack->stop = unwind(self, &self->input->threads[thread]);
        measure_stack(self, stack, first);

        stack->first = (uint32_t)self->frames.count;
        for (size_t i = self->machine_frames.count; i-- > first;) {
            add_calls(self, thread, (uint32_t)i);
        }
        stack->end = (uint32_t)self->frames.count;
        link_anchors(self, stack);
        st_name_frames(self, stack->first_anchor, stack->end);
        for (uint32_t i = stack->first_anchor; i < stack->end; i++) {
            if (self->frames.items[i].future && self->frames.items[i].variable_count > 0) {
                drop_stale_variables(self, &self->frames.items[i]);
            }
        }
    }
}

void st_note_cut_stacks(struct st_snapshot *self)
{
    for (size_t i = 0; i < self->input->thread_count; i++) {
        const struct st_async_stack *stack = &self->stacks[i];
        if (st_is_cut(self->input, stack)) {
            st_put_format(&self->text, "Roots may be missing, since the stack of %s is cut: ",
                          self->input->threads[i].place ?: "a thread");
            st_put_stop(&self->text, &stack->stop);
            st_put_char(&self->text, '.');
            st_add_finding(self);
        }
    }
}

static void name_frame(struct st_async_frame *frame, const struct symtrail_result *result)
{
    size_t count = 0;
    for (const struct symtrail_frame *call = &result->frame; call; call = call->caller) {
        count++;
    }
    const struct symtrail_frame *call = &result->frame;
    for (; count > frame->level + 1 && call->caller; count--) {
        call = call->caller;
    }
    if (count == frame->level + 1) {
        frame->name = call->function ? call->function : result->symbol;
        frame->file = call->file;
        frame->line = call->line;
    }
}

void st_name_frames(struct st_snapshot *self, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        struct st_async_frame *frame = &self->frames.items[i];
        const struct st_machine_frame *machine = &self->machine_frames.items[frame->machine_frame];
        uint64_t elf_addr = st_frame_lookup_pc(&machine->frame) - machine->code.bias;
        struct symtrail_result result;
        struct st_module *module = machine->module && machine->code.module
                                       ? machine->module->index->module
                                       : machine->code.module;
        if (module && st_rust_lines_at(module, elf_addr, &result)) {
            name_frame(frame, &result);
            frame->is_users =
                !st_rust_is_library(machine->module ? machine->module->index : NULL, frame->file);
        }
    }
}
