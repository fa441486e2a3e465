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

#define MOST_LINES_IN_TITLE 40 /* Arm explains the fault, and lockdep the locks */
#define LONGEST_GAP 2000       /* 32-bit Arm dumps the whole stack before its trace */

enum oops_stage {
    BEFORE_TRACE,
    IN_TRACE,
    AFTER_TRACE,
    AFTER_END,
    IN_AFTERMATH,
};

struct oops_state {
    uint64_t oops_count; /* 2 after "[#2]" */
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
    struct st_kernel_location location;
    return st_parse_kernel_title(line, &title) || is_trace_title(line) || is_task_state(line) ||
           (st_find(line, "/0x") && st_parse_kernel_location(line, &location) &&
            location.kind != ST_KERNEL_REMARK) ||
           (st_search(&line, "CPU: %d", NULL) && st_find(line, " Comm: "));
}

static struct st_crash_file *file_of(struct st_log_parser *parser,
                                     const struct st_kernel_location *location)
{
    char name[NAME_MAX] = "vmlinux";
    if (location->module.length) {
        snprintf(name, sizeof name, "%.*s.ko", (int)location->module.length, location->module.text);
    }
    struct st_crash_file *file =
        st_parsed_crash_file(&parser->parsed, st_slice_of(name), location->build_id, 0);

    /* The kernel shows the dashes in a module's name as underscores. */
    if (!file->alias && strchr(name, '_')) {
        for (char *at = name; (at = strchr(at, '_'));) {
            *at = '-';
        }
        file->alias = st_parser_string(parser, st_slice_of(name));
    }
    return file;
}

/* Debian and Ubuntu install a release's debug kernel under this name. */
static void note_release(struct st_log_parser *parser, struct st_slice release)
{
    struct st_parsed_crash *parsed = &parser->parsed;
    st_parsed_crash_file_at(parsed, st_slice_of("vmlinux"))->alias = st_crash_printf(
        &parsed->crash, "/usr/lib/debug/boot/vmlinux-%.*s", (int)release.length, release.text);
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
static void add_thread(struct st_log_parser *parser)
{
    struct st_crash *crash = &parser->parsed.crash;
    bool crashed = !parser->role || crash->threads.count == 0;
    if (crashed && crash->threads.count > 0) {
        crash->threads.items[0].crashed = false;
    }
    bool is_main = !parser->role;
    st_parser_add_thread(parser, is_main ? crash->pid : 0,
                         st_slice_of(is_main ? crash->program : NULL), crashed);
    parser->use.display = ST_SHOW_TEXT; /* the lines keep their order */
}

/* A function's start is a return address only if the one before it ends in a call. */
static bool is_return(const struct st_parsed_crash *parsed,
                      const struct st_kernel_location *location)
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
    if (location->kind == ST_KERNEL_EXACT || location->offset > 0) {
        return location->kind != ST_KERNEL_EXACT;
    }
    return location->kind == ST_KERNEL_RETURN && parsed->raw_frames.count > 0 &&
           st_is_listed(st_text_chars(st_vec_last(&parsed->raw_frames)->symbol), never_return);
}

static void add_frame(struct st_log_parser *parser, const struct st_kernel_location *location)
{
    if (!location->symbol.length) {
        st_parser_add_named_frame(parser, 0, location->offset, location->symbol);
        return;
    }

    struct st_raw_frame raw = {
        .kind = ST_RAW_KERNEL_SYMBOL,
        .file = file_of(parser, location),
        .offset = location->offset,
        .size = location->size,
        .is_return = is_return(&parser->parsed, location),
        .symbol = st_parser_text(parser, location->symbol),
        .symbol_offset = location->offset,
        .has_symbol_offset = true,
    };
    struct st_crash_frame *added = st_parser_add_frame(parser, (struct st_slice){0}, 0, 0, &raw);
    added->is_guess = location->kind == ST_KERNEL_GUESS;
    parser->use.display = ST_SHOW_ANNOTATED;
}

/* Most machines repeat the faulting place to open the trace, and x86 does after it. */
static bool read_repeated_top(struct st_log_parser *parser,
                              const struct st_kernel_location *location)
{
    const struct st_parsed_crash *parsed = &parser->parsed;
    const struct st_crash_thread *thread = main_thread(&parsed->crash);
    if (!thread || thread->frame_count == 0 || parser->role) {
        return false;
    }
    const struct st_raw_frame *top = &parsed->raw_frames.items[thread->first_frame];
    bool is_same = top->kind == ST_RAW_NONE
                       ? parsed->crash.frames.items[thread->first_frame].address == location->offset
                       : top->offset == location->offset;
    bool is_opening = thread->frame_count == 1 && parser->stage <= IN_TRACE;
    if (top->is_return || !is_same ||
        !st_slice_equal(st_text_slice(top->symbol), location->symbol) ||
        !(is_opening || (location->kind == ST_KERNEL_EXACT && parser->stage != IN_AFTERMATH))) {
        return false;
    }
    parser->use = (struct st_line_use){.display = ST_SHOW_ANNOTATED, .frame = thread->first_frame};
    return true;
}

static bool read_location(struct st_log_parser *parser, const struct st_kernel_location *location)
{
    const struct st_crash *crash = &parser->parsed.crash;
    if (location->kind == ST_KERNEL_REMARK || read_repeated_top(parser, location)) {
        return true;
    }

    /* After each later oops, x86 prints the registers of the first one again. */
    if (parser->stage == AFTER_END) {
        struct oops_state *state = parser->state;
        bool is_first_oops = location->kind == ST_KERNEL_EXACT && state->oops_count > 1;
        state->oops_count = 1;
        return is_first_oops;
    }

    bool has_main = main_thread(crash);
    if (location->kind == ST_KERNEL_EXACT && !has_main && parser->stage != IN_AFTERMATH) {
        parser->role = NULL;
        add_thread(parser);
    } else if (parser->role || crash->threads.count == 0) {
        add_thread(parser);
    } else if (parser->stage == AFTER_TRACE && st_vec_last(&crash->threads)->crashed) {
        return false;
    }

    if (location->callee.length && st_vec_last(&crash->threads)->frame_count == 0) {
        st_parser_add_named_frame(parser, 0, 0, location->callee);
    }
    add_frame(parser, location);
    return true;
}

static bool read_task(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    uint64_t pid;
    struct st_slice name;
    if (!st_parse_kernel_task(line, &pid, &name)) {
        return false;
    }
    struct st_crash_thread *thread = main_thread(crash);
    if (thread && (crash->program || parser->stage != BEFORE_TRACE)) {
        return parser->stage == IN_AFTERMATH;
    }

    const char *build = st_find(line, " Comm: ") ? st_find(line, " #") : NULL;
    if (build) {
        note_release(parser, st_last_word(st_slice_before(line, build)));
    }
    crash->pid = pid;
    crash->program = st_parser_string(parser, name);
    if (thread) {
        thread->tid = pid;
        thread->has_tid = pid != 0;
        thread->name = crash->program;
    }
    return true;
}

/* The stack of that panic, or of a mutex's owner, is one more of this crash. */
static void begin_aftermath(struct st_log_parser *parser, struct st_slice heading)
{
    parser->stage = IN_AFTERMATH;
    parser->role = st_parser_string(parser, heading);
}

static bool read_title(struct st_log_parser *parser, struct st_slice line,
                       const struct st_kernel_title *title)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct oops_state *state = parser->state;
    if (parser->lines_taken == 0) {
        crash->cause = st_parser_string(parser, title->text);
        state->oops_count = title->oops_count;
        read_task(parser, line);
        return true;
    }
    if (title->kind == ST_KERNEL_AFTERMATH) {
        if (crash->frames.count > 0) {
            begin_aftermath(parser, title->text);
        }
        return true;
    }

    /* Old x86 kernels give the faulting place between the two titles. */
    bool is_second_title = title->kind == ST_KERNEL_OOPS && state->oops_count == 0 &&
                           crash->cause && parser->stage == BEFORE_TRACE &&
                           crash->frames.count <= 1;
    state->oops_count = is_second_title ? title->oops_count : state->oops_count;
    return is_second_title;
}

static bool read_trace_title(struct st_log_parser *parser)
{
    if (parser->stage == IN_AFTERMATH) {
        return parser->role;
    }
    /* arm64 used to end a warning before its trace. */
    bool has_trace = parser->stage != BEFORE_TRACE &&
                     !(parser->stage == AFTER_END && parser->parsed.crash.frames.count == 1);
    if (has_trace) {
        return false;
    }
    parser->stage = IN_TRACE;
    parser->role = NULL;
    if (!main_thread(&parser->parsed.crash)) {
        add_thread(parser);
    }
    return true;
}

/* Those of KASAN, KFENCE, KCSAN, KMSAN and lockdep. They count if a frame comes next. */
static void note_heading(struct st_log_parser *parser, struct st_slice line)
{
    static const char *const headings[] = {
        " by task ",    "work creation:",      " at:", "-> #", "page last ",
        "(in kfence-#", "by interrupt on cpu", NULL,
    };
    parser->role = NULL;
    if ((st_slice_ends(line, ":") || st_find(line, "page last ")) && st_find_any(line, headings)) {
        line.length -= st_slice_ends(line, ":");
        parser->role = st_parser_string(parser, st_kernel_message(line));
    }
}

static bool read_other_line(struct st_log_parser *parser, struct st_slice line)
{
    if (st_find(line, "---[ end ") || st_slice_ends(line, "================================")) {
        bool ends = parser->parsed.crash.frames.count > 0;
        parser->stage = ends ? AFTER_END : parser->stage;
        return ends;
    }
    if (parser->stage == IN_TRACE && st_slice_ends(line, "</TASK>")) {
        parser->stage = AFTER_TRACE;
        return true;
    }
    if (parser->stage < AFTER_END && st_find(line, " likely ") && st_find(line, "INFO: task ")) {
        begin_aftermath(parser, st_slice_from(line, st_find(line, "task ")));
        return true;
    }
    if (parser->stage < AFTER_END) {
        note_heading(parser, line);
    }
    return read_task(parser, line);
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_kernel_title title;
    struct st_kernel_location location;
    parser->parsed.crash.is_kernel = true;
    bool is_taken = st_parse_kernel_title(line, &title)         ? read_title(parser, line, &title)
                    : st_parse_kernel_location(line, &location) ? read_location(parser, &location)
                    : is_trace_title(line)                      ? read_trace_title(parser)
                                                                : read_other_line(parser, line);

    /* KASAN has more stacks after the trace. */
    const char *cause = parser->parsed.crash.cause;
    parser->ending = parser->stage == AFTER_END          ? ST_ENDS_HERE
                     : cause && strstr(cause, "KASAN: ") ? ST_ENDS_LATER
                     : parser->stage == AFTER_TRACE      ? ST_ENDS_HERE
                                                         : ST_ENDS_AT_ROOT;
    /* Some titles have no stack, and must not take that of a later report. */
    bool is_title = parser->parsed.crash.frames.count == 0 || parser->stage == IN_AFTERMATH;
    parser->is_over =
        !is_taken && (st_find(line, " cut here ") ||
                      parser->lines_skipped >= (is_title ? MOST_LINES_IN_TITLE : LONGEST_GAP));
    return is_taken;
}

static const char *const keywords[] = {"BUG",
                                       "Oops",
                                       "[#",
                                       "protection fault",
                                       "Unable to handle",
                                       "Unhandled fault",
                                       "Kernel panic",
                                       "WARNING: ",
                                       "UBSAN: ",
                                       "hard LOCKUP",
                                       "oom-killer",
                                       "allocation failure",
                                       "INFO: task",
                                       "INFO: rcu_",
                                       "Call Trace:",
                                       "task:",
                                       "/0x",
                                       "Comm: ",
                                       NULL};

const struct st_log_format st_format_oops = {
    .name = "kernel-oops",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
    .state_size = sizeof(struct oops_state),
};
