#include "tools/crash/notes.h"

#include "base/buffer.h"

#define ADD_DEBUG_FILE "give its unstripped copy or debug file with --symbol-path or --debug-dir"

struct advice {
    const char *cause;
    const char *fix;
};

static struct advice advice_for(uint32_t reason)
{
    switch (reason) {
    case SYMTRAIL_MODULE_NOT_FOUND:
        return (struct advice){"not found",
                               "give its folder with --symbol-path, or the program with --exe"};
    case SYMTRAIL_MODULE_MISMATCHED:
        return (struct advice){"mismatched", "give the build that crashed with --symbol-path"};
    case SYMTRAIL_MODULE_UNREADABLE:
        return (struct advice){"unreadable", "give a sound copy with --symbol-path"};
    case SYMTRAIL_STRIPPED:
        return (struct advice){"stripped, so names are missing", ADD_DEBUG_FILE};
    case SYMTRAIL_NO_DEBUG_DATA:
        return (struct advice){"no debug data, so lines are missing",
                               "build it with -g, or " ADD_DEBUG_FILE};
    case SYMTRAIL_NOT_IN_DEBUG_DATA:
        return (struct advice){"some of its code has no lines", "build all of it with -g"};
    case SYMTRAIL_NO_SPLIT_FILE:
    case SYMTRAIL_NO_SUPPLEMENT:
        return (struct advice){symtrail_reason_text(reason), "give its folder with --symbol-path"};
    case SYMTRAIL_NO_SYMBOL:
    case SYMTRAIL_OUTSIDE_FILE:
        return (struct advice){"a frame is in none of its functions",
                               "the stack is damaged, or this is another build"};
    case SYMTRAIL_UNMAPPED:
        return (struct advice){
            "a frame is in no file that the crash lists",
            "it is generated code, a call through a bad pointer or a damaged stack"};
    case SYMTRAIL_ANONYMOUS:
        return (struct advice){"a frame is in memory that has no file",
                               "the code came from the kernel or a JIT compiler"};
    case SYMTRAIL_BAD_DEBUG_DATA:
    case SYMTRAIL_FILE_CHANGED:
        return (struct advice){symtrail_reason_text(reason),
                               "give a sound copy with --symbol-path"};
    default:
        return (struct advice){0};
    }
}

void st_notes_init(struct st_notes *notes, const struct st_warner *warner)
{
    *notes = (struct st_notes){.warner = *warner};
    pthread_mutex_init(&notes->lock, NULL);
}

void st_notes_free(struct st_notes *notes)
{
    ST_VEC_EACH (message, &notes->messages) {
        free(*message);
    }
    st_vec_free(&notes->messages);
    st_dict_free(&notes->said);
    pthread_mutex_destroy(&notes->lock);
}

static bool say(struct st_notes *notes, const char *path, struct advice advice, const char *detail)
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

    if (!st_buffer_string(&text) || !st_vec_push(&notes->messages, text.bytes.items)) {
        st_buffer_free(&text);
        return false;
    }
    st_warn(&notes->warner, "%s", text.bytes.items);
    return true;
}

static bool is_about_file(uint32_t reason)
{
    return reason == SYMTRAIL_MODULE_NOT_FOUND || reason == SYMTRAIL_MODULE_MISMATCHED ||
           reason == SYMTRAIL_MODULE_UNREADABLE;
}

/* A file gets one note on its gaps, and one for each build of it that is missing. */
static bool explain(struct st_notes *notes, const struct st_dict *problems,
                    const struct symtrail_result *result)
{
    struct st_slice path = st_untyped_slice(result->module);
    bool is_missing = is_about_file(result->reason);
    uint32_t reason = is_missing || !result->module ? result->reason : 0;
    struct st_key key =
        ST_KEY(path, st_key_of(reason), st_untyped_slice(is_missing ? result->build_id : NULL));
    const char *detail = is_missing ? st_dict_get_pointer(problems, ST_KEY(path)) : NULL;

    pthread_mutex_lock(&notes->lock);
    bool ok = st_dict_get(&notes->said, key) ||
              (st_dict_put(&notes->said, key, 1) &&
               say(notes, result->module, advice_for(result->reason), detail));
    pthread_mutex_unlock(&notes->lock);
    return ok;
}

static bool needs_note(const struct st_crash_frame *frame)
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

bool st_notes_add(struct st_notes *notes, const struct st_crash *crash, size_t first_frame)
{
    bool ok = true;
    struct st_dict problems = {0};
    ST_VEC_EACH (module, &crash->modules) {
        if (module->problem) {
            ok &= st_dict_put(&problems, ST_KEY(st_slice_of(module->path)),
                              (uintptr_t)module->problem);
        }
    }

    /* A library gets one note, so frames without a name go before those without a line. */
    for (int has_name = 0; has_name <= 1; has_name++) {
        const struct symtrail_result *last = NULL;
        for (size_t i = first_frame; ok && i < crash->frames.count; i++) {
            const struct st_crash_frame *frame = &crash->frames.items[i];
            const struct symtrail_result *result = &frame->result;
            if (needs_note(frame) && (result->frame.function != NULL) == has_name &&
                !(last && last->module == result->module && last->reason == result->reason)) {
                ok = explain(notes, &problems, result);
                last = result;
            }
        }
    }
    st_dict_free(&problems);
    return ok;
}
