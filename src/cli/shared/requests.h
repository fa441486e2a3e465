/* The loop of a command that answers lines: take all that are ready, answer them, and flush. */
#pragma once

#include "cli/cli.h"
#include "io/output.h"

/* The most lines that are answered as one batch. */
#define ST_MAX_BATCH (256 * ST_KIB)

enum st_request_status {
    ST_REQUEST_TAKEN,
    ST_REQUEST_REFUSED, /* the error is said with the line's number, and the rest go on */
    ST_REQUEST_FAILED,
};

struct st_request_handler {
    void *context;
    enum st_request_status (*take)(void *context, struct st_slice line, struct st_error *err);
    bool (*answer)(void *context, struct st_error *err); /* all that was taken since last time */
    st_u64s *addresses; /* optional: where lines of just one address may go, without `take` */
};

enum st_requests_outcome {
    ST_REQUESTS_DONE,
    ST_REQUESTS_SOME_REFUSED, /* the output is whole all the same */
    ST_REQUESTS_FAILED,       /* the error has been said */
};

/*
 * Serves the arguments as lines, or standard input if there are none or the only one is "-".
 * A caller that writes one line and waits gets its answer at once.
 */
enum st_requests_outcome st_serve_requests(const struct st_request_handler *handler, int argc,
                                           char **argv);

/* Opens `output` as -o says, serves the command's operands, and returns an exit code. */
int st_serve_command(const struct st_command_line *line, const struct st_request_handler *handler,
                     struct st_output *output);

/* A handler's `take` for lines of addresses. */
enum st_request_status st_take_addresses(struct st_slice line, st_u64s *addresses,
                                         struct st_error *err);
