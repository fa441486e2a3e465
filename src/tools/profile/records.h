/* The records of a perf ring buffer, as perf_event_open(2) describes them. */
#pragma once

#include "tools/profile/perf_event.h"

/* A record's size has 16 bits. */
#define ST_MAX_RECORD 65536

#define ST_FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, since Linux 6.0 */

/* Asks for what st_record_deliver reads in a sample. */
void st_records_ask_for_stacks(struct perf_event_attr *attr, uint32_t stack_bytes);

/* Where in a record of a st_perf_silent_event's layout its time is. */
ST_INLINE size_t st_record_time_offset(const struct perf_event_header *header)
{
    size_t word = sizeof(uint64_t);
    return header->type == PERF_RECORD_SAMPLE ? 2 * word : header->size - 2 * word;
}

/* The parts of an event's samples. */
struct st_sample_layout {
    uint64_t type;
    uint64_t read_format;
    uint64_t branch_type;
    uint64_t register_mask;
    uint64_t period;            /* if a sample has none */
    const struct st_arch *arch; /* NULL leaves the registers unread */
    bool weighs_periods;        /* else each sample counts as one */
};

struct st_sample_layout st_sample_layout_of(const struct perf_event_attr *attr,
                                            const struct st_arch *arch);

/* What is carried from record to record. */
struct st_record_state {
    struct st_sample_layout layout;
    uint32_t chain_limit;     /* for the kernel's and the user's frames together */
    enum st_sample_kind kind; /* of its samples */
    uint64_t samples;
    uint64_t forks;
    uint64_t lost;
};

/* Tells the listener of a record that ST_SLACK follows. */
void st_record_deliver(const struct perf_event_header *header, uint64_t time_ns,
                       const struct st_listener *listener, struct st_record_state *state);
