/* The loop of a command that answers lines: take all that are ready, answer them, and flush. */
#pragma once

#include "cli/command.h"

/* The most lines that are answered as one batch. */
#define ST_MAX_BATCH (256 * ST_KIB)

struct st_request_handler {
    void *context;

    /* Unless memory is out, its error is said with the line's number, and the other lines go on. */
    bool (*take)(void *context, struct st_slice line, struct st_error *err);
    bool (*answer)(void *context, struct st_error *err); /* all that was taken since last time */
    st_u64s *addresses; /* optional: where lines of just one address may go, without `take` */
    bool *is_last;      /* optional: it is set before the answer that no other follows */
};

/*
 * Serves the operands as lines, or standard input if there are none or the only one is "-".
 * A caller that writes one line and waits gets its answer at once. A refused line is no failure,
 * but sets cli->exit_code.
 */
bool st_serve_requests(struct st_cli *cli, const struct st_request_handler *handler);

/* The same, between opening cli->output and finishing it. */
bool st_serve_to_output(struct st_cli *cli, const struct st_request_handler *handler);

ST_INLINE bool st_requests_are_streamed(const struct st_cli *cli)
{
    return cli->operand_count == 0 ||
           (cli->operand_count == 1 && strcmp(cli->operands[0], "-") == 0);
}
