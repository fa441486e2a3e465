#include "cli/gdb_commands.h"

#include "cli/shared/async_flags.h"
#include "io/escape.h"
#include "io/output.h"
#include "tools/async/gdb/status.h"
#include "tools/async/output/view.h"
#include "tools/async/tracing/listing.h"

enum {
    FLAG_LOCALS = ST_FLAG_FIRST_WHITELIST_FREE,
    FLAG_EACH,
    FLAG_PANEL,
    FLAG_GENERATE,
    FLAG_CLEAR,
    FLAG_ROOT,
    FLAG_INFER,
};

#define OUTPUT_HELP "  -o, --output FILE   write to FILE\n"

#define FLAG(name, value)                                                                          \
    {                                                                                              \
        name, no_argument, NULL, value                                                             \
    }
#define VALUE_FLAG(name, value)                                                                    \
    {                                                                                              \
        name, required_argument, NULL, value                                                       \
    }
#define OUTPUT_FLAGS VALUE_FLAG("output", 'o'), VALUE_FLAG("format", ST_FLAG_FORMAT)

/* One use of a command. */
struct call {
    struct st_gdb_engine *engine;
    struct st_async_view view;
    int format;
    bool wants_locals;
    bool generates;
    bool infers_root;
    bool has_output_file;
    const char *root;
    struct st_whitelist whitelist;
    char **arguments; /* then NULL */
    struct st_buffer out;
    struct st_error err;
};

static const char *const only_text[] = {"text", NULL};
static const char *const text_or_json[] = {"text", "json", NULL};

static bool run_tree(struct call *call)
{
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool is_done = st_gdb_snapshot(call->engine, call->wants_locals, &tree, &call->err);
    if (is_done) {
        call->view.style = (enum st_async_style)call->format;
        call->view.has_colour &= !call->has_output_file;
        st_async_view_put(&call->view, &tree, &call->out);
        st_async_view_end(&call->view, &call->out);
    }
    st_async_tree_free(&tree);
    return is_done;
}

static bool run_list(struct call *call)
{
    if (!st_gdb_read_functions(call->engine, &call->err)) {
        return false;
    }
    ST_VEC_EACH (functions, &call->engine->functions) {
        st_listing_put(*functions, st_gdb_whitelist(call->engine), call->format != 0, &call->out);
    }
    return true;
}

static bool changes_whitelist(const struct call *call)
{
    return call->generates || call->whitelist.is_explicit || call->whitelist.rules.count > 0;
}

static bool apply_choices(struct call *call)
{
    return (!changes_whitelist(call) ||
            st_gdb_set_whitelist(call->engine, &call->whitelist, &call->err)) &&
           (!(call->root || call->infers_root) ||
            st_gdb_set_root(call->engine, call->root, &call->err));
}

static bool run_status(struct call *call)
{
    return st_gdb_put_status(call->engine, call->format != 0, &call->out, &call->err);
}

static bool run_whitelist(struct call *call)
{
    struct st_gdb_engine *engine = call->engine;
    bool prints_it = !changes_whitelist(call) || call->has_output_file;
    call->generates |= !engine->whitelist;
    if (!apply_choices(call) || !st_gdb_read_functions(engine, &call->err)) {
        return false;
    }
    if (prints_it) {
        st_whitelist_put(engine->whitelist, engine->functions.items, engine->functions.count,
                         &call->out);
    }
    return prints_it || run_status(call);
}

static bool run_root(struct call *call)
{
    call->root = call->arguments[0];
    if (call->root && call->infers_root) {
        return st_fail(&call->err, "give a function or --infer, not both");
    }
    return apply_choices(call) && st_gdb_put_root(call->engine, &call->out, &call->err);
}

static bool run_trace(struct call *call)
{
    return apply_choices(call) && st_gdb_set_tracing(call->engine, true, &call->err) &&
           run_status(call);
}

static bool run_untrace(struct call *call)
{
    return st_gdb_set_tracing(call->engine, false, &call->err);
}

static bool run_exe(struct call *call)
{
    for (char **path = call->arguments; *path; path++) {
        if (!st_gdb_add_program(call->engine, *path, &call->err)) {
            return false;
        }
    }
    if (!call->arguments[0]) {
        ST_VEC_EACH (path, &call->engine->user_programs) {
            st_put_printable(&call->out, st_slice_of(*path));
            st_put_char(&call->out, '\n');
        }
    }
    return true;
}

static const struct command {
    const char *name;
    bool (*run)(struct call *call);
    const char *const *formats;
    int most_arguments;
    struct option flags[8];
    const char *help;
} commands[] = {
    {"async tree",
     run_tree,
     st_async_styles,
     0,
     {FLAG("help", 'h'), OUTPUT_FLAGS, FLAG("locals", FLAG_LOCALS), FLAG("each", FLAG_EACH),
      FLAG("panel", FLAG_PANEL)},
     "usage: async tree [FLAGS]\n\n"
     "Prints every future, with its CID and polls if it is traced. After a traced program has\n"
     "ended, it prints what tracing saw.\n\n"
     "      --format F      text, json or html\n"
     "      --locals        show the futures' live locals\n"
     "      --each          do not group equal tasks\n" OUTPUT_HELP},
    {"async list",
     run_list,
     text_or_json,
     0,
     {FLAG("help", 'h'), OUTPUT_FLAGS},
     "usage: async list [FLAGS]\n\n"
     "Lists the functions that can be traced, by crate.\n\n"
     "      --format F      text or json\n" OUTPUT_HELP},
    {"async whitelist",
     run_whitelist,
     only_text,
     0,
     {FLAG("help", 'h'), VALUE_FLAG("output", 'o'), ST_WHITELIST_LONG_FLAGS,
      FLAG("generate", FLAG_GENERATE), FLAG("clear", FLAG_CLEAR)},
     "usage: async whitelist [FLAGS]\n\n"
     "Prints the whitelist as a file to edit. All flags but -o replace it, also while tracing.\n\n"
     "      --generate      the futures of your own crates, which is the default\n"
     "      --clear         nothing but what other flags add\n" ST_WHITELIST_HELP OUTPUT_HELP},
    {"async root",
     run_root,
     only_text,
     1,
     {FLAG("help", 'h'), FLAG("infer", FLAG_INFER)},
     "usage: async root [FUNCTION | --infer]\n\n"
     "Shows or sets the async function where tracing begins.\n\n"
     "      --infer         begin at each outermost one, which is the default\n"},
    {"async trace",
     run_trace,
     only_text,
     0,
     {FLAG("help", 'h'), ST_WHITELIST_LONG_FLAGS, VALUE_FLAG("root", FLAG_ROOT)},
     "usage: async trace [FLAGS]\n\n"
     "Counts polls from now on, also in later runs. It does not resume the program.\n\n"
     "      --root FUNCTION begin at this async function\n" ST_WHITELIST_HELP},
    {"async untrace",
     run_untrace,
     only_text,
     0,
     {FLAG("help", 'h')},
     "usage: async untrace\n\nRemoves the breakpoints of tracing.\n"},
    {"async status",
     run_status,
     text_or_json,
     0,
     {FLAG("help", 'h'), OUTPUT_FLAGS},
     "usage: async status [FLAGS]\n\n"
     "Shows whether tracing is on, the whitelist's crates, and the root.\n\n"
     "      --format F      text or json\n" OUTPUT_HELP},
    {"async exe",
     run_exe,
     only_text,
     ST_SESSION_MAX_PROGRAMS,
     {FLAG("help", 'h')},
     "usage: async exe [ELF...]\n\n"
     "Adds programs that the kernel runs, or lists them. The tree, tracing, your breakpoints and\n"
     "GDB's symbols then follow each switch between them.\n"},
};

static void take_flag(struct call *call, int flag)
{
    call->wants_locals |= flag == FLAG_LOCALS;
    call->view.lists_each |= flag == FLAG_EACH;
    call->view.groups_json |= flag == FLAG_PANEL;
    call->infers_root |= flag == FLAG_INFER;
    call->generates |= flag == FLAG_GENERATE;
    call->whitelist.is_explicit |= flag == FLAG_CLEAR;
    call->root = flag == FLAG_ROOT ? optarg : call->root;
}

static bool print(struct call *call, const char *path)
{
    struct st_output output;
    if (!st_output_open(&output, path, &call->err)) {
        return false;
    }
    bool is_done = (st_buffer_flush(&call->out, output.fd, &call->err) ||
                    st_fail_in(&call->err, "%s", output.name)) &&
                   st_output_finish(&output, &call->err);
    st_output_discard(&output);
    return is_done;
}

static bool output_spares_files(const struct st_command_line *line,
                                const struct st_gdb_engine *engine)
{
    bool spares = st_cli_output_spares(line, engine->program.text) &&
                  st_cli_output_spares(line, engine->name.text);
    ST_VEC_EACH (path, &engine->user_programs) {
        spares = spares && st_cli_output_spares(line, *path);
    }
    return spares;
}

static int run_call(struct call *call, const struct command *command, struct st_command_line *line)
{
    optind = 0; /* getopt forgets the last command */
    for (int flag; (flag = st_whitelist_next_flag(line, &call->whitelist)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line->exit_code;
        }
        take_flag(call, flag);
    }
    if (line->argc - optind > command->most_arguments) {
        return st_cli_usage(command->name, "unexpected argument '%s'",
                            line->argv[optind + command->most_arguments]);
    }
    call->arguments = line->argv + optind;
    call->has_output_file = line->common.output;
    call->format = st_cli_choose_format(line, command->formats);
    if (call->format < 0 || !output_spares_files(line, call->engine)) {
        return ST_EXIT_USAGE;
    }
    return command->run(call) && print(call, line->common.output) ? ST_EXIT_DONE
                                                                  : st_cli_fail(&call->err);
}

int st_gdb_run_command(struct st_gdb_engine *engine, bool has_colour, int argc, char **argv)
{
    for (const struct command *it = commands; it < commands + ST_COUNT(commands); it++) {
        if (strcmp(it->name + strlen("async "), argv[0]) != 0) {
            continue;
        }
        struct call call = {.engine = engine, .view.has_colour = has_colour};
        struct st_command_line line = {
            .command = it->name,
            .help = it->help,
            .short_flags = ":" ST_COMMON_SHORT_FLAGS,
            .long_flags = it->flags,
            .argc = argc,
            .argv = argv,
        };
        int exit_code = run_call(&call, it, &line);
        st_whitelist_free(&call.whitelist);
        st_buffer_free(&call.out);
        return exit_code;
    }
    st_cli_say("unknown command '%s'; see 'help async'", argv[0]);
    return ST_EXIT_USAGE;
}
