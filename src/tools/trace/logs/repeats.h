/*
 * Private to trace/logs: the lines that were seen before.
 *
 * A loop prints the same bytes on each pass, but for the digits of some values. So a line is parsed
 * once, and keeps a link to the lines that came after it. Reading is then one comparison of memory
 * for each line, with no search for its end, and only those digits to convert. A zeroed table is
 * empty.
 */
#pragma once

#include "base/map.h"
#include "io/lines.h"
#include "tools/trace/logs/events.h"

#define ST_MOST_LINE_VALUES 12
#define ST_NO_EVENT UINT16_MAX

/* Up to 16 digits of a line that may differ on the next pass. */
struct st_line_value {
    uint16_t at;
    uint16_t event; /* the line's event that takes the number, or ST_NO_EVENT */
    uint8_t digits;
    uint8_t base; /* 10 or 16 */
};

struct st_known_line {
    uint32_t text_at;
    uint32_t next[2]; /* the latest first; 0 for none */
    uint32_t first_event;
    uint32_t first_value;
    uint32_t context;
    uint16_t length; /* with its end */
    uint16_t event_count;
    uint8_t value_count; /* of those that have an event */
    bool has_values;
};

struct st_repeats {
    /* A dialect keeps here the state that a line's events depend on. */
    uint32_t context;

    ST_VEC(struct st_known_line) lines; /* the first matches nothing */
    ST_VEC(struct st_log_event) events;
    ST_VEC(struct st_line_value) values;
    st_bytes text;
    struct st_map by_hash;
    uint32_t last;
    uint8_t seen_pcs[1 << 16]; /* the higher bits, by the lower ones */
};

struct st_parsed_line {
    struct st_slice text; /* with its end */
    const struct st_log_event *events;
    size_t event_count;
    const struct st_line_value *values;
    size_t value_count;
};

/* Takes known lines off the input and adds their events, until there are about `most` more. */
void st_repeats_replay(struct st_repeats *repeats, struct st_lines *input,
                       struct st_log_events *events, size_t most);

void st_repeats_add(struct st_repeats *repeats, const struct st_parsed_line *line);

void st_repeats_forget(struct st_repeats *repeats);
void st_repeats_free(struct st_repeats *repeats);
