/* Results in the layout of GNU addr2line, byte for byte. */
#pragma once

#include <symtrail/symtrail.h>

#include "base/buffer.h"

struct st_gnu_style {
    bool addresses;
    bool functions;
    bool inlines;
    bool pretty;
    bool base_names;
    unsigned address_digits; /* 8 for ELF32, else 16 */
};

void st_put_result_gnu(struct st_buffer *out, const struct st_gnu_style *style, uint64_t address,
                       const struct symtrail_result *result);
