/* symtrail addr2line: the flags, input and output of GNU addr2line. */
#include <unistd.h>

#include "base/scan.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/llvm.h"
#include "cli/requests.h"
#include "cli/response_files.h"
#include "report/batch.h"
#include "report/gnu.h"
#include "symbolize/file_source.h"
#include "symbolize/variables.h"

static const char help[] =
    "usage: symtrail addr2line [FLAGS] [ADDRESS | SYMBOL[+OFFSET]]...\n"
    "\n"
    "Takes GNU addr2line's flags and prints its layout. With no addresses it reads them from\n"
    "standard input, one a line. A link whose name contains addr2line runs this command.\n"
    "\n"
    "  -e, --exe=FILE           the file (default: a.out)\n"
    "  -a, --addresses          print each address\n"
    "  -f, --functions          print function names\n"
    "  -i, --inlines            print the functions that the code was inlined into\n"
    "  -p, --pretty-print       one line for each frame\n"
    "  -s, --basenames          leave out directories\n"
    "  -C, --demangle[=STYLE]   auto (default), gnu-v3, rust, dlang, gnat, java or none\n"
    "  -R, --recurse-limit      leave C++ names above 1,024 bytes mangled (default)\n"
    "  -r, --no-recurse-limit   demangle those too\n"
    "  -j, --section=NAME       the numbers are offsets in this section\n"
    "  -b, --target=NAME        accepted; the format is told from the file\n"
    "      --jobs N             use at most N threads\n"
    "  @FILE                    take more arguments from FILE\n"
    "  -h, --help               show this text\n"
    "  -v, --version            show the version\n"
    "\n" ST_PLACE_HELP "\n"
    "Example:\n"
    "  symtrail addr2line -e ./app -Cfip 0x1262 main+0x10\n";

static const struct option long_flags[] = {
    {"addresses", no_argument, NULL, 'a'},
    {"basenames", no_argument, NULL, 's'},
    {"demangle", optional_argument, NULL, 'C'},
    {"exe", required_argument, NULL, 'e'},
    {"functions", no_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"inlines", no_argument, NULL, 'i'},
    {"jobs", required_argument, NULL, ST_FLAG_JOBS},
    {"no-recurse-limit", no_argument, NULL, 'r'},
    {"no-recursion-limit", no_argument, NULL, 'r'},
    {"pretty-print", no_argument, NULL, 'p'},
    {"recurse-limit", no_argument, NULL, 'R'},
    {"recursion-limit", no_argument, NULL, 'R'},
    {"section", required_argument, NULL, 'j'},
    {"target", required_argument, NULL, 'b'},
    {"version", no_argument, NULL, 'v'},
    ST_PLACE_LONG_FLAGS,
    {0},
};

struct session {
    const char *file;
    const char *section;
    struct st_demangling demangling;
    struct st_gnu_style style;
    struct symtrail_source *source;
    struct st_variables *variables;
    st_u64s addresses;
    ST_VEC(bool) is_address; /* false for a line such as perf's ",", even where 0 is code */
};

/* Reads a number as strtoul does with base 0. */
static uint64_t scan_offset(struct st_slice in)
{
    char digits[32] = "";
    memcpy(digits, in.text, st_min(in.length, sizeof digits - 1));
    return strtoull(digits, NULL, 0);
}

/* SYMBOL or SYMBOL+OFFSET. */
static bool resolve_symbol(const struct session *session, struct st_slice line, uint64_t *address)
{
    struct st_slice before_plus = st_scan_until(&line, '+');
    struct st_slice word = st_scan_word(&before_plus);
    if (word.length == 0 || st_slice_equal(word, st_slice_of(","))) {
        return false;
    }

    char *name = strndup(word.text, word.length);
    bool found = name && symtrail_find_symbol(session->source, name, address, NULL) == 0;
    free(name);
    *address += found ? scan_offset(line) : 0;
    return found;
}

/* As in GNU's, a word that begins with a letter from a to f is a number unless it has a `+`. */
static bool parse_line(const struct session *session, struct st_slice line, uint64_t *address)
{
    while (st_scan_colour(&line)) {
    }
    st_scan_blanks(&line);
    if (line.length == 0 || !st_is_hex_digit(line.text[0]) ||
        (line.text[0] > '9' && memchr(line.text, '+', line.length))) {
        return resolve_symbol(session, line, address);
    }
    if (!st_scan_hex(&line, address)) {
        *address = UINT64_MAX;
    }
    return true;
}

static enum st_request_status take(void *context, struct st_slice line, struct st_error *err)
{
    struct session *session = context;
    uint64_t address = 0;
    bool is_address = parse_line(session, line, &address);
    address &= UINT64_MAX >> (64 - 4 * session->style.address_digits);
    if (!st_vec_push(&session->addresses, address) ||
        !st_vec_push(&session->is_address, is_address)) {
        st_fail_memory(err);
        return ST_REQUEST_FAILED;
    }
    return ST_REQUEST_TAKEN;
}

static void put(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                const struct symtrail_result *result)
{
    static const struct symtrail_result nothing;
    const struct session *session = style;
    struct symtrail_result declared;
    if (!session->is_address.items[index]) {
        result = &nothing;
    } else if (result->reason == SYMTRAIL_NOT_CODE) {
        struct st_datum datum;
        out->failed |= !st_variables_describe(session->variables, address, result, &datum);
        declared = (struct symtrail_result){.frame = {.function = datum.name,
                                                      .file = datum.declared.file,
                                                      .line = datum.declared.line}};
        result = &declared;
    }
    st_put_result_gnu(out, &session->style, address, result);
}

static bool answer(void *context, struct st_error *err)
{
    struct session *session = context;
    struct st_batch_printer printer = {
        .source = session->source,
        .put = put,
        .style = session,
        .fd = STDOUT_FILENO,
        .output_name = "standard output",
    };
    bool ok = st_print_batch(&printer, session->addresses.items, session->addresses.count, err);
    session->addresses.count = session->is_address.count = 0;
    return ok;
}

/* False if the command is over, with line->exit_code set. */
static bool take_flag(struct st_command_line *line, struct session *session, int flag)
{
    struct st_gnu_style *style = &session->style;
    style->addresses |= flag == 'a';
    style->functions |= flag == 'f';
    style->inlines |= flag == 'i';
    style->pretty |= flag == 'p';
    style->base_names |= flag == 's';
    if (flag == 'e') {
        session->file = optarg;
    } else if (flag == 'j') {
        session->section = optarg;
    } else if (flag == 'r' || flag == 'R') {
        session->demangling.gnu_limit = flag == 'R';
    } else if (flag == 'v' || flag == 'V') {
        line->exit_code = st_cli_print("symtrail addr2line " ST_VERSION
                                       " (compatible with GNU addr2line 2.40)\n");
        return false;
    } else if (flag == 'H') {
        line->exit_code = st_cli_print(help);
        return false;
    } else if (flag == 'C' &&
               !st_demangling_style(optarg ? optarg : "auto", &session->demangling.style)) {
        line->exit_code = st_cli_usage(line->command, "unknown demangling style '%s'", optarg);
        return false;
    }
    return flag != ST_FLAGS_EXIT;
}

static int serve(const struct st_command_line *line, struct session *session,
                 struct symtrail *symbolizer)
{
    struct st_error err;
    symbolizer->settings.demangling = session->demangling;
    session->source = st_file_source_open(symbolizer, session->file, &err);
    if (!session->source || (session->section && !st_file_source_use_section(
                                                     session->source, session->section, &err))) {
        return st_cli_fail(&err);
    }

    struct st_module *module = st_file_source_module(session->source);
    if (!module) {
        st_fail_memory(&err);
        return st_cli_fail(&err);
    }
    struct st_variables variables;
    st_variables_init(&variables, module);
    session->variables = &variables;
    session->style.address_digits = module->elf && !module->elf->is_64 ? 8 : 16;
    struct st_request_handler handler = {session, take, answer};
    bool ok =
        st_serve_requests(&handler, line->argc - optind, line->argv + optind) == ST_REQUESTS_DONE;
    st_variables_free(&variables);
    session->variables = NULL;
    return ok ? ST_EXIT_DONE : ST_EXIT_FAILED;
}

static int run(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "addr2line",
        .help = help,
        .short_flags = ":ab:Ce:fHhij:pRrsVv",
        .long_flags = long_flags,
        .takes_prefixes = true,
        .argc = argc,
        .argv = argv,
    };
    struct session session = {.file = "a.out", .demangling.gnu_limit = true};
    for (int flag; (flag = st_cli_next_flag(&line)) != ST_FLAGS_END;) {
        if (!take_flag(&line, &session, flag)) {
            return line.exit_code == ST_EXIT_DONE ? ST_EXIT_DONE : ST_EXIT_FAILED; /* as GNU's */
        }
    }

    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    int exit_code = symbolizer ? serve(&line, &session, symbolizer) : ST_EXIT_FAILED;
    symtrail_close(session.source);
    symtrail_free(symbolizer);
    st_vec_free(&session.addresses);
    st_vec_free(&session.is_address);
    return exit_code;
}

static int run_command(int argc, char **argv)
{
    if (strstr(st_base_name(st_slice_of(argv[0])).text, "llvm-addr2line")) {
        return st_cli_run_llvm(ST_LLVM_ADDR2LINE, argc, argv);
    }

    struct st_arguments arguments = {0};
    struct st_error err;
    int exit_code = st_arguments_expand(&arguments, NULL, argc, argv, &err)
                        ? run((int)arguments.words.count, arguments.words.items)
                        : st_cli_fail(&err);
    st_arguments_free(&arguments);
    return exit_code;
}

const struct st_command st_command_addr2line = {
    .name = "addr2line",
    .summary = "symbolize, as GNU addr2line takes and prints it",
    .run = run_command,
    .link_name = "addr2line",
};
