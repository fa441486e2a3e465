/*
 * The streams of h2 0.3 and 0.4, which hyper, reqwest and tonic use for HTTP/2.
 *
 * A peer may send only as much as the connection's window allows. Data that has arrived and is not
 * read keeps its share of the window, so those who own such streams hold it like permits.
 */
#include "rust/runtimes/crate.h"

/* The entry in the connection's slab. */
static struct st_rust_value stream_of(struct st_member_paths *paths, struct st_rust_value handle,
                                      struct st_rust_value connection)
{
    struct st_rust_value entries = st_follow(paths, connection, "store.slab.entries");
    uint64_t index;
    uint64_t id;
    if (!entries.type || !entries.type->target ||
        !st_follow_number(paths, handle, "key.index", &index) ||
        !st_follow_number(paths, handle, "key.stream_id", &id) ||
        index >= st_follow_peek(paths, entries, "len")) {
        return (struct st_rust_value){0};
    }
    struct st_rust_value entry = {entries.type->target, st_follow_peek(paths, entries, "ptr")};
    entry.addr += index * entry.type->size;
    struct st_rust_value stream = st_follow(paths, entry, "?");
    return st_follow_peek(paths, stream, "id") == id ? stream : (struct st_rust_value){0};
}

static int64_t window_at(struct st_member_paths *paths, struct st_rust_value value,
                         const char *path)
{
    uint64_t window;
    return st_follow_number(paths, value, path, &window) ? (int32_t)window : INT32_MAX;
}

static bool read_stream(struct st_wait_query *query)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value connection = st_follow(paths, query->value, "inner*");
    struct st_rust_value stream = stream_of(paths, query->value, connection);
    struct st_rust_value flow = st_follow(paths, connection, "actions.recv.flow");
    bool receives = st_would_wake(query, stream, "recv_task");
    if (!flow.type || !(receives || st_would_wake(query, stream, "send_task"))) {
        return false;
    }

    struct st_wait *wait = &query->wait;
    *wait = (struct st_wait){ST_WAIT_HTTP2, receives ? ST_TO_RECEIVE : ST_TO_SEND,
                             .addr = connection.addr, .name = "the connection's window"};
    wait->http2.stream = st_follow_peek(paths, stream, "id");
    if (!receives) {
        int64_t shared = window_at(paths, connection, "prioritize.flow.window_size");
        int64_t own = window_at(paths, stream, "send_flow.window_size");
        wait->http2.window = own < shared ? own : shared;
        return wait->http2.window <= 0; /* or else it only listens for a reset */
    }

    wait->http2.window = window_at(paths, flow, "window_size");
    uint64_t unread;
    if (wait->http2.window <= 0 && window_at(paths, flow, "available") <= 0 &&
        st_follow_number(paths, connection, "actions.recv.in_flight_data", &unread)) {
        query->demand =
            (struct st_demand){st_resource_key(connection.addr, ST_SIDE_RECEIVE), connection,
                               .wanted = 1, .total = unread, .is_taken = true};
    }
    return true;
}

static struct st_wait_claim claim_window(struct st_member_paths *paths,
                                         struct st_rust_value receiver)
{
    struct st_rust_value handle = st_follow(paths, receiver, "inner.inner");
    struct st_rust_value connection = st_follow(paths, handle, "inner*");
    uint64_t unread =
        st_follow_peek(paths, stream_of(paths, handle, connection), "in_flight_recv_data");
    return (struct st_wait_claim){unread ? st_resource_key(connection.addr, ST_SIDE_RECEIVE) : 0,
                                  unread};
}

static const struct st_known_type types[] = {
    {"h2::proto::streams::streams", "OpaqueStreamRef", ST_REACHES_SOURCE, read_stream},
    {"h2::share", "RecvStream", ST_REACHES_END, .read_claim = claim_window, .has_sources = true},
    {0},
};

const struct st_crate st_h2_crate = {.types = types};
