#include "tools/trace/show.h"

#include "io/escape.h"
#include "tools/trace/ring.h"

#define LINES_AT_ONCE 16384

struct show {
    struct st_trace_reader *reader;
    const struct st_show_options *options;
    struct st_buffer out;
    struct st_lister lister;
    struct st_buffer ending; /* lines, or keys of the last JSON object */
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
        if (!st_ring_add(ring, &batch)) {
            return st_fail_memory(err);
        }
    }
    if (status == ST_TRACE_FAILED) {
        return false;
    }

    show->lister.has_mark = st_ring_last_index(ring, &show->lister.marked_index);
    for (size_t cursor = 0; st_ring_list(ring, &show->lister, &cursor);) {
        if (!spill(show, err)) {
            return false;
        }
    }
    st_put_ring_stack(&show->ending, ring, show->options->style);
    return true;
}

static void put_verdict(struct show *show)
{
    const struct st_trace_facts *facts = st_trace_facts(show->reader);
    uint64_t end_index = show->options->end_index;
    struct st_buffer *out = &show->ending;
    bool is_json = show->options->style == ST_LISTING_JSON;
    if (end_index && facts->count >= end_index) {
        return;
    }
    if (facts->has_whole_blocks) {
        st_put(out, is_json
                        ? ",\"whole_blocks\":true"
                        : "This log has whole blocks. Of the last, and without -d int of one that "
                          "traps, the end may not have run.\n");
    }
    if (facts->is_cut || facts->stated_count > facts->count) {
        const char *text =
            facts->verdict ? "" : "The log is cut here, and the run may have gone on.\n";
        st_put(out, is_json ? ",\"cut\":true" : text);
    }
    if (!facts->verdict) {
        return;
    }

    if (is_json) {
        st_put(out, ",\"verdict\":");
        st_put_json_string(out, st_slice_of(facts->verdict));
        st_put(out, facts->has_failed ? ",\"failed\":true" : ",\"failed\":false");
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
    put_verdict(show);
    struct st_slice ending = st_buffer_slice(&show->ending);
    if (show->options->style == ST_LISTING_JSON) {
        st_lister_finish(&show->lister, ending);
    } else if (ending.text) {
        st_put_bytes(&show->out, ending.text, ending.length);
    }
    show->out.failed |= show->ending.failed;
    return st_buffer_flush(&show->out, show->options->fd, err) ||
           st_fail_in(err, "%s", show->options->output_name);
}

bool st_trace_show(struct st_trace_reader *reader, const struct st_show_options *options,
                   struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(reader);
    struct show show = {reader, options};
    show.lister = (struct st_lister){&show.out, options->program, facts, options->style};

    bool ok;
    if (options->last > 0) {
        struct st_ring *ring = st_ring_new(options->last, options->program, facts);
        ok = ring ? list_last(&show, ring, err) : st_fail_memory(err);
        st_ring_free(ring);
    } else {
        ok = list_all(&show, err);
    }
    ok = ok && finish(&show, err);

    st_lister_free(&show.lister);
    st_buffer_free(&show.out);
    st_buffer_free(&show.ending);
    return ok;
}
