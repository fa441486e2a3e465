#include "tools/crash/output/json.h"

#include "print/result.h"
#include "tools/crash/group/signature.h"

static void put_variables(struct st_json *json, const char *key, const struct st_crash_frame *frame,
                          bool are_arguments)
{
    st_json_array(json, key);
    for (size_t i = 0; i < frame->variable_count; i++) {
        const struct st_crash_variable *variable = &frame->variables[i];
        if (variable->is_argument == are_arguments) {
            st_json_object(json, NULL);
            st_json_string(json, "name", variable->name);
            st_json_string(json, "type", variable->type);
            st_json_string(json, "value", variable->value);
            st_json_number(json, "frame", variable->level);
            st_json_end_object(json);
        }
    }
    st_json_end_array(json);
}

static void put_variable_keys(struct st_json *json, const struct st_crash *crash,
                              const struct st_crash_frame *frame)
{
    if (frame->has_variables) {
        put_variables(json, "arguments", frame, true);
    }
    if (frame->has_variables && crash->has_locals) {
        put_variables(json, "locals", frame, false);
    }
}

static void put_wait_key(struct st_json *json, const struct st_crash_wait *wait)
{
    if (!wait->kind) {
        return;
    }

    st_json_object(json, "waits_for");
    st_json_word(json, "kind", wait->kind);
    if (wait->address) {
        st_json_address(json, "address", wait->address);
    }
    st_json_string_if_known(json, "name", wait->name);
    if (wait->owner) {
        st_json_number(json, "owner", wait->owner);
    }
    st_json_end_object(json);
}

/* A refused file gives no frames, but the log may have a name of its own. */
static void put_frame_keys(struct st_json *json, const struct st_crash *crash,
                           const struct st_crash_frame *frame)
{
    if (frame->result.reason == SYMTRAIL_MODULE_MISMATCHED) {
        struct symtrail_result result = frame->result;
        result.frame = (struct symtrail_frame){0};
        st_json_result_keys(json, frame->address, &result);
        st_json_string_if_known(json, "problem", st_crash_problem_of(crash, frame));
        st_json_string_if_known(json, "logged_name", frame->result.frame.function);
    } else {
        st_json_result_keys(json, frame->address, &frame->result);
    }
    if (frame->is_guess) {
        st_json_bool(json, "guess", true);
    }
    if (frame->is_tail_call) {
        st_json_bool(json, "tail_call", true);
    }
    put_variable_keys(json, crash, frame);
}

static void put_thread(struct st_json *json, const struct st_crash *crash,
                       const struct st_crash_thread *thread)
{
    st_json_object(json, NULL);
    st_json_number_or_null(json, "tid", thread->tid, thread->has_tid);
    st_json_string(json, "name", thread->name);
    st_json_bool(json, "crashed", thread->crashed);
    st_json_string_if_known(json, "role", thread->role);
    st_json_string_if_known(json, "note", thread->note);
    put_wait_key(json, &thread->waits_for);

    st_json_array(json, "stack");
    for (size_t i = 0; i < thread->frame_count; i++) {
        struct st_repeat repeat = st_crash_repeat_at(crash, thread, i);
        st_json_object(json, NULL);
        if (repeat.length) {
            st_json_number(json, "repeats", repeat.length);
            st_json_number(json, "period", repeat.period);
            i += repeat.length - 1;
        } else {
            put_frame_keys(json, crash, &st_crash_frames(crash, thread)[i]);
        }
        st_json_end_object(json);
    }
    st_json_end_array(json);
    st_json_end_object(json);
}

static void put_group(struct st_json *json, const struct st_crash *crash)
{
    struct st_signature signature = st_signature_of(crash);
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    st_json_array(json, "group");
    for (size_t i = 0; i < signature.count; i++) {
        st_put_signature_name(&name, &signature, i);
        st_json_take(json, NULL, &name);
    }
    st_json_end_array(json);
}

static struct st_json begin_record(struct st_buffer *out, const char *input, const char *format,
                                   unsigned signal)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "input", input);
    st_json_string(&json, "format", format);
    st_json_number_or_null(&json, "signal", signal, signal != 0);
    return json;
}

void st_put_crash_json(struct st_buffer *out, const struct st_crash *crash)
{
    struct st_json json = begin_record(out, crash->input, crash->format, crash->signal);
    if (crash->line) {
        st_json_number(&json, "line", crash->line);
    }
    if (crash->continues) {
        st_json_bool(&json, "continues", true);
    }
    if (crash->pid) {
        st_json_number(&json, "pid", crash->pid);
    }
    st_json_string_if_known(&json, "program", crash->program);
    st_json_string_if_known(&json, "cause", crash->cause);
    if (crash->findings.count > 0) {
        st_json_array(&json, "findings");
        ST_VEC_EACH (finding, &crash->findings) {
            st_json_string(&json, NULL, *finding);
        }
        st_json_end_array(&json);
    }
    put_group(&json, crash);

    st_json_array(&json, "threads");
    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    for (size_t i = 0; i < crash->threads.count; i++) {
        put_thread(&json, crash, st_crash_thread_at(crash, primary, i));
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
}

void st_put_failure_json(struct st_buffer *out, const char *input, const char *error)
{
    struct st_json json = begin_record(out, input, NULL, 0);
    st_json_array(&json, "threads");
    st_json_end_array(&json);
    st_json_string(&json, "error", error);
    st_json_end_object(&json);
}
