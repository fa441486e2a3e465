/* What the BPF program and its loader share. It is compiled for both, so it uses no libc. */
#pragma once

#include <linux/types.h>

#define ST_POLLER_MOST_AT_ONE_ADDRESS 8

/* The one value of the map "state", which the loader maps into its memory. */
struct st_poller_state {
    __u64 lost;
    __u64 wake_at;  /* how full the ring may get, in bytes, before the reader is woken */
    __u64 hold_ns;  /* the longest that a thread waits for its snapshot */
    __u64 releases; /* any change lets the waiting threads go */
    __u64 late;     /* how many have given up waiting */
    __u32 is_on;
    __u32 sp_slot; /* a slot is an index in struct pt_regs */
    __u32 pc_slot;
    __u32 link_slot; /* it has the return address; if it is sp_slot, the stack has */
};

enum st_poller_action {
    ST_POLLER_ENTER,
    ST_POLLER_LEAVE,
    ST_POLLER_NOTE, /* a drop, a wake or the like, which no other event is paired with */
    ST_POLLER_HOLD,
};

enum st_poller_reading {
    ST_POLLER_NOTHING,
    ST_POLLER_STATE,
    ST_POLLER_TAG_IN_REGISTER,
    ST_POLLER_TAG_IN_MEMORY,
};

/* A value of the map "probes". A uprobe's cookie is the index of the first at its address. */
struct st_poller_probe {
    __u64 tag_mask;
    __u64 pending;
    __u32 function; /* any number for it */
    __u32 read_offset;
    __s32 future_offset;
    __u8 future_slot;
    __u8 result_slot;
    __u8 action;  /* an enum st_poller_action */
    __u8 reading; /* an enum st_poller_reading */
    __u8 tag_size;
    __u8 is_inlined;
    __u8 is_followed; /* by another at its address */
    __u8 is_left;     /* its function has leave probes */
    __u8 wants_caller;
    __u8 has_holder;
    __s32 holder_offset; /* from the future to its holder's `__state` */
};

struct st_poller_event {
    __u64 time_ns;
    __u64 sp;
    __u64 runtime_addr;
    __u32 tid;
    __u32 probe;
    __u32 lost; /* so far */
    __s16 reading;
    __s16 holder_reading;
    __s64 caller; /* the return address less the pc, or 0 */
};
