#include "cli/shared/common.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/must.h"
#include "base/parallel.h"
#include "io/overwrite.h"

const char *const st_text_only[] = {"text", NULL};
const char *const st_text_or_json[] = {"text", "json", NULL};

/* Root may write to any file, but means a read-only one to stay as much as others do. */
bool st_take_output(const struct st_option_use *use)
{
    const char *path = use->value;
    struct stat existing;
    use->cli->common.output = path;
    if (strcmp(path, "-") == 0 || stat(path, &existing) != 0 || !S_ISREG(existing.st_mode)) {
        return true;
    }

    bool is_writable = (existing.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) && !access(path, W_OK);
    if (!is_writable && st_output_descriptor(path) < 0) {
        return st_cli_usage(use->cli, "-o would replace %s, which is read-only", path);
    }
    struct stat input;
    if (fstat(STDIN_FILENO, &input) == 0 && st_is_same_file(&input, &existing)) {
        return st_cli_usage(use->cli, "-o would replace %s, which is standard input", path);
    }
    st_watch_for_overwrite(&existing);
    return true;
}

static bool lower_jobs(const struct st_option_use *use)
{
    use->cli->common.jobs = (unsigned)st_min(use->cli->common.jobs, ST_MAX_JOBS);
    return true;
}

#define ST_OPTIONS_TYPE struct st_common_flags

const struct st_option st_system_options[] = {
    {"debug-dir", 0, "DIR", "look for debug files in DIR, which is laid out like /usr/lib/debug",
     ST_LIST(debug_dirs, ST_MOST_FOLDER_FLAGS)},
    {"sysroot", 0, "DIR", "DIR is a copy of the root folder of the machine that ran the code",
     ST_STRING(sysroot)},
    {0},
};

const struct st_option st_symbol_path_options[] = {
    {"symbol-path", 0, "DIRS", "look for programs and debug files anywhere under DIRS (a,b or a:b)",
     ST_LIST(symbol_paths, ST_MOST_FOLDER_FLAGS)},
    {0},
};

const struct st_option st_jobs_options[] = {
    {"jobs", 0, "N", "use at most N threads (default: one per processor)",
     ST_NUMBER(jobs, 1, UINT32_MAX), .take = lower_jobs},
    {0},
};

const struct st_option st_output_options[] = {
    {"output", 'o', "FILE",
     "write to FILE, which appears only when it is whole. An ending such as .json chooses the "
     "format",
     ST_OUTPUT},
    {0},
};

const struct st_option st_symbolizer_options[] = {
    {ST_COMMON(st_symbol_path_options)},
    {ST_COMMON(st_system_options)},
    {ST_COMMON(st_jobs_options)},
    {"no-demangle", 0, NULL, "leave names mangled", ST_SWITCH(no_demangle)},
    {0},
};

const struct st_option st_common_options[] = {
    {ST_COMMON(st_output_options)},
    {ST_COMMON(st_symbolizer_options)},
    {0},
};

static void warn_if_missing(const char *flag, const char *folder)
{
    struct st_error err;
    if (folder && *folder && access(folder, F_OK) != 0) {
        st_fail_errno(&err, "%s %s", flag, folder);
        st_cli_say_warning(NULL, err.message);
    }
}

st_paths st_cli_folders(struct st_cli *cli, const char *flag, struct st_option_list values)
{
    st_paths folders = {0};
    for (size_t i = 0; i < values.count; i++) {
        /* A value that names a folder as it stands is not split. */
        const char *separators = access(values.items[i], F_OK) == 0 ? "" : ",:";
        for (const char *rest = values.items[i]; *(rest += strspn(rest, separators));) {
            char *folder = st_cli_keep(cli, strndup(rest, strcspn(rest, separators)));
            st_vec_add(&folders, folder);
            warn_if_missing(flag, folder);
            rest += strlen(folder);
        }
    }
    st_vec_add(&folders, NULL);
    folders.count--;
    st_cli_keep(cli, (void *)folders.items);
    return folders;
}

bool st_cli_open_symbolizer(struct st_cli *cli)
{
    const struct st_common_flags *flags = &cli->common;
    warn_if_missing("--sysroot", flags->sysroot);
    st_paths debug_dirs = st_cli_folders(cli, "--debug-dir", flags->debug_dirs);
    st_paths symbol_paths = st_cli_folders(cli, "--symbol-path", flags->symbol_paths);
    struct symtrail_options options = {
        .size = sizeof options,
        .flags = SYMTRAIL_MAP_FILES | (flags->no_demangle ? SYMTRAIL_NO_DEMANGLE : 0),
        .jobs = flags->jobs,
        .warn = st_cli_say_warning,
        .debug_dirs = (const char *const *)debug_dirs.items,
        .symbol_paths = (const char *const *)symbol_paths.items,
        .sysroot = flags->sysroot,
    };

    struct symtrail_error error;
    cli->symbolizer = symtrail_new(&options, &error);
    return cli->symbolizer || st_fail_as(&cli->err, error.code, "%s", error.message);
}

void st_cli_say_status(const char *program, int status)
{
    if (status < 0) {
        st_cli_say("%s is still running", program);
    } else if (WIFSIGNALED(status)) {
        st_cli_say("%s was ended by signal %d (%s)", program, WTERMSIG(status),
                   strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
        st_cli_say("%s exited with status %d", program, WEXITSTATUS(status));
    }
}
