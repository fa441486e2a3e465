/* Packets to and from a GDB stub (GDB's manual, appendix E.1). Private to target/gdb/. */
#pragma once

#include "base/buffer.h"

#define ST_GDB_MAX_REPLY ST_MIB

struct st_gdb_link {
    int fd;
    const char *name;
    unsigned timeout_ms;
    bool skips_acks; /* we send none, and pass over the stub's */
    uint64_t packet_count;
    uint8_t notification; /* how much of one has been passed; see link.c */

    bool has_failed; /* for good */
    struct st_error failure;

    struct st_buffer unsent;
    struct st_buffer last_sent; /* for a stub that asks for it again */
    struct st_buffer reply;
    size_t in_start;
    size_t in_end;
    char in[16 * ST_KIB];
};

/* A connected socket for HOST:PORT or a path, or -1. */
int st_gdb_dial(const char *address, unsigned timeout_ms, struct st_error *err);

void st_gdb_link_close(struct st_gdb_link *link);

/* Marks the link as failed, unless it is already, and returns false. */
bool st_gdb_link_fail(struct st_gdb_link *link, int code, const char *format, ...)
    ST_PRINTF(3) ST_COLD;

/* The same, for a reply that is not what `request` calls for. */
bool st_gdb_link_refuse(struct st_gdb_link *link, const char *request, struct st_slice reply);

/* Appends a packet with its frame. */
void st_gdb_put_packet(struct st_buffer *packet, const char *body);

/* Queues a packet. It leaves with the next flush, or the next wait for a reply. */
void st_gdb_link_post(struct st_gdb_link *link, const char *body);
bool st_gdb_link_flush(struct st_gdb_link *link);

/* Whether a packet begins within this time. False too after a signal, or on failure. */
bool st_gdb_link_is_ready(struct st_gdb_link *link, unsigned wait_ms);

/* The next packet, with its runs expanded. It lasts until the next one. */
bool st_gdb_link_receive(struct st_gdb_link *link, const char *request, struct st_slice *reply);

/* The same, past console output and stops, for a request that does not resume the target. */
bool st_gdb_link_receive_answer(struct st_gdb_link *link, const char *request,
                                struct st_slice *reply);
