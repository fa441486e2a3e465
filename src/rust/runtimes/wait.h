/* What a future waits for, as plain facts. */
#pragma once

#include "base/cursor.h"

#define ST_UNKNOWN_COUNT UINT64_MAX
#define ST_MOST_NAMED 3 /* of those who hold one thing */

enum st_wait_kind {
    ST_WAIT_SOCKET, /* or any other descriptor that the runtime polls */
    ST_WAIT_HTTP2,  /* one stream of a connection */
    ST_WAIT_LOCK,
    ST_WAIT_SEMAPHORE,
    ST_WAIT_CHANNEL,
    ST_WAIT_ONESHOT,
    ST_WAIT_TASK,
    ST_WAIT_JOB, /* a closure on a thread of the blocking pool */
    ST_WAIT_JOIN_SET,
    ST_WAIT_NOTIFY,
    ST_WAIT_SIGNAL,
    ST_WAIT_TIMER,
    ST_WAIT_NOTHING, /* by its very type or settings, it never finishes */
    ST_WAIT_KIND_COUNT
};

enum st_wait_direction {
    ST_TO_RECEIVE, /* also where there is only one direction */
    ST_TO_SEND,
    ST_TO_ACCEPT,
    ST_TO_CLOSE, /* for the other end to be dropped */
};

enum st_wait_status {
    ST_WAIT_WAITING,
    ST_WAIT_READY, /* granted, sent, fired or finished; only a poll is missing */
    ST_WAIT_CLOSED,
    ST_WAIT_UNPOLLED, /* it has not asked to be woken */
};

enum st_timer_clock {
    ST_CLOCK_UNKNOWN,
    ST_CLOCK_EXACT,
    ST_CLOCK_AT_MOST, /* it counts from the last time that the runtime saw, as in a core */
    ST_CLOCK_TICKS,
};

/* Those who hold a lock, have a channel's other end, or are in a set. */
struct st_wait_holders {
    struct st_wait_holder {
        const char *name;
        uint64_t count; /* of futures with that name */
    } named[ST_MOST_NAMED];
    uint32_t named_count;
    uint32_t more_count;
    bool is_certain;
    bool has_unseen;
};

struct st_wait {
    uint8_t kind; /* these three are the enums above */
    uint8_t direction;
    uint8_t status;
    bool is_static;   /* `name` is that of a static, and not of a type */
    const char *name; /* "Mutex<u8>", "mpsc<Job>", "TcpStream"; of a task, its future's. Or NULL */
    uint64_t addr;    /* of what it waits for, or 0 */
    const struct st_wait_holders *holders; /* or NULL */
    struct st_wait *next;                  /* something else that would wake the same future */

    /* A count may be ST_UNKNOWN_COUNT. */
    union {
        struct {
            uint64_t fd;
            bool also_reads; /* it waits to send, and `next` to receive on the same socket */
            const struct st_socket *peer; /* see procfs/sockets.h; only if the process lives */
        } socket;
        struct {
            uint64_t stream;
            int64_t window; /* in bytes: the connection's, or the stream's if that is smaller */
        } http2;
        struct {
            uint32_t wanted;
            uint32_t queued; /* all who wait for it */
            uint64_t free;
        } permits;
        struct {
            uint64_t length;
            uint64_t capacity;
        } channel;
        struct {
            uint64_t id;       /* or 0 */
            const char *place; /* of a job that runs: its thread */
        } task;
        struct {
            uint8_t clock;
            int64_t left; /* nanoseconds, negative if it is overdue; or the tick at which it ends */
        } timer;
        uint64_t member_count;
    };
};
