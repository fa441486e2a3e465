#include "cli/shared/requests.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "io/address_list.h"
#include "io/lines.h"
#include "target/signals.h"

#define PIPE_SIZE (1 << 20) /* the most that Linux grants by default */

struct server {
    const struct st_request_handler *handler;
    const char *place; /* what a number in a message counts */
    size_t pending;
    bool refused_any;
    struct st_error err;
};

static void refuse(struct server *server, uint64_t number)
{
    st_cli_say("%s %" PRIu64 ": %s", server->place, number, server->err.message);
    server->refused_any = true;
}

static bool take(struct server *server, struct st_slice line, uint64_t number)
{
    const struct st_request_handler *handler = server->handler;
    enum st_request_status status = handler->take(handler->context, line, &server->err);
    if (status == ST_REQUEST_REFUSED) {
        if (memchr(line.text, '\0', line.length)) {
            st_fail(&server->err, "it has NUL bytes; is the input text, in UTF-8 or UTF-16?");
        }
        refuse(server, number);
    }
    server->pending++;
    return status != ST_REQUEST_FAILED;
}

static bool answer(struct server *server)
{
    bool is_idle = server->pending == 0;
    server->pending = 0;
    return is_idle || server->handler->answer(server->handler->context, &server->err);
}

/* It leaves room in the batch for one more line, which then ends it. */
static void take_plain_addresses(struct server *server, struct st_lines *lines)
{
    struct st_slice text = st_lines_peek(lines);
    size_t size = text.length;
    size_t count = st_take_plain_addresses(&text, ST_MAX_BATCH - 1 - server->pending,
                                           server->handler->addresses);
    st_lines_skip(lines, size - text.length, count);
    server->pending += count;
}

static bool serve_lines(struct server *server, struct st_lines *lines)
{
    for (;;) {
        if (server->handler->addresses) {
            take_plain_addresses(server, lines);
        }
        struct st_slice line;
        switch (st_lines_next(lines, server->pending == 0, &line, &server->err)) {
        case ST_LINE:
            if (!take(server, line, lines->number) ||
                (server->pending == ST_MAX_BATCH && !answer(server))) {
                return false;
            }
            break;
        case ST_LINE_TOO_LONG:
            refuse(server, lines->number);
            break;
        case ST_LINE_NOT_READY:
            if (!answer(server)) {
                return false;
            }
            break;
        case ST_LINE_END:
            return true;
        case ST_LINE_FAILED:
            return st_fail_in(&server->err, "standard input");
        }
    }
}

enum st_requests_outcome st_serve_requests(const struct st_request_handler *handler, int argc,
                                           char **argv)
{
    struct server server = {.handler = handler, .place = "argument"};
    bool ok = true;
    if (argc == 0 || (argc == 1 && strcmp(argv[0], "-") == 0)) {
        struct st_lines lines;
        fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_SIZE); /* a fuller pipe makes larger batches */
        st_lines_init(&lines, STDIN_FILENO);
        server.place = "standard input, line";
        ok = serve_lines(&server, &lines);
        st_lines_free(&lines);
    } else {
        for (int i = 0; ok && i < argc; i++) {
            ok = take(&server, st_slice_of(argv[i]), (uint64_t)i + 1);
        }
    }

    if (!ok || !answer(&server)) {
        st_cli_fail(&server.err);
        return ST_REQUESTS_FAILED;
    }
    return server.refused_any ? ST_REQUESTS_SOME_REFUSED : ST_REQUESTS_DONE;
}

int st_serve_command(const struct st_command_line *line, const struct st_request_handler *handler,
                     struct st_output *output)
{
    struct st_error err;
    if (line->common.output && optind == line->argc) {
        st_end_streams_on_hangup();
    }
    if (!st_output_open(output, line->common.output, &err)) {
        return st_cli_fail(&err);
    }
    enum st_requests_outcome outcome =
        st_serve_requests(handler, line->argc - optind, line->argv + optind);
    if (outcome == ST_REQUESTS_FAILED) {
        st_output_discard(output);
    } else if (!st_output_finish(output, &err)) {
        return st_cli_fail(&err);
    }
    return outcome == ST_REQUESTS_DONE ? ST_EXIT_DONE : ST_EXIT_FAILED;
}

enum st_request_status st_take_addresses(struct st_slice line, st_u64s *addresses,
                                         struct st_error *err)
{
    if (st_parse_address_line(line, addresses, err)) {
        return ST_REQUEST_TAKEN;
    }
    return err->code == ENOMEM ? ST_REQUEST_FAILED : ST_REQUEST_REFUSED;
}
