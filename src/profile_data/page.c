/* A profile as one HTML page. The page holds the whole profile, and page.js draws its views. */
#include "io/markup.h"
#include "profile_data/frame_table.h"
#include "profile_data/writing.h"

static const unsigned char model_script[] = {
#include "profile_data/page_model.js.inc"
};
static const unsigned char script[] = {
#include "profile_data/page.js.inc"
};
static const unsigned char style[] = {
#include "profile_data/page.css.inc"
};

static void put_head(struct st_json *json, const struct st_profile *profile)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer totals = {0};
    st_put_profile_totals(&totals, profile);
    st_json_string(json, "title", profile->title ? profile->title : "Profile");
    st_json_take(json, "totals", &totals);
    st_json_string(json, "unit", profile->unit);
    st_json_fraction(json, "periodUs", (double)profile->period_ns / 1000, 3);
    st_json_number(json, "durationUs", profile->duration_ns / 1000);
    st_json_bool(json, "splitsThreads", profile->splits_threads);
    st_json_strings(json, "notes", profile->notes.items, profile->notes.count);
    st_json_strings(json, "stateNames", st_run_state_names, ST_RUN_STATES);
}

static void put_frames(struct st_json *json, const struct st_frame_table *table)
{
    st_json_array(json, "strings");
    ST_VEC_EACH (string, &table->strings.keys) {
        st_json_slice(json, NULL, *string);
    }
    st_json_end_array(json);

    st_json_array(json, "frames");
    ST_VEC_EACH (frame, &table->frames) {
        st_json_array(json, NULL);
        st_json_number(json, NULL, frame->name);
        st_json_number(json, NULL, frame->module);
        st_json_number(json, NULL, frame->file);
        st_json_number(json, NULL, frame->line);
        st_json_word(json, NULL, st_frame_kind_names[frame->kind]);
        st_json_number(json, NULL, frame->is_inlined);
        st_json_number(json, NULL, frame->has_namesake);
        st_json_end_array(json);
    }
    st_json_end_array(json);

    st_json_array(json, "locations");
    for (size_t i = 0; i + 1 < table->labels.starts.count; i++) {
        st_json_array(json, NULL);
        for (uint32_t at = table->labels.starts.items[i + 1];
             at-- > table->labels.starts.items[i];) {
            st_json_number(json, NULL, table->labels.frames.items[at]);
        }
        st_json_end_array(json);
    }
    st_json_end_array(json);
}

static void put_lines(struct st_json *json, const struct st_profile *profile)
{
    st_json_array(json, "lines");
    ST_VEC_EACH (line, &profile->lines) {
        st_json_array(json, NULL);
        st_json_number(json, NULL, line->location);
        st_json_number(json, NULL, line->level);
        st_json_string(json, NULL, line->text);
        st_json_end_array(json);
    }
    st_json_end_array(json);
}

/* Two numbers a call: its location, and how far back its caller is. */
static void put_calls(struct st_json *json, const struct st_profile *profile)
{
    st_json_array(json, "calls");
    for (size_t i = 1; i < profile->calls.count; i++) {
        st_json_number(json, NULL, profile->calls.items[i].location);
        st_json_number(json, NULL, i - profile->calls.items[i].caller);
    }
    st_json_end_array(json);
}

static void put_threads(struct st_json *json, const struct st_profile *profile)
{
    st_json_array(json, "threads");
    ST_VEC_EACH (thread, &profile->threads) {
        st_json_object(json, NULL);
        st_json_string(json, "name", thread->name);
        st_json_string(json, "process", thread->process_name);
        st_json_number(json, "tid", thread->tid);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

/* A stack's call, thread, state, count and number of samples; then each one's time and count. */
static void put_stacks(struct st_json *json, const struct st_profile *profile)
{
    struct st_sample_run run = {0};
    st_json_array(json, "stacks");
    ST_VEC_EACH (stack, &profile->stacks) {
        run = st_samples_of(profile, stack, run);
        st_json_number(json, NULL, stack->call);
        st_json_number(json, NULL, stack->thread);
        st_json_number(json, NULL, stack->state);
        st_json_number(json, NULL, stack->count);
        size_t sample_count = run.first ? (size_t)(run.end - run.first) : 0;
        st_json_number(json, NULL, sample_count);

        uint64_t previous_us = 0;
        for (size_t i = 0; i < sample_count; i++) {
            const struct st_profile_sample *sample = &run.first[i];
            st_json_number(json, NULL, sample->time_us - previous_us);
            st_json_number(json, NULL, sample->count);
            previous_us = sample->time_us;
        }
    }
    st_json_end_array(json);
}

bool st_profile_write_page(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_frame_table_free) struct st_frame_table frames;
    ST_CLEANUP(st_buffer_free) struct st_buffer record = {0};
    struct st_json json = st_json_into(&record);
    st_frame_table_build(&frames, profile);
    st_json_object(&json, NULL);
    put_head(&json, profile);
    put_frames(&json, &frames);
    put_lines(&json, profile);
    put_calls(&json, profile);
    put_threads(&json, profile);
    put_stacks(&json, profile);
    st_json_end_object(&json);

    ST_CLEANUP(st_buffer_free) struct st_buffer out = {.failed = record.failed};
    st_put_page_head(&out, "Profile", (const char *)style);
    st_put(&out, "<body>\n<noscript>This page needs JavaScript.</noscript>\n");
    st_put_page_record(&out, st_buffer_slice(&record));
    st_put_format(&out, "<script>\n%s</script>\n<script>\n%s</script>\n</html>\n", model_script,
                  script);
    return st_buffer_flush(&out, fd, err);
}
