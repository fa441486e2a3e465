#include "tools/crash/output/hints.h"

#include "base/buffer.h"
#include "symbolize/result.h"
#include "tools/crash/file_names.h"

#define IN_NO_FUNCTION "a frame is in none of its functions"
#define DAMAGED_OR_OTHER_BUILD "the stack is damaged, or this is another build"
#define ADD_FOLDER "give its folder with --symbol-path"
#define ADD_SOUND_COPY "give a sound copy with --symbol-path"
#define ADD_DEBUG_FILE "give its unstripped copy or debug file with --symbol-path or --debug-dir"

struct hint_advice {
    const char *cause; /* NULL for the reason's own text */
    const char *fix;   /* NULL if the reason gets no hint */
};

static const struct hint_advice advice_by_reason[] = {
    [SYMTRAIL_MODULE_NOT_FOUND] = {"not found", ADD_FOLDER ", or the program with --exe"},
    [SYMTRAIL_MODULE_MISMATCHED] = {"mismatched", "give the build that crashed with --symbol-path"},
    [SYMTRAIL_MODULE_UNREADABLE] = {"unreadable", ADD_SOUND_COPY},
    [SYMTRAIL_STRIPPED] = {"stripped, so names are missing", ADD_DEBUG_FILE},
    [SYMTRAIL_NO_DEBUG_DATA] = {"no debug data, so lines are missing",
                                "build it with -g, or " ADD_DEBUG_FILE},
    [SYMTRAIL_NOT_IN_DEBUG_DATA] = {"some of its code has no lines", "build all of it with -g"},
    [SYMTRAIL_NO_SPLIT_FILE] = {NULL, ADD_FOLDER},
    [SYMTRAIL_NO_SUPPLEMENT] = {NULL, ADD_FOLDER},
    [SYMTRAIL_NO_SYMBOL] = {IN_NO_FUNCTION,
                            "it is assembly without a symbol, " DAMAGED_OR_OTHER_BUILD},
    [SYMTRAIL_OUTSIDE_FILE] = {IN_NO_FUNCTION, DAMAGED_OR_OTHER_BUILD},
    [SYMTRAIL_UNMAPPED] = {"a frame is in no file that the crash lists",
                           "it is generated code, a call through a bad pointer or a damaged stack"},
    [SYMTRAIL_ANONYMOUS] = {"a frame is in memory that has no file",
                            "the code came from the kernel or a JIT compiler"},
    [SYMTRAIL_NO_LOAD_ADDRESS] = {"the addresses are too few to show where a file was loaded, or "
                                  "fit none",
                                  "give the build that crashed, with its code, by --exe or "
                                  "--symbol-path"},
    [SYMTRAIL_BAD_DEBUG_DATA] = {NULL, ADD_SOUND_COPY},
    [SYMTRAIL_FILE_CHANGED] = {NULL, ADD_SOUND_COPY},
};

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

static void say(struct st_hints *hints, const char *path, uint32_t reason, const char *detail)
{
    struct hint_advice advice = advice_by_reason[reason];
    const char *cause = advice.cause ? advice.cause : symtrail_reason_text(reason);
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    if (path) {
        st_put_format(&text, "%s: ", *path ? path : "the program");
    }
    st_put(&text, cause);
    if (detail && strcmp(detail, cause) != 0) {
        st_put_format(&text, " (%s)", detail);
    }
    st_put_format(&text, "; %s", advice.fix);

    st_warn(&hints->warner, "%s", st_must(st_buffer_string(&text)));
    st_vec_add(&hints->messages, st_arena_string(&hints->arena, st_buffer_slice(&text)));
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
        say(hints, result->module, result->reason, detail);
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
    case SYMTRAIL_NO_LOAD_ADDRESS:
        return !frame->is_signal_return && !function && !st_is_libc(st_result_module(result));
    case SYMTRAIL_NO_SYMBOL:
        return result->module && !function;
    case SYMTRAIL_NOT_IN_DEBUG_DATA:
        /* Start-up code and trampolines are assembly, which no flag gives lines. */
        return !function || function[0] != '_' || function[1] == 'Z';
    default:
        return !frame->is_signal_return && result->reason < ST_COUNT(advice_by_reason) &&
               advice_by_reason[result->reason].fix;
    }
}

/* rustc writes the `main` that calls its runtime, and gives it no lines. */
static bool is_rust_entry(const struct st_crash *crash, size_t index)
{
    const struct symtrail_result *callee = index ? &crash->frames.items[index - 1].result : NULL;
    return callee && st_slice_starts(st_slice_of(callee->symbol), "std::rt::lang_start") &&
           st_slice_is(st_slice_of(crash->frames.items[index].result.symbol), "main");
}

void st_hints_add(struct st_hints *hints, const struct st_crash *crash, size_t first_frame)
{
    ST_CLEANUP(st_dict_free) struct st_dict problems = {0};
    ST_VEC_EACH (module, &crash->modules) {
        struct st_key key = ST_KEY(st_slice_of(module->path));
        st_must(st_dict_put(&problems, key, (uintptr_t)module->problem));
    }

    /* A library gets one hint, so frames without a name go before those without a line. */
    for (int has_name = 0; has_name <= 1; has_name++) {
        const struct symtrail_result *last = NULL;
        for (size_t i = first_frame; i < crash->frames.count; i++) {
            const struct st_crash_frame *frame = &crash->frames.items[i];
            const struct symtrail_result *result = &frame->result;
            if (needs_hint(frame) && (result->frame.function != NULL) == has_name &&
                !is_rust_entry(crash, i) &&
                !(last && last->module == result->module && last->reason == result->reason)) {
                explain(hints, &problems, result);
                last = result;
            }
        }
    }
}
