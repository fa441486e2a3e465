#include "tools/trace/export/export.h"

static void warn_of_lacks(const struct st_trace_facts *facts, const struct st_warner *warner)
{
    if (!facts->has_accesses) {
        st_warn(warner, "%s: the log has no data addresses, so the export has none", facts->name);
    }
    if (facts->has_gaps) {
        st_warn(warner, "%s: the log leaves instructions out, and so does the export", facts->name);
    }
}

bool st_write_for_model(const struct st_call_walk *walk, st_batch_writer *write, void *writer,
                        struct st_buffer *out, const struct st_output *output, struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    uint32_t hart = ST_MAX_HARTS;
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(walk->reader, &batch, err)) == ST_TRACE_BATCH) {
        if (facts->lacks_bits) {
            return st_fail(err, "%s: the log has no instruction bits; give the program with --elf",
                           facts->name);
        }
        if (hart != ST_MAX_HARTS && batch.hart != hart) {
            return st_fail(
                err, "%s: harts %u and %u both ran, and this format holds one; choose with --hart",
                facts->name, hart, batch.hart);
        }
        hart = batch.hart;
        err->code = 0;
        if (!write(writer, &batch, output, err)) {
            return false;
        }
    }
    if (status == ST_TRACE_FAILED) {
        return false;
    }
    warn_of_lacks(facts, walk->warner);
    err->code = 0;
    return st_spill_to(out, output, true, err);
}
