/* A profile as JSON lines. A line refers only to lines before it. */
#include "profile_data/writing.h"

static void begin_record(struct st_json *json, const char *type)
{
    st_json_object(json, NULL);
    st_json_string(json, "type", type);
}

static void end_record(struct st_json *json)
{
    st_json_end_object(json);
    st_json_end_line(json);
}

static void put_head(struct st_json *json, const struct st_profile *profile)
{
    begin_record(json, "profile");
    st_json_string(json, "title", profile->title);
    st_json_string(json, "unit", profile->unit);
    st_json_number(json, "total", profile->total);
    st_json_number(json, "lost", profile->lost);
    st_json_number_or_null(json, "period_ns", profile->period_ns, profile->period_ns != 0);
    st_json_number_or_null(json, "start_ns", profile->start_ns, profile->start_ns != 0);
    st_json_number_or_null(json, "duration_ns", profile->duration_ns, profile->duration_ns != 0);
    st_json_number(json, "throttled", profile->throttled);
    st_json_bool(json, "wall", profile->is_wall);
    if (profile->sample_size != 1) {
        st_json_fraction(json, "sample_size", profile->sample_size, 1);
    }
    if (profile->labels.count > 0) {
        st_json_strings(json, "labels", profile->labels.items, profile->labels.count);
    }
    if (profile->notes.count > 0) {
        st_json_strings(json, "notes", profile->notes.items, profile->notes.count);
    }
    end_record(json);
}

static void put_mapping(struct st_json *json, size_t id, const struct st_profile_mapping *mapping)
{
    begin_record(json, "mapping");
    st_json_number(json, "id", id);
    st_json_address(json, "start", mapping->start);
    st_json_address(json, "end", mapping->end);
    st_json_address(json, "file_offset", mapping->file_offset);
    st_json_string(json, "module", mapping->path);
    st_json_string(json, "build_id", mapping->build_id);
    end_record(json);
}

static void put_location(struct st_json *json, const struct st_profile *profile, size_t id)
{
    const struct st_profile_location *location = &profile->locations.items[id];
    begin_record(json, "location");
    st_json_number(json, "id", id);
    st_json_number_or_null(json, "mapping", location->mapping,
                           location->mapping != ST_PROFILE_NONE);
    st_json_bool(json, "kernel", location->is_kernel);
    st_json_location_keys(json, profile, location, location->runtime_addr);
    end_record(json);
}

static void put_place(struct st_json *json, const struct st_profile *profile, uint32_t thread_index,
                      uint32_t call)
{
    const struct st_profile_thread *thread = &profile->threads.items[thread_index];
    st_json_string(json, "command", thread->name);
    st_json_string_if_known(json, "process", thread->process_name);
    st_json_number_or_null(json, "pid", thread->pid, thread->pid != 0);
    if (thread->tid) {
        st_json_number(json, "tid", thread->tid);
    }
    st_json_array(json, "locations");
    ST_EACH_CALL (each, profile, call) {
        st_json_number(json, NULL, each->location);
    }
    st_json_end_array(json);
}

static void put_times(struct st_json *json, struct st_sample_run run)
{
    bool are_single = true;
    st_json_array(json, "times_us");
    for (const struct st_profile_sample *sample = run.first; sample != run.end; sample++) {
        st_json_number(json, NULL, sample->time_us);
        are_single &= sample->count == 1;
    }
    st_json_end_array(json);

    if (!are_single) {
        st_json_array(json, "counts");
        for (const struct st_profile_sample *sample = run.first; sample != run.end; sample++) {
            st_json_number(json, NULL, sample->count);
        }
        st_json_end_array(json);
    }
}

static void put_stack(struct st_json *json, const struct st_profile *profile,
                      const struct st_profile_stack *stack, struct st_sample_run run)
{
    begin_record(json, "stack");
    st_json_number(json, "count", stack->count);
    put_place(json, profile, stack->thread, stack->call);
    if (profile->is_wall) {
        st_json_word(json, "state", st_run_state_names[stack->state]);
    }
    if (run.first != run.end) {
        put_times(json, run);
    }
    end_record(json);
}

static void put_wakeup(struct st_json *json, const struct st_profile *profile,
                       const struct st_profile_wakeup *wakeup)
{
    begin_record(json, "wakeup");
    st_json_object(json, "waiter");
    st_json_number(json, "count", wakeup->waiter.count);
    put_place(json, profile, wakeup->waiter.thread, wakeup->waiter.call);
    st_json_end_object(json);
    st_json_object(json, "waker");
    put_place(json, profile, wakeup->waker_thread, wakeup->waker_call);
    st_json_end_object(json);
    end_record(json);
}

bool st_profile_write_json(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    struct st_json json = st_json_into(&out);
    put_head(&json, profile);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        put_mapping(&json, i, &profile->mappings.items[i]);
    }

    bool ok = true;
    for (size_t i = 0; ok && i < profile->locations.count; i++) {
        put_location(&json, profile, i);
        ok = st_spill(&out, fd, err);
    }
    struct st_sample_run run = {0};
    for (size_t i = 0; ok && i < profile->stacks.count; i++) {
        run = st_samples_of(profile, &profile->stacks.items[i], run);
        put_stack(&json, profile, &profile->stacks.items[i], run);
        ok = st_spill(&out, fd, err);
    }
    for (size_t i = 0; ok && i < profile->wakeups.count; i++) {
        put_wakeup(&json, profile, &profile->wakeups.items[i]);
        ok = st_spill(&out, fd, err);
    }
    return ok && st_buffer_flush(&out, fd, err);
}
