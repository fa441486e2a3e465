#include "tools/trace/show.h"

#include "tools/trace/ring.h"

#define LINES_AT_ONCE 16384

struct show {
    struct st_trace_reader *reader;
    const struct st_show_options *options;
    struct st_buffer out;
    struct st_lister lister;
};

static bool spill(struct show *show, struct st_error *err)
{
    return st_spill(&show->out, show->options->fd, err) ||
           st_fail_in(err, "%s", show->options->output_name);
}

static bool list_all(struct show *show, struct st_error *err)
{
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(show->reader, &batch, err)) == ST_TRACE_BATCH) {
        uint32_t first = 0;
        do {
            uint32_t end = first + (uint32_t)st_min(batch.count - first, LINES_AT_ONCE);
            st_list_batch(&show->lister, &batch, first, end);
            if (!spill(show, err)) {
                return false;
            }
            first = end;
        } while (first < batch.count);
    }
    return status == ST_TRACE_END;
}

static bool list_last(struct show *show, struct st_ring *ring, struct st_error *err)
{
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(show->reader, &batch, err)) == ST_TRACE_BATCH) {
        st_ring_add(ring, &batch);
    }
    if (status == ST_TRACE_FAILED) {
        return false;
    }

    for (size_t cursor = 0; st_ring_list(ring, &show->lister, &cursor);) {
        if (!spill(show, err)) {
            return false;
        }
    }
    st_ring_list_stack(ring, &show->lister);
    return true;
}

static void json_ending(struct st_json *json, const struct st_trace_facts *facts)
{
    if (facts->has_whole_blocks) {
        st_json_bool(json, "whole_blocks", true);
    }
    if (st_trace_is_cut(facts)) {
        st_json_bool(json, "cut", true);
    }
    if (facts->verdict) {
        st_json_string(json, "verdict", facts->verdict);
        st_json_bool(json, "failed", facts->has_failed);
    }
}

static void put_ending(struct st_buffer *out, const struct st_trace_facts *facts)
{
    if (facts->has_whole_blocks) {
        st_put(out, "This log has whole blocks. Of the last, and without -d int of one that "
                    "traps, the end may not have run.\n");
    }
    if (!facts->verdict) {
        st_put(out, st_trace_is_cut(facts) ? "The log is cut here, and the run may have gone on.\n"
                                           : "");
        return;
    }

    st_put(out, "verdict: ");
    st_put_printable(out, st_slice_of(facts->verdict));
    if (facts->stated_count > facts->count) {
        st_put(out, ", after ");
        st_put_count(out, facts->stated_count - facts->count);
        st_put_format(out, " more instruction%s that the log lacks",
                      st_plural(facts->stated_count - facts->count));
    }
    st_put_char(out, '\n');
}

static bool finish(struct show *show, struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(show->reader);
    bool is_at_end = !show->options->end_index || facts->count < show->options->end_index;
    struct st_json *json = st_lister_last_object(&show->lister);
    if (is_at_end && json) {
        json_ending(json, facts);
    } else if (is_at_end && show->options->style == ST_LISTING_TEXT) {
        put_ending(&show->out, facts);
    }
    st_lister_finish(&show->lister);
    return st_buffer_flush(&show->out, show->options->fd, err) ||
           st_fail_in(err, "%s", show->options->output_name);
}

bool st_trace_show(struct st_trace_reader *reader, const struct st_show_options *options,
                   struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(reader);
    struct show show = {.reader = reader, .options = options};
    show.lister = (struct st_lister){
        .out = &show.out, .program = options->program, .facts = facts, .style = options->style};

    bool ok;
    if (options->last > 0) {
        struct st_ring *ring = st_ring_new(options->last, options->program, facts);
        ok = list_last(&show, ring, err);
        st_ring_free(ring);
    } else {
        ok = list_all(&show, err);
    }
    ok = ok && finish(&show, err);

    st_lister_free(&show.lister);
    st_buffer_free(&show.out);
    return ok;
}
