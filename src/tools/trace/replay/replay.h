/*
 * The registers and the memory along one hart's trace, front to back.
 *
 * The model recomputes what the trace lacks. Where the trace has a value, that counts, even if the
 * core was wrong. What neither has is unknown. One thread at a time.
 */
#pragma once

#include "tools/trace/diff/follower.h"

struct st_replay_span {
    uint64_t address; /* virtual */
    uint64_t size;
};

/* Where a trace is. Its options give the hart, or else it is 0; and it is read from its start. */
struct st_replay_source {
    const char *path;
    struct st_trace_options options;
};

struct st_replayer {
    struct st_iss *iss; /* as it is just before `next` */
    struct st_trace_program *program;
    const struct st_trace_facts *facts;
    const struct st_diff_step *next; /* NULL at the end */

    /* Of the latest instruction. */
    const struct st_diff_step *last;
    struct st_replay_span loaded;      /* its size is 0 if there is none, or it is unknown */
    struct st_replay_span stored;      /* likewise */
    struct st_partial stored_value;    /* all of it is known, or nothing */
    struct st_replay_span host_buffer; /* what a system call may have filled */
    bool may_have_stored;              /* somewhere else */
    bool may_have_written;             /* any register */
    bool has_called_host;
    bool has_trapped;
    bool is_lacking; /* the model does not have it */
    uint8_t rd;
    uint8_t rs1;
    bool is_plain; /* no CSR has changed, and no register but those two */

    const struct st_warner *warner; /* hears once if the trace and the model differ */

    /* The rest is private to trace/replay. */
    struct st_follower *follower;
    struct st_diff_input input;
    struct st_diff_options options;
    uint64_t known_sp; /* the latest that was known */
    uint32_t hart;
    struct st_map dma_devices; /* the pages of those that were given an address in RAM */
    bool marks_devices;        /* the trace does, in its accesses */
    bool has_image;
    bool has_differed;
    bool is_hosted;    /* it is a program of Linux, which has no devices */
    uint64_t heap_end; /* the latest argument of brk; UINT64_MAX if that is unknown */
};

/* The source's pointers outlive it. Errors name the trace; ESRCH says that it lacks the hart. */
struct st_replayer *st_replay_open(const struct st_replay_source *source, struct st_error *err);
void st_replay_close(struct st_replayer *replay);

/* Runs `next`, which must not be NULL. */
void st_replay_step(struct st_replayer *replay);

/* False if the trace has ended by a failure. */
bool st_replay_check(const struct st_replayer *replay, struct st_error *err);

/* Reads at a virtual address, for the model or a copy of it. Returns how many bytes are known. */
size_t st_replay_read(const struct st_replayer *replay, struct st_iss *iss, uint64_t address,
                      void *bytes, size_t size);

/* Whether the trace is a file, which can be read again. If not, the error says that `what` needs
 * one. */
bool st_replay_needs_file(const char *path, const char *what, struct st_error *err);
