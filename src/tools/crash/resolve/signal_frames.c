#include "tools/crash/resolve/signal_frames.h"

#include "arch/arch.h"
#include "base/scan.h"
#include "formats/elf/code.h"
#include "tools/crash/file_names.h"
#include "tools/crash/resolve/elf_address.h"

#define PAGE_MASK 0xfff
#define START_UP_FRAMES 2 /* that glibc has below main, and below a thread's function */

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

static struct st_module *module_of(const struct st_raw_frame *raw)
{
    return raw->file ? raw->file->module : NULL;
}

/* The raw frame, if it has an address in the module; else NULL. */
static const struct st_raw_frame *located_frame(struct st_parsed_crash *parsed, size_t index,
                                                struct st_module *module)
{
    return module && st_locate_raw_frame(parsed, index, module) == ST_RAW_LOCATED
               ? &parsed->raw_frames.items[index]
               : NULL;
}

static bool has_code_at(const struct st_raw_frame *raw)
{
    uint8_t byte;
    return raw && st_elf_read_code(raw->module->elf, raw->elf_addr, &byte, 1) == 1;
}

static bool is_trampoline_code(const struct st_raw_frame *raw)
{
    const struct st_elf *elf = raw->module->elf;
    return st_elf_is_signal_return(elf, raw->elf_addr) ||
           (raw->is_moved && st_elf_is_signal_return(elf, st_raw_frame_unmoved(raw)));
}

static bool has_no_file(const struct st_raw_frame *raw)
{
    return !raw->file || raw->file->reason == SYMTRAIL_ANONYMOUS;
}

/* For a frame whose code is not at hand. */
static bool may_be_trampoline(const struct st_raw_frame *raw)
{
    bool has_other_name = raw->symbol && !raw->is_symbol_loose &&
                          !is_listed(st_text_slice(raw->symbol), trampoline_names);
    return !has_other_name && (has_no_file(raw) || raw->file->is_libc);
}

/* Whether a trampoline shows that the first frame is a handler's, and not a copy of the pc. */
static bool is_in_handler(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_crash_frame *frames = parsed->crash.frames.items;
    for (size_t i = index + 1;
         i < index + ST_SIGNAL_LOOKAHEAD && parsed->raw_frames.items[i - 1].has_caller; i++) {
        const struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        if (has_code_at(located_frame(parsed, i, module_of(raw))) && is_trampoline_code(raw)) {
            return !raw->has_caller || frames[i + 1].address != frames[index].address;
        }
    }
    return false;
}

bool st_may_be_interrupted(struct st_parsed_crash *parsed, size_t index, struct st_module *module)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    if (!raw->has_callee) {
        /* A handler may leave out its own frames. */
        return raw->is_moved || !is_in_handler(parsed, index);
    }

    const struct st_raw_frame *callee = raw - 1;
    module = callee->file == raw->file ? module : module_of(callee);
    return has_code_at(located_frame(parsed, index - 1, module)) ? is_trampoline_code(callee)
                                                                 : may_be_trampoline(callee);
}

/* What the code before a frame's address says. */
struct preceding_call {
    enum st_call_kind kind;
    bool ends_function;     /* so that it never returns */
    struct st_slice callee; /* the name of a direct call's target, if there is one */
};

static struct preceding_call call_before(struct st_parsed_crash *parsed, size_t index)
{
    struct preceding_call call = {ST_CALL_UNKNOWN};
    struct st_module *module = module_of(&parsed->raw_frames.items[index]);
    const struct st_raw_frame *raw = located_frame(parsed, index, module);
    if (!raw || !st_raw_frame_follows_call(raw)) {
        return call;
    }

    uint64_t target;
    struct st_enclosing_symbol enclosing;
    call.kind = st_elf_call_before(module->elf, st_raw_frame_unmoved(raw), &target);
    if (call.kind == ST_CALL_DIRECT && st_find_function_symbol(module, target, &enclosing)) {
        call.callee = enclosing.name;
    }
    call.ends_function = st_find_function_symbol(module, raw->elf_addr, &enclosing) &&
                         enclosing.start == raw->elf_addr;
    return call;
}

/* The frames in a row that are in one file, and what their names say of them. */
struct libc_frames {
    size_t length;
    bool sends_signal;
    bool calls_back;
    bool is_start_up; /* nothing but the program's entry point follows */
};

static struct libc_frames run_from(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw_frames = &parsed->raw_frames.items[index];
    struct libc_frames run = {0};
    bool goes_on = true;
    for (; goes_on && run.length < ST_SIGNAL_LOOKAHEAD - 1; run.length++) {
        const struct st_raw_frame *raw = &raw_frames[run.length];
        struct st_slice name = st_text_slice(raw->symbol);
        run.sends_signal |= is_listed(name, signal_senders);
        run.calls_back |= is_listed(name, deep_callers);
        run.is_start_up |= !raw->has_caller || st_slice_starts(name, "__libc_start");
        goes_on = raw->has_caller && raw[1].file && raw[1].file->is_libc;
    }

    if (raw_frames[run.length - 1].has_caller) {
        size_t caller = index + run.length;
        struct preceding_call call = call_before(parsed, caller);
        run.sends_signal |= is_listed(call.callee, signal_senders);
        run.calls_back |= is_listed(call.callee, deep_callers) ||
                          (run.length == 1 && is_listed(call.callee, direct_callers));
        run.is_start_up |=
            run.length == START_UP_FRAMES && !raw_frames[1].symbol && !raw_frames[2].has_caller;
    }
    return run;
}

/* That of the files beside the frame, or else the one that its address suggests. */
static const struct st_arch *arch_at(const struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    const struct st_module *handler = raw->has_callee ? module_of(raw - 1) : NULL;
    const struct st_module *module = handler ? handler : module_of(raw + 1);
    return module && module->elf
               ? module->elf->arch
               : st_arch_of_library_addr(parsed->crash.frames.items[index].address);
}

static bool may_be_handler(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    const struct st_crash_file *file = raw->file;
    struct st_enclosing_symbol enclosing = {.name = st_text_slice(raw->symbol)};
    if (!raw->symbol && located_frame(parsed, index, module_of(raw))) {
        st_find_function_symbol(file->module, raw->elf_addr - raw->is_return, &enclosing);
    }
    return !is_listed(enclosing.name, called_by_libc) &&
           !(file && (file->is_libc || strstr(file->path->chars, "ld-linux")));
}

/*
 * libc calls the program's code in three ways: to start it, as a callback, and as a handler. The
 * frames around this one rule out the first two, and the trampoline's alignment most of the rest.
 * A sanitizer's stacks are full of calls from libc, so there the alignment is not enough.
 */
static bool is_absent_libc_trampoline(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    if (raw->has_callee && !may_be_handler(parsed, index - 1)) {
        return false;
    }

    struct libc_frames run = run_from(parsed, index);
    if (run.sends_signal) {
        return raw->has_callee;
    }
    if (raw->is_moved || run.calls_back || (run.is_start_up && run.length <= START_UP_FRAMES)) {
        return false;
    }

    /* Without an alignment to go by, the frame must stand alone in a stack that skips none. */
    unsigned alignment = arch_at(parsed, index)->restorer_alignment;
    if (alignment == 1) {
        return run.length == 1 && raw->file->is_from_backtrace;
    }
    return alignment && parsed->crash.frames.items[index].address % alignment == 0;
}

/* Without the frame's own code, its name and its neighbours must tell. */
static bool infer_trampoline(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    const struct st_crash_file *file = raw->file;
    if (!may_be_trampoline(raw)) {
        return false;
    }
    if (file && st_is_vdso(file->path)) {
        /* It calls nothing outside itself. */
        return !raw->has_callee || raw[-1].file != raw->file;
    }
    if (raw->symbol && !raw->is_symbol_loose) {
        return raw->has_callee;
    }
    if (!raw->has_caller) {
        return false;
    }

    const struct st_raw_frame *next = located_frame(parsed, index + 1, module_of(raw + 1));
    if (has_code_at(next) && is_trampoline_code(next)) {
        return false;
    }

    /* What never returns, such as abort or exit, takes more than this one frame to call back. */
    struct preceding_call call = call_before(parsed, index + 1);
    if (call.kind == ST_CALL_NONE ||
        (call.ends_function && raw->has_callee && raw[-1].file != raw->file)) {
        return true;
    }

    /* An emulator's trampoline and Arm's begin a page of their own, where no call ends. */
    uint64_t address = parsed->crash.frames.items[index].address;
    if (has_no_file(raw)) {
        return address &&
               ((address & PAGE_MASK) == 0 || (file && strstr(file->path->chars, "[sigpage")));
    }
    return is_absent_libc_trampoline(parsed, index);
}

static bool is_trampoline(struct st_parsed_crash *parsed, size_t index)
{
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    const struct st_crash_file *file = raw->file;
    struct st_module *module = module_of(raw);
    if (!st_raw_frame_follows_call(raw) ||
        (module && !file->may_hold_trampoline && !raw->is_stray)) {
        return false;
    }

    const struct st_raw_frame *located = located_frame(parsed, index, module);
    if (has_code_at(located)) {
        return is_trampoline_code(raw);
    }

    /* A debug file or an index has no code, but it has the trampoline's name. */
    struct st_enclosing_symbol enclosing;
    if (located && module->has_all_symbols &&
        st_find_function_symbol(module, st_raw_frame_unmoved(raw), &enclosing)) {
        return enclosing.start == st_raw_frame_unmoved(raw) &&
               is_listed(enclosing.name, trampoline_names);
    }
    return infer_trampoline(parsed, index);
}

/* glibc's trampoline is assembly in a C file, so a log's own symbolizer finds no line for it. */
static bool is_named_as_trampoline(const struct symtrail_frame *named)
{
    return named->line == 0 && st_slice_ends(st_slice_of(named->file), "sigaction.c");
}

void st_mark_signal_frames(struct st_parsed_crash *parsed, size_t first)
{
    struct st_crash_frame *frames = parsed->crash.frames.items;
    for (size_t i = first; i < parsed->raw_frames.count; i++) {
        struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        raw->is_interrupted =
            raw->has_callee && frames[i - 1].is_signal_return && !parsed->starts_with_fault;
        if (raw->kind != ST_RAW_NONE) {
            frames[i].is_signal_return = !raw->is_interrupted && is_trampoline(parsed, i);
        } else {
            frames[i].is_signal_return |= is_named_as_trampoline(&frames[i].result.frame);
        }
    }
}
