#include "tools/crash/cause/cause.h"

#include "module/symbols_by_name.h"
#include "tools/crash/cause/death.h"
#include "tools/crash/signals.h"

#define MOST_FRAMES 256

static void list_frames(struct st_death *death)
{
    const struct st_crash_thread *thread = &death->crash->threads.items[0];
    const struct st_crash_frame *named = st_crash_frames(death->crash, thread);
    struct st_unwind_target view = st_target_unwind_view(death->crash->target);
    struct st_walk walk;
    st_walk_start(&walk, &view, &death->core->threads.items[0].registers);
    for (size_t i = 0; i < st_min(thread->frame_count, MOST_FRAMES); i++) {
        if (!named[i].is_tail_call && st_walk_next(&walk)) {
            st_vec_add(&death->frames, (struct st_death_frame){walk.frame, &named[i]});
        }
    }
}

/* glibc keeps what it has printed before an abort: a size of 32 bits, and then the text. */
static const char *find_abort_message(struct st_death *death)
{
    static const char *const aborters[] = {"abort", "__GI_abort", NULL};
    const struct st_death_frame *frame = st_death_find(death, aborters);
    uint64_t elf_addr;
    if (!frame || !frame->named->module ||
        !st_module_link_name(frame->named->module, ST_SPACE_DATA, st_slice_of("__abort_msg"),
                             &elf_addr)) {
        return NULL;
    }

    uint64_t bias = st_frame_lookup_pc(&frame->state) - frame->named->result.elf_address;
    uint64_t message = st_death_word(death, elf_addr + bias);
    return message ? st_death_c_string(death, message + sizeof(uint32_t)) : NULL;
}

static const char *find_message(struct st_death *death)
{
    static const char *(*const witnesses[])(struct st_death *) = {
        find_abort_message,
        st_describe_rust_panic,
        st_describe_go_panic,
        st_describe_exception,
    };
    const char *message = NULL;
    for (size_t i = 0; !message && i < ST_COUNT(witnesses); i++) {
        message = witnesses[i](death);
    }
    return message;
}

/* "SIGSEGV (null pointer: ...)" */
static const char *name_signal(struct st_crash *crash, unsigned number, const char *details)
{
    const char *name = st_signal_name(number);
    name =
        name ? st_crash_printf(crash, "SIG%s", name) : st_crash_printf(crash, "signal %u", number);
    return details ? st_crash_printf(crash, "%s (%s)", name, details) : name;
}

/* A handler that raises its own signal again has added nothing to it. */
static void add_first_signal(struct st_death *death, const struct st_delivered_signal *first)
{
    struct st_crash *crash = death->crash;
    const char *details = st_describe_signal(death, first);
    bool is_repeated = first->info.number == crash->signal && death->core->signal.code <= 0;
    const char *signal = name_signal(crash, first->info.number, details);
    if (!crash->cause) {
        crash->cause =
            is_repeated ? details : st_crash_printf(crash, "in the handler of %s", signal);
    } else if (details || !is_repeated) {
        st_vec_add(&crash->findings, st_crash_printf(crash, "The thread was handling %s.", signal));
    }
}

/* The cause is the latest thing that is known, and what came before it is a finding. */
void st_explain_death(struct st_crash *crash)
{
    const struct st_core *core = crash->target->core;
    if (core->signal.number == 0) {
        return;
    }
    struct st_death death = {
        .crash = crash, .core = core, .memory = st_target_memory(crash->target)};
    list_frames(&death);

    struct st_delivered_signal signal = {core->signal, core->threads.items[0].registers};
    const char *fault = st_describe_signal(&death, &signal);
    const char *message = find_message(&death);
    crash->cause = fault ?: message;
    if (fault && message) {
        st_vec_add(&crash->findings, st_crash_printf(crash, "It was dying already: %s", message));
    }
    if (st_find_first_signal(&death, &signal)) {
        add_first_signal(&death, &signal);
    }
    st_vec_free(&death.frames);
}
