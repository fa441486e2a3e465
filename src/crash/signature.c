#include "crash/signature.h"

#include "crash/format.h"

#define DEEPEST_REPORTER 48 /* frames from the top */

/* A name that ends in * is a prefix. Otherwise only parameters or a clone's suffix may follow. */
static bool is_listed(const char *name, const char *const *list)
{
    for (; name && *list; list++) {
        size_t length = strcspn(*list, "*");
        if (name[0] == (*list)[0] && strncmp(name, *list, length) == 0 &&
            ((*list)[length] || strchr("(.@", name[length]))) {
            return true;
        }
    }
    return false;
}

/* Functions that end the program for their caller, so that all they call is beside the point. */
static bool is_reporter(const char *name)
{
    static const char *const reporters[] = {
        "abort",
        "__GI_abort",
        "raise",
        "gsignal",
        "__GI_raise",
        "__assert*",
        "__GI___assert*",
        "__stack_chk_fail*",
        "__chk_fail",
        "__GI___chk_fail",
        "std::terminate",
        "__cxa_throw",
        "__cxa_rethrow",
        "__cxa_pure_virtual",
        "std::__throw_*",
        "std::__glibcxx_assert_fail",
        "core::panicking::*",
        "rust_begin_unwind",
        "core::result::unwrap_failed*",
        "core::option::unwrap_failed*",
        "core::option::expect_failed*",
        "runtime.gopanic",
        "__asan_report_*",
        "__ubsan_handle_*",
        "dump_stack",
        "dump_stack_lvl",
        "panic",
        "kasan_report",
        NULL,
    };
    return is_listed(name, reporters);
}

static bool is_runtime(const struct st_crash_frame *frame, const char *name)
{
    static const char *const libraries[] = {
        "libc",    "libc-2*", "libpthread*", "ld-musl*", "libstdc++",   "libc++*", "libgcc_s",
        "libasan", "libtsan", "libubsan",    "liblsan",  "libclang_rt", "[vdso]",  NULL,
    };
    static const char *const functions[] = {
        "__interceptor_*",
        "___interceptor_*",
        "__asan*",
        "__tsan*",
        "__sanitizer*",
        "__libc_*",
        "__GI_*",
        "malloc",
        "calloc",
        "realloc",
        "free",
        "operator new*",
        "operator delete*",
        "backtrace",
        "_start",
        "start_thread",
        NULL,
    };
    const char *library = st_base_name(st_text_slice(frame->result.module)).text;
    return frame->is_guess || frame->is_signal_return || is_listed(library, libraries) ||
           is_listed(name, functions);
}

/*
 * A handler above a signal's return is either where the program crashed or just its crash
 * reporter. It is the latter if it printed the stack itself, or raised the signal again.
 */
static size_t first_telling_frame(const struct st_crash *crash, const struct st_crash_frame *frames,
                                  size_t count)
{
    bool is_reported = strcmp(crash->format, ST_BACKTRACE_FORMAT) == 0;
    size_t first = 0;
    for (size_t i = 0; i < st_min(count, DEEPEST_REPORTER); i++) {
        const struct st_crash_frame *frame = &frames[i];
        if (!frame->is_guess &&
            (is_reporter(frame->result.frame.function) || is_reporter(frame->result.symbol) ||
             (frame->is_signal_return && is_reported))) {
            is_reported = true;
            first = i + 1;
        }
    }
    return first;
}

static void gather(struct st_signature *signature, const struct st_crash_frame *frames,
                   size_t count, bool skips_runtime)
{
    for (const struct st_crash_frame *frame = frames; frame < frames + count; frame++) {
        for (const struct symtrail_frame *at = &frame->result.frame; at; at = at->caller) {
            if (skips_runtime && is_runtime(frame, at->function)) {
                continue;
            }
            signature->parts[signature->count++] = (struct st_signature_part){frame, at};
            if (signature->count == ST_SIGNATURE_DEPTH ||
                (at->function && strcmp(at->function, "main") == 0)) {
                return;
            }
        }
    }
}

struct st_signature st_signature_of(const struct st_crash *crash)
{
    struct st_signature signature = {0};
    const struct st_crash_thread *thread = st_crash_lead_thread(crash);
    if (thread && thread->frame_count) {
        const struct st_crash_frame *frames = st_crash_frames(crash, thread);
        size_t first = first_telling_frame(crash, frames, thread->frame_count);
        gather(&signature, frames + first, thread->frame_count - first, true);
        if (signature.count == 0) {
            gather(&signature, frames, thread->frame_count, false);
        }
    }
    return signature;
}

void st_put_signature_name(struct st_buffer *out, const struct st_signature_part *part)
{
    const struct symtrail_result *result = &part->frame->result;
    struct st_slice library = st_base_name(st_text_slice(result->module));
    if (part->function->function) {
        st_put(out, part->function->function);
    } else if (library.length) {
        st_put_bytes(out, library.text, library.length);
        st_put_char(out, '+');
        st_put_address(out, result->elf_address);
    } else {
        st_put(out, "??");
    }
}
