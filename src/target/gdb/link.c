#include "target/gdb/link.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scan.h"
#include "io/escape.h"

#define MAX_RETRIES 3
#define MAX_ASIDES 1024 /* before one answer */
#define MAX_QUOTED 40
#define RUN_BASE 29 /* the character after `*`, less this, is a count of repeats */

static int connect_to(const struct sockaddr *peer, socklen_t size, unsigned timeout_ms)
{
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -1;
    }
    struct timeval limit = {timeout_ms / 1000, (suseconds_t)(timeout_ms % 1000) * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (connect(fd, peer, size) != 0) {
        int cause = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
        close(fd);
        errno = cause;
        return -1;
    }
    if (peer->sa_family != AF_UNIX) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return fd;
}

static int dial_path(const char *path, unsigned timeout_ms)
{
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof peer.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(peer.sun_path, path, strlen(path));
    return connect_to((const struct sockaddr *)&peer, sizeof peer, timeout_ms);
}

static int dial_host(const char *address, const char *colon, unsigned timeout_ms,
                     struct st_error *err)
{
    struct st_slice host = {address, (size_t)(colon - address)};
    if (st_slice_ends(host, "]") && st_scan_literal(&host, "[")) {
        host.length--;
    }
    char name[NI_MAXHOST];
    snprintf(name, sizeof name, "%.*s", (int)host.length, host.text);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *peers;
    int status = getaddrinfo(host.length ? name : NULL, colon + 1, &hints, &peers);
    if (status != 0) {
        st_error_set(err, ENOENT, "%s: cannot find the host: %s", address, gai_strerror(status));
        return -1;
    }
    int fd = -1;
    for (const struct addrinfo *peer = peers; peer && fd < 0; peer = peer->ai_next) {
        fd = connect_to(peer->ai_addr, peer->ai_addrlen, timeout_ms);
    }
    if (fd < 0) {
        st_error_set_errno(err, errno, "%s: cannot connect to a GDB stub", address);
    }
    freeaddrinfo(peers);
    return fd;
}

int st_gdb_dial(const char *address, unsigned timeout_ms, struct st_error *err)
{
    const char *colon = strrchr(address, ':');
    if (colon && !strchr(address, '/')) {
        struct st_slice digits = st_slice_of(colon + 1);
        uint64_t port;
        if (!st_scan_decimal(&digits, &port) || digits.length || port == 0 || port > UINT16_MAX) {
            st_error_set(err, EINVAL, "%s: the port must be a number from 1 to 65535", address);
            return -1;
        }
        return dial_host(address, colon, timeout_ms, err);
    }
    int fd = dial_path(address, timeout_ms);
    if (fd < 0) {
        st_error_set_errno(err, errno, "%s: cannot connect to a GDB stub at this socket%s", address,
                           strchr(address, '/') ? "" : " (for TCP, write HOST:PORT)");
    }
    return fd;
}

void st_gdb_link_close(struct st_gdb_link *link)
{
    close(link->fd);
    st_buffer_free(&link->unsent);
    st_buffer_free(&link->last_sent);
    st_buffer_free(&link->reply);
}

bool st_gdb_link_fail(struct st_gdb_link *link, int code, const char *format, ...)
{
    if (!link->has_failed) {
        char cause[ST_ERROR_SIZE];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        st_error_set(&link->failure, code, "%s: %s", link->name, cause);
        link->has_failed = true;
    }
    return false;
}

static bool fail_quoting(struct st_gdb_link *link, const char *prefix, struct st_slice bytes)
{
    struct st_buffer quoted ST_CLEANUP(st_buffer_free) = {0};
    st_put_printable(&quoted, (struct st_slice){bytes.text, st_min(bytes.length, MAX_QUOTED)});
    st_put(&quoted, bytes.length > MAX_QUOTED ? "..." : "");
    const char *text = st_buffer_string(&quoted);
    return st_gdb_link_fail(link, EPROTO, "%s '%s'", prefix, text ? text : "");
}

bool st_gdb_link_refuse(struct st_gdb_link *link, const char *request, struct st_slice reply)
{
    if (reply.length == 0) {
        return st_gdb_link_fail(link, ENOTSUP, "the stub does not support '%.*s'", MAX_QUOTED,
                                request);
    }
    char prefix[2 * MAX_QUOTED];
    snprintf(prefix, sizeof prefix, "the stub answered '%.*s' with", MAX_QUOTED, request);
    return fail_quoting(link, prefix, reply);
}

void st_gdb_put_packet(struct st_buffer *packet, const char *body)
{
    uint8_t sum = 0;
    for (const char *at = body; *at; at++) {
        sum += (uint8_t)*at;
    }
    st_put_char(packet, '$');
    st_put(packet, body);
    st_put_char(packet, '#');
    st_put_hex(packet, sum, 2);
}

void st_gdb_link_post(struct st_gdb_link *link, const char *body)
{
    struct st_buffer *packet = &link->last_sent;
    st_buffer_clear(packet);
    st_gdb_put_packet(packet, body);
    st_put_bytes(&link->unsent, packet->bytes.items, packet->bytes.count);
    link->packet_count++;
}

static bool fail_closed(struct st_gdb_link *link)
{
    return st_gdb_link_fail(link, ECONNRESET, "the stub closed the connection");
}

bool st_gdb_link_flush(struct st_gdb_link *link)
{
    if (link->unsent.failed || link->last_sent.failed) {
        return st_gdb_link_fail(link, ENOMEM, "out of memory");
    }
    struct st_slice left = st_buffer_slice(&link->unsent);
    st_buffer_clear(&link->unsent);
    while (left.length && !link->has_failed) {
        ssize_t sent = send(link->fd, left.text, left.length, MSG_NOSIGNAL | MSG_DONTWAIT);
        struct pollfd room = {.fd = link->fd, .events = POLLOUT};
        if (sent >= 0) {
            st_scan_drop(&left, (size_t)sent);
        } else if (errno != EAGAIN && errno != EINTR) {
            fail_closed(link);
        } else if (poll(&room, 1, (int)link->timeout_ms) == 0) {
            st_gdb_link_fail(link, ETIMEDOUT, "the stub read nothing for %g s",
                             link->timeout_ms / 1e3);
        }
    }
    return !link->has_failed;
}

/* Refills the empty input. False if nothing came in time, a signal did, or the link failed. */
static bool fill(struct st_gdb_link *link, unsigned wait_ms)
{
    struct pollfd input = {.fd = link->fd, .events = POLLIN};
    if (poll(&input, 1, (int)wait_ms) <= 0) {
        return false;
    }
    ssize_t size = recv(link->fd, link->in, sizeof link->in, MSG_DONTWAIT);
    if (size <= 0) {
        return size < 0 && (errno == EAGAIN || errno == EINTR) ? false : fail_closed(link);
    }
    link->in_start = 0;
    link->in_end = (size_t)size;
    return true;
}

enum {
    OUTSIDE,
    IN_BODY,
    AT_CHECKSUM,
    AT_LAST_DIGIT,
};

/* Whether a byte between packets is of an acknowledgement, or of a notification such as OpenOCD's
 * "%oocd_keepalive:00#54". */
static bool skip_byte(struct st_gdb_link *link, int byte)
{
    if (link->notification == OUTSIDE) {
        link->notification = byte == '%' ? IN_BODY : OUTSIDE;
        return byte == '%' || byte == '+';
    }
    if (link->notification != IN_BODY || byte == '#') {
        link->notification = link->notification == AT_LAST_DIGIT ? OUTSIDE : link->notification + 1;
    }
    return true;
}

bool st_gdb_link_is_ready(struct st_gdb_link *link, unsigned wait_ms)
{
    uint64_t deadline = st_clock_ns(CLOCK_MONOTONIC) + (uint64_t)wait_ms * ST_NS_PER_MS;
    if (!st_gdb_link_flush(link)) {
        return false;
    }
    for (uint64_t now = 0; now <= deadline; now = st_clock_ns(CLOCK_MONOTONIC)) {
        if (link->in_start == link->in_end &&
            !fill(link, now ? (unsigned)((deadline - now) / ST_NS_PER_MS) : wait_ms)) {
            return false;
        }
        while (link->in_start < link->in_end && skip_byte(link, link->in[link->in_start])) {
            link->in_start++;
        }
        if (link->in_start < link->in_end) {
            return true;
        }
    }
    return false;
}

/* One wait for a reply. The limit is on all of it, so that a trickle of bytes ends too. */
struct reply_wait {
    struct st_gdb_link *link;
    const char *request;
    uint64_t deadline_ns;
    unsigned retry_count;
};

static bool wait_for_input(struct reply_wait *wait)
{
    struct st_gdb_link *link = wait->link;
    while (!link->has_failed) {
        uint64_t now = st_clock_ns(CLOCK_MONOTONIC);
        if (now >= wait->deadline_ns) {
            return st_gdb_link_fail(link, ETIMEDOUT, "the stub did not answer '%.*s' in %g s%s",
                                    MAX_QUOTED, wait->request, link->timeout_ms / 1e3,
                                    link->packet_count > 1 ? ""
                                                           : "; is another debugger connected?");
        }
        if (fill(link, (unsigned)((wait->deadline_ns - now) / ST_NS_PER_MS) + 1)) {
            return true;
        }
    }
    return false;
}

/* -1 on failure. */
ST_INLINE int next_byte(struct reply_wait *wait)
{
    struct st_gdb_link *link = wait->link;
    if (link->in_start == link->in_end && !wait_for_input(wait)) {
        return -1;
    }
    return (uint8_t)link->in[link->in_start++];
}

static bool may_retry(struct reply_wait *wait, const char *cause)
{
    if (wait->link->skips_acks || ++wait->retry_count > MAX_RETRIES) {
        return st_gdb_link_fail(wait->link, EPROTO, "%s '%.*s'", cause, MAX_QUOTED, wait->request);
    }
    return true;
}

/* Moves past acknowledgements, notifications and the `$`. */
static bool find_packet(struct reply_wait *wait)
{
    struct st_gdb_link *link = wait->link;
    for (int byte = next_byte(wait); byte >= 0; byte = next_byte(wait)) {
        if (skip_byte(link, byte)) {
            continue;
        }
        if (byte == '$') {
            return true;
        }
        if (byte == '-' && may_retry(wait, "the stub keeps rejecting")) {
            st_put_bytes(&link->unsent, link->last_sent.bytes.items, link->last_sent.bytes.count);
            st_gdb_link_flush(link);
        } else {
            size_t start = link->in_start - 1;
            return fail_quoting(link, "this is not the GDB remote protocol: got",
                                (struct st_slice){link->in + start, link->in_end - start});
        }
    }
    return false;
}

/* Reads up to the end of the checksum, and tells whether that is right. */
static bool read_body(struct reply_wait *wait, bool *is_intact)
{
    struct st_buffer *body = &wait->link->reply;
    uint8_t sum = 0;
    bool is_run = false;
    st_buffer_clear(body);
    for (int byte = next_byte(wait); byte != '#'; byte = next_byte(wait)) {
        if (byte < 0) {
            return false;
        }
        if (body->bytes.count > ST_GDB_MAX_REPLY || body->failed) {
            return st_gdb_link_fail(wait->link, EPROTO, "the answer to '%.*s' is over 1 MiB",
                                    MAX_QUOTED, wait->request);
        }
        sum += (uint8_t)byte;
        if (is_run && byte >= RUN_BASE) {
            st_put_repeated(body, *st_vec_last(&body->bytes), (size_t)(byte - RUN_BASE));
        } else if (byte != '*' || body->bytes.count == 0) {
            st_put_char(body, (char)byte);
        }
        is_run = byte == '*' && !is_run && body->bytes.count;
    }
    int high = next_byte(wait);
    int low = next_byte(wait);
    *is_intact = high >= 0 && low >= 0 && st_hex_digits[high] == (sum >> 4) + 1 &&
                 st_hex_digits[low] == (sum & 15) + 1;
    return !wait->link->has_failed;
}

bool st_gdb_link_receive(struct st_gdb_link *link, const char *request, struct st_slice *reply)
{
    struct reply_wait wait = {
        link, request, st_clock_ns(CLOCK_MONOTONIC) + (uint64_t)link->timeout_ms * ST_NS_PER_MS, 0};
    bool is_intact = false;
    while (!is_intact) {
        if (!st_gdb_link_flush(link) || !find_packet(&wait) || !read_body(&wait, &is_intact) ||
            (!is_intact && !may_retry(&wait, "wrong checksum on the answer to"))) {
            return false;
        }
        if (!link->skips_acks) {
            /* A stub may close just after its last answer, so only the next packet can fail. */
            send(link->fd, is_intact ? "+" : "-", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        }
    }
    if (!st_buffer_string(&link->reply)) {
        return st_gdb_link_fail(link, ENOMEM, "out of memory");
    }
    *reply = st_buffer_slice(&link->reply);
    return true;
}

/*
 * OpenOCD sends console output to keep a debugger waiting. A stop is reported out of turn if our
 * connection has caused it.
 */
static bool is_aside(struct st_slice packet)
{
    return (st_slice_starts(packet, "O") && !st_slice_is(packet, "OK")) ||
           (packet.length >= 3 && (packet.text[0] == 'S' || packet.text[0] == 'T') &&
            st_hex_digits[(uint8_t)packet.text[1]] && st_hex_digits[(uint8_t)packet.text[2]]);
}

bool st_gdb_link_receive_answer(struct st_gdb_link *link, const char *request,
                                struct st_slice *reply)
{
    for (int i = 0; i < MAX_ASIDES; i++) {
        if (!st_gdb_link_receive(link, request, reply)) {
            return false;
        }
        if (!is_aside(*reply)) {
            return true;
        }
    }
    return st_gdb_link_refuse(link, request, *reply);
}
