/* symtrail addr2line: the flags of GNU addr2line. */
#include "cli/shared/common.h"
#include "cli/shared/requests.h"
#include "tools/compat/addr2line/server.h"

static bool take_style(const struct st_option_use *use)
{
    return st_demangling_style(use->value ? use->value : "auto", use->member) ||
           st_cli_usage(use->cli, "unknown demangling style '%s'", use->value);
}

static bool show_version(const struct st_option_use *use)
{
    return st_cli_show(use->cli,
                       "symtrail addr2line " ST_VERSION " (compatible with GNU addr2line 2.40)\n");
}

static const char *const styles[] = {"auto", "gnu-v3", "rust", "dlang",
                                     "gnat", "java",   "none", NULL};

#define ST_OPTIONS_TYPE struct st_addr2line

static const struct st_option options[] = {
    {"exe", 'e', "FILE", "the executable or library (default: a.out)", ST_STRING(file)},
    {"addresses", 'a', NULL, "print each address", ST_SWITCH(style.addresses)},
    {"functions", 'f', NULL, "print function names", ST_SWITCH(style.functions)},
    {"inlines", 'i', NULL, "print the functions that the code was inlined into",
     ST_SWITCH(style.inlines)},
    {"pretty-print", 'p', NULL, "print one line for each frame", ST_SWITCH(style.pretty)},
    {"basenames", 's', NULL, "leave out directories", ST_SWITCH(style.base_names)},
    {"demangle", 'C', "STYLE", "demangle names; auto if STYLE is left out",
     ST_CALL_ON(demangling.style, take_style), .choices = styles, .is_optional = true},
    {"recurse-limit", 'R', NULL, "leave C++ names above 1,024 bytes mangled (default)",
     ST_SWITCH(demangling.gnu_limit)},
    {"no-recurse-limit", 'r', NULL, "demangle those too", ST_SET(demangling.gnu_limit, false)},
    {"section", 'j', "NAME", "the numbers are offsets in this section", ST_STRING(section)},
    {"target", 'b', "NAME", "ignored: the format is told from the file", ST_IGNORED},
    {ST_COMMON(st_symbol_path_options)},
    {ST_COMMON(st_system_options)},
    {ST_COMMON(st_jobs_options)},
    {"version", 'v', NULL, "show the version", ST_CALL(show_version)},
    {"recursion-limit", ST_ALIAS("recurse-limit")},
    {"no-recursion-limit", ST_ALIAS("no-recurse-limit")},
    {NULL, 'V', ST_ALIAS("version")},
    {NULL, 'H', ST_ALIAS("help")},
    {0},
};

static bool run(struct st_cli *cli)
{
    ST_CLEANUP(st_addr2line_close)
    struct st_addr2line server = {.file = "a.out", .demangling.gnu_limit = true};
    struct st_request_handler handler = {&server, st_addr2line_take, st_addr2line_answer};
    return st_cli_parse(cli, &server) && st_cli_open_symbolizer(cli) &&
           st_addr2line_open(&server, cli->symbolizer, &cli->err) &&
           st_serve_requests(cli, &handler);
}

const struct st_command st_command_addr2line = {
    .name = "addr2line",
    .summary = "symbolize, as GNU addr2line takes and prints it",
    .usage = "[FLAGS] [ADDRESS | SYMBOL[+OFFSET]]...",
    .description =
        "Takes GNU addr2line's flags and prints its layout. With no addresses it reads "
        "them from standard input, one a line.\n\n"
        "@FILE takes more arguments from FILE. A link named addr2line runs this command.",
    .examples = "symtrail addr2line -e ./app -Cfip 0x1262 main+0x10",
    .options = options,
    .grammar = ST_GRAMMAR_GNU,
    .run = run,
    .link_name = "addr2line",
    .takes_response_files = true,
    .has_no_usage_status = true,
};
