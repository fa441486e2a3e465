/*
 * The messages of Rust's and Go's panics. Neither runtime's debug data can be counted on, so each
 * message is taken from the frame that owns it, and only if another frame points at it there.
 */
#include <inttypes.h>

#include "tools/crash/cause/death.h"

#define LARGEST_FRAME 2048 /* of those that are searched */

#define LONGEST_STRING (1ULL << 30)

/* In Go's abi.Type. */
enum {
    GO_KIND_MASK = 0x1f,
    GO_INT = 2,
    GO_INT64 = 6,
    GO_STRING = 24,
};

static uint64_t word_size(const struct st_death *death)
{
    return death->core->arch->word_size;
}

static uint64_t sp_of(const struct st_death *death, const struct st_death_frame *frame)
{
    return frame->state.registers.values[death->core->arch->sp];
}

static uint64_t end_of(const struct st_death *death, const struct st_death_frame *frame)
{
    uint64_t sp = sp_of(death, frame);
    return frame->state.cfa - sp <= LARGEST_FRAME ? frame->state.cfa : sp;
}

/* Whether a frame has this value in a register or on its stack. */
static bool holds(const struct st_death *death, const struct st_death_frame *frame, uint64_t value)
{
    for (unsigned number = 0; number < ST_REGISTER_COUNT; number++) {
        if (number != death->core->arch->sp &&
            st_register_is_known(&frame->state.registers, number) &&
            frame->state.registers.values[number] == value) {
            return true;
        }
    }
    for (uint64_t at = sp_of(death, frame); at < end_of(death, frame); at += word_size(death)) {
        if (st_death_word(death, at) == value) {
            return true;
        }
    }
    return false;
}

/* A pointer and a length. */
static const char *read_slice(struct st_death *death, uint64_t addr)
{
    uint64_t length = st_death_word(death, addr + word_size(death));
    return length < LONGEST_STRING ? st_death_text(death, st_death_word(death, addr), length)
                                   : NULL;
}

/* A payload begins with a `&'static str`, or with the `String` that the hook has formatted. */
static const char *read_payload(struct st_death *death, uint64_t addr)
{
    uint64_t first = st_death_word(death, addr);
    if (st_death_is_constant(death, first)) {
        return read_slice(death, addr);
    }
    uint64_t length = st_death_word(death, addr + 2 * word_size(death));
    return length <= first && first < LONGEST_STRING ? read_slice(death, addr + word_size(death))
                                                     : NULL;
}

/* A `Location` is a file's name, a line and a column. */
static const char *read_location(struct st_death *death, uint64_t addr)
{
    uint32_t place[2];
    const char *file =
        st_death_is_constant(death, st_death_word(death, addr)) ? read_slice(death, addr) : NULL;
    if (!st_slice_ends(st_slice_of(file), ".rs") ||
        st_memory_read(&death->memory, addr + 2 * word_size(death), place, sizeof place)) {
        return NULL;
    }
    return st_crash_printf(death->crash, "%s:%u:%u", file, place[0], place[1]);
}

/* The handler's frame has the location, with nothing else that could be left from another panic. */
static const char *find_location(struct st_death *death)
{
    static const char *const handlers[] = {"rust_begin_unwind", "__rustc::rust_begin_unwind", NULL};
    const struct st_death_frame *frame = st_death_find(death, handlers);
    const char *found = NULL;
    for (uint64_t at = frame ? sp_of(death, frame) : 0; frame && at < end_of(death, frame);
         at += word_size(death)) {
        const char *place = read_location(death, st_death_word(death, at));
        if (place && found && strcmp(place, found) != 0) {
            return NULL;
        }
        found = place ?: found;
    }
    return found;
}

const char *st_describe_rust_panic(struct st_death *death)
{
    static const char *const hooks[] = {"std::panicking::rust_panic_with_hook",
                                        "std::panicking::panic_with_hook", NULL};
    static const char *const allocators[] = {"alloc::alloc::handle_alloc_error*", NULL};
    const struct st_death_frame *hook = st_death_find(death, hooks);
    if (!hook) {
        return st_death_find(death, allocators) ? "a memory allocation has failed" : NULL;
    }

    const char *message = NULL;
    uint64_t end = hook < st_vec_last(&death->frames) ? end_of(death, &hook[1]) : 0;
    for (uint64_t at = hook->state.cfa; !message && at && at < end; at += word_size(death)) {
        bool is_passed = false;
        for (const struct st_death_frame *inner = death->frames.items; inner <= hook; inner++) {
            is_passed = is_passed || holds(death, inner, at);
        }
        message = is_passed ? read_payload(death, at) : NULL;
    }

    const char *place = find_location(death);
    return st_crash_printf(death->crash, "panicked%s%s%s%s", place ? " at " : "", place ?: "",
                           message ? ": " : "", message ?: "");
}

/* The first argument of a function that has spilled it, into its caller's frame. */
static uint64_t go_argument_addr(const struct st_death *death, const struct st_death_frame *frame)
{
    return frame->state.cfa + (death->core->arch->call_pushes ? 0 : word_size(death));
}

/* An interface's value. Before it prints a panic, Go has turned an error into its text. */
static const char *read_go_value(struct st_death *death, uint64_t addr)
{
    uint64_t type = st_death_word(death, addr);
    uint64_t data = st_death_word(death, addr + word_size(death));
    uint8_t kind = 0;
    if (!st_address_space_vma(death->crash->target->space, type).has_file ||
        st_memory_read(&death->memory, type + 2 * word_size(death) + 7, &kind, 1)) {
        return NULL;
    }

    uint64_t size = st_death_word(death, type);
    kind &= GO_KIND_MASK;
    if ((kind == GO_INT || kind == GO_INT64) && size == sizeof(int64_t)) {
        return st_crash_printf(death->crash, "%" PRId64, (int64_t)st_death_word(death, data));
    }
    return kind == GO_STRING && size == 2 * word_size(death) ? read_slice(death, data) : NULL;
}

const char *st_describe_go_panic(struct st_death *death)
{
    static const char *const panics[] = {"runtime.fatalpanic", NULL};
    static const char *const throws[] = {"runtime.throw", "runtime.fatal", NULL};
    const struct st_death_frame *frame = st_death_find(death, throws);
    if (frame) {
        uint64_t addr = go_argument_addr(death, frame);
        const char *message = st_death_is_constant(death, st_death_word(death, addr))
                                  ? read_slice(death, addr)
                                  : NULL;
        return message ? st_crash_printf(death->crash, "fatal error: %s", message) : NULL;
    }

    frame = st_death_find(death, panics);
    if (!frame || frame == st_vec_last(&death->frames)) {
        return NULL;
    }

    /* The record is in the frame of `gopanic`. Its value is its first field, or follows `argp`. */
    uint64_t record = st_death_word(death, go_argument_addr(death, frame));
    bool is_there = record >= sp_of(death, &frame[1]) && record < end_of(death, &frame[1]);
    const char *message =
        is_there ? read_go_value(death, record) ?: read_go_value(death, record + word_size(death))
                 : NULL;
    return message ? st_crash_printf(death->crash, "panic: %s", message) : "panic";
}
