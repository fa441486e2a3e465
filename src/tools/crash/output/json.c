#include "tools/crash/output/json.h"

#include "io/escape.h"
#include "print/result.h"
#include "tools/crash/group/signature.h"

static void put_number_or_null(struct st_buffer *out, uint64_t value, bool is_known)
{
    if (is_known) {
        st_put_decimal(out, value);
    } else {
        st_put(out, "null");
    }
}

static void put_if_known(struct st_buffer *out, const char *key, const char *text)
{
    if (text) {
        st_put_json_key(out, key);
        st_put_json_string(out, st_slice_of(text));
    }
}

/* A refused file gives no frames, but the log may have a name of its own. */
static void put_frame(struct st_buffer *out, const struct st_crash *crash,
                      const struct st_crash_frame *frame)
{
    struct symtrail_result result = frame->result;
    bool is_refused = result.reason == SYMTRAIL_MODULE_MISMATCHED;
    if (is_refused) {
        result.frame = (struct symtrail_frame){0};
    }
    st_put_result_json(out, frame->address, &result);
    if (out->failed || !(is_refused || frame->is_guess)) {
        return;
    }

    out->bytes.count--; /* the closing brace */
    if (is_refused) {
        put_if_known(out, "problem", st_crash_problem_of(crash, frame));
        put_if_known(out, "logged_name", frame->result.frame.function);
    }
    st_put(out, frame->is_guess ? ",\"guess\":true}" : "}");
}

static void put_thread(struct st_buffer *out, const struct st_crash *crash,
                       const struct st_crash_thread *thread, bool folds)
{
    st_put(out, "{\"tid\":");
    put_number_or_null(out, thread->tid, thread->has_tid);
    st_put_json_key(out, "name");
    st_put_json_string(out, st_slice_of(thread->name));
    st_put_json_key(out, "crashed");
    st_put(out, thread->crashed ? "true" : "false");
    put_if_known(out, "role", thread->role);
    put_if_known(out, "note", thread->note);

    st_put(out, ",\"stack\":[");
    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    for (size_t i = 0; i < thread->frame_count; i++) {
        st_put_bytes(out, ",", i > 0);
        struct st_repeat repeat =
            folds ? st_crash_repeat_at(crash, thread, i) : (struct st_repeat){0};
        if (repeat.length) {
            st_put_format(out, "{\"repeats\":%zu,\"period\":%zu}", repeat.length, repeat.period);
            i += repeat.length - 1;
            continue;
        }

        put_frame(out, crash, &frames[i]);
    }
    st_put(out, "]}");
}

static void put_group(struct st_buffer *out, const struct st_crash *crash)
{
    struct st_signature signature = st_signature_of(crash);
    struct st_buffer name = {0};
    st_put(out, ",\"group\":[");
    for (size_t i = 0; i < signature.count; i++) {
        st_buffer_clear(&name);
        st_put_signature_name(&name, &signature.parts[i]);
        st_put_bytes(out, ",", i > 0);
        st_put_json_string(out, st_buffer_slice(&name));
    }
    st_put_char(out, ']');
    out->failed |= name.failed;
    st_buffer_free(&name);
}

static void put_opening(struct st_buffer *out, const char *input, const char *format,
                        unsigned signal)
{
    st_put(out, "{\"input\":");
    st_put_json_string(out, st_slice_of(input));
    st_put_json_key(out, "format");
    st_put_json_string(out, st_slice_of(format));
    st_put_json_key(out, "signal");
    put_number_or_null(out, signal, signal != 0);
}

void st_put_crash_json(struct st_buffer *out, const struct st_crash *crash, bool folds)
{
    put_opening(out, crash->input, crash->format, crash->signal);
    if (crash->line) {
        st_put_json_key(out, "line");
        st_put_decimal(out, crash->line);
    }
    if (crash->continues) {
        st_put(out, ",\"continues\":true");
    }
    if (crash->pid) {
        st_put_json_key(out, "pid");
        st_put_decimal(out, crash->pid);
    }
    put_if_known(out, "program", crash->program);
    put_if_known(out, "cause", crash->cause);
    put_group(out, crash);

    st_put(out, ",\"threads\":[");
    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    for (size_t i = 0; i < crash->threads.count; i++) {
        st_put_bytes(out, ",", i > 0);
        put_thread(out, crash, st_crash_thread_at(crash, primary, i), folds);
    }
    st_put(out, "]}");
}

void st_put_failure_json(struct st_buffer *out, const char *input, const char *error)
{
    put_opening(out, input, NULL, 0);
    st_put(out, ",\"threads\":[],\"error\":");
    st_put_json_string(out, st_slice_of(error));
    st_put_char(out, '}');
}
