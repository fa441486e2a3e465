#include "cli/shared/requests.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "io/address_list.h"
#include "io/lines.h"
#include "target/signals.h"

#define PIPE_SIZE (1 << 20) /* the most that Linux grants by default */

struct request_loop {
    struct st_cli *cli;
    const struct st_request_handler *handler;
    const char *place; /* what a number in a message counts */
    size_t pending;
};

static void refuse(struct request_loop *loop, uint64_t number)
{
    st_cli_say("%s %" PRIu64 ": %s", loop->place, number, loop->cli->err.message);
    loop->cli->exit_code = ST_EXIT_FAILED;
}

static bool take(struct request_loop *loop, struct st_slice line, uint64_t number)
{
    struct st_error *err = &loop->cli->err;
    loop->pending++;
    if (ST_LIKELY(loop->handler->take(loop->handler->context, line, err))) {
        return true;
    }
    if (err->code == ENOMEM) {
        return false;
    }
    if (memchr(line.text, '\0', line.length)) {
        st_fail(err, "it has NUL bytes; is the input text, in UTF-8 or UTF-16?");
    }
    refuse(loop, number);
    return true;
}

static bool answer(struct request_loop *loop)
{
    bool is_idle = loop->pending == 0;
    loop->pending = 0;
    return is_idle || loop->handler->answer(loop->handler->context, &loop->cli->err);
}

/* It leaves room in the batch for one more line, which then ends it. */
static void take_plain_addresses(struct request_loop *loop, struct st_lines *lines)
{
    struct st_slice text = st_lines_peek(lines);
    size_t size = text.length;
    size_t count =
        st_take_plain_addresses(&text, ST_MAX_BATCH - 1 - loop->pending, loop->handler->addresses);
    st_lines_skip(lines, size - text.length, count);
    loop->pending += count;
}

static bool serve_lines(struct request_loop *loop, struct st_lines *lines)
{
    for (;;) {
        if (loop->handler->addresses) {
            take_plain_addresses(loop, lines);
        }
        struct st_slice line;
        switch (st_lines_next(lines, loop->pending == 0, &line, &loop->cli->err)) {
        case ST_LINE:
            if (!take(loop, line, lines->number) ||
                (loop->pending == ST_MAX_BATCH && !answer(loop))) {
                return false;
            }
            break;
        case ST_LINE_TOO_LONG:
            refuse(loop, lines->number);
            break;
        case ST_LINE_NOT_READY:
            if (!answer(loop)) {
                return false;
            }
            break;
        case ST_LINE_END:
            return true;
        case ST_LINE_FAILED:
            return st_fail_in(&loop->cli->err, "standard input");
        }
    }
}

bool st_serve_requests(struct st_cli *cli, const struct st_request_handler *handler)
{
    struct request_loop loop = {.cli = cli, .handler = handler, .place = "argument"};
    bool ok = true;
    if (st_requests_are_streamed(cli)) {
        ST_CLEANUP(st_lines_free) struct st_lines lines;
        fcntl(STDIN_FILENO, F_SETPIPE_SZ, PIPE_SIZE); /* a fuller pipe makes larger batches */
        st_lines_init(&lines, STDIN_FILENO);
        loop.place = "standard input, line";
        ok = serve_lines(&loop, &lines);
    } else {
        for (size_t i = 0; ok && i < cli->operand_count; i++) {
            ok = take(&loop, st_slice_of(cli->operands[i]), i + 1);
        }
    }
    if (handler->is_last) {
        *handler->is_last = true;
    }
    return ok && answer(&loop);
}

bool st_serve_to_output(struct st_cli *cli, const struct st_request_handler *handler)
{
    if (cli->common.output && cli->operand_count == 0) {
        st_end_streams_on_hangup();
    }
    return st_cli_open_output(cli) && st_serve_requests(cli, handler) && st_cli_finish(cli);
}
