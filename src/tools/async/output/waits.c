/* What a future waits for, in words and in JSON. */
#include <inttypes.h>

#include "procfs/sockets.h"
#include "tools/async/output/labels.h"

const char *st_wait_kind_name(unsigned kind)
{
    static const char *const names[] = {
        [ST_WAIT_SOCKET] = "socket",     [ST_WAIT_HTTP2] = "http2",
        [ST_WAIT_LOCK] = "lock",         [ST_WAIT_SEMAPHORE] = "semaphore",
        [ST_WAIT_CHANNEL] = "channel",   [ST_WAIT_ONESHOT] = "oneshot",
        [ST_WAIT_TASK] = "task",         [ST_WAIT_JOB] = "job",
        [ST_WAIT_JOIN_SET] = "join_set", [ST_WAIT_NOTIFY] = "notify",
        [ST_WAIT_SIGNAL] = "signal",     [ST_WAIT_TIMER] = "timer",
        [ST_WAIT_NOTHING] = "nothing",   [ST_WAIT_UNKNOWN] = "unknown",
    };
    return names[kind];
}

static const char *name_of(const struct st_wait *wait)
{
    return wait->name ?: st_wait_kind_name(wait->kind);
}

static void put_named(struct st_buffer *out, const struct st_wait *wait)
{
    st_put(out, name_of(wait));
    if (!wait->is_static && wait->addr) {
        st_put(out, " at ");
        st_put_address(out, wait->addr);
    }
}

static void put_names(struct st_buffer *out, const struct st_wait_holders *holders, bool are_all)
{
    for (uint32_t i = 0; i < holders->named_count; i++) {
        st_put(out, i == 0 ? "" : are_all ? " and " : " or ");
        if (holders->named[i].count > 1) {
            st_put(out, are_all ? "" : "one of ");
            st_put_count(out, holders->named[i].count);
            st_put(out, " × ");
        }
        st_put(out, holders->named[i].name);
    }
    if (holders->more_count > 0) {
        st_put_format(out, " %s %u more", are_all ? "and" : "or", holders->more_count);
    }
}

static void put_holders(struct st_buffer *out, const struct st_wait *wait)
{
    const struct st_wait_holders *holders = wait->holders;
    if (!holders) {
        return;
    }
    if (wait->kind == ST_WAIT_CHANNEL || wait->kind == ST_WAIT_ONESHOT) {
        st_put(out, wait->direction == ST_TO_SEND ? "; receiver seen in " : "; sender seen in ");
        put_names(out, holders, true);
    } else if (wait->kind == ST_WAIT_HTTP2) {
        st_put(out, "; unread data seen in ");
        put_names(out, holders, true);
    } else if (holders->is_certain) {
        st_put(out, ", held by ");
        put_names(out, holders, true);
    } else {
        st_put(out, ", which ");
        put_names(out, holders, wait->kind == ST_WAIT_SEMAPHORE);
        st_put(out, holders->has_unseen ? " or someone else may hold" : " may hold");
    }
}

void st_async_put_socket(struct st_buffer *out, const struct st_wait *wait)
{
    const struct st_socket *peer = wait->socket.peer;
    st_put(out, name_of(wait));
    if (wait->socket.fd != ST_UNKNOWN_COUNT) {
        st_put(out, " fd ");
        st_put_decimal(out, wait->socket.fd);
    }
    if (peer && (peer->remote || peer->local)) {
        st_put_format(out, peer->remote ? ", peer %s" : ", at %s", peer->remote ?: peer->local);
    }
    if (peer && peer->unsent && wait->direction == ST_TO_SEND) {
        st_put(out, ", ");
        st_put_counted(out, peer->unsent, "byte");
        st_put(out, " unsent");
    }
}

static void put_socket(struct st_buffer *out, const struct st_wait *wait)
{
    static const char *const verbs[] = {
        [ST_TO_RECEIVE] = "to read ", [ST_TO_SEND] = "to write ", [ST_TO_ACCEPT] = "to accept on "};
    st_put(out, wait->socket.also_reads ? "to read or write " : verbs[wait->direction]);
    st_async_put_socket(out, wait);
}

static void put_http2(struct st_buffer *out, const struct st_wait *wait)
{
    st_put_format(out, "to %s HTTP/2 stream %" PRIu64 "%s",
                  wait->direction == ST_TO_SEND ? "send on" : "receive on", wait->http2.stream,
                  wait->http2.window <= 0 ? ", whose window is used up" : "");
}

static void put_permits(struct st_buffer *out, const struct st_wait *wait)
{
    st_put(out, "for ");
    if (wait->kind == ST_WAIT_SEMAPHORE) {
        st_put_counted(out, wait->permits.wanted, "permit");
        st_put(out, " of ");
    }
    put_named(out, wait);
    if (wait->kind == ST_WAIT_SEMAPHORE) {
        st_put_format(out, " (%" PRIu64 " free)", wait->permits.free);
    }
    if (wait->permits.queued > 1) {
        st_put(out, " with ");
        st_put_counted(out, wait->permits.queued - 1, "other");
    }
}

static void put_channel(struct st_buffer *out, const struct st_wait *wait)
{
    uint64_t length = wait->channel.length;
    uint64_t capacity = wait->channel.capacity;
    if (wait->direction == ST_TO_CLOSE) {
        st_put_format(out, "for %s to lose its receiver", name_of(wait));
        return;
    }
    st_put_format(out, "to %s %s", wait->direction == ST_TO_SEND ? "send to" : "receive from",
                  name_of(wait));
    if (wait->kind == ST_WAIT_ONESHOT || length == ST_UNKNOWN_COUNT) {
        return;
    }
    st_put_format(out, " (%s%" PRIu64, length == capacity ? "full, " : "", length);
    if (capacity != ST_UNKNOWN_COUNT) {
        st_put_format(out, " of %" PRIu64, capacity);
    }
    st_put(out, length == capacity ? ")" : " queued)");
}

static void put_task(struct st_buffer *out, const struct st_wait *wait)
{
    st_put(out, wait->kind == ST_WAIT_JOB ? "for blocking job" : "for task");
    if (wait->task.id) {
        st_put_format(out, " %" PRIu64, wait->task.id);
    }
    if (wait->name) {
        st_put_format(out, "%s %s", wait->task.id ? "," : "", wait->name);
    }
    if (wait->task.place) {
        st_put_format(out, " on %s", wait->task.place);
    }
}

static void put_time(struct st_buffer *out, int64_t left)
{
    st_async_put_duration(out, left < 0 ? -(uint64_t)left : (uint64_t)left);
}

/* A row that stands for several timers has their range. */
static void put_timer(struct st_buffer *out, const struct st_wait *wait, int64_t soonest,
                      int64_t latest)
{
    enum st_timer_clock clock = wait->timer.clock;
    st_put(out, "for a timer");
    if (clock == ST_CLOCK_TICKS) {
        st_put_format(out, ", until tick %" PRId64, soonest);
        if (latest != soonest) {
            st_put_format(out, " to %" PRId64, latest);
        }
        return;
    }
    if (clock == ST_CLOCK_UNKNOWN || wait->status != ST_WAIT_WAITING) {
        return;
    }
    if (soonest < 0) {
        st_put(out, soonest == latest ? ", overdue by " : ", overdue by up to ");
        put_time(out, soonest);
        return;
    }

    st_put(out, clock == ST_CLOCK_AT_MOST ? ", at most " : ", ");
    size_t start = out->bytes.count;
    put_time(out, clock == ST_CLOCK_AT_MOST ? latest : soonest);
    size_t length = out->bytes.count - start;
    st_put(out, " to ");
    put_time(out, latest);
    const char *first = out->bytes.items + start;
    if (!out->failed && out->bytes.count == start + 2 * length + strlen(" to ") &&
        memcmp(first, out->bytes.items + out->bytes.count - length, length) == 0) {
        out->bytes.count = start + length;
    }
    st_put(out, " left");
}

static void put_other(struct st_buffer *out, const struct st_wait *wait)
{
    if (wait->kind == ST_WAIT_JOIN_SET) {
        st_put(out, "for a JoinSet of ");
        st_put_counted(out, wait->member_count, "task");
        if (wait->holders) {
            st_put(out, ": ");
            put_names(out, wait->holders, true);
        }
    } else if (wait->kind == ST_WAIT_NOTHING) {
        st_put(out, "forever");
        if (wait->name) {
            st_put_format(out, ", on a %s with a limit of 0", wait->name);
        }
    } else if (wait->kind == ST_WAIT_SIGNAL && !wait->name) {
        st_put(out, "for a Unix signal");
    } else {
        st_put(out, wait->kind == ST_WAIT_SIGNAL && wait->is_static ? "for the signal " : "for ");
        put_named(out, wait);
    }
}

static void put_object(struct st_buffer *out, const struct st_wait *wait,
                       const struct st_async_row *row)
{
    switch (wait->kind) {
    case ST_WAIT_SOCKET:
        put_socket(out, wait);
        break;
    case ST_WAIT_HTTP2:
        put_http2(out, wait);
        put_holders(out, wait);
        break;
    case ST_WAIT_LOCK:
    case ST_WAIT_SEMAPHORE:
        put_permits(out, wait);
        put_holders(out, wait);
        break;
    case ST_WAIT_CHANNEL:
    case ST_WAIT_ONESHOT:
        put_channel(out, wait);
        if (!row->is_in_library_task || row->look != ST_LOOK_WAIT) {
            put_holders(out, wait);
        }
        break;
    case ST_WAIT_TASK:
    case ST_WAIT_JOB:
        put_task(out, wait);
        break;
    case ST_WAIT_TIMER:
        put_timer(out, wait, row->soonest, row->latest);
        break;
    default:
        put_other(out, wait);
    }
}

void st_async_put_waits(struct st_buffer *out, const struct st_async_row *row)
{
    const struct st_wait *first = row->node->wait;
    bool has_permits =
        first && (first->kind == ST_WAIT_LOCK || first->kind == ST_WAIT_SEMAPHORE ||
                  (first->kind == ST_WAIT_CHANNEL && first->direction == ST_TO_SEND));
    if (has_permits && first->status == ST_WAIT_READY) {
        st_put(out, "has been granted ");
        st_put(out, first->kind == ST_WAIT_LOCK        ? ""
                    : first->kind == ST_WAIT_SEMAPHORE ? "a permit of "
                                                       : "a slot of ");
        put_named(out, first);
        st_put(out, ", and was not polled since");
        return;
    }

    for (const struct st_wait *wait = first; wait; wait = wait->next) {
        if (wait != first && wait->direction == ST_TO_CLOSE) {
            continue;
        }
        st_put(out, wait != first                     ? ", or "
                    : wait->status == ST_WAIT_WAITING ? "waits "
                                                      : "waited ");
        put_object(out, wait, row);
        if (wait->status != ST_WAIT_WAITING) {
            st_put(out, wait->status == ST_WAIT_CLOSED ? ", which is closed"
                        : wait->kind == ST_WAIT_TIMER  ? ", which has fired"
                                                       : ", which is ready");
        }
        if (wait->kind == ST_WAIT_SOCKET && wait->socket.also_reads) {
            wait = wait->next; /* one phrase has told of both */
        }
    }
}

static void put_count_key(struct st_json *json, const char *key, uint64_t count)
{
    if (count != ST_UNKNOWN_COUNT) {
        st_json_number(json, key, count);
    }
}

static void put_timer_keys(struct st_json *json, const struct st_wait *wait)
{
    static const char *const keys[] = {[ST_CLOCK_EXACT] = "left_ns",
                                       [ST_CLOCK_AT_MOST] = "most_left_ns",
                                       [ST_CLOCK_TICKS] = "tick"};
    if (wait->timer.clock != ST_CLOCK_UNKNOWN) {
        st_json_signed(json, keys[wait->timer.clock], wait->timer.left);
    }
}

static void put_socket_keys(struct st_json *json, const struct st_wait *wait)
{
    const struct st_socket *peer = wait->socket.peer;
    put_count_key(json, "fd", wait->socket.fd);
    if (peer) {
        st_json_string_if_known(json, "local", peer->local);
        st_json_string_if_known(json, "peer", peer->remote);
        st_json_number(json, "unsent", peer->unsent);
        st_json_number(json, "unread", peer->unread);
    }
}

static void put_facts(struct st_json *json, const struct st_wait *wait)
{
    switch (wait->kind) {
    case ST_WAIT_SOCKET:
        put_socket_keys(json, wait);
        break;
    case ST_WAIT_HTTP2:
        st_json_number(json, "stream", wait->http2.stream);
        st_json_signed(json, "window", wait->http2.window);
        break;
    case ST_WAIT_SEMAPHORE:
        st_json_number(json, "wanted", wait->permits.wanted);
        st_json_number(json, "free", wait->permits.free);
        __attribute__((fallthrough));
    case ST_WAIT_LOCK:
        put_count_key(json, "waiters", wait->permits.queued ?: ST_UNKNOWN_COUNT);
        break;
    case ST_WAIT_CHANNEL:
        put_count_key(json, "length", wait->channel.length);
        put_count_key(json, "capacity", wait->channel.capacity);
        break;
    case ST_WAIT_TASK:
    case ST_WAIT_JOB:
        put_count_key(json, "id", wait->task.id ?: ST_UNKNOWN_COUNT);
        st_json_string_if_known(json, "place", wait->task.place);
        break;
    case ST_WAIT_JOIN_SET:
        st_json_number(json, "length", wait->member_count);
        break;
    case ST_WAIT_TIMER:
        put_timer_keys(json, wait);
        break;
    default:
        break;
    }
}

static void put_holder_keys(struct st_json *json, const struct st_wait_holders *holders)
{
    st_json_array(json, "holders");
    for (uint32_t i = 0; i < holders->named_count; i++) {
        st_json_object(json, NULL);
        st_json_string(json, "name", holders->named[i].name);
        st_json_number(json, "count", holders->named[i].count);
        st_json_end_object(json);
    }
    st_json_end_array(json);
    if (holders->more_count > 0) {
        st_json_number(json, "more_holders", holders->more_count);
    }
    st_json_bool(json, "certain", holders->is_certain);
}

void st_async_put_wait_json(struct st_json *json, const struct st_wait *first)
{
    static const char *const directions[] = {"receive", "send", "accept", "close"};
    static const char *const statuses[] = {"waiting", "ready", "closed"};
    unsigned depth = json->depth;
    for (const struct st_wait *wait = first; wait; wait = wait->next) {
        st_json_object(json, wait == first ? "waits_for" : "or");
        st_json_word(json, "kind", st_wait_kind_name(wait->kind));
        st_json_word(json, "status", statuses[wait->status]);
        if (wait->kind <= ST_WAIT_ONESHOT && wait->kind != ST_WAIT_LOCK &&
            wait->kind != ST_WAIT_SEMAPHORE) {
            st_json_word(json, "direction", directions[wait->direction]);
        }
        st_json_string_if_known(json, "name", wait->name);
        if (wait->addr) {
            st_json_address(json, "address", wait->addr);
        }
        put_facts(json, wait);
        if (wait->holders) {
            put_holder_keys(json, wait->holders);
        }
    }
    while (json->depth > depth) {
        st_json_end_object(json);
    }
}

static bool same_holders(const struct st_wait_holders *a, const struct st_wait_holders *b)
{
    if (!a || !b || a == b) {
        return a == b;
    }
    bool same = a->named_count == b->named_count && a->is_certain == b->is_certain;
    for (uint32_t i = 0; same && i < a->named_count; i++) {
        same = a->named[i].count == b->named[i].count &&
               strcmp(a->named[i].name, b->named[i].name) == 0;
    }
    return same;
}

bool st_async_waits_read_alike(const struct st_wait *a, const struct st_wait *b)
{
    for (; a && b; a = a->next, b = b->next) {
        bool same = a->kind == b->kind && a->status == b->status && a->direction == b->direction &&
                    st_slice_equal(st_slice_of(a->name), st_slice_of(b->name)) &&
                    same_holders(a->holders, b->holders);
        if (a->kind == ST_WAIT_CHANNEL) {
            same &= a->channel.length == b->channel.length &&
                    a->channel.capacity == b->channel.capacity;
        } else if (a->kind == ST_WAIT_HTTP2) {
            same &= a->http2.stream == b->http2.stream;
        } else if (a->kind != ST_WAIT_TIMER && a->kind != ST_WAIT_ONESHOT) {
            same &= a->addr == b->addr;
        }
        if (!same) {
            return false;
        }
    }
    return a == b;
}
