/* symtrail symbolize */
#include "cli/shared/common.h"
#include "cli/shared/requests.h"
#include "tools/symbolize/server.h"

struct symbolize_args {
    struct st_symbolize_request request;
    bool wants_kernel;
    bool are_offsets;
    bool are_returns;
};

#define ST_OPTIONS_TYPE struct symbolize_args

static const struct st_option options[] = {
    {"exe", 'e', "FILE", "an executable, a shared object or an object file",
     ST_STRING(request.file), .is_input = true},
    {"offsets", 0, NULL, "the numbers are offsets in FILE, not addresses", ST_SWITCH(are_offsets)},
    {"section", 0, "NAME", "the numbers are offsets in this section of FILE",
     ST_STRING(request.section)},
    {"return-addresses", 0, NULL, "each number follows a call, as in a stack; name that call",
     ST_SWITCH(are_returns)},
    {"pid", 'p', "PID", "a running process", ST_NUMBER(request.pid, 1, INT32_MAX)},
    {"kernel", 0, NULL, "the running kernel, with its modules and BPF programs",
     ST_SWITCH(wants_kernel)},
    {"kallsyms", 0, "FILE", "another kernel, by a saved /proc/kallsyms or a System.map",
     ST_STRING(request.kernel.kallsyms), .is_input = true},
    {"vmlinux", 0, "FILE", "the kernel's ELF file with debug data, for lines and inlines",
     ST_STRING(request.kernel.vmlinux), .is_input = true},
    {"modules", 0, "DIR", "the folder that has the kernel's .ko files",
     ST_STRING(request.kernel.modules)},
    {"normalized", 0, NULL, "the input is what `symtrail normalize` wrote",
     ST_SWITCH(request.is_normalized)},
    {"cache-mib", 0, "N", "between batches, keep at most N MiB of lookup tables",
     ST_NUMBER(request.cache_mib, 0, ST_NO_CACHE_BOUND - 1)},
    {"format", 0, "NAME", "json is one object a line", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_common_options)},
    {0},
};

static bool check(struct st_cli *cli, const struct symbolize_args *args)
{
    const struct st_symbolize_request *request = &args->request;
    const struct symtrail_kernel_options *kernel = &request->kernel;
    bool is_kernel = args->wants_kernel || kernel->kallsyms || kernel->vmlinux || kernel->modules;
    if ((request->file != NULL) + (request->pid != 0) + is_kernel + request->is_normalized != 1) {
        return st_cli_usage(
            cli, "name a file with -e, or else give one of --pid, --kernel and --normalized");
    }
    if (request->section && args->are_offsets) {
        return st_cli_usage(cli, "--offsets and --section exclude each other");
    }
    if ((request->section || args->are_offsets) && !request->file) {
        return st_cli_usage(cli, "--offsets and --section need -e");
    }
    return true;
}

static bool run(struct st_cli *cli)
{
    struct symbolize_args args = {.request.cache_mib = ST_NO_CACHE_BOUND};
    if (!st_cli_parse(cli, &args) || !check(cli, &args) || !st_cli_open_symbolizer(cli)) {
        return false;
    }

    args.request.lookup_flags = (args.are_offsets ? SYMTRAIL_FILE_OFFSETS : 0U) |
                                (args.are_returns ? SYMTRAIL_RETURN_ADDRESSES : 0U);
    args.request.is_json = st_cli_is_json(cli);
    ST_CLEANUP(st_symbolize_close)
    struct st_symbolize_server server = {.request = args.request, .output = &cli->output};
    struct st_request_handler handler = {&server, st_symbolize_take, st_symbolize_answer,
                                         args.request.is_normalized ? NULL : &server.addresses,
                                         &server.is_last_batch};
    return st_symbolize_open(&server, cli->symbolizer, &cli->err) &&
           st_serve_to_output(cli, &handler);
}

const struct st_command st_command_symbolize = {
    .name = "symbolize",
    .summary = "addresses to function, file, line and inlines",
    .usage = "(-e FILE | --pid PID | --kernel | --normalized) [FLAGS] [ADDRESS...]",
    .description =
        "Gives the function, file, line and inline chain of each hexadecimal address, or of each "
        "SYMBOL+0xOFFSET[/0xSIZE]. With no "
        "addresses, or with -, it reads them from standard input and answers as they come.",
    .examples = "symtrail symbolize -e ./app 0x1262 0x12a0\n"
                "symtrail symbolize --pid 4242 0x55d0c0de1262",
    .options = options,
    .run = run,
};
