/* The reader's end of one processor's ring, and its mirror of the shadow; see bpf/protocol.h. */
#pragma once

#include "tools/profile/bpf/protocol.h"
#include "tools/profile/events.h"

/* One thread at a time may use a lane. Set the first members, and zero the rest. */
struct st_lane_reader {
    struct st_bpf_lane *ring;
    uint8_t *mirror;
    uint32_t cpu;
    uint32_t chain_limit; /* of the kernel's frames */

    /* The rest is private. */
    uint64_t tail;
    uint64_t head; /* as last seen */
};

typedef ST_VEC(struct st_lane_reader) st_lanes;

/* How many bytes wait to be read. */
uint64_t st_lane_backlog(const struct st_lane_reader *lane);

/* The time of the oldest sample; UINT64_MAX if there is none. The mirror then has its stack. */
uint64_t st_lane_peek(struct st_lane_reader *lane);

/* Fills in that sample, which lasts until st_lane_pop. */
void st_lane_decode(const struct st_lane_reader *lane, struct st_sample *sample,
                    struct st_registers *registers);
void st_lane_pop(struct st_lane_reader *lane);

/* What a record's head says, for any record. The registers are NULL unless it has them. */
struct st_sample st_bpf_sample_of(const struct st_bpf_sample *head, const void *words,
                                  struct st_registers *registers);
