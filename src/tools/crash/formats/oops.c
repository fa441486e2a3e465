/*
 * The kernel's oopses, warnings, panics and hung tasks. A frame is a symbol and an offset, so KASLR
 * is no matter.
 *
 *     BUG: kernel NULL pointer dereference, address: 0000000000000000
 *     Oops: 0002 [#1] SMP
 *     CPU: 0 PID: 70 Comm: app Not tainted 6.1.0 #1
 *     RIP: 0010:drv_read+0x1a/0x40 [drv]
 *     Call Trace:
 *      vfs_read+0x9d/0x150
 *     ---[ end trace 0000000000000000 ]---
 *
 * Other stacks may come before and after that one, each under a heading: "Freed by task 70:".
 */
#include <limits.h>
#include <stdio.h>

#include "tools/crash/formats/format.h"
#include "tools/crash/formats/kernel_lines.h"
#include "tools/crash/machinery.h"
#include "tools/crash/thread_root.h"

#define MOST_LINES_IN_TITLE 40 /* Arm explains the fault, and lockdep the locks */
#define LONGEST_GAP 2000       /* 32-bit Arm dumps the whole stack before its trace */

enum stage {
    BEFORE_TRACE,
    IN_TRACE,
    AFTER_TRACE,
    AFTER_END,
    IN_AFTERMATH,
};

static bool is_trace_title(struct st_slice line)
{
    return st_slice_ends(line, "Call Trace:") || st_slice_ends(line, "Call trace:");
}

/* Each task of sysrq-t begins so. */
static bool is_task_state(struct st_slice line)
{
    return st_search(&line, "task:%s state:%spid:", NULL, NULL);
}

static bool begins(struct st_slice line)
{
    struct st_kernel_title title;
    struct st_kernel_place place;
    return st_parse_kernel_title(line, &title) || is_trace_title(line) || is_task_state(line) ||
           (st_find(line, "/0x") && st_parse_kernel_place(line, &place) &&
            place.kind != ST_KERNEL_REMARK) ||
           (st_search(&line, "CPU: %d", NULL) && st_find(line, " Comm: "));
}

static uint32_t image_of(struct st_reading *reading, const struct st_kernel_place *place)
{
    char name[NAME_MAX] = "vmlinux";
    if (place->module.length) {
        snprintf(name, sizeof name, "%.*s.ko", (int)place->module.length, place->module.text);
    }
    uint32_t number =
        st_parsed_crash_file(&reading->evidence, st_slice_of(name), place->build_id, 0);

    /* The kernel shows the dashes in a module's name as underscores. */
    struct st_crash_file *image = number ? &reading->evidence.images.items[number - 1] : NULL;
    if (image && !image->alias && strchr(name, '_')) {
        for (char *at = name; (at = strchr(at, '_'));) {
            *at = '-';
        }
        image->alias = st_reading_text(reading, st_slice_of(name));
    }
    return number;
}

/* Debian and Ubuntu install a release's debug kernel under this name. */
static void note_release(struct st_reading *reading, struct st_slice release)
{
    struct st_parsed_crash *evidence = &reading->evidence;
    uint32_t number = st_parsed_crash_file_at(evidence, st_slice_of("vmlinux"));
    if (number) {
        evidence->images.items[number - 1].alias =
            st_crash_format_text(&evidence->crash, "/usr/lib/debug/boot/vmlinux-%.*s",
                                 (int)release.length, release.text);
    }
}

/* The stack that has no heading of its own. */
static struct st_crash_thread *main_thread(const struct st_crash *crash)
{
    ST_VEC_EACH (thread, &crash->threads) {
        if (thread->crashed) {
            return thread->role ? NULL : thread;
        }
    }
    return NULL;
}

/* Until the main stack comes, the first one stands for it: KFENCE and KCSAN have no other. */
static void add_thread(struct st_reading *reading)
{
    struct st_crash *crash = &reading->evidence.crash;
    bool crashed = !reading->role || crash->threads.count == 0;
    if (crashed && crash->threads.count > 0) {
        crash->threads.items[0].crashed = false;
    }
    bool is_main = !reading->role;
    st_reading_add_thread(reading, is_main ? crash->pid : 0,
                          st_untyped_slice(is_main ? crash->program : NULL), crashed);
    reading->use.look = ST_LOOK_TEXT; /* the lines keep their order */
}

/* A function's start is a return address only if the one before it ends in a call. */
static bool is_return(const struct st_parsed_crash *evidence, const struct st_kernel_place *place)
{
    static const char *const never_return[] = {
        "panic",
        "do_exit",
        "make_task_dead",
        "do_group_exit",
        "__stack_chk_fail",
        "*fortify_panic",
        "usercopy_abort",
        NULL,
    };
    if (place->kind == ST_KERNEL_EXACT || place->offset > 0) {
        return place->kind != ST_KERNEL_EXACT;
    }
    return place->kind == ST_KERNEL_RETURN && evidence->clues.count > 0 &&
           st_is_listed(st_vec_last(&evidence->clues)->symbol, never_return);
}

static void add_frame(struct st_reading *reading, const struct st_kernel_place *place)
{
    if (!place->symbol.length) {
        st_reading_add_named_frame(reading, 0, place->offset, place->symbol);
        return;
    }

    struct st_raw_frame clue = {
        .kind = ST_RAW_KERNEL_SYMBOL,
        .image = image_of(reading, place),
        .offset = place->offset,
        .size = place->size,
        .is_return = is_return(&reading->evidence, place),
        .symbol = st_reading_text(reading, place->symbol),
        .symbol_offset = place->offset,
        .has_symbol_offset = true,
    };
    struct st_crash_frame *added = st_reading_add_frame(reading, (struct st_slice){0}, 0, 0, &clue);
    if (added) {
        added->is_guess = place->kind == ST_KERNEL_GUESS;
        reading->use.look = ST_LOOK_ANNOTATED;
    }
}

/* Most machines repeat the faulting place to open the trace, and x86 does after it. */
static bool read_repeated_top(struct st_reading *reading, const struct st_kernel_place *place)
{
    const struct st_parsed_crash *evidence = &reading->evidence;
    const struct st_crash_thread *thread = main_thread(&evidence->crash);
    if (!thread || thread->frame_count == 0 || reading->role) {
        return false;
    }
    const struct st_raw_frame *top = &evidence->clues.items[thread->first_frame];
    bool is_same = top->kind == ST_RAW_NONE
                       ? evidence->crash.frames.items[thread->first_frame].address == place->offset
                       : top->offset == place->offset;
    bool is_opening = thread->frame_count == 1 && reading->stage <= IN_TRACE;
    if (top->is_return || !is_same ||
        !st_slice_equal(st_untyped_slice(top->symbol), place->symbol) ||
        !(is_opening || (place->kind == ST_KERNEL_EXACT && reading->stage != IN_AFTERMATH))) {
        return false;
    }
    reading->use = (struct st_line_use){.look = ST_LOOK_ANNOTATED, .frame = thread->first_frame};
    return true;
}

static bool read_place(struct st_reading *reading, const struct st_kernel_place *place)
{
    const struct st_crash *crash = &reading->evidence.crash;
    if (place->kind == ST_KERNEL_REMARK || read_repeated_top(reading, place)) {
        return true;
    }

    /* After each later oops, x86 prints the registers of the first one again. */
    if (reading->stage == AFTER_END) {
        bool is_first_oops = place->kind == ST_KERNEL_EXACT && reading->oops_count > 1;
        reading->oops_count = 1;
        return is_first_oops;
    }

    bool has_main = main_thread(crash);
    if (place->kind == ST_KERNEL_EXACT && !has_main && reading->stage != IN_AFTERMATH) {
        reading->role = NULL;
        add_thread(reading);
    } else if (reading->role || crash->threads.count == 0) {
        add_thread(reading);
    } else if (reading->stage == AFTER_TRACE && st_vec_last(&crash->threads)->crashed) {
        return false;
    }

    if (place->callee.length && !crash->failed && st_vec_last(&crash->threads)->frame_count == 0) {
        st_reading_add_named_frame(reading, 0, 0, place->callee);
    }
    add_frame(reading, place);
    return true;
}

static bool read_task(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    uint64_t pid;
    struct st_slice name;
    if (!st_parse_kernel_task(line, &pid, &name)) {
        return false;
    }
    struct st_crash_thread *thread = main_thread(crash);
    if (thread && (crash->program || reading->stage != BEFORE_TRACE)) {
        return reading->stage == IN_AFTERMATH;
    }

    const char *build = st_find(line, " Comm: ") ? st_find(line, " #") : NULL;
    if (build) {
        note_release(reading, st_last_word(st_slice_before(line, build)));
    }
    crash->pid = pid;
    crash->program = st_reading_text(reading, name);
    if (thread) {
        thread->tid = pid;
        thread->has_tid = pid != 0;
        thread->name = crash->program;
    }
    return true;
}

/* The stack of that panic, or of a mutex's owner, is one more of this crash. */
static void begin_aftermath(struct st_reading *reading, struct st_slice heading)
{
    reading->stage = IN_AFTERMATH;
    reading->role = st_reading_text(reading, heading);
}

static bool read_title(struct st_reading *reading, struct st_slice line,
                       const struct st_kernel_title *title)
{
    struct st_crash *crash = &reading->evidence.crash;
    if (reading->lines_taken == 0) {
        crash->cause = st_reading_text(reading, title->text);
        reading->oops_count = title->oops_count;
        read_task(reading, line);
        return true;
    }
    if (title->kind == ST_KERNEL_AFTERMATH) {
        if (crash->frames.count > 0) {
            begin_aftermath(reading, title->text);
        }
        return true;
    }

    /* Old x86 kernels give the faulting place between the two titles. */
    bool is_second_title = title->kind == ST_KERNEL_OOPS && reading->oops_count == 0 &&
                           crash->cause && reading->stage == BEFORE_TRACE &&
                           crash->frames.count <= 1;
    reading->oops_count = is_second_title ? title->oops_count : reading->oops_count;
    return is_second_title;
}

static bool read_trace_title(struct st_reading *reading)
{
    if (reading->stage == IN_AFTERMATH) {
        return reading->role;
    }
    /* arm64 used to end a warning before its trace. */
    bool has_trace = reading->stage != BEFORE_TRACE &&
                     !(reading->stage == AFTER_END && reading->evidence.crash.frames.count == 1);
    if (has_trace) {
        return false;
    }
    reading->stage = IN_TRACE;
    reading->role = NULL;
    if (!main_thread(&reading->evidence.crash)) {
        add_thread(reading);
    }
    return true;
}

/* Those of KASAN, KFENCE, KCSAN, KMSAN and lockdep. They count if a frame comes next. */
static void note_heading(struct st_reading *reading, struct st_slice line)
{
    static const char *const headings[] = {
        " by task ",    "work creation:",      " at:", "-> #", "page last ",
        "(in kfence-#", "by interrupt on cpu",
    };
    reading->role = NULL;
    for (size_t i = 0; i < ST_COUNT(headings); i++) {
        if (st_find(line, headings[i]) &&
            (st_slice_ends(line, ":") || st_find(line, "page last "))) {
            line.length -= st_slice_ends(line, ":");
            reading->role = st_reading_text(reading, st_kernel_message(line));
            return;
        }
    }
}

static bool read_other_line(struct st_reading *reading, struct st_slice line)
{
    if (st_find(line, "---[ end ") || st_slice_ends(line, "================================")) {
        bool ends = reading->evidence.crash.frames.count > 0;
        reading->stage = ends ? AFTER_END : reading->stage;
        return ends;
    }
    if (reading->stage == IN_TRACE && st_slice_ends(line, "</TASK>")) {
        reading->stage = AFTER_TRACE;
        return true;
    }
    if (reading->stage < AFTER_END && st_find(line, " likely ") && st_find(line, "INFO: task ")) {
        begin_aftermath(reading, st_slice_from(line, st_find(line, "task ")));
        return true;
    }
    if (reading->stage < AFTER_END) {
        note_heading(reading, line);
    }
    return read_task(reading, line);
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct st_kernel_title title;
    struct st_kernel_place place;
    bool is_taken = st_parse_kernel_title(line, &title)   ? read_title(reading, line, &title)
                    : st_parse_kernel_place(line, &place) ? read_place(reading, &place)
                    : is_trace_title(line)                ? read_trace_title(reading)
                                                          : read_other_line(reading, line);

    /* KASAN has more stacks after the trace. */
    const char *cause = reading->evidence.crash.cause;
    reading->ending = reading->stage == AFTER_END         ? ST_ENDS_HERE
                      : cause && strstr(cause, "KASAN: ") ? ST_ENDS_LATER
                      : reading->stage == AFTER_TRACE     ? ST_ENDS_HERE
                                                          : ST_ENDS_AT_ROOT;
    /* Some titles have no stack, and must not take that of a later report. */
    bool is_title = reading->evidence.crash.frames.count == 0 || reading->stage == IN_AFTERMATH;
    reading->is_over =
        !is_taken && (st_find(line, " cut here ") ||
                      reading->lines_skipped >= (is_title ? MOST_LINES_IN_TITLE : LONGEST_GAP));
    return is_taken;
}

const struct st_log_format st_format_oops = {ST_OOPS_FORMAT, begins, read_line};
