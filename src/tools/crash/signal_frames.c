#include "tools/crash/signal_frames.h"

#include "base/scan.h"
#include "formats/elf/code.h"
#include "tools/crash/file_names.h"
#include "tools/crash/raw_frames.h"

#define PAGE_MASK 0xfff
#define RESTORER_ALIGNMENT 16 /* of glibc's __restore_rt on x86-64 */
#define START_UP_FRAMES 2     /* that glibc has below main, and below a thread's function */

/* The trampoline's own names, and the exported ones that a stripped glibc has just before it. */
static const char *const trampoline_names[] = {
    "__restore_rt",
    "__restore",
    "__default_sa_restorer",
    "__default_rt_sa_restorer",
    "__kernel_rt_sigreturn",
    "killpg",
    "__sigaction",
    "sigaction",
    NULL,
};

static const char *const signal_senders[] = {
    "raise", "gsignal", "abort", "kill", "pthread_kill", "tgkill", NULL,
};

/* Functions of libc that call the program's own: from their one frame, or from several deep. */
static const char *const direct_callers[] = {
    "pthread_once", "call_once", "bsearch",         "lfind",          "lsearch", "tsearch",
    "tfind",        "tdelete",   "dl_iterate_phdr", "__cxa_finalize", NULL,
};
static const char *const deep_callers[] = {
    "qsort",     "qsort_r",  "exit",   "quick_exit", "pthread_exit", "fork",   "twalk",
    "twalk_r",   "tdestroy", "ftw",    "ftw64",      "nftw",         "nftw64", "scandir",
    "scandir64", "glob",     "glob64", "argp_parse", NULL,
};

/* libc calls these from anywhere, and none is a signal handler. */
static const char *const called_by_libc[] = {
    "main", "malloc", "calloc", "realloc", "free", "memalign", NULL,
};

static bool is_listed(struct st_slice name, const char *const *list)
{
    name = st_scan_until(&name, '@');
    while (*list && !st_slice_equal(name, st_slice_of(*list))) {
        list++;
    }
    return *list;
}

static struct st_module *module_of(const struct st_parsed_crash *evidence,
                                   const struct st_raw_frame *clue)
{
    return clue->image ? st_image_of(evidence, clue)->module : NULL;
}

/* The frame's clue, if it leads to a place in the module; else NULL. */
static const struct st_raw_frame *placed_clue(struct st_parsed_crash *evidence, size_t index,
                                              struct st_module *module)
{
    return module && st_locate_raw_frame(evidence, index, module) == ST_RAW_PLACED
               ? &evidence->clues.items[index]
               : NULL;
}

static bool has_code_at(const struct st_raw_frame *clue)
{
    uint8_t byte;
    return clue && st_elf_read_code(clue->followed_in->elf, clue->elf_addr, &byte, 1) == 1;
}

static bool is_trampoline_code(const struct st_raw_frame *clue)
{
    const struct st_elf *elf = clue->followed_in->elf;
    return st_elf_is_signal_return(elf, clue->elf_addr) ||
           (clue->is_moved && st_elf_is_signal_return(elf, st_raw_frame_unmoved(clue)));
}

static bool has_no_file(const struct st_parsed_crash *evidence, const struct st_raw_frame *clue)
{
    return !clue->image || st_image_of(evidence, clue)->reason == SYMTRAIL_ANONYMOUS;
}

/* For a frame whose code is not at hand. */
static bool may_be_trampoline(const struct st_parsed_crash *evidence,
                              const struct st_raw_frame *clue)
{
    bool has_other_name = clue->symbol && !clue->is_symbol_loose &&
                          !is_listed(st_untyped_slice(clue->symbol), trampoline_names);
    return !has_other_name && (has_no_file(evidence, clue) || st_image_of(evidence, clue)->is_libc);
}

/* Whether a trampoline shows that the first frame is a handler's, and not a copy of the pc. */
static bool is_in_handler(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_crash_frame *frames = evidence->crash.frames.items;
    for (size_t i = index + 1;
         i < index + ST_SIGNAL_LOOKAHEAD && evidence->clues.items[i - 1].has_caller; i++) {
        const struct st_raw_frame *clue = &evidence->clues.items[i];
        if (has_code_at(placed_clue(evidence, i, module_of(evidence, clue))) &&
            is_trampoline_code(clue)) {
            return !clue->has_caller || frames[i + 1].address != frames[index].address;
        }
    }
    return false;
}

bool st_may_be_interrupted(struct st_parsed_crash *evidence, size_t index, struct st_module *module)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    if (!clue->has_callee) {
        /* A handler may leave out its own frames. */
        return clue->is_moved || !is_in_handler(evidence, index);
    }

    const struct st_raw_frame *callee = clue - 1;
    module = callee->image == clue->image ? module : module_of(evidence, callee);
    return has_code_at(placed_clue(evidence, index - 1, module))
               ? is_trampoline_code(callee)
               : may_be_trampoline(evidence, callee);
}

/* What the code before a frame's address says. */
struct call {
    enum st_call_kind kind;
    bool ends_function;     /* so that it never returns */
    struct st_slice callee; /* the name of a direct call's target, if there is one */
};

static struct call call_before(struct st_parsed_crash *evidence, size_t index)
{
    struct call call = {ST_CALL_UNKNOWN};
    struct st_module *module = module_of(evidence, &evidence->clues.items[index]);
    const struct st_raw_frame *clue = placed_clue(evidence, index, module);
    if (!clue || !st_raw_frame_follows_call(clue)) {
        return call;
    }

    uint64_t target;
    struct st_holder holder;
    call.kind = st_elf_call_before(module->elf, st_raw_frame_unmoved(clue), &target);
    if (call.kind == ST_CALL_DIRECT && st_find_holder(module, target, &holder)) {
        call.callee = holder.name;
    }
    call.ends_function =
        st_find_holder(module, clue->elf_addr, &holder) && holder.start == clue->elf_addr;
    return call;
}

/* The frames in a row that are in one file, and what their names say of them. */
struct run {
    size_t length;
    bool sends_signal;
    bool calls_back;
    bool is_start_up; /* nothing but the program's entry point follows */
};

static struct run run_from(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clues = &evidence->clues.items[index];
    struct run run = {0};
    bool goes_on = true;
    for (; goes_on && run.length < ST_SIGNAL_LOOKAHEAD - 1; run.length++) {
        const struct st_raw_frame *clue = &clues[run.length];
        struct st_slice name = st_untyped_slice(clue->symbol);
        run.sends_signal |= is_listed(name, signal_senders);
        run.calls_back |= is_listed(name, deep_callers);
        run.is_start_up |= !clue->has_caller || st_slice_starts(name, "__libc_start");
        goes_on = clue->has_caller && clue[1].image && st_image_of(evidence, clue + 1)->is_libc;
    }

    if (clues[run.length - 1].has_caller) {
        size_t caller = index + run.length;
        struct call call = call_before(evidence, caller);
        run.sends_signal |= is_listed(call.callee, signal_senders);
        run.calls_back |= is_listed(call.callee, deep_callers) ||
                          (run.length == 1 && is_listed(call.callee, direct_callers));
        run.is_start_up |=
            run.length == START_UP_FRAMES && !clues[1].symbol && !clues[2].has_caller;
    }
    return run;
}

/* That of the files beside the frame. Only x86-64 maps its libraries at 0x7f0000000000. */
static uint16_t machine_at(const struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    const struct st_module *handler = clue->has_callee ? module_of(evidence, clue - 1) : NULL;
    const struct st_module *module = handler ? handler : module_of(evidence, clue + 1);
    if (module && module->elf) {
        return module->elf->machine;
    }
    return evidence->crash.frames.items[index].address >> 44 == 7 ? EM_X86_64 : EM_NONE;
}

static bool may_be_handler(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    const struct st_crash_file *image = st_image_of(evidence, clue);
    struct st_holder holder = {.name = st_untyped_slice(clue->symbol)};
    if (!clue->symbol && placed_clue(evidence, index, module_of(evidence, clue))) {
        st_find_holder(image->module, clue->elf_addr - clue->is_return, &holder);
    }
    return !is_listed(holder.name, called_by_libc) &&
           !(image && (image->is_libc || strstr(image->path, "ld-linux")));
}

/*
 * libc calls the program's code in three ways: to start it, as a callback, and as a handler. The
 * frames around this one rule out the first two, and the trampoline's alignment most of the rest.
 * A sanitizer's stacks are full of calls from libc, so there the alignment is not enough.
 */
static bool is_absent_libc_trampoline(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    if (clue->has_callee && !may_be_handler(evidence, index - 1)) {
        return false;
    }

    struct run run = run_from(evidence, index);
    if (run.sends_signal) {
        return clue->has_callee;
    }
    if (clue->is_moved || run.calls_back || (run.is_start_up && run.length <= START_UP_FRAMES)) {
        return false;
    }

    /* The other machines' trampolines are the kernel's. */
    uint16_t machine = machine_at(evidence, index);
    uint64_t address = evidence->crash.frames.items[index].address;
    return (machine == EM_X86_64 && address % RESTORER_ALIGNMENT == 0) ||
           (machine == EM_ARM && run.length == 1 && st_image_of(evidence, clue)->is_from_backtrace);
}

/* Without the frame's own code, its name and its neighbours must tell. */
static bool infer_trampoline(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    const struct st_crash_file *image = st_image_of(evidence, clue);
    if (!may_be_trampoline(evidence, clue)) {
        return false;
    }
    if (image && st_is_vdso_path(image->path)) {
        /* It calls nothing outside itself. */
        return !clue->has_callee || clue[-1].image != clue->image;
    }
    if (clue->symbol && !clue->is_symbol_loose) {
        return clue->has_callee;
    }
    if (!clue->has_caller) {
        return false;
    }

    /* What never returns, such as abort or exit, takes more than this one frame to call back. */
    struct call call = call_before(evidence, index + 1);
    if (call.kind == ST_CALL_NONE ||
        (call.ends_function && clue->has_callee && clue[-1].image != clue->image)) {
        return true;
    }

    /* An emulator's trampoline and Arm's begin a page of their own, where no call ends. */
    uint64_t address = evidence->crash.frames.items[index].address;
    if (has_no_file(evidence, clue)) {
        return address &&
               ((address & PAGE_MASK) == 0 || (image && strstr(image->path, "[sigpage")));
    }
    return is_absent_libc_trampoline(evidence, index);
}

static bool is_trampoline(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    const struct st_crash_file *image = st_image_of(evidence, clue);
    struct st_module *module = module_of(evidence, clue);
    if (!st_raw_frame_follows_call(clue) ||
        (module && !image->may_hold_trampoline && !clue->is_stray)) {
        return false;
    }

    const struct st_raw_frame *placed = placed_clue(evidence, index, module);
    if (has_code_at(placed)) {
        return is_trampoline_code(clue);
    }

    /* A debug file or an index has no code, but it has the trampoline's name. */
    struct st_holder holder;
    if (placed && module->has_all_symbols &&
        st_find_holder(module, st_raw_frame_unmoved(clue), &holder)) {
        return holder.start == st_raw_frame_unmoved(clue) &&
               is_listed(holder.name, trampoline_names);
    }
    return infer_trampoline(evidence, index);
}

void st_mark_signal_frames(struct st_parsed_crash *evidence, size_t first)
{
    struct st_crash_frame *frames = evidence->crash.frames.items;
    for (size_t i = first; i < evidence->clues.count; i++) {
        struct st_raw_frame *clue = &evidence->clues.items[i];
        clue->is_interrupted = clue->has_callee && frames[i - 1].is_signal_return;
        if (clue->kind != ST_RAW_NONE) {
            frames[i].is_signal_return = !clue->is_interrupted && is_trampoline(evidence, i);
        }
    }
}
