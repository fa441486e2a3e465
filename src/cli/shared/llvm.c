#include "cli/shared/llvm.h"

#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "cli/shared/requests.h"
#include "formats/elf/notes.h"
#include "tools/compat/llvm/markup.h"

static bool set_module(const struct st_option_use *use, bool is_build_id)
{
    struct st_llvm_options *options = use->member;
    if (options->module && options->is_build_id != is_build_id) {
        return st_cli_usage(use->cli, "--build-id and --obj exclude each other");
    }
    options->module = *use->value ? use->value : NULL;
    options->is_build_id = is_build_id;
    return true;
}

static bool take_object(const struct st_option_use *use)
{
    return set_module(use, false);
}

static bool take_build_id(const struct st_option_use *use)
{
    struct st_build_id unused;
    return set_module(use, true) && (st_build_id_parse(&unused, st_slice_of(use->value)) ||
                                     st_option_refuse(use, "pairs of hexadecimal digits"));
}

/* In any of LLVM's bases. */
static bool take_number(const struct st_option_use *use)
{
    uint64_t *number = use->member;
    return (st_llvm_parse_number(st_slice_of(use->value), number) &&
            *number <= use->option->highest) ||
           st_option_refuse(use, "a number");
}

static bool show_version(const struct st_option_use *use)
{
    return st_cli_show(use->cli, "symtrail llvm-symbolizer " ST_VERSION
                                 " (compatible with LLVM version 22.1.8)\n");
}

/* In the order of enum st_llvm_layout and enum st_llvm_names. */
static const char *const layouts[] = {"LLVM", "GNU", "JSON", NULL};
static const char *const names[] = {"none", "short", "linkage", NULL};

#define ST_OPTIONS_TYPE struct st_llvm_args

const struct st_option st_llvm_flags[] = {
    {"obj", 'e', "FILE", "the file of all requests; also --exe", ST_CALL_ON(options, take_object)},
    {"build-id", 0, "HEX", "find that file by its build id", ST_CALL_ON(options, take_build_id)},
    {"output-style", 0, "STYLE", "", ST_CHOICE(options.style.layout, layouts)},
    {"addresses", 'a', NULL, "print each address", ST_SWITCH(options.style.addresses)},
    {"functions", 'f', "KIND", "which name of a function to print; linkage if KIND is left out",
     ST_CHOICE(options.style.names, names), .is_optional = true, .constant = ST_LLVM_NAMES_LINKAGE},
    {"inlines", 'i', NULL, "print the functions that the code was inlined into",
     ST_SWITCH(options.style.inlines)},
    {"no-inlines", 0, NULL, "print one frame for each address",
     ST_SET(options.style.inlines, false)},
    {"demangle", 'C', NULL, "demangle names", ST_SWITCH(demangles)},
    {"no-demangle", 0, NULL, "leave names mangled", ST_SET(demangles, false)},
    {"pretty-print", 'p', NULL, "print one line for each frame, or indent JSON",
     ST_SWITCH(options.style.pretty)},
    {"basenames", 's', NULL, "leave out directories",
     ST_SET(options.style.paths, ST_LLVM_PATHS_BASE)},
    {"relativenames", 0, NULL, "leave out the directory of the compilation",
     ST_SET(options.style.paths, ST_LLVM_PATHS_RELATIVE)},
    {"verbose", 0, NULL, "add where each function starts", ST_SWITCH(options.style.verbose)},
    {"print-source-context-lines", 0, "N", "print N lines of source text around each frame's line",
     ST_CALL_ON(options.style.context_lines, take_number), .highest = INT32_MAX},
    {"adjust-vma", 0, "N", "subtract N from each address",
     ST_CALL_ON(options.adjustment, take_number), .highest = UINT64_MAX},
    {"skip-line-zero", 0, NULL, "for code without a line, print the last line before it",
     ST_SWITCH(options.style.skips_line_zero)},
    {"filter-markup", 0, NULL, "copy a log from standard input, with names for its {{{markup}}}",
     ST_SWITCH(filters_markup)},
    {"dwp", 0, "FILE", "the package of split DWARF", ST_STRING(package)},
    {"gsym-file-directory", 0, "DIR", "where else to look for FILE.gsym, for a FILE without DWARF",
     ST_LIST(gsym_dirs, ST_MOST_FOLDER_FLAGS)},
    {"disable-gsym", 0, NULL, "use no GSYM files", ST_SWITCH(no_gsym)},
    {"no-debuginfod", 0, NULL, "ask no debuginfod server", ST_SWITCH(no_debuginfod)},
    {ST_COMMON(st_symbol_path_options)},
    {ST_COMMON(st_system_options)},
    {"debug-file-directory", 0, "DIR", "the same as --debug-dir", ST_ALIAS("debug-dir")},
    {"fallback-debug-path", 0, "DIR", "the same as --debug-dir", ST_ALIAS("debug-dir")},
    {ST_COMMON(st_jobs_options)},
    {"version", 'v', NULL, "show the version", ST_CALL(show_version)},

    {"debuginfod", ST_SET(no_debuginfod, false)},
    {"exe", ST_ALIAS("obj")},
    {"inlining", ST_ALIAS("inlines")},
    {"print-address", ST_ALIAS("addresses")},

    /* These have no bearing on an ELF file, or on us. */
    {"cache-size", 0, "N", ST_IGNORED},
    {"color", ST_IGNORED},
    {"default-arch", 0, "NAME", ST_IGNORED},
    {"dia", ST_IGNORED},
    {"dsym-hint", 0, "DIR", ST_IGNORED},
    {"no-untag-addresses", ST_IGNORED},
    {"relative-address", ST_IGNORED},
    {"untag-addresses", ST_IGNORED},
    {"use-symbol-table", ST_IGNORED},
    {0},
};

static bool serve_requests(struct st_cli *cli, const struct st_llvm_options *options)
{
    ST_CLEANUP(st_llvm_server_free) struct st_llvm_server server;
    struct st_request_handler handler = {&server, st_llvm_server_take, st_llvm_server_answer};
    return st_llvm_server_init(&server, cli->symbolizer, options, &cli->err) &&
           st_serve_requests(cli, &handler);
}

static bool filter_markup(struct st_cli *cli)
{
    ST_CLEANUP(st_markup_free) struct st_markup markup;
    struct st_request_handler handler = {&markup, st_markup_filter, st_markup_write};
    st_markup_init(&markup, cli->symbolizer);
    cli->operand_count = 0; /* the log is always standard input */
    if (!st_serve_requests(cli, &handler)) {
        return false;
    }
    st_markup_finish(&markup);
    return st_markup_write(&markup, &cli->err);
}

bool st_cli_run_llvm(struct st_cli *cli, struct st_llvm_args *args)
{
    if (!st_cli_parse(cli, args)) {
        return false;
    }
    if (args->no_debuginfod) {
        unsetenv("DEBUGINFOD_URLS");
    }
    cli->common.no_demangle = !args->demangles;
    if (!st_cli_open_symbolizer(cli)) {
        return false;
    }

    struct st_llvm_style *style = &args->options.style;
    style->is_list = !st_requests_are_streamed(cli);
    cli->symbolizer->settings.demangling.takes_d_and_ada = false;
    cli->symbolizer->settings.llvm = (struct st_llvm_settings){
        .short_names = style->names == ST_LLVM_NAMES_SHORT,
        .keeps_plain_names = true,
        .skips_line_zero = style->skips_line_zero,
        .package = args->package && *args->package ? args->package : NULL,
        .finds_gsym = !args->no_gsym,
        .gsym_dirs = args->gsym_dirs.items,
        .gsym_dir_count = args->gsym_dirs.count,
    };

    bool ok = args->filters_markup ? filter_markup(cli) : serve_requests(cli, &args->options);
    cli->exit_code = ST_EXIT_DONE; /* as LLVM's, also after a malformed request */
    return ok;
}
