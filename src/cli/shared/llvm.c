#include "cli/shared/llvm.h"

#include <unistd.h>

#include "cli/shared/llvm_flags.h"
#include "cli/shared/requests.h"
#include "cli/options/response_files.h"
#include "tools/compat/llvm/markup.h"

static enum st_request_status status_of(bool is_taken, const struct st_error *err)
{
    if (ST_LIKELY(is_taken)) {
        return ST_REQUEST_TAKEN;
    }
    return err->code == ENOMEM ? ST_REQUEST_FAILED : ST_REQUEST_REFUSED;
}

static enum st_request_status take(void *context, struct st_slice line, struct st_error *err)
{
    return status_of(st_llvm_server_take(context, line, err), err);
}

static bool answer(void *context, struct st_error *err)
{
    return st_llvm_server_answer(context, err);
}

static int serve_requests(struct symtrail *symbolizer, const struct st_llvm_flags *flags,
                          char **requests)
{
    struct st_error err;
    struct st_llvm_server server;
    struct st_request_handler handler = {&server, take, answer};
    int exit_code = ST_EXIT_DONE; /* as LLVM's, also after a malformed request */
    if (!st_llvm_server_init(&server, symbolizer, &flags->options, &err)) {
        exit_code = st_cli_fail(&err);
    } else if (st_serve_requests(&handler, flags->request_count, requests) == ST_REQUESTS_FAILED) {
        exit_code = ST_EXIT_FAILED;
    }
    st_llvm_server_free(&server);
    return exit_code;
}

static enum st_request_status take_log(void *context, struct st_slice line, struct st_error *err)
{
    return status_of(st_markup_filter(context, line, err), err);
}

static bool write_log(void *context, struct st_error *err)
{
    struct st_markup *markup = context;
    return st_buffer_flush(&markup->out, STDOUT_FILENO, err) || st_fail_in(err, "standard output");
}

static int filter_markup(struct symtrail *symbolizer)
{
    struct st_error err;
    struct st_markup markup;
    struct st_request_handler handler = {&markup, take_log, write_log};
    st_markup_init(&markup, symbolizer);
    int exit_code = ST_EXIT_FAILED;
    if (st_serve_requests(&handler, 0, NULL) != ST_REQUESTS_FAILED) {
        st_markup_finish(&markup);
        exit_code = write_log(&markup, &err) ? ST_EXIT_DONE : st_cli_fail(&err);
    }
    st_markup_free(&markup);
    return exit_code;
}

static int serve(const struct st_llvm_flags *flags, char **requests)
{
    if (flags->no_debuginfod) {
        unsetenv("DEBUGINFOD_URLS");
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&flags->common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }
    symbolizer->settings.demangling.takes_d_and_ada = false;
    symbolizer->settings.llvm = (struct st_llvm_settings){
        .short_names = flags->options.style.names == ST_LLVM_NAMES_SHORT,
        .keeps_plain_names = true,
        .skips_line_zero = flags->options.style.skips_line_zero,
        .package = flags->package,
        .finds_gsym = !flags->no_gsym,
        .gsym_dirs = flags->gsym_dirs.values,
        .gsym_dir_count = flags->gsym_dirs.count,
    };

    int exit_code = flags->filters_markup ? filter_markup(symbolizer)
                                          : serve_requests(symbolizer, flags, requests);
    symtrail_free(symbolizer);
    return exit_code;
}

int st_cli_run_llvm(enum st_llvm_tool tool, int argc, char **argv)
{
    const char *defaults =
        getenv(tool == ST_LLVM_ADDR2LINE ? "LLVM_ADDR2LINE_OPTS" : "LLVM_SYMBOLIZER_OPTS");
    struct st_arguments arguments = {0};
    struct st_llvm_flags flags;
    struct st_error err;
    int exit_code;
    if (!st_arguments_expand(&arguments, defaults, argc, argv, &err)) {
        exit_code = st_cli_fail(&err);
    } else if (st_llvm_flags_parse(&flags, tool, (int)arguments.words.count,
                                   arguments.words.items)) {
        exit_code = serve(&flags, arguments.words.items + 1);
    } else {
        exit_code = flags.exit_code;
    }
    st_arguments_free(&arguments);
    return exit_code;
}
