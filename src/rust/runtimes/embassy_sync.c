/* What embassy's tasks wait for: embassy-time and embassy-sync. It reads only a few words of each.
 */
#include "rust/runtimes/crate.h"

/* The closure of a PollFn has its `self`, or only the member that it uses. */
static struct st_rust_value captured_self(struct st_wait_query *query)
{
    struct st_rust_value self = st_follow(query->paths, query->value, "_ref__self");
    return st_dereference(query->paths,
                          self.type ? self : st_follow(query->paths, query->value, "self"));
}

/* Only the time driver knows what time it is, and how long a tick lasts. */
static bool read_deadline(struct st_wait_query *query, struct st_rust_value instant)
{
    uint64_t tick;
    if (!st_follow_number(query->paths, instant, "ticks", &tick)) {
        return false;
    }
    query->wait.kind = ST_WAIT_TIMER;
    query->wait.timer.clock = ST_CLOCK_TICKS;
    query->wait.timer.left = (int64_t)st_min(tick, INT64_MAX);
    return true;
}

static bool read_timer(struct st_wait_query *query)
{
    return read_deadline(query, st_follow(query->paths, query->value, "expires_at"));
}

static bool read_ticker(struct st_wait_query *query)
{
    struct st_rust_value instant = st_follow(query->paths, query->value, "_ref__self__expires_at*");
    return read_deadline(query, instant.type
                                    ? instant
                                    : st_follow(query->paths, captured_self(query), "expires_at"));
}

static bool read_mutex(struct st_wait_query *query)
{
    uint64_t is_locked;
    struct st_rust_value mutex = captured_self(query);
    if (!st_follow_number(query->paths, mutex, "state.data.locked", &is_locked)) {
        return false;
    }
    return is_locked > 1 ? st_is_torn(query) : st_read_plain_mutex(query, mutex, is_locked);
}

static bool read_signal(struct st_wait_query *query)
{
    struct st_rust_value signal = captured_self(query);
    struct st_rust_field field = st_rust_unwrap(st_rust_find(signal.type, "data"));
    struct st_rust_value state = {field.type, signal.addr + field.offset};
    const struct st_rust_variant *variant = NULL;
    if (state.type && state.type->kind == ST_RUST_ENUM &&
        st_value_variant(query->paths->reader, state, &variant)) {
        return st_is_torn(query);
    }
    query->named = signal.type;
    query->demand.value = signal;
    query->wait = (struct st_wait){ST_WAIT_SIGNAL, .addr = signal.addr};
    query->wait.status =
        variant && st_slice_is(variant->name, "Signaled") ? ST_WAIT_READY : ST_WAIT_WAITING;
    return signal.type != NULL;
}

/* Any task or interrupt can name a static channel, so nobody holds its ends. */
static bool read_channel(struct st_wait_query *query, enum st_wait_direction direction)
{
    struct st_member_paths *paths = query->paths;
    struct st_rust_value channel = st_follow(paths, query->value, "channel*");
    struct st_rust_value queue = st_follow(paths, channel, "queue");
    struct st_rust_value slots = st_follow(paths, queue, "buffer?");
    uint64_t front;
    uint64_t back;
    uint64_t is_full;
    if (!slots.type || slots.type->kind != ST_RUST_ARRAY ||
        !st_follow_number(paths, queue, "front", &front) ||
        !st_follow_number(paths, queue, "back", &back) ||
        !st_follow_number(paths, queue, "full", &is_full)) {
        return false;
    }
    uint64_t capacity = slots.type->count;
    if (front >= capacity || back >= capacity || is_full > 1) {
        return st_is_torn(query);
    }

    uint64_t length = is_full ? capacity : (back + capacity - front) % capacity;
    bool is_ready = direction == ST_TO_SEND ? !is_full : length > 0;
    query->named = channel.type;
    query->demand.value = channel;
    query->wait = (struct st_wait){ST_WAIT_CHANNEL, (uint8_t)direction, .addr = channel.addr,
                                   .status = is_ready ? ST_WAIT_READY : ST_WAIT_WAITING,
                                   .channel = {length, capacity}};
    return true;
}

static bool read_send(struct st_wait_query *query)
{
    return read_channel(query, ST_TO_SEND);
}

static bool read_receive(struct st_wait_query *query)
{
    return read_channel(query, ST_TO_RECEIVE);
}

static const struct st_known_leaf leaves[] = {
    {"embassy_time::timer::Timer", read_timer},
    {"embassy_time::timer::{impl#", read_ticker},
    {"embassy_sync::mutex::{impl#", read_mutex},
    {"embassy_sync::signal::{impl#", read_signal},
    {"embassy_sync::channel::SendFuture<", read_send},
    {"embassy_sync::channel::DynamicSendFuture<", read_send},
    {"embassy_sync::channel::Receive", read_receive},
    {"embassy_sync::channel::DynamicReceiveFuture<", read_receive},
    {0},
};

const struct st_crate st_embassy_crate = {leaves};
