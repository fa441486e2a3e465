/* symtrail addr2line: the flags, input and output of GNU addr2line. */
#include <unistd.h>

#include "base/scan.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/shared/llvm.h"
#include "cli/shared/requests.h"
#include "cli/options/response_files.h"
#include "formats/elf/code.h"
#include "locate/watch.h"
#include "module/inline_scope.h"
#include "print/batch.h"
#include "print/gnu.h"
#include "symbolize/file_source.h"
#include "symbolize/variables.h"

static const char help[] =
    "usage: symtrail addr2line [FLAGS] [ADDRESS | SYMBOL[+OFFSET]]...\n"
    "\n"
    "Takes GNU addr2line's flags and prints its layout. With no addresses it reads them from\n"
    "standard input, one a line. A link named addr2line runs this command.\n"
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

static const struct symtrail_result nothing;

struct session {
    const char *file;
    const char *section;
    struct st_demangling demangling;
    struct st_gnu_style style;
    struct symtrail *symbolizer;
    struct st_watch watch;
    struct symtrail_source *source; /* NULL while what has replaced the file cannot be opened */
    struct st_module *module;       /* these two are set with it */
    struct st_variables *variables;
    st_u64s addresses;
    ST_VEC(bool) is_address; /* false for a line such as perf's ",", even where 0 is code */
};

static void close_file(struct session *session)
{
    if (session->module) {
        st_variables_free(session->variables);
    }
    symtrail_close(session->source);
    session->source = NULL;
    session->module = NULL;
}

static bool open_file(struct session *session, struct st_error *err)
{
    close_file(session);
    if (!st_watch_begin(&session->watch, session->file, err)) {
        return false;
    }
    session->source = st_file_source_open(session->symbolizer, session->file, err);
    bool ok =
        session->source &&
        (!session->section || st_file_source_use_section(session->source, session->section, err));
    session->module = ok ? st_file_source_module(session->source) : NULL;
    if (!session->module) {
        close_file(session);
        return ok && st_fail_memory(err);
    }

    const struct st_elf *elf = session->module->elf;
    st_variables_init(session->variables, session->module);
    session->style.address_digits = elf && !elf->is_64 ? 8 : 16;
    return true;
}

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
    if (!session->source || word.length == 0 || st_slice_equal(word, st_slice_of(","))) {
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
    if (ST_UNLIKELY(session->addresses.count == 0) && st_watch_is_outdated(&session->watch)) {
        st_watch_warn(&session->watch, &session->symbolizer->settings.warner);
        if (!open_file(session, err)) {
            st_cli_say_warning(NULL, err->message);
        }
    }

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

/*
 * A call that ends its function, such as one to panic, returns to the padding after it. The
 * kernel's faddr2line asks about that address as it is, and GNU's answer names the function.
 */
static bool name_after_last_call(struct st_module *module, struct symtrail_result *result)
{
    uint32_t offset;
    uint64_t target;
    if (!st_layout_find(&module->code.layout, result->elf_address - 1, &offset)) {
        return true;
    }
    struct st_resolver resolver = {.module = module};
    struct st_named_symbol before = st_resolve_symbol(&resolver, ST_SPACE_CODE, offset, 0);
    if (!before.symbol ||
        st_elf_call_before(module->elf, result->elf_address, &target) == ST_CALL_NONE) {
        return !resolver.out_of_memory;
    }

    before = st_resolve_local_alias(&resolver, before.symbol);
    struct symtrail_frame frame = result->frame;
    frame.function = before.name;
    if (!frame.file && before.symbol) {
        frame.file = st_resolve_symbol_file(&resolver, ST_SPACE_CODE, before.symbol);
    }
    if (st_module_check_files(module)) {
        result->frame = frame;
    }
    return !resolver.out_of_memory;
}

static void put(struct st_buffer *out, const void *style, size_t index, uint64_t address,
                const struct symtrail_result *result)
{
    const struct session *session = style;
    struct symtrail_result amended;
    if (!session->is_address.items[index]) {
        result = &nothing;
    } else if (result->reason == SYMTRAIL_NOT_CODE) {
        struct st_datum datum;
        out->failed |= !st_variables_describe(session->variables, address, result, &datum);
        amended = (struct symtrail_result){.frame = {.function = datum.name,
                                                     .file = datum.declared.file,
                                                     .line = datum.declared.line}};
        result = &amended;
    } else if (result->reason == SYMTRAIL_NO_SYMBOL) {
        amended = *result;
        out->failed |= !name_after_last_call(session->module, &amended);
        result = &amended;
    }
    st_put_result_gnu(out, &session->style, address, result);
}

static bool answer_unknown(const struct session *session, struct st_error *err)
{
    struct st_buffer out = {0};
    ST_VEC_EACH (address, &session->addresses) {
        st_put_result_gnu(&out, &session->style, *address, &nothing);
    }
    bool ok = st_buffer_flush(&out, STDOUT_FILENO, err) || st_fail_in(err, "standard output");
    st_buffer_free(&out);
    return ok;
}

static bool answer(void *context, struct st_error *err)
{
    struct session *session = context;

    /* Lines after the first may have been written after a change, and nothing tells which ones. */
    if (session->addresses.count > 1 && session->module && st_watch_is_outdated(&session->watch)) {
        st_module_give_up(session->module, session->file);
    }

    struct st_batch_printer printer = {
        .source = session->source,
        .put = put,
        .style = session,
        .fd = STDOUT_FILENO,
        .output_name = "standard output",
    };
    bool ok = session->source ? st_print_batch(&printer, session->addresses.items,
                                               session->addresses.count, err)
                              : answer_unknown(session, err);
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

static int serve(const struct st_command_line *line, struct session *session)
{
    struct st_error err;
    session->symbolizer->settings.demangling = session->demangling;
    if (!open_file(session, &err)) {
        return st_cli_fail(&err);
    }
    struct st_request_handler handler = {session, take, answer};
    return st_serve_requests(&handler, line->argc - optind, line->argv + optind) == ST_REQUESTS_DONE
               ? ST_EXIT_DONE
               : ST_EXIT_FAILED;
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
    struct st_variables variables;
    struct session session = {
        .file = "a.out", .demangling.gnu_limit = true, .variables = &variables};
    for (int flag; (flag = st_cli_next_flag(&line)) != ST_FLAGS_END;) {
        if (!take_flag(&line, &session, flag)) {
            return line.exit_code == ST_EXIT_DONE ? ST_EXIT_DONE : ST_EXIT_FAILED; /* as GNU's */
        }
    }

    session.symbolizer = st_cli_symbolizer(&line.common);
    int exit_code = session.symbolizer ? serve(&line, &session) : ST_EXIT_FAILED;
    close_file(&session);
    st_watch_end(&session.watch);
    symtrail_free(session.symbolizer);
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
