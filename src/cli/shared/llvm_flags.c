#include "cli/shared/llvm_flags.h"

#include "base/parallel.h"
#include "formats/elf/notes.h"

static const char help[] =
    "usage: symtrail llvm-symbolizer [FLAGS] [REQUEST...]\n"
    "\n"
    "Takes llvm-symbolizer's flags and speaks its protocol. With no requests it reads them from\n"
    "standard input, one a line: [CODE|DATA|FRAME] [FILE] ADDRESS or SYMBOL[+OFFSET]. Numbers are\n"
    "decimal unless they begin with 0x. As llvm-addr2line it reads hexadecimal, prints the GNU\n"
    "style, and has -f, -i and -C off. A link with either name runs this command.\n"
    "\n"
    "  -e, --obj FILE      the file of all requests; also --exe\n"
    "      --build-id HEX  find that file by its build id\n"
    "      --output-style STYLE\n"
    "                      LLVM (default), GNU or JSON\n"
    "  -a, --addresses     print each address\n"
    "  -f, --functions[=linkage|short|none]\n"
    "  -i, --inlines, --no-inlines\n"
    "  -C, --demangle, --no-demangle\n"
    "  -p, --pretty-print  one line for each frame; indented JSON\n"
    "  -s, --basenames     leave out directories\n"
    "      --relativenames leave out the directory of the compilation\n"
    "      --verbose       add where each function starts\n"
    "      --print-source-context-lines N\n"
    "      --adjust-vma N  take N off each address\n"
    "      --skip-line-zero\n"
    "                      for code without a line, the last line before it\n"
    "      --filter-markup copy a log from standard input, with names for its {{{markup}}}\n"
    "      --dwp FILE      the package of split DWARF\n"
    "      --gsym-file-directory DIR\n"
    "                      where else to seek FILE.gsym, for a FILE without DWARF; may be "
    "repeated\n"
    "      --disable-gsym  seek none\n"
    "      --no-debuginfod ask no server\n"
    "      --debug-file-directory DIR, --fallback-debug-path DIR\n"
    "                      the same as --debug-dir\n" ST_PLACE_HELP
    "      --jobs N        use at most N threads\n"
    "  @FILE               take more arguments from FILE\n"
    "  -h, --help          show this text\n"
    "  -v, --version       show the version\n"
    "\n"
    "Example:\n"
    "  symtrail llvm-symbolizer -e ./app 0x1262 'DATA 0x4020'\n"
    "  symtrail llvm-addr2line -e ./app -Cfi 1262\n";

enum action {
    IGNORE, /* it has no bearing on an ELF file, or on us */
    ADDRESSES,
    ADJUST,
    BASE_NAMES,
    BUILD_ID,
    CONTEXT,
    DEBUG_DIR,
    DEBUGINFOD,
    DEMANGLE,
    FUNCTIONS,
    GSYM_DIR,
    HELP,
    INLINES,
    JOBS,
    LAYOUT,
    MARKUP,
    NO_GSYM,
    OBJECT,
    PACKAGE,
    PRETTY,
    RELATIVE_NAMES,
    SKIP_LINE_ZERO,
    SYMBOL_PATH,
    SYSROOT,
    VERBOSE,
    VERSION,
};

/* A flag that has a default may still take a value after "=". One that has none needs a value. */
static const struct flag {
    const char *name;
    char letter;
    enum action action;
    const char *implied;
} known_flags[] = {
    {"addresses", 'a', ADDRESSES, "true"},
    {"adjust-vma", 0, ADJUST, NULL},
    {"basenames", 's', BASE_NAMES, "true"},
    {"build-id", 0, BUILD_ID, NULL},
    {"cache-size", 0, IGNORE, NULL},
    {"color", 0, IGNORE, ""},
    {"debug-dir", 0, DEBUG_DIR, NULL},
    {"debug-file-directory", 0, DEBUG_DIR, NULL},
    {"debuginfod", 0, DEBUGINFOD, "true"},
    {"default-arch", 0, IGNORE, NULL},
    {"demangle", 'C', DEMANGLE, "true"},
    {"dia", 0, IGNORE, ""},
    {"disable-gsym", 0, NO_GSYM, "true"},
    {"dsym-hint", 0, IGNORE, NULL},
    {"dwp", 0, PACKAGE, NULL},
    {"exe", 0, OBJECT, NULL},
    {"fallback-debug-path", 0, DEBUG_DIR, NULL},
    {"filter-markup", 0, MARKUP, "true"},
    {"functions", 'f', FUNCTIONS, "linkage"},
    {"gsym-file-directory", 0, GSYM_DIR, NULL},
    {"help", 'h', HELP, ""},
    {"inlines", 'i', INLINES, "true"},
    {"inlining", 0, INLINES, "true"},
    {"jobs", 0, JOBS, NULL},
    {"no-debuginfod", 0, DEBUGINFOD, "false"},
    {"no-demangle", 0, DEMANGLE, "false"},
    {"no-inlines", 0, INLINES, "false"},
    {"no-untag-addresses", 0, IGNORE, ""},
    {"obj", 'e', OBJECT, NULL},
    {"output-style", 0, LAYOUT, NULL},
    {"pretty-print", 'p', PRETTY, "true"},
    {"print-address", 0, ADDRESSES, "true"},
    {"print-source-context-lines", 0, CONTEXT, NULL},
    {"relative-address", 0, IGNORE, ""},
    {"relativenames", 0, RELATIVE_NAMES, "true"},
    {"skip-line-zero", 0, SKIP_LINE_ZERO, "true"},
    {"symbol-path", 0, SYMBOL_PATH, NULL},
    {"sysroot", 0, SYSROOT, NULL},
    {"untag-addresses", 0, IGNORE, ""},
    {"use-symbol-table", 0, IGNORE, ""},
    {"verbose", 0, VERBOSE, "true"},
    {"version", 'v', VERSION, ""},
};

/* A flag with its value. The functions that take one return false if the command is over. */
struct use {
    struct st_llvm_flags *flags;
    const struct flag *flag;
    const char *value;
};

static bool refuse(struct use use, const char *expected)
{
    st_cli_usage(use.flags->command, "--%s takes %s, not '%s'", use.flag->name, expected,
                 use.value);
    return false;
}

/* The index of the value in a list that ends in NULL, or -1. */
static int index_in(const char *value, const char *const *choices)
{
    for (int i = 0; choices[i]; i++) {
        if (strcmp(value, choices[i]) == 0) {
            return i;
        }
    }
    return -1;
}

static bool set_switch(struct use use, bool *is_on)
{
    int index = index_in(use.value, (const char *const[]){"false", "true", "0", "1", NULL});
    *is_on = index % 2 == 1;
    return index >= 0 || refuse(use, "true or false");
}

static bool clear_switch(struct use use, bool *is_off)
{
    bool is_on;
    bool ok = set_switch(use, &is_on);
    *is_off = !is_on;
    return ok;
}

static bool set_paths(struct use use, enum st_llvm_paths paths)
{
    bool is_on;
    bool ok = set_switch(use, &is_on);
    use.flags->options.style.paths = is_on ? paths : ST_LLVM_PATHS_WHOLE;
    return ok;
}

static bool set_number(struct use use, uint64_t most, uint64_t *number)
{
    return (st_llvm_parse_number(st_slice_of(use.value), number) && *number <= most) ||
           refuse(use, "a number");
}

static bool set_names(struct use use)
{
    int index = index_in(use.value, (const char *const[]){"none", "short", "linkage", NULL});
    use.flags->options.style.names = index < 0 ? ST_LLVM_NAMES_NONE : (enum st_llvm_names)index;
    return index >= 0 || refuse(use, "none, short or linkage");
}

static bool set_layout(struct use use)
{
    int index = index_in(use.value, (const char *const[]){"LLVM", "GNU", "JSON", NULL});
    use.flags->options.style.layout = index < 0 ? ST_LLVM_LAYOUT_LLVM : (enum st_llvm_layout)index;
    return index >= 0 || refuse(use, "LLVM, GNU or JSON");
}

static bool set_module(struct use use, bool is_build_id)
{
    struct st_llvm_options *options = &use.flags->options;
    struct st_build_id unused;
    if (options->module && options->is_build_id != is_build_id) {
        st_cli_usage(use.flags->command, "--build-id and --obj exclude each other");
        return false;
    }
    options->module = *use.value ? use.value : NULL;
    options->is_build_id = is_build_id;
    return !is_build_id || st_build_id_parse(&unused, st_slice_of(use.value)) ||
           refuse(use, "pairs of hexadecimal digits");
}

static bool set_jobs(struct use use)
{
    uint64_t jobs = 0;
    bool ok = st_cli_number(use.flags->command, "--jobs", use.value, 1, UINT32_MAX, &jobs);
    use.flags->common.jobs = (unsigned)st_min(jobs, ST_MAX_JOBS);
    return ok;
}

static bool print_and_end(struct st_llvm_flags *flags, const char *text)
{
    flags->exit_code = st_cli_print(text);
    return false;
}

static bool apply(struct use use)
{
    struct st_llvm_flags *flags = use.flags;
    struct st_llvm_style *style = &flags->options.style;
    switch (use.flag->action) {
    case ADDRESSES:
        return set_switch(use, &style->addresses);
    case ADJUST:
        return set_number(use, UINT64_MAX, &flags->options.adjustment);
    case BASE_NAMES:
        return set_paths(use, ST_LLVM_PATHS_BASE);
    case BUILD_ID:
        return set_module(use, true);
    case CONTEXT:
        return set_number(use, INT32_MAX, &style->context_lines);
    case DEBUG_DIR:
        return st_cli_add_folders(flags->command, &flags->common.debug_dirs, use.value);
    case DEBUGINFOD:
        return clear_switch(use, &flags->no_debuginfod);
    case DEMANGLE:
        return clear_switch(use, &flags->common.no_demangle);
    case FUNCTIONS:
        return set_names(use);
    case GSYM_DIR:
        return st_cli_add_folders(flags->command, &flags->gsym_dirs, use.value);
    case HELP:
        return print_and_end(flags, help);
    case INLINES:
        return set_switch(use, &style->inlines);
    case JOBS:
        return set_jobs(use);
    case LAYOUT:
        return set_layout(use);
    case MARKUP:
        return set_switch(use, &flags->filters_markup);
    case NO_GSYM:
        return set_switch(use, &flags->no_gsym);
    case OBJECT:
        return set_module(use, false);
    case PACKAGE:
        flags->package = *use.value ? use.value : NULL;
        return true;
    case PRETTY:
        return set_switch(use, &style->pretty);
    case RELATIVE_NAMES:
        return set_paths(use, ST_LLVM_PATHS_RELATIVE);
    case SKIP_LINE_ZERO:
        return set_switch(use, &style->skips_line_zero);
    case SYMBOL_PATH:
        return st_cli_add_folders(flags->command, &flags->common.symbol_paths, use.value);
    case SYSROOT:
        flags->common.sysroot = use.value;
        return true;
    case VERBOSE:
        return set_switch(use, &style->verbose);
    case VERSION:
        return print_and_end(flags, "symtrail llvm-symbolizer " ST_VERSION
                                    " (compatible with LLVM version 22.1.8)\n");
    case IGNORE:
        break;
    }
    return true;
}

/* By its name, or if that is empty, by its letter. */
static const struct flag *find_flag(struct st_slice name, char letter)
{
    for (const struct flag *flag = known_flags; flag < known_flags + ST_COUNT(known_flags);
         flag++) {
        if (name.length ? st_slice_equal(name, st_slice_of(flag->name))
                        : letter && flag->letter == letter) {
            return flag;
        }
    }
    return NULL;
}

/* Without `value`, a flag that needs one takes the word after *word. */
static bool take_flag(struct st_llvm_flags *flags, const struct flag *flag, const char *value,
                      char ***word)
{
    value = value ? value : flag->implied;
    if (!value && !(*word)[1]) {
        st_cli_usage(flags->command, "%s needs a value", **word);
        return false;
    }
    return apply((struct use){flags, flag, value ? value : *++*word});
}

/* A long flag after one dash or two, or else a group of letters. */
static bool take_word(struct st_llvm_flags *flags, char ***word)
{
    const char *at = **word + 1;
    const char *name = at + (*at == '-');
    size_t length = strcspn(name, "=");
    const struct flag *flag = find_flag((struct st_slice){name, length}, 0);
    if (flag) {
        return take_flag(flags, flag, name[length] ? name + length + 1 : NULL, word);
    }

    for (; (flag = find_flag((struct st_slice){0}, *at)); at++) {
        if (at[1] == '=' || at[1] == '\0' || !flag->implied) {
            return take_flag(flags, flag, at[1] ? at + 1 + (at[1] == '=') : NULL, word);
        }
        if (!take_flag(flags, flag, NULL, word)) {
            return false;
        }
    }
    st_cli_usage(flags->command, "unknown flag %s", **word);
    return false;
}

bool st_llvm_flags_parse(struct st_llvm_flags *flags, enum st_llvm_tool tool, int argc, char **argv)
{
    bool is_addr2line = tool == ST_LLVM_ADDR2LINE;
    *flags = (struct st_llvm_flags){
        .command = is_addr2line ? "llvm-addr2line" : "llvm-symbolizer",
        .options.style = {.layout = is_addr2line ? ST_LLVM_LAYOUT_GNU : ST_LLVM_LAYOUT_LLVM,
                          .names = is_addr2line ? ST_LLVM_NAMES_NONE : ST_LLVM_NAMES_LINKAGE,
                          .inlines = !is_addr2line},
        .options.is_hex = is_addr2line,
        .common.no_demangle = is_addr2line,
        .exit_code = ST_EXIT_FAILED, /* as LLVM's, also for wrong usage */
    };

    bool takes_flags = true;
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (takes_flags && strcmp(*word, "--") == 0) {
            takes_flags = false;
        } else if (takes_flags && (*word)[0] == '-' && (*word)[1]) {
            if (!take_word(flags, &word)) {
                return false;
            }
        } else if (**word) {
            char *request = *word; /* a swap, since the words are freed later */
            *word = argv[++flags->request_count];
            argv[flags->request_count] = request;
        }
    }

    bool reads_input =
        flags->request_count == 0 || (flags->request_count == 1 && strcmp(argv[1], "-") == 0);
    flags->options.style.is_list = !reads_input;
    return true;
}
