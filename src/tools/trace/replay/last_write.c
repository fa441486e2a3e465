#include "tools/trace/replay/last_write.h"

#include "base/must.h"
#include "tools/trace/ring.h"

struct found_write {
    bool is_found;
    bool is_by_host;
    uint32_t hart;
    uint64_t index;
    struct st_replay_span span; /* of memory: where the store and the question meet */
    struct st_partial value;

    /* The latest instruction that may have written there, without the trace telling. */
    bool has_doubt;
    uint64_t doubt_index;
};

static bool writes_register(const struct st_replayer *replay, unsigned reg)
{
    const struct st_diff_step *step = replay->last;
    if (replay->has_called_host) {
        return reg == ST_RV_A0;
    }

    /* The model may lack the instruction. But a log's first line may list all registers. */
    for (uint32_t i = 0; replay->is_lacking && i < step->write_count; i++) {
        if (step->writes[i].reg == reg) {
            return true;
        }
    }
    return replay->rd == reg && !replay->has_trapped;
}

static struct st_replay_span overlap(struct st_replay_span a, struct st_replay_span b)
{
    uint64_t start = st_max(a.address, b.address);
    uint64_t end = st_min(a.address + a.size, b.address + b.size);
    return (struct st_replay_span){start, end > start ? end - start : 0};
}

static struct st_partial value_in(const struct st_replayer *replay, struct st_replay_span span)
{
    struct st_partial whole = replay->stored_value;
    if (replay->has_called_host || !whole.known || replay->stored.size > sizeof whole.value) {
        return (struct st_partial){0};
    }
    uint64_t value = whole.value >> 8 * (span.address - replay->stored.address);
    return (struct st_partial){st_low_bytes(value, (unsigned)span.size), whole.known};
}

static void note_step(struct st_replayer *replay, const struct st_write_question *question,
                      struct found_write *found)
{
    const struct st_iss *iss = replay->iss;
    bool is_of_memory = question->reg < 0;
    struct st_replay_span span =
        overlap(replay->has_called_host ? replay->host_buffer : replay->stored, question->span);
    if (is_of_memory ? replay->may_have_stored : replay->may_have_written) {
        found->has_doubt = true;
        found->doubt_index = replay->last->index;
    }
    if (is_of_memory ? !span.size : !writes_register(replay, (unsigned)question->reg)) {
        return;
    }

    found->is_found = true;
    found->is_by_host = replay->has_called_host;
    found->index = replay->last->index;
    found->span = span;
    found->value = is_of_memory ? value_in(replay, span)
                                : (struct st_partial){st_iss_register(iss, (unsigned)question->reg),
                                                      st_iss_knows(iss, (unsigned)question->reg)};
}

/* Keeps in *latest whichever is later. Sets *has_others if there are other harts. */
static bool search_hart(const struct st_replay_source *source,
                        const struct st_write_question *question, struct found_write *latest,
                        bool *has_others, struct st_error *err)
{
    struct st_replayer *replay = st_replay_open(source, err);
    if (!replay) {
        return false;
    }

    struct found_write found = {.hart = source->options.hart};
    while (replay->next) {
        st_replay_step(replay);
        if (replay->last->index >= source->options.first_index) {
            note_step(replay, question, &found);
        }
    }

    bool has_doubt = found.has_doubt || latest->has_doubt;
    uint64_t doubt_index = st_max(found.doubt_index, latest->doubt_index);
    if (found.is_found && (!latest->is_found || found.index > latest->index)) {
        *latest = found;
    }
    latest->has_doubt = has_doubt && (!latest->is_found || doubt_index > latest->index);
    latest->doubt_index = doubt_index;

    *has_others = replay->facts->unread_fields & ST_FIELD_OTHER_HARTS;
    bool ok = st_replay_check(replay, err);
    st_replay_close(replay);
    return ok;
}

static bool list_harts(const struct st_replay_source *source, bool has_run[ST_MAX_HARTS],
                       struct st_error *err)
{
    struct st_trace_reader *reader = st_trace_open(source->path, &source->options, err);
    struct st_batch batch;
    enum st_trace_status status = reader ? ST_TRACE_BATCH : ST_TRACE_FAILED;
    while (reader && (status = st_trace_next(reader, &batch, err)) == ST_TRACE_BATCH) {
        has_run[batch.hart] |= batch.count > 0;
    }
    st_trace_close(reader);
    return status == ST_TRACE_END;
}

/* `again` is for the passes that would repeat the warnings. */
static bool search(const struct st_replay_source *source, struct st_replay_source again,
                   const struct st_write_question *question, struct found_write *found,
                   struct st_error *err)
{
    bool has_others = true;
    bool is_of_one = source->options.has_hart || question->reg >= 0;
    if (!search_hart(source, question, found, &has_others, err) &&
        (is_of_one || err->code != ESRCH)) {
        return false;
    }
    if (!has_others || is_of_one) {
        return true;
    }

    bool has_run[ST_MAX_HARTS] = {0};
    bool ok = list_harts(&again, has_run, err);
    for (again.options.hart = 1; ok && again.options.hart < ST_MAX_HARTS; again.options.hart++) {
        ok = !has_run[again.options.hart] || search_hart(&again, question, found, &has_others, err);
    }
    return ok;
}

static void put_place(struct st_buffer *out, const struct st_trace_program *program,
                      const struct st_write_question *question, struct st_replay_span span)
{
    if (question->reg >= 0) {
        st_put_register(out, (uint32_t)question->reg);
        return;
    }

    const struct st_trace_symbol *variable = st_trace_data_at(program, span.address);
    st_put_counted(out, span.size, "byte");
    st_put(out, " at ");
    st_put_address(out, span.address);
    if (variable) {
        st_put(out, " (");
        st_put_variable(out, variable, span.address);
        st_put_char(out, ')');
    }
}

static void put_text(struct st_buffer *out, const struct st_trace_program *program,
                     const struct st_write_question *question, const struct found_write *found)
{
    if (!found->is_found) {
        st_put(out,
               found->has_doubt ? "No instruction is seen to write " : "No instruction wrote ");
        put_place(out, program, question, question->span);
    } else {
        st_put(out, found->is_by_host ? "The system call at instruction " : "Instruction ");
        st_put_decimal(out, found->index);
        st_put(out, found->is_by_host && question->reg < 0 ? " was to fill " : " wrote ");
        if (found->value.known) {
            st_put_address(out, found->value.value);
            st_put(out, " to ");
        }
        put_place(out, program, question, found->span);
    }
    st_put(out, ".\n");

    if (found->has_doubt) {
        st_put(out, "But the trace does not tell what instruction ");
        st_put_decimal(out, found->doubt_index);
        st_put(out, " wrote, so it may have been that.\n");
    }
}

static void put_json(struct st_json *json, const struct st_write_question *question,
                     const struct found_write *found)
{
    st_json_bool(json, "found", found->is_found);
    if (found->is_found && question->reg < 0) {
        st_json_address(json, "address", found->span.address);
        st_json_number(json, "size", found->span.size);
    }
    if (found->is_found && found->value.known) {
        st_json_address(json, "value", found->value.value);
    }
    if (found->has_doubt) {
        st_json_number(json, "unknown_write", found->doubt_index);
    }
}

/* The instruction and its call stack, as `trace show --last 1` has them. */
static bool list_writer(struct st_lister *lister, struct st_replay_source source,
                        const struct found_write *found, struct st_error *err)
{
    source.options.first_index = 0;
    source.options.end_index = found->index + 1;
    source.options.wants_accesses = source.options.wants_writes = true;
    struct st_trace_reader *reader = st_trace_open(source.path, &source.options, err);
    if (!reader) {
        return false;
    }

    struct st_batch batch;
    enum st_trace_status status;
    lister->facts = st_trace_facts(reader);
    struct st_ring *ring = st_ring_new(1, lister->program, lister->facts);
    while ((status = st_trace_next(reader, &batch, err)) == ST_TRACE_BATCH) {
        st_ring_add(ring, &batch);
    }
    if (status == ST_TRACE_END) {
        for (size_t cursor = 0; st_ring_list(ring, lister, &cursor);) {
        }
        st_ring_list_stack(ring, lister);
    }

    st_ring_free(ring);
    st_trace_close(reader);
    lister->facts = NULL;
    return status == ST_TRACE_END;
}

bool st_put_last_write(struct st_buffer *out, const struct st_replay_source *source,
                       const struct st_write_question *question, struct st_error *err)
{
    struct st_replay_source again = *source;
    struct found_write found = {0};
    again.options.warner = &(struct st_warner){0};
    if (!search(source, again, question, &found, err)) {
        return false;
    }

    struct st_lister lister = {
        .out = out,
        .program = source->options.program,
        .style = question->is_json ? ST_LISTING_JSON : ST_LISTING_TEXT,
    };
    if (!question->is_json) {
        put_text(out, lister.program, question, &found);
    }
    bool ok = !found.is_found || list_writer(&lister, again, &found, err);
    if (st_lister_last_object(&lister)) {
        put_json(&lister.json, question, &found);
    } else if (question->is_json) {
        struct st_json json = st_json_into(out);
        st_json_object(&json, NULL);
        put_json(&json, question, &found);
        st_json_end_object(&json);
        st_json_end_line(&json);
    }
    st_lister_finish(&lister);
    st_lister_free(&lister);
    return ok;
}
