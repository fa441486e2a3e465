/* symtrail symbolize */
#include "base/output.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/requests.h"
#include "report/address_list.h"
#include "report/batch.h"
#include "report/result.h"
#include "symbolize/file_source.h"

static const char help[] =
    "usage: symtrail symbolize -e FILE [FLAGS] [ADDRESS...]\n"
    "\n"
    "Gives the function, file, line and inline chain of each hexadecimal address. With no\n"
    "addresses, or with -, it reads them from standard input and answers as they come.\n"
    "\n"
    "  -e, --exe FILE      an executable, a shared object or an object file\n"
    "      --offsets       the numbers are offsets in FILE, not addresses\n"
    "      --section NAME  the numbers are offsets in this section of FILE\n"
    "      --format NAME   text (default), or json: one object a line\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail symbolize -e ./app 0x1262 0x12a0\n";

enum {
    FLAG_OFFSETS = ST_FLAG_FIRST_FREE,
    FLAG_SECTION
};

static const struct option long_flags[] = {
    {"exe", required_argument, NULL, 'e'},
    {"offsets", no_argument, NULL, FLAG_OFFSETS},
    {"section", required_argument, NULL, FLAG_SECTION},
    ST_COMMON_LONG_FLAGS,
    {0},
};

enum {
    FORMAT_TEXT,
    FORMAT_JSON
};
static const char *const formats[] = {"text", "json", NULL};

struct request {
    const char *file;
    const char *section;
    uint32_t lookup_flags;
    int format;
};

struct session {
    struct st_batch_printer printer;
    st_u64s addresses;
};

static void put_text(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                     const struct symtrail_result *result)
{
    (void)style, (void)index;
    st_put_result_text(out, address, result, false);
}

static void put_json(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                     const struct symtrail_result *result)
{
    (void)style, (void)index;
    st_put_result_json(out, address, result);
    st_put_char(out, '\n');
}

static enum st_request_status take(void *context, struct st_slice line, struct st_error *err)
{
    struct session *session = context;
    if (st_parse_address_line(line, &session->addresses, err)) {
        return ST_REQUEST_TAKEN;
    }
    return err->code == ENOMEM ? ST_REQUEST_FAILED : ST_REQUEST_REFUSED;
}

static bool answer(void *context, struct st_error *err)
{
    struct session *session = context;
    size_t count = session->addresses.count;
    session->addresses.count = 0;
    return st_print_batch(&session->printer, session->addresses.items, count, err);
}

static int serve(const struct st_command_line *line, const struct request *request,
                 struct symtrail_source *source)
{
    struct st_error err;
    struct st_output output;
    if (!st_output_open(&output, line->common.output, &err)) {
        return st_cli_fail(&err);
    }

    struct session session = {.printer = {
                                  .source = source,
                                  .flags = request->lookup_flags,
                                  .put = request->format == FORMAT_JSON ? put_json : put_text,
                                  .fd = output.fd,
                                  .output_name = output.name,
                              }};
    struct st_request_handler handler = {&session, take, answer};
    enum st_requests_outcome outcome =
        st_serve_requests(&handler, line->argc - optind, line->argv + optind);
    st_vec_free(&session.addresses);

    if (outcome == ST_REQUESTS_FAILED) {
        st_output_discard(&output);
    } else if (!st_output_finish(&output, &err)) {
        return st_cli_fail(&err);
    }
    return outcome == ST_REQUESTS_DONE ? ST_EXIT_DONE : ST_EXIT_FAILED;
}

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line, struct request *request)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return false;
        }
        if (flag == 'e') {
            request->file = optarg;
        } else if (flag == FLAG_OFFSETS) {
            request->lookup_flags |= SYMTRAIL_FILE_OFFSETS;
        } else if (flag == FLAG_SECTION) {
            request->section = optarg;
        }
    }

    line->exit_code = ST_EXIT_USAGE;
    if (!request->file) {
        st_cli_usage(line->command, "name a file with -e");
        return false;
    }
    if (request->section && request->lookup_flags) {
        st_cli_usage(line->command, "--offsets and --section exclude each other");
        return false;
    }
    request->format = st_cli_choose_format(line, formats);
    return request->format >= 0 && st_cli_output_spares(line, request->file);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "symbolize",
        .help = help,
        .short_flags = ":e:" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct request request = {0};
    if (!parse(&line, &request)) {
        return line.exit_code;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct symtrail_source *source = st_file_source_open(symbolizer, request.file, &err);
    bool ok =
        source && (!request.section || st_file_source_use_section(source, request.section, &err));
    int exit_code = ok ? serve(&line, &request, source) : st_cli_fail(&err);
    symtrail_close(source);
    symtrail_free(symbolizer);
    return exit_code;
}

const struct st_command st_command_symbolize = {
    .name = "symbolize",
    .summary = "addresses to function, file, line and inlines",
    .run = run_command,
};
