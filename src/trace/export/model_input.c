#include "trace/export/model_input.h"

enum st_trace_status st_next_for_model(struct st_model_input *input, struct st_batch *batch,
                                       struct st_error *err)
{
    const struct st_call_walk *walk = input->walk;
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    struct st_error read_err;
    enum st_trace_status status = st_trace_next(walk->reader, batch, &read_err);
    if (status == ST_TRACE_FAILED) {
        *err = read_err;
        return status;
    }
    if (status == ST_TRACE_END) {
        if (!facts->has_accesses) {
            st_warn(walk->warner, "%s: the log has no data addresses, so the export has none",
                    facts->name);
        }
        if (facts->has_gaps) {
            st_warn(walk->warner, "%s: the log leaves instructions out, and so does the export",
                    facts->name);
        }
        return status;
    }

    if (facts->lacks_bits) {
        st_fail(err, "%s: the log has no instruction bits; give the program with --elf",
                facts->name);
        return ST_TRACE_FAILED;
    }
    if (input->has_started && batch->hart != input->hart) {
        st_fail(err, "%s: harts %u and %u both ran, and this format holds one; choose with --hart",
                facts->name, input->hart, batch->hart);
        return ST_TRACE_FAILED;
    }
    input->hart = batch->hart;
    input->has_started = true;
    return status;
}
