/* Whether a text is the source that was compiled, by what the debug data says of that source. */
#pragma once

#include "formats/dwarf/source_facts.h"

struct st_source_text {
    st_bytes bytes;
    st_u32s starts; /* of its lines */
};

/* Without its end. It is empty if there is no such line. */
struct st_slice st_source_line(const struct st_source_text *text, uint32_t line);

/* How much a text without a checksum has to show. */
enum st_source_demand {
    ST_DEMAND_CHECKSUM,
    ST_DEMAND_MANY_NAMES, /* more than a program could hold without having seen the file */
    ST_DEMAND_SOME_NAME,
};

/* A zeroed one vouches for no line. */
struct st_source_verdict {
    bool is_compiled;
    st_u64s checked; /* st_sort_item(line, whether its names are there), sorted */
};

void st_check_source(const struct st_source_text *text, const struct st_source_facts *facts,
                     enum st_source_demand demand, struct st_source_verdict *verdict);

/* Whether the verdict covers this place too: an edit may have moved just a part of the file. */
bool st_verdict_covers(const struct st_source_verdict *verdict, const struct st_source_text *text,
                       uint32_t line, uint32_t column);
