/*
 * From a thread's own stack back to its goroutine's, where no frame pointer leads there.
 *
 * The first fields of the runtime's `g` and `m` are known to its linker and to cgo, and have stayed
 * in place. The others move, so they are recognized by what they point at.
 */
#include "unwind/walk.h"

/* Words of a `g`. */
enum {
    G_STACK_HIGH = 1,
    G_THREAD = 6,
    G_SAVED_SP,
    G_SAVED_PC,
    G_SAVED_G,
    G_SAVED_LINK = 11, /* before Go 1.25, a word of 0 comes first */
    G_WORDS = 13,
};

#define M_WORDS 32 /* `g0` is the first, and `curg` is among them */

struct goroutine {
    uint64_t words[G_WORDS];
};

static bool read_words(const struct st_walk *walk, uint64_t address, uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (st_walk_read_word(walk, address + i * walk->target->arch->word_size, &words[i]) !=
            ST_MEMORY_READ) {
            return false;
        }
    }
    return true;
}

static bool read_goroutine(const struct st_walk *walk, uint64_t address, struct goroutine *out)
{
    return read_words(walk, address, out->words, G_WORDS) && out->words[G_SAVED_G] == address;
}

enum finding {
    FOUND,
    HAS_NONE, /* the thread has gone on to the scheduler */
    UNREADABLE,
};

static enum finding find_current(const struct st_walk *walk, struct goroutine *out)
{
    const struct st_registers *registers = &walk->frame.registers;
    unsigned number = walk->target->arch->go.goroutine;
    uint64_t fields[M_WORDS];
    if (!st_register_is_known(registers, number) ||
        !read_words(walk, registers->values[number], out->words, G_WORDS)) {
        return UNREADABLE;
    }
    uint64_t thread = out->words[G_THREAD];
    if (!read_words(walk, thread, fields, M_WORDS) ||
        !read_words(walk, fields[0], out->words, G_WORDS) || out->words[G_THREAD] != thread) {
        return UNREADABLE;
    }

    for (size_t i = 1; i < M_WORDS; i++) {
        if (fields[i] != fields[0] && read_goroutine(walk, fields[i], out) &&
            out->words[G_THREAD] == thread) {
            return FOUND;
        }
    }
    return HAS_NONE;
}

bool st_go_switch_keeps_fp(const struct st_arch *arch, const struct st_row *row)
{
    return row->kind == ST_ROW_GO_CALLBACK ||
           (arch->call_pushes &&
            (row->kind == ST_ROW_GO_SYSTEM_STACK || row->kind == ST_ROW_GO_CGO_CALL));
}

/* A sample lacks that stack, but the kernel's chain of frame pointers may lead on. */
static bool give_up(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    uint64_t word;
    uint64_t fp = registers->values[arch->fp];
    bool is_left_out = st_go_switch_keeps_fp(arch, walk->row) &&
                       st_register_is_known(registers, arch->fp) &&
                       st_walk_read_word(walk, fp, &word) == ST_MEMORY_NOT_SAVED;
    return st_walk_stop(walk, is_left_out ? ST_STOP_NOT_SAVED : ST_STOP_OTHER_STACK, fp);
}

/* The frame's row holds for the stack pointer that it had before the switch. */
static bool step_from(struct st_walk *walk, uint64_t sp)
{
    st_register_set(&walk->frame.registers, walk->target->arch->sp, sp);
    walk->checks_calls = true;
    return st_walk_switch(walk, sp) && st_walk_find_cfa(walk) && st_step_by_rules(walk);
}

/* `morestack` has saved the context of the function that needs a larger stack. */
static bool step_to_saved_context(struct st_walk *walk, const struct goroutine *goroutine)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_registers *registers = &walk->frame.registers;
    const uint64_t *link = &goroutine->words[G_SAVED_LINK];
    registers->known = 0;
    registers->pc = goroutine->words[G_SAVED_PC];
    st_register_set(registers, arch->sp, goroutine->words[G_SAVED_SP]);
    if (!arch->call_pushes) {
        st_register_set(registers, arch->link, link[0] ? link[0] : link[1]);
    }
    walk->frame.found_by = ST_BY_RULES;
    walk->checks_calls = true;
    return st_walk_switch(walk, registers->values[arch->sp]);
}

/* `asmcgocall` keeps the goroutine and the depth in its stack, since a callback may move that. */
static bool step_from_cgo_call(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    struct goroutine goroutine;
    uint64_t sp = registers->values[arch->sp];
    uint64_t g;
    uint64_t depth;
    if (walk->frame.is_interrupted || !st_register_is_known(registers, arch->sp) ||
        !read_words(walk, sp + arch->go.cgo_goroutine_offset, &g, 1) ||
        !read_words(walk, sp + arch->go.cgo_depth_offset, &depth, 1)) {
        return give_up(walk);
    }

    if (g == 0) {
        return step_from(walk, depth); /* there was no switch, and it is the stack pointer itself */
    }
    return read_goroutine(walk, g, &goroutine)
               ? step_from(walk, goroutine.words[G_STACK_HIGH] - depth)
               : give_up(walk);
}

/*
 * `cgocallback` has a frame on both stacks, and its frame pointer is that of C's. But a sample
 * lacks that stack, and a panic lets the runtime write over it, unless the thread began in C.
 */
static bool step_from_callback(struct st_walk *walk)
{
    const struct st_unwind_target *target = walk->target;
    const struct st_arch *arch = target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    uint64_t fp = registers->values[arch->fp];
    uint64_t word;
    if (!st_walk_find_cfa(walk)) {
        return false;
    }

    bool has_c_stack =
        st_register_is_known(registers, arch->fp) &&
        (target->checks_all_calls || st_walk_read_word(walk, fp, &word) == ST_MEMORY_READ);
    if (has_c_stack && (!walk->is_panicking || (st_walk_peek_return(walk, &word) &&
                                                st_role_at(target, word - 1) == ST_ROLE_ROOT))) {
        const struct st_row *row = walk->row;
        int64_t record = (int64_t)row->cfa.operand + row->return_address.operand - arch->word_size;
        return step_from(walk, fp - (uint64_t)record);
    }

    bool ok = st_step_by_rules(walk);
    walk->frame.found_by = ST_BY_GOROUTINE;
    return ok;
}

bool st_step_to_goroutine(struct st_walk *walk)
{
    enum st_row_kind kind = walk->row->kind;
    if (kind == ST_ROW_GO_CGO_CALL) {
        return step_from_cgo_call(walk);
    }
    if (kind == ST_ROW_GO_CALLBACK) {
        return step_from_callback(walk);
    }

    struct goroutine goroutine;
    enum finding finding = kind == ST_ROW_GO_LOST ? UNREADABLE : find_current(walk, &goroutine);
    if (finding == HAS_NONE && kind == ST_ROW_GO_MORE_STACK) {
        return st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
    }
    if (finding != FOUND || goroutine.words[G_SAVED_SP] == 0) {
        return give_up(walk);
    }
    return kind == ST_ROW_GO_MORE_STACK ? step_to_saved_context(walk, &goroutine)
                                        : step_from(walk, goroutine.words[G_SAVED_SP]);
}
