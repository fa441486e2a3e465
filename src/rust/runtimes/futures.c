/* The futures crates, 0.3: channels, the Mutex, and buffered streams. */
#include "rust/runtimes/crate.h"

static bool read_mutex(struct st_wait_query *query)
{
    uint64_t state;
    struct st_rust_value mutex = st_follow(query->paths, query->value, "mutex*");
    return st_follow_number(query->paths, mutex, "state", &state) &&
           st_read_plain_mutex(query, mutex, state & 1);
}

static bool read_oneshot(struct st_wait_query *query, enum st_wait_direction direction)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value inner = st_follow(paths, query->value, "inner*");
    uint64_t is_complete;
    if (!st_follow_number(paths, inner, "complete", &is_complete)) {
        return false;
    }
    if (is_complete > 1) {
        return st_is_torn(query);
    }
    query->flavor = "oneshot";
    query->named = inner.type;
    query->wait = (struct st_wait){ST_WAIT_ONESHOT, (uint8_t)direction, .addr = inner.addr};
    if (direction == ST_TO_CLOSE) {
        return st_would_wake(query, inner, "tx_task.data");
    }

    if (is_complete) {
        query->wait.status =
            st_follow(paths, inner, "data.data?").type ? ST_WAIT_READY : ST_WAIT_CLOSED;
    } else if (!st_follow(paths, inner, "rx_task.data?").type) {
        query->wait.status = ST_WAIT_UNPOLLED;
    }
    query->demand = (struct st_demand){st_resource_key(inner.addr, ST_SIDE_RECEIVE), inner,
                                       .wanted = 1, .total = 1, .is_taken = true};
    return true;
}

static bool read_oneshot_receiver(struct st_wait_query *query)
{
    return read_oneshot(query, ST_TO_RECEIVE);
}

static bool read_oneshot_sender(struct st_wait_query *query)
{
    return read_oneshot(query, ST_TO_CLOSE);
}

/* The state's top bit says that it is open, and the rest counts messages. */
static bool read_mpsc(struct st_wait_query *query, struct st_rust_value inner,
                      enum st_wait_direction direction)
{
    uint64_t state;
    uint64_t senders;
    uint64_t buffer;
    if (!st_follow_number(query->paths, inner, "state", &state) ||
        !st_follow_number(query->paths, inner, "num_senders", &senders)) {
        return false;
    }
    uint64_t is_open = 1ULL << (8 * inner.type->index->word_size - 1);
    uint64_t length = state & ~is_open;
    bool is_bounded = st_follow_number(query->paths, inner, "buffer", &buffer);
    bool receives = direction == ST_TO_RECEIVE;

    /* Each sender has one slot of its own, which its message keeps after it is gone. */
    query->flavor = "mpsc";
    query->named = inner.type;
    query->wait = (struct st_wait){
        ST_WAIT_CHANNEL, (uint8_t)direction, .addr = inner.addr,
        .channel = {length, is_bounded ? st_max(buffer + senders, length) : ST_UNKNOWN_COUNT}};
    query->wait.status = receives && length > 0 ? ST_WAIT_READY
                         : state & is_open      ? ST_WAIT_WAITING
                                                : ST_WAIT_CLOSED;
    query->demand =
        (struct st_demand){st_resource_key(inner.addr, receives ? ST_SIDE_RECEIVE : ST_SIDE_SEND),
                           inner, .wanted = 1, .total = receives ? senders : 1, .is_taken = true};
    return true;
}

static bool read_mpsc_receiver(struct st_wait_query *query)
{
    struct st_rust_value inner = st_follow(query->paths, query->value, "inner*");
    return (query->is_exact || st_would_wake(query, inner, "recv_task.waker")) &&
           read_mpsc(query, inner, ST_TO_RECEIVE);
}

static bool read_mpsc_sender(struct st_wait_query *query)
{
    struct st_rust_value task = st_follow(query->paths, query->value, "sender_task*");
    return st_follow_peek(query->paths, task, "is_parked") && st_would_wake(query, task, "task") &&
           read_mpsc(query, st_follow(query->paths, query->value, "inner*"), ST_TO_SEND);
}

static struct st_wait_claim claim_sender(struct st_member_paths *paths, struct st_rust_value sender)
{
    struct st_rust_value inner = st_follow(paths, sender, "inner*");
    return (struct st_wait_claim){st_resource_key(inner.addr, ST_SIDE_RECEIVE), 1, .queue = inner};
}

static struct st_wait_claim claim_receiver(struct st_member_paths *paths,
                                           struct st_rust_value receiver)
{
    struct st_rust_value inner = st_follow(paths, receiver, "inner*");
    return (struct st_wait_claim){inner.type ? st_resource_key(inner.addr, ST_SIDE_SEND) : 0, 1,
                                  .queue = inner};
}

/* With a limit of 0 it never takes a future from its stream. */
static bool read_buffered(struct st_wait_query *query)
{
    uint64_t limit;
    if (st_follow_number(query->paths, query->value, "max", &limit) && limit == 0) {
        bool is_ordered = st_slice_starts(query->value.type->name, "Buffered<");
        query->wait = (struct st_wait){ST_WAIT_NOTHING, .addr = query->value.addr,
                                       .name = is_ordered ? "Buffered" : "BufferUnordered"};
        return true;
    }
    return false;
}

static bool read_pending(struct st_wait_query *query)
{
    query->wait.kind = ST_WAIT_NOTHING;
    return true;
}

static const struct st_known_leaf leaves[] = {
    {"core::future::pending::Pending<", read_pending},
    {"futures_util::future::pending::Pending<", read_pending},
    {"futures_util::stream::pending::Pending<", read_pending},
    {"futures_lite::future::Pending<", read_pending},
    {"futures_lite::stream::Pending<", read_pending},
    {"tokio_stream::pending::Pending<", read_pending},
    {"futures_util::lock::mutex::MutexLockFuture<", read_mutex},
    {"futures_util::lock::mutex::OwnedMutexLockFuture<", read_mutex},
    {"futures_channel::oneshot::Receiver<", read_oneshot_receiver},
    {"futures_channel::mpsc::Recv<"},
    {"futures_util::stream::stream::next::Next<futures_channel::mpsc::"},
    {"futures_util::sink::feed::Feed<futures_channel::mpsc::"},
    {"futures_util::sink::send::Send<futures_channel::mpsc::"},
    {0},
};

#define BOTH (ST_REACHES_SOURCE | ST_REACHES_END)

static const struct st_known_type types[] = {
    {"futures_channel::oneshot", "Sender", BOTH, read_oneshot_sender, claim_sender},
    {"futures_channel::mpsc", "Receiver", BOTH, read_mpsc_receiver, claim_receiver},
    {"futures_channel::mpsc", "UnboundedReceiver", BOTH, read_mpsc_receiver, claim_receiver},
    {"futures_channel::mpsc", "BoundedSenderInner", BOTH, read_mpsc_sender, claim_sender},
    {"futures_channel::mpsc", "UnboundedSenderInner", ST_REACHES_END, .read_claim = claim_sender},
    {"futures_util::stream::stream::buffer_unordered", "BufferUnordered", ST_REACHES_SOURCE,
     read_buffered, .has_sources = true},
    {"futures_util::stream::stream::buffered", "Buffered", ST_REACHES_SOURCE, read_buffered,
     .has_sources = true},
    {0},
};

const struct st_crate st_futures_crate = {leaves, types};
