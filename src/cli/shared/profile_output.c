#include "cli/shared/profile_output.h"

#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scan.h"
#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "io/overwrite.h"
#include "profile_data/difference.h"
#include "tools/profile/hot_lines.h"

#define MOST_LABELS 64

static bool take_format(const struct st_option_use *use)
{
    ((struct st_profile_outputs *)use->args)->has_format = true;
    return true;
}

static bool check_label(const struct st_option_use *use)
{
    static const char *const taken[] = {"comm=", "process=", "pid=", "tid=", "state="};
    const char *equals = strchr(use->value, '=');
    if (!equals || equals == use->value || !equals[1]) {
        return st_cli_usage(use->cli, "--label takes KEY=VALUE, not '%s'", use->value);
    }
    for (size_t i = 0; i < ST_COUNT(taken); i++) {
        if (st_slice_starts(st_slice_of(use->value), taken[i])) {
            return st_cli_usage(use->cli, "--label %s: each sample has that key already",
                                use->value);
        }
    }
    return true;
}

#define ST_OPTIONS_TYPE struct st_profile_outputs

const struct st_option st_profile_output_options[] = {
    {"output", 'o', "FILE",
     "write to FILE, which appears only when it is whole. An ending such as .html, .svg, .pb.gz or "
     ".firefox.json chooses the format",
     ST_LIST(paths, ST_MOST_PROFILE_OUTPUTS), .take = st_take_output},
    {"format", 0, "NAME",
     "text is a summary, svg a flame graph, and html a page with several views",
     ST_FORMAT(st_profile_formats), .take = take_format},
    {"threads", 0, NULL, "show each thread apart", ST_SWITCH(splits_threads)},
    {"diff", 0, "FILE", "show what has changed since this profile, as text, svg or folded",
     ST_STRING(base_path)},
    {"normalize", 0, NULL, "with --diff, compare shares and not times", ST_SWITCH(normalizes)},
    {"rotate", 0, "SECONDS", "write new files at this interval, with the time in their names",
     ST_SECONDS(rotation_ns)},
    {"label", 0, "KEY=VALUE", "label each sample, in pprof and json", ST_LIST(labels, MOST_LABELS),
     .take = check_label},
    {0},
};

static const char *path_of(const struct st_profile_outputs *outputs, size_t index)
{
    return outputs->paths.count ? outputs->paths.items[index] : "-";
}

/* --format decides for a single file. Of several, it is for those whose ending names none. */
static bool choose_format(struct st_profile_outputs *outputs, size_t index)
{
    struct st_cli *cli = outputs->cli;
    const char *path = path_of(outputs, index);
    unsigned format = outputs->has_format ? cli->format : ST_PROFILE_TEXT;
    if (!outputs->has_format || outputs->count > 1) {
        if (st_slice_ends(st_slice_of(path), ".firefox.json")) {
            format = ST_PROFILE_FIREFOX;
        } else if (!st_format_by_ending(cli, st_profile_formats, path, &format)) {
            return false;
        }
    }

    outputs->formats[index] = format;
    if (outputs->base_path && !st_format_shows_differences(format)) {
        return st_cli_usage(cli, "--diff writes text, svg or folded, and not %s",
                            st_profile_formats[format]);
    }
    return true;
}

static bool is_same_place(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                 S_ISREG(first.st_mode) && st_is_same_file(&first, &second));
}

static bool check_path(struct st_profile_outputs *outputs, size_t index, const char *input)
{
    struct st_cli *cli = outputs->cli;
    const char *path = path_of(outputs, index);
    for (size_t i = 0; i < index; i++) {
        if (is_same_place(path, path_of(outputs, i))) {
            return st_cli_usage(cli, "-o is given %s twice", path);
        }
    }
    if (outputs->rotation_ns && strcmp(path, "-") == 0) {
        return st_cli_usage(cli, "--rotate needs a file; name one with -o");
    }

    cli->common.output = path;
    bool is_spared = st_cli_spares(cli, input) && st_cli_spares(cli, outputs->base_path);
    cli->common.output = NULL;
    return is_spared;
}

static bool check_flags(const struct st_profile_outputs *outputs)
{
    struct st_cli *cli = outputs->cli;
    if (outputs->normalizes && !outputs->base_path) {
        return st_cli_usage(cli, "--normalize needs --diff");
    }
    if (outputs->base_path && outputs->splits_threads) {
        return st_cli_usage(cli,
                            "--diff and --threads exclude each other: no two runs share a thread");
    }
    if (outputs->rotation_ns && outputs->rotation_ns < ST_NS_PER_SECOND) {
        return st_cli_usage(cli, "--rotate takes at least 1 second");
    }
    return true;
}

bool st_profile_outputs_open(struct st_cli *cli, struct st_profile_outputs *outputs,
                             const char *input, bool symbolizes)
{
    outputs->cli = cli;
    outputs->count = st_max(outputs->paths.count, (size_t)1);
    bool ok = check_flags(outputs);
    bool has_page = false;
    for (size_t i = 0; ok && i < outputs->count; i++) {
        ok = choose_format(outputs, i) && check_path(outputs, i, input) &&
             st_output_open(&outputs->files[i], path_of(outputs, i), &cli->err);
        if (ok && outputs->formats[i] == ST_PROFILE_PPROF && isatty(outputs->files[i].fd)) {
            return st_cli_usage(cli, "pprof is binary; name a file with -o");
        }
        has_page |= outputs->formats[i] == ST_PROFILE_HTML;
    }

    outputs->sources = st_cli_sources(cli, &outputs->source_flags);
    outputs->sources.is_off |= !has_page;
    if (ok && outputs->base_path) {
        outputs->base =
            st_profile_input_read(cli->symbolizer, outputs->base_path, symbolizes, &cli->err);
        return outputs->base != NULL;
    }
    return ok;
}

bool st_profile_outputs_use_stdout(const struct st_profile_outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        if (outputs->files[i].fd == STDOUT_FILENO) {
            return true;
        }
    }
    return false;
}

/* A summary on the terminal shows the notes itself. */
static void say_notes(const struct st_profile_outputs *outputs, const struct st_profile *profile)
{
    for (size_t i = 0; i < outputs->count; i++) {
        if (outputs->formats[i] == ST_PROFILE_TEXT && isatty(outputs->files[i].fd)) {
            return;
        }
    }
    ST_VEC_EACH (note, &profile->notes) {
        st_cli_say_warning(NULL, *note);
    }
}

static bool write_file(struct st_output *file, struct st_profile *profile,
                       enum st_profile_format format, struct st_error *err)
{
    return (st_profile_write(profile, format, file->fd, err) ||
            st_fail_in(err, "%s", file->name)) &&
           st_output_finish(file, err);
}

/* cpu.pb.gz becomes cpu-20270102T030405Z.pb.gz, by the part's start. */
static bool write_part(const char *path, struct st_profile *profile, enum st_profile_format format,
                       struct st_error *err)
{
    struct tm fields;
    char stamp[sizeof "-YYYYMMDDTHHMMSSZ"];
    time_t seconds = (time_t)(profile->start_ns / ST_NS_PER_SECOND);
    (void)strftime(stamp, sizeof stamp, "-%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &fields));

    const char *name = st_base_name(st_slice_of(path)).text;
    const char *ending = strchrnul(name + (*name == '.'), '.');
    ST_CLEANUP(st_buffer_free) struct st_buffer stamped = {0};
    st_put_format(&stamped, "%.*s%s%s", (int)(ending - path), path, stamp, ending);

    ST_CLEANUP(st_output_discard) struct st_output file = {0};
    return st_output_open(&file, st_must(st_buffer_string(&stamped)), err) &&
           write_file(&file, profile, format, err);
}

static bool write_all(struct st_profile_outputs *outputs, struct st_profile *profile,
                      struct st_error *err)
{
    bool ok = true;
    say_notes(outputs, profile);
    for (size_t i = 0; i < outputs->count; i++) {
        struct st_error own;
        bool is_written = outputs->rotation_ns
                              ? write_part(path_of(outputs, i), profile, outputs->formats[i], &own)
                              : write_file(&outputs->files[i], profile, outputs->formats[i], &own);
        if (!is_written && !ok) {
            st_cli_say("%s", err->message);
        }
        *err = is_written ? *err : own;
        ok &= is_written;
    }
    return ok;
}

static void set_label(struct st_profile *profile, const char *label)
{
    ST_VEC_EACH (old, &profile->labels) {
        if (strncmp(*old, label, strcspn(label, "=") + 1) == 0) {
            *old = label;
            return;
        }
    }
    st_vec_add(&profile->labels, label);
}

bool st_profile_outputs_write(struct st_profile_outputs *outputs, struct st_profile *profile,
                              struct st_error *err)
{
    profile->splits_threads = outputs->splits_threads;
    ST_VEC_EACH (label, &outputs->labels) {
        set_label(profile, *label);
    }
    if (!outputs->sources.is_off) {
        st_add_hot_lines(profile, outputs->cli->symbolizer, &outputs->sources);
    }
    if (!outputs->base) {
        return write_all(outputs, profile, err);
    }

    ST_CLEANUP(st_profile_free) struct st_profile difference;
    st_profile_init(&difference);
    difference.start_ns = profile->start_ns;
    return (st_profile_difference(&difference, &outputs->base->profile, profile,
                                  outputs->normalizes, err) ||
            st_fail_in(err, "--diff %s", outputs->base_path)) &&
           write_all(outputs, &difference, err);
}

void st_profile_outputs_close(struct st_profile_outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        st_output_discard(&outputs->files[i]);
    }
    st_profile_input_close(outputs->base);
}
