/*
 * Private to trace/logs: the lines that were seen before.
 *
 * A loop prints the same bytes on each pass. So a line is parsed once, and keeps a link to the
 * lines that came after it. Reading is then one comparison of memory for each line, with no search
 * for its end and no numbers to convert. A zeroed table is empty.
 */
#pragma once

#include "base/map.h"
#include "io/lines.h"
#include "tools/trace/logs/events.h"

struct st_known_line {
    uint32_t text_at;
    uint32_t length;  /* with its end */
    uint32_t next[2]; /* the latest first; 0 for none */
    uint32_t first_event;
    uint32_t event_count;
};

struct st_repeats {
    ST_VEC(struct st_known_line) lines; /* the first matches nothing */
    ST_VEC(struct st_log_event) events;
    st_bytes text;
    struct st_map by_hash;
    uint32_t last;
};

/* Takes known lines off the input and adds their events, until there are about `most` more. */
void st_repeats_replay(struct st_repeats *repeats, struct st_lines *input,
                       struct st_log_events *events, size_t most);

/* Learns a line, given with its end. */
void st_repeats_add(struct st_repeats *repeats, struct st_slice line,
                    const struct st_log_event *events, size_t count);

void st_repeats_forget(struct st_repeats *repeats);
void st_repeats_free(struct st_repeats *repeats);
