#include "tools/trace/calls/columns.h"

int st_count_width(uint64_t most, const char *heading)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_put_count(&text, most);
    return (int)st_max(text.bytes.count, strlen(heading));
}

void st_put_count_column(struct st_buffer *out, uint64_t count, int width)
{
    st_put_format(out, "%*s", width - (int)st_min((size_t)width, (size_t)st_count_width(count, "")),
                  "");
    st_put_count(out, count);
}

void st_put_share_column(struct st_buffer *out, uint64_t count, uint64_t sum, int width)
{
    st_put_count_column(out, count, width);
    st_put_format(out, "%6.1f%%  ", sum ? (double)count * (100.0 / (double)sum) : 0);
}

void st_put_profile_sum(struct st_buffer *out, uint64_t instructions, uint64_t cycles,
                        bool has_cycles)
{
    st_put_counted(out, instructions, "instruction");
    if (has_cycles) {
        st_put(out, " and ");
        st_put_counted(out, cycles, "cycle");
        st_put_format(out, " (CPI %.2f)", st_cpi(cycles, instructions));
    }
}

void st_json_cycles(struct st_json *json, uint64_t cycles, uint64_t instructions)
{
    st_json_number(json, "cycles", cycles);
    st_put_format(st_json_value(json, "cpi"), "%.3f", st_cpi(cycles, instructions));
}
