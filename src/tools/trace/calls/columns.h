/* What the profiles by function and by line both print. */
#pragma once

#include "io/json.h"

/* Cycles per instruction. */
ST_INLINE double st_cpi(uint64_t cycles, uint64_t instructions)
{
    return instructions ? (double)cycles / (double)instructions : 0;
}

/* The width of a column of counts up to `most`. */
int st_count_width(uint64_t most, const char *heading);
void st_put_count_column(struct st_buffer *out, uint64_t count, int width);

/* A count, its percentage of `sum` in seven more columns, and two blanks. */
void st_put_share_column(struct st_buffer *out, uint64_t count, uint64_t sum, int width);

/* "100 instructions", or "100 instructions and 150 cycles (CPI 1.50)". */
void st_put_profile_sum(struct st_buffer *out, uint64_t instructions, uint64_t cycles,
                        bool has_cycles);

/* The keys "cycles" and "cpi". */
void st_json_cycles(struct st_json *json, uint64_t cycles, uint64_t instructions);
