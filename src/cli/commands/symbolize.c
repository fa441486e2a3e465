/* symtrail symbolize */
#include <limits.h>

#include "cli/command.h"
#include "cli/shared/requests.h"
#include "locate/watch.h"
#include "print/batch.h"
#include "print/normalized.h"
#include "print/result.h"
#include "symbolize/file_source.h"
#include "symbolize/kernel/kernel.h"
#include "symbolize/process.h"

static const char help[] =
    "usage: symtrail symbolize (-e FILE | --pid PID | --kernel | --normalized) [FLAGS] "
    "[ADDRESS...]\n"
    "\n"
    "Gives the function, file, line and inline chain of each hexadecimal address. With no\n"
    "addresses, or with -, it reads them from standard input and answers as they come.\n"
    "\n"
    "  -e, --exe FILE      an executable, a shared object or an object file\n"
    "      --offsets       the numbers are offsets in FILE, not addresses\n"
    "      --section NAME  the numbers are offsets in this section of FILE\n"
    "  -p, --pid PID       a running process\n"
    "      --kernel        the running kernel, with its modules and BPF programs\n"
    "      --kallsyms FILE another kernel, by a saved /proc/kallsyms or a System.map\n"
    "      --vmlinux FILE  the kernel's image with debug data, for lines and inlines\n"
    "      --modules DIR   the folder that has its .ko files\n"
    "      --normalized    the input is what `symtrail normalize` wrote\n"
    "      --cache-mib N   between batches, keep at most N MiB of tables\n"
    "      --format NAME   text (default), or json: one object a line\n" ST_COMMON_HELP "\n"
    "Examples:\n"
    "  symtrail symbolize -e ./app 0x1262 0x12a0\n"
    "  symtrail symbolize --pid 4242 0x55d0c0de1262\n";

enum {
    FLAG_OFFSETS = ST_FLAG_FIRST_FREE,
    FLAG_SECTION,
    FLAG_KERNEL,
    FLAG_KALLSYMS,
    FLAG_VMLINUX,
    FLAG_MODULES,
    FLAG_NORMALIZED,
    FLAG_CACHE_MIB,
};

static const struct option long_flags[] = {
    {"exe", required_argument, NULL, 'e'},
    {"offsets", no_argument, NULL, FLAG_OFFSETS},
    {"section", required_argument, NULL, FLAG_SECTION},
    {"pid", required_argument, NULL, 'p'},
    {"kernel", no_argument, NULL, FLAG_KERNEL},
    {"kallsyms", required_argument, NULL, FLAG_KALLSYMS},
    {"vmlinux", required_argument, NULL, FLAG_VMLINUX},
    {"modules", required_argument, NULL, FLAG_MODULES},
    {"normalized", no_argument, NULL, FLAG_NORMALIZED},
    {"cache-mib", required_argument, NULL, FLAG_CACHE_MIB},
    ST_COMMON_LONG_FLAGS,
    {0},
};

enum {
    FORMAT_TEXT,
    FORMAT_JSON
};
static const char *const formats[] = {"text", "json", NULL};

#define NO_BOUND UINT32_MAX

struct request {
    const char *file;
    const char *section;
    uint32_t lookup_flags;
    uint64_t pid;
    bool is_kernel;
    struct symtrail_kernel_options kernel;
    bool is_normalized;
    uint64_t cache_mib;
    int format;
};

struct session {
    const struct request *request;
    struct symtrail_source *source;
    struct st_output output;
    st_u64s addresses; /* with --normalized, the numbers of records */
    struct st_buffer room;
    struct st_watch watch; /* of the file of -e */
    bool is_file_lost;
};

static void put(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                const struct symtrail_result *result)
{
    const struct session *session = style;
    if (session->request->is_normalized) {
        address = st_normalized_source_address(session->source, index);
    }
    static const struct symtrail_result changed = {.reason = SYMTRAIL_FILE_CHANGED};
    result = session->is_file_lost ? &changed : result;
    if (session->request->format == FORMAT_JSON) {
        st_put_result_json(out, address, result);
        st_put_char(out, '\n');
    } else {
        st_put_result_text(out, address, result, !session->request->file);
    }
}

static enum st_request_status take(void *context, struct st_slice line, struct st_error *err)
{
    struct session *session = context;
    if (!session->request->is_normalized) {
        return st_take_addresses(line, &session->addresses, err);
    }
    if (st_is_normalized_filler(line)) {
        return ST_REQUEST_TAKEN;
    }

    struct st_normalized_record record;
    uint64_t number = session->addresses.count;
    if (st_parse_normalized(line, &session->room, &record, err) &&
        ((st_normalized_source_add(session->source, &record) &&
          st_vec_push(&session->addresses, number)) ||
         st_fail_memory(err))) {
        return ST_REQUEST_TAKEN;
    }
    return err->code == ENOMEM ? ST_REQUEST_FAILED : ST_REQUEST_REFUSED;
}

static struct symtrail_source *open_file(struct session *session, struct symtrail *symbolizer,
                                         struct st_error *err)
{
    const struct request *request = session->request;
    if (!st_watch_begin(&session->watch, request->file, err)) {
        return NULL;
    }
    struct symtrail_source *source =
        (request->lookup_flags ? st_file_or_archive_open : st_file_source_open)(symbolizer,
                                                                                request->file, err);
    if (source && request->section && !st_file_source_use_section(source, request->section, err)) {
        symtrail_close(source);
        return NULL;
    }
    return source;
}

static struct symtrail_source *open_source(struct session *session, struct symtrail *symbolizer,
                                           struct st_error *err)
{
    const struct request *request = session->request;
    if (request->file) {
        return open_file(session, symbolizer, err);
    }
    if (request->pid) {
        return st_process_source_open(symbolizer, (pid_t)request->pid, err);
    }
    return request->is_kernel ? st_kernel_source_open(symbolizer, &request->kernel, err)
                              : st_normalized_source_open(symbolizer, err);
}

/* While what has replaced the file cannot be opened, the answers say that the file has changed. */
static void follow_file(struct session *session)
{
    if (!st_watch_is_outdated(&session->watch)) {
        return;
    }
    struct st_error err;
    struct symtrail *symbolizer = session->source->symbolizer;
    st_watch_warn(&session->watch, &symbolizer->settings.warner);
    struct symtrail_source *source = open_file(session, symbolizer, &err);
    session->is_file_lost = !source;
    if (source) {
        symtrail_close(session->source);
        session->source = source;
    } else {
        st_cli_say_warning(NULL, err.message);
    }
}

static bool answer(void *context, struct st_error *err)
{
    struct session *session = context;
    const struct request *request = session->request;
    follow_file(session);
    struct st_batch_printer printer = {
        .source = session->source,
        .flags = request->lookup_flags,
        .put = put,
        .style = session,
        .fd = session->output.fd,
        .output_name = session->output.name,
    };
    if (!st_print_batch(&printer, session->addresses.items, session->addresses.count, err)) {
        return request->pid && st_process_source_explain(session->source, err);
    }

    session->addresses.count = 0;
    if (request->is_normalized) {
        st_normalized_source_clear(session->source);
    }
    if (request->cache_mib != NO_BOUND) {
        symtrail_trim(session->source->symbolizer, st_min(request->cache_mib * ST_MIB, SIZE_MAX));
    }
    return true;
}

static bool take_flag(const char *command, int flag, struct request *request)
{
    switch (flag) {
    case 'e':
        request->file = optarg;
        break;
    case 'p':
        return st_cli_number(command, "--pid", optarg, 1, INT_MAX, &request->pid);
    case FLAG_OFFSETS:
        request->lookup_flags |= SYMTRAIL_FILE_OFFSETS;
        break;
    case FLAG_SECTION:
        request->section = optarg;
        break;
    case FLAG_KALLSYMS:
        request->kernel.kallsyms = optarg;
        break;
    case FLAG_VMLINUX:
        request->kernel.vmlinux = optarg;
        break;
    case FLAG_MODULES:
        request->kernel.modules = optarg;
        break;
    case FLAG_NORMALIZED:
        request->is_normalized = true;
        break;
    case FLAG_CACHE_MIB:
        return st_cli_number(command, "--cache-mib", optarg, 0, NO_BOUND - 1, &request->cache_mib);
    default:
        break;
    }
    request->is_kernel |= flag >= FLAG_KERNEL && flag <= FLAG_MODULES;
    return true;
}

static const char *find_conflict(const struct request *request)
{
    if ((request->file != NULL) + (request->pid != 0) + request->is_kernel +
            request->is_normalized !=
        1) {
        return "name a file with -e, or else give one of --pid, --kernel and --normalized";
    }
    if (request->section && request->lookup_flags) {
        return "--offsets and --section exclude each other";
    }
    return (request->section || request->lookup_flags) && !request->file
               ? "--offsets and --section need -e"
               : NULL;
}

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line, struct request *request)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return false;
        }
        if (!take_flag(line->command, flag, request)) {
            line->exit_code = ST_EXIT_USAGE;
            return false;
        }
    }

    line->exit_code = ST_EXIT_USAGE;
    const char *conflict = find_conflict(request);
    if (conflict) {
        st_cli_usage(line->command, "%s", conflict);
        return false;
    }
    const char *inputs[] = {request->file, request->kernel.kallsyms, request->kernel.vmlinux};
    for (size_t i = 0; i < ST_COUNT(inputs); i++) {
        if (inputs[i] && !st_cli_output_spares(line, inputs[i])) {
            return false;
        }
    }
    request->format = st_cli_choose_format(line, formats);
    return request->format >= 0;
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "symbolize",
        .help = help,
        .short_flags = ":e:p:" ST_COMMON_SHORT_FLAGS,
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct request request = {.cache_mib = NO_BOUND};
    if (!parse(&line, &request)) {
        return line.exit_code;
    }
    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    if (!symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_error err;
    struct session session = {.request = &request};
    session.source = open_source(&session, symbolizer, &err);
    struct st_request_handler handler = {&session, take, answer,
                                         request.is_normalized ? NULL : &session.addresses};
    int exit_code =
        session.source ? st_serve_command(&line, &handler, &session.output) : st_cli_fail(&err);
    st_vec_free(&session.addresses);
    st_buffer_free(&session.room);
    st_watch_end(&session.watch);
    symtrail_close(session.source);
    symtrail_free(symbolizer);
    return exit_code;
}

const struct st_command st_command_symbolize = {
    .name = "symbolize",
    .summary = "addresses to function, file, line and inlines",
    .run = run_command,
};
