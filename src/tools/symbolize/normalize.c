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

bool st_normalizer_answer(void *context, struct st_error *err)
{
    struct st_normalizer *normalizer = context;
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    size_t total = normalizer->addresses.count;
    normalizer->addresses.count = 0;
    for (size_t first = 0; first < total; first += CHUNK) {
        struct symtrail_normalized normalized[CHUNK];
        const uint64_t *addresses = normalizer->addresses.items + first;
        size_t count = st_min(total - first, CHUNK);
        int status = symtrail_normalize(normalizer->process, addresses, count, normalized);
        if (status) {
            errno = -status;
            st_fail_errno(err, "cannot normalize addresses");
            return st_process_source_explain(normalizer->process, err);
        }

        for (size_t i = 0; i < count; i++) {
            (normalizer->is_json ? st_put_normalized_json
                                 : st_put_normalized_text)(&out, addresses[i], &normalized[i]);
        }
        if (!st_buffer_flush(&out, normalizer->output->fd, err)) {
            return st_fail_in(err, "%s", normalizer->output->name);
        }
    }
    return true;
}
