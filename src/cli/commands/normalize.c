/* symtrail normalize */
#include <limits.h>

#include "cli/command.h"
#include "cli/shared/requests.h"
#include "print/normalized.h"
#include "symbolize/process.h"

#define SHARE 4096 /* addresses that are normalized and written at a time */

static const char help[] =
    "usage: symtrail normalize --pid PID [FLAGS] [ADDRESS...]\n"
    "\n"
    "Turns a process's hexadecimal addresses into build ids and file offsets, without reading\n"
    "debug data. `symtrail symbolize --normalized` resolves the output later, on any machine.\n"
    "With no addresses, or with -, it reads them from standard input.\n"
    "\n"
    "  -p, --pid PID       a running process\n"
    "      --format NAME   text (default), or json: one object a line\n"
    "  -o, --output FILE   write to FILE, which appears only when it is whole\n"
    "  -h, --help          show this text\n"
    "\n"
    "Example:\n"
    "  symtrail normalize --pid 4242 0x55d0c0de1262 | ssh builder symtrail symbolize "
    "--normalized\n";

static const struct option long_flags[] = {
    {"pid", required_argument, NULL, 'p'},
    ST_COMMON_LONG_FLAGS,
    {0},
};

static const char *const formats[] = {"text", "json", NULL};

struct session {
    struct symtrail_source *source;
    bool is_json;
    st_u64s addresses;
    struct st_output output;
    struct st_buffer text;
    struct symtrail_normalized normalized[SHARE];
};

static enum st_request_status take(void *context, struct st_slice line, struct st_error *err)
{
    return st_take_addresses(line, &((struct session *)context)->addresses, err);
}

static bool answer(void *context, struct st_error *err)
{
    struct session *session = context;
    size_t count = session->addresses.count;
    session->addresses.count = 0;
    for (size_t first = 0; first < count; first += SHARE) {
        const uint64_t *addresses = session->addresses.items + first;
        size_t size = st_min(count - first, SHARE);
        int status = symtrail_normalize(session->source, addresses, size, session->normalized);
        if (status) {
            errno = -status;
            st_fail_errno(err, "cannot normalize addresses");
            return st_process_source_explain(session->source, err);
        }
        for (size_t i = 0; i < size; i++) {
            (session->is_json ? st_put_normalized_json : st_put_normalized_text)(
                &session->text, addresses[i], &session->normalized[i]);
        }
        if (!st_buffer_flush(&session->text, session->output.fd, err)) {
            return st_fail_in(err, "%s", session->output.name);
        }
    }
    return true;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "normalize",
        .help = help,
        .short_flags = ":p:" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    uint64_t pid = 0;
    for (int flag; (flag = st_cli_next_flag(&line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line.exit_code;
        }
        if (!st_cli_number(line.command, "--pid", optarg, 1, INT_MAX, &pid)) {
            return ST_EXIT_USAGE;
        }
    }
    if (pid == 0) {
        return st_cli_usage(line.command, "name a process with --pid");
    }
    int format = st_cli_choose_format(&line, formats);
    if (format < 0) {
        return ST_EXIT_USAGE;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    static struct session session;
    session.is_json = format == 1;
    session.source = st_process_source_open(symbolizer, (pid_t)pid, &err);
    struct st_request_handler handler = {&session, take, answer, &session.addresses};
    int exit_code =
        session.source ? st_serve_command(&line, &handler, &session.output) : st_cli_fail(&err);
    st_vec_free(&session.addresses);
    st_buffer_free(&session.text);
    symtrail_close(session.source);
    symtrail_free(symbolizer);
    return exit_code;
}

const struct st_command st_command_normalize = {
    .name = "normalize",
    .summary = "a process's addresses to build ids and file offsets",
    .run = run_command,
};
