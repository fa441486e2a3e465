#include "tools/crash/output/hints.h"

#include "base/buffer.h"
#include "symbolize/result.h"

#define ADD_DEBUG_FILE "give its unstripped copy or debug file with --symbol-path or --debug-dir"

struct hint_advice {
    const char *cause;
    const char *fix;
};

static struct hint_advice advice_for(uint32_t reason)
{
    switch (reason) {
    case SYMTRAIL_MODULE_NOT_FOUND:
        return (struct hint_advice){
            "not found", "give its folder with --symbol-path, or the program with --exe"};
    case SYMTRAIL_MODULE_MISMATCHED:
        return (struct hint_advice){"mismatched", "give the build that crashed with --symbol-path"};
    case SYMTRAIL_MODULE_UNREADABLE:
        return (struct hint_advice){"unreadable", "give a sound copy with --symbol-path"};
    case SYMTRAIL_STRIPPED:
        return (struct hint_advice){"stripped, so names are missing", ADD_DEBUG_FILE};
    case SYMTRAIL_NO_DEBUG_DATA:
        return (struct hint_advice){"no debug data, so lines are missing",
                                    "build it with -g, or " ADD_DEBUG_FILE};
    case SYMTRAIL_NOT_IN_DEBUG_DATA:
        return (struct hint_advice){"some of its code has no lines", "build all of it with -g"};
    case SYMTRAIL_NO_SPLIT_FILE:
    case SYMTRAIL_NO_SUPPLEMENT:
        return (struct hint_advice){symtrail_reason_text(reason),
                                    "give its folder with --symbol-path"};
    case SYMTRAIL_NO_SYMBOL:
    case SYMTRAIL_OUTSIDE_FILE:
        return (struct hint_advice){"a frame is in none of its functions",
                                    "the stack is damaged, or this is another build"};
    case SYMTRAIL_UNMAPPED:
        return (struct hint_advice){
            "a frame is in no file that the crash lists",
            "it is generated code, a call through a bad pointer or a damaged stack"};
    case SYMTRAIL_ANONYMOUS:
        return (struct hint_advice){"a frame is in memory that has no file",
                                    "the code came from the kernel or a JIT compiler"};
    case SYMTRAIL_BAD_DEBUG_DATA:
    case SYMTRAIL_FILE_CHANGED:
        return (struct hint_advice){symtrail_reason_text(reason),
                                    "give a sound copy with --symbol-path"};
    default:
        return (struct hint_advice){0};
    }
}

void st_hints_init(struct st_hints *hints, const struct st_warner *warner)
{
    *hints = (struct st_hints){.warner = *warner};
    pthread_mutex_init(&hints->lock, NULL);
    st_arena_init(&hints->arena);
}

void st_hints_free(struct st_hints *hints)
{
    st_arena_free(&hints->arena);
    st_vec_free(&hints->messages);
    st_dict_free(&hints->said);
    pthread_mutex_destroy(&hints->lock);
}

static void say(struct st_hints *hints, const char *path, struct hint_advice advice,
                const char *detail)
{
    struct st_buffer text = {0};
    if (path) {
        st_put_format(&text, "%s: ", *path ? path : "the program");
    }
    st_put(&text, advice.cause);
    if (detail && strcmp(detail, advice.cause) != 0) {
        st_put_format(&text, " (%s)", detail);
    }
    st_put_format(&text, "; %s", advice.fix);

    st_warn(&hints->warner, "%s", st_must(st_buffer_string(&text)));
    st_vec_add(&hints->messages, st_arena_string(&hints->arena, st_buffer_slice(&text)));
    st_buffer_free(&text);
}

static bool is_about_file(uint32_t reason)
{
    return reason == SYMTRAIL_MODULE_NOT_FOUND || reason == SYMTRAIL_MODULE_MISMATCHED ||
           reason == SYMTRAIL_MODULE_UNREADABLE;
}

/* A file gets one hint on its gaps, and one for each build of it that is missing. */
static void explain(struct st_hints *hints, const struct st_dict *problems,
                    const struct symtrail_result *result)
{
    struct st_slice path = st_text_slice(st_result_module(result));
    bool is_missing = is_about_file(result->reason);
    uint32_t reason = is_missing || !result->module ? result->reason : 0;
    struct st_key key = ST_KEY(path, st_key_of(reason),
                               st_text_slice(is_missing ? st_result_build_id(result) : NULL));
    const char *detail = is_missing ? st_dict_get_pointer(problems, ST_KEY(path)) : NULL;

    pthread_mutex_lock(&hints->lock);
    if (!st_dict_get(&hints->said, key)) {
        st_must(st_dict_put(&hints->said, key, 1));
        say(hints, result->module, advice_for(result->reason), detail);
    }
    pthread_mutex_unlock(&hints->lock);
}

static bool needs_hint(const struct st_crash_frame *frame)
{
    const struct symtrail_result *result = &frame->result;
    const char *function = result->frame.function;
    switch (result->reason) {
    case SYMTRAIL_COMPLETE:
        return false;
    case SYMTRAIL_NO_SYMBOL:
        return result->module && !function;
    case SYMTRAIL_NOT_IN_DEBUG_DATA:
        /* Start-up code and trampolines are assembly, which no flag gives lines. */
        return !function || function[0] != '_' || function[1] == 'Z';
    default:
        return !frame->is_signal_return && advice_for(result->reason).cause;
    }
}

void st_hints_add(struct st_hints *hints, const struct st_crash *crash, size_t first_frame)
{
    struct st_dict problems = {0};
    ST_VEC_EACH (module, &crash->modules) {
        if (module->problem) {
            st_must(st_dict_put(&problems, ST_KEY(st_slice_of(module->path)),
                                (uintptr_t)module->problem));
        }
    }

    /* A library gets one hint, so frames without a name go before those without a line. */
    for (int has_name = 0; has_name <= 1; has_name++) {
        const struct symtrail_result *last = NULL;
        for (size_t i = first_frame; i < crash->frames.count; i++) {
            const struct st_crash_frame *frame = &crash->frames.items[i];
            const struct symtrail_result *result = &frame->result;
            if (needs_hint(frame) && (result->frame.function != NULL) == has_name &&
                !(last && last->module == result->module && last->reason == result->reason)) {
                explain(hints, &problems, result);
                last = result;
            }
        }
    }
    st_dict_free(&problems);
}
