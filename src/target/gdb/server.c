#include "target/gdb/server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "target/gdb/link.h"

#define INTERRUPT '\003'
#define ESCAPE '}'
#define ESCAPE_FLIP 0x20
#define PACKET_TIMEOUT_MS 60000

struct st_gdb_server {
    int listener;     /* -1 once GDB has connected */
    const char *path; /* of a socket that is ours to remove */
    struct st_buffer address;
    struct st_gdb_link link;
};

static bool listen_at(struct st_gdb_server *server, const struct sockaddr *place, socklen_t size)
{
    server->listener = socket(place->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return server->listener >= 0 &&
           setsockopt(server->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(server->listener, place, size) == 0 && listen(server->listener, 1) == 0;
}

static bool listen_at_path(struct st_gdb_server *server, const char *path, struct st_error *err)
{
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof place.sun_path) {
        return st_fail(err, "the path is too long for a socket");
    }
    memcpy(place.sun_path, path, strlen(path));
    if (!listen_at(server, (const struct sockaddr *)&place, sizeof place)) {
        return st_fail_errno(err, "cannot make a socket there");
    }
    server->path = path;
    st_put(&server->address, path);
    return true;
}

static bool listen_at_port(struct st_gdb_server *server, struct st_slice host, const char *port,
                           struct st_error *err)
{
    struct st_slice digits = st_slice_of(port);
    uint64_t number;
    if (!st_scan_decimal(&digits, &number) || digits.length || number > UINT16_MAX) {
        return st_fail(err, "the port must be a number from 0 to 65535");
    }

    host = host.length ? host : st_slice_of("127.0.0.1");
    st_put_bytes(&server->address, host.text, host.length);
    if (st_slice_ends(host, "]") && st_scan_literal(&host, "[")) {
        host.length--;
    }
    char name[NI_MAXHOST];
    snprintf(name, sizeof name, "%.*s", (int)host.length, host.text);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *places;
    int status = getaddrinfo(name, port, &hints, &places);
    if (status != 0) {
        return st_fail(err, "cannot find the host: %s", gai_strerror(status));
    }

    char chosen[NI_MAXSERV] = "";
    bool ok = (listen_at(server, places->ai_addr, places->ai_addrlen) &&
               getsockname(server->listener, places->ai_addr, &places->ai_addrlen) == 0) ||
              st_fail_errno(err, "cannot listen");
    getnameinfo(places->ai_addr, places->ai_addrlen, NULL, 0, chosen, sizeof chosen,
                NI_NUMERICSERV);
    st_put_format(&server->address, ":%s", chosen);
    freeaddrinfo(places);
    return ok;
}

static bool take_standard_input(struct st_gdb_server *server, struct st_error *err)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        return st_fail(err, "this is for GDB's 'target remote | COMMAND'");
    }
    server->link.fd = dup(STDIN_FILENO);
    return server->link.fd >= 0 || st_fail_errno(err, "cannot use standard input");
}

static bool start(struct st_gdb_server *server, const char *address, struct st_error *err)
{
    const char *colon = strrchr(address, ':');
    if (strcmp(address, "-") == 0) {
        return take_standard_input(server, err);
    }
    if (!colon && address[strspn(address, "0123456789")] == '\0') {
        return listen_at_port(server, st_slice_of(""), address, err);
    }
    if (!colon || strchr(address, '/')) {
        return listen_at_path(server, address, err);
    }
    struct st_slice host = {address, (size_t)(colon - address)};
    return listen_at_port(server, host, colon + 1, err);
}

struct st_gdb_server *st_gdb_server_open(const char *address, struct st_error *err)
{
    struct st_gdb_server *server = st_xnew(struct st_gdb_server);
    server->listener = server->link.fd = -1;
    server->link.name = address;
    server->link.timeout_ms = PACKET_TIMEOUT_MS;
    if (!start(server, address, err)) {
        st_error_prefix(err, "--gdb %s", address);
        st_gdb_server_close(server);
        return NULL;
    }
    st_must(st_buffer_string(&server->address));
    return server;
}

static void stop_listening(struct st_gdb_server *server)
{
    if (server->listener >= 0) {
        close(server->listener);
    }
    if (server->path) {
        unlink(server->path);
    }
    server->listener = -1;
    server->path = NULL;
}

void st_gdb_server_close(struct st_gdb_server *server)
{
    stop_listening(server);
    st_gdb_link_close(&server->link);
    st_buffer_free(&server->address);
    free(server);
}

const char *st_gdb_server_address(const struct st_gdb_server *server)
{
    return server->listener >= 0 ? server->address.bytes.items : NULL;
}

static void accept_gdb(struct st_gdb_server *server)
{
    struct st_gdb_link *link = &server->link;
    do {
        link->fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    } while (link->fd < 0 && (errno == EINTR || errno == ECONNABORTED));

    if (link->fd < 0) {
        st_gdb_link_fail(link, errno, "cannot accept a connection");
    } else if (!server->path) {
        setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    stop_listening(server);
}

static bool take_interrupt(struct st_gdb_link *link)
{
    bool is_interrupt = link->in[link->in_start] == INTERRUPT;
    link->in_start += is_interrupt;
    return is_interrupt;
}

bool st_gdb_server_receive(struct st_gdb_server *server, struct st_slice *request)
{
    struct st_gdb_link *link = &server->link;
    if (server->listener >= 0) {
        accept_gdb(server);
    }

    while (!link->has_failed) {
        if (!st_gdb_link_is_ready(link, PACKET_TIMEOUT_MS) || take_interrupt(link) ||
            !st_gdb_link_receive(link, "", request)) {
            continue;
        }
        if (!st_slice_is(*request, "QStartNoAckMode")) {
            return true;
        }
        st_gdb_server_reply(server, "OK");
        link->skips_acks = true;
    }
    return false;
}

void st_gdb_server_reply(struct st_gdb_server *server, const char *body)
{
    st_gdb_link_post(&server->link, body);
    st_gdb_link_flush(&server->link);
}

bool st_gdb_server_is_interrupted(struct st_gdb_server *server)
{
    struct st_gdb_link *link = &server->link;
    return (st_gdb_link_is_ready(link, 0) && take_interrupt(link)) || link->has_failed;
}

bool st_gdb_server_check(const struct st_gdb_server *server, struct st_error *err)
{
    const struct st_gdb_link *link = &server->link;
    if (!link->has_failed || link->failure.code == ECONNRESET) {
        return true;
    }
    if (link->failure.code == EPROTO || link->failure.code == ETIMEDOUT) {
        return st_fail(err, "--gdb %s: the client does not speak GDB's remote protocol",
                       link->name);
    }
    *err = link->failure;
    return false;
}

void st_gdb_put_escaped(struct st_buffer *out, struct st_slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        char byte = bytes.text[i];
        if (byte == '\0' || strchr("$#*}", byte)) {
            st_put_char(out, ESCAPE);
            byte ^= ESCAPE_FLIP;
        }
        st_put_char(out, byte);
    }
}
