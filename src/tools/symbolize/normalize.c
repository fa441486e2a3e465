#include "tools/symbolize/normalize.h"

#include "io/address_list.h"
#include "print/normalized.h"
#include "symbolize/process.h"

#define CHUNK 4096 /* addresses that are normalized and written at a time */

bool st_normalizer_take(void *context, struct st_slice line, struct st_error *err)
{
    struct st_normalizer *normalizer = context;
    return st_parse_address_line(line, &normalizer->addresses, err);
}

static bool write_chunk(const struct st_normalizer *normalizer, const uint64_t *addresses,
                        size_t count, struct st_buffer *out, struct st_error *err)
{
    struct symtrail_normalized normalized[CHUNK];
    int status = symtrail_normalize(normalizer->process, addresses, count, normalized);
    if (status) {
        errno = -status;
        st_fail_errno(err, "cannot normalize addresses");
        return st_process_source_explain(normalizer->process, err);
    }
    for (size_t i = 0; i < count; i++) {
        (normalizer->is_json ? st_put_normalized_json : st_put_normalized_text)(out, addresses[i],
                                                                                &normalized[i]);
    }
    return st_buffer_flush(out, normalizer->output->fd, err) ||
           st_fail_in(err, "%s", normalizer->output->name);
}

bool st_normalizer_answer(void *context, struct st_error *err)
{
    struct st_normalizer *normalizer = context;
    st_u64s *addresses = &normalizer->addresses;
    struct st_buffer out = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < addresses->count; first += CHUNK) {
        size_t count = st_min(addresses->count - first, CHUNK);
        ok = write_chunk(normalizer, addresses->items + first, count, &out, err);
    }
    addresses->count = 0;
    st_buffer_free(&out);
    return ok;
}
