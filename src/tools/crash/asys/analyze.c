#include "tools/crash/asys/analyze.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/scan.h"
#include "io/lines.h"
#include "io/output.h"
#include "tools/crash/asys/core.h"
#include "tools/crash/asys/layouts.h"
#include "tools/crash/input/inputs.h"

#define MAX_TEXT_SIZE (64 * ST_MIB)
#define NAME_ATTEMPTS 1000
#define FOLDER_MODE 0750
#define RESULT_MODE 0640
#define CORE_RESULT_MODE 0600 /* it can hold registers */

const char *const st_analyze_mode_names[ST_ANALYZE_MODES] = {"coretrace", "stackcore", "coredump"};

struct analyze_run {
    const struct st_analyze_request *request;
    struct st_libraries libraries;
    struct st_path folder;
    struct st_inputs inputs;
    size_t name_at;
    struct st_hints hints;
    atomic_size_t taken;
    size_t count; /* of inputs */
    atomic_size_t failed;
};

/* Whether `path`, which need not exist yet, is the folder `root` or lies in it. */
static bool lies_in(const char *path, const char *root)
{
    struct st_path existing;
    struct st_path real;
    st_path_format(&existing, "%s%s", path[0] == '/' ? "/." : "./", path);
    while (!realpath(existing.text, real.text)) {
        char *slash = strrchr(existing.text, '/');
        if (!slash) {
            return false;
        }
        *slash = '\0';
    }

    return st_path_is_under(real.text, root);
}

static bool has_mode_name(const struct st_analyze_request *request, const char *path)
{
    return st_slice_starts(st_base_name(st_slice_of(path)), st_analyze_mode_names[request->mode]);
}

static bool list_folder(const struct st_analyze_request *request, const char *root,
                        struct st_inputs *inputs, struct st_error *err)
{
    if (lies_in(request->output, root)) {
        return st_fail(err, "the output folder %s must not be in %s; set --output", request->output,
                       request->folder);
    }
    st_inputs_add(inputs, root);

    size_t kept = 0;
    ST_VEC_EACH (input, &inputs->list) {
        if (input->error ? !input->is_named : has_mode_name(request, input->path)) {
            inputs->list.items[kept++] = *input;
        }
    }
    inputs->list.count = kept;
    return kept > 0 || st_fail(err, "%s: no file's name begins with '%s'", request->folder,
                               st_analyze_mode_names[request->mode]);
}

/*
 * Lists the request's file, or those in its folder whose names begin with the mode's. From
 * *name_at on, an input's path is also that of its result in the output folder.
 */
static bool list_inputs(const struct st_analyze_request *request, struct st_inputs *inputs,
                        size_t *name_at, struct st_error *err)
{
    const char *given = request->folder ? request->folder : request->file;
    struct st_path real;
    struct stat status;
    if (!realpath(given, real.text) || stat(real.text, &status) != 0) {
        return st_fail_errno(err, "%s", given);
    }
    if (!request->folder != !S_ISDIR(status.st_mode)) {
        return st_fail(err, "%s: --file takes a file, and --path a folder", given);
    }

    const char *path = request->folder ? real.text : given;
    *name_at = (size_t)(st_base_name(st_slice_of(path)).text - path);
    if (request->folder) {
        return list_folder(request, path, inputs, err);
    }
    if (!has_mode_name(request, path)) {
        return st_fail(err, "%s: its name must begin with '%s'", path,
                       st_analyze_mode_names[request->mode]);
    }
    st_inputs_add(inputs, path);
    return true;
}

/* Makes the folders that the path leads through, from `first` bytes in. */
static bool make_parents(struct st_path *path, size_t first, struct st_error *err)
{
    for (char *slash = strchr(path->text + first, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool ok = mkdir(path->text, FOLDER_MODE) == 0 || errno == EEXIST ||
                  st_fail_errno(err, "%s", path->text);
        *slash = '/';
        if (!ok) {
            return false;
        }
    }
    return true;
}

/* Makes OUTPUT/asys_output_TIMESTAMP, which no earlier run has. */
static bool make_folder(const struct st_analyze_request *request, struct st_path *folder,
                        struct st_error *err)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        struct timespec now;
        struct tm local;
        char stamp[32] = "";
        clock_gettime(CLOCK_REALTIME, &now);
        (void)strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", localtime_r(&now.tv_sec, &local));
        if (!st_path_format(folder, "%s/asys_output_%s%03ld", request->output, stamp,
                            now.tv_nsec / 1000000)) {
            return st_fail_as(err, ENAMETOOLONG, "%s: the path is too long", request->output);
        }
        if (!make_parents(folder, 1, err)) {
            return false;
        }
        if (mkdir(folder->text, FOLDER_MODE) == 0) {
            return true;
        }
        if (errno != EEXIST) {
            break;
        }
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return st_fail_errno(err, "%s", folder->text);
}

/* Writes FOLDER/NAME whole or not at all, and makes the folders in NAME. */
static bool write_result(const char *folder, const char *name, struct st_slice content, mode_t mode,
                         struct st_error *err)
{
    struct st_path path;
    struct st_output output;
    if (!st_path_format(&path, "%s/%s", folder, name)) {
        return st_fail_as(err, ENAMETOOLONG, "%s: its result's path is too long", name);
    }
    if (!make_parents(&path, strlen(folder) + 1, err) || !st_output_open(&output, path.text, err)) {
        return false;
    }

    fchmod(output.fd, mode);
    if (!st_write_all(output.fd, content.text, content.length, err)) {
        st_output_discard(&output);
        return st_fail_in(err, "%s", path.text);
    }
    return st_output_finish(&output, err);
}

static bool read_content(int fd, struct st_buffer *content, struct st_error *err)
{
    struct st_lines lines;
    struct st_slice line;
    enum st_line_status status;
    st_lines_init(&lines, fd);
    while ((status = st_lines_next_plain(&lines, &line, err)) == ST_LINE &&
           content->bytes.count <= MAX_TEXT_SIZE) {
        st_put_bytes(content, line.text, line.length);
        st_put_char(content, '\n');
    }
    st_lines_free(&lines);

    if (status == ST_LINE) {
        return st_fail_as(err, EFBIG, "larger than the limit of %zu MiB", MAX_TEXT_SIZE / ST_MIB);
    }
    if (status == ST_LINE_TOO_LONG) {
        return st_fail_in(err, "line %" PRIu64, lines.number);
    }
    st_must(!content->failed);
    return status == ST_LINE_END && (content->bytes.count > 0 || st_fail(err, "the file is empty"));
}

/* As with asys, a file that fails is in the results all the same, unchanged. */
static void copy_raw(const struct analyze_run *run, const struct st_input *input)
{
    ST_AUTO_FREE st_bytes raw = {0};
    struct st_error ignored;
    if (st_read_whole(input->path, MAX_TEXT_SIZE, &raw, &ignored)) {
        write_result(run->folder.text, input->path + run->name_at,
                     (struct st_slice){(char *)raw.items, raw.count}, RESULT_MODE, &ignored);
    }
}

static bool analyze_text(struct analyze_run *run, const struct st_input *input,
                         struct st_error *err)
{
    int fd = st_input_open(input, err);
    if (fd < 0) {
        return st_fail_in(err, "%s", input->path);
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer content = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer result = {0};
    bool ok = read_content(fd, &content, err) &&
              st_asys_rewrite(run->request, &run->libraries, &run->hints, st_buffer_slice(&content),
                              &result, err);
    bool can_be_copied = lseek(fd, 0, SEEK_SET) == 0;
    close(fd);
    if (ok) {
        return write_result(run->folder.text, input->path + run->name_at, st_buffer_slice(&result),
                            RESULT_MODE, err);
    }

    if (can_be_copied) {
        copy_raw(run, input);
    }
    return st_fail_in(err, "%s", input->path);
}

static void work(void *context)
{
    struct analyze_run *run = context;
    for (size_t index; (index = run->taken++) < run->inputs.list.count;) {
        struct st_error err;
        if (!analyze_text(run, &run->inputs.list.items[index], &err)) {
            st_warn(&run->request->complaints, "%s", err.message);
            run->failed++;
        }
    }
}

static bool analyze_texts(struct symtrail *symbolizer, struct analyze_run *run,
                          struct st_error *err)
{
    st_inputs_init(&run->inputs);
    st_hints_init(&run->hints, &symbolizer->settings.warner);
    bool ok = st_libraries_init(&run->libraries, symbolizer, NULL, err) &&
              list_inputs(run->request, &run->inputs, &run->name_at, err) &&
              make_folder(run->request, &run->folder, err);
    if (ok) {
        run->count = run->inputs.list.count;
        st_run_parallel((unsigned)st_min(symbolizer->settings.jobs, run->count), work, run);
    }
    st_inputs_free(&run->inputs);
    st_libraries_free(&run->libraries);
    st_hints_free(&run->hints);
    return ok;
}

static bool analyze_core(struct symtrail *symbolizer, struct analyze_run *run, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer result = {0};
    uint64_t pid = 0;
    if (!st_asys_write_core(symbolizer, run->request, &result, &pid, err) ||
        !make_folder(run->request, &run->folder, err)) {
        return false;
    }

    struct st_path name;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    st_path_format(&name, "stackcore_%s_%" PRIu64 "_%lld%03ld.txt",
                   st_base_name(st_slice_of(run->request->exe)).text, pid, (long long)now.tv_sec,
                   now.tv_nsec / 1000000);
    return write_result(run->folder.text, name.text, st_buffer_slice(&result), CORE_RESULT_MODE,
                        err);
}

/* With no usable folder, every frame would silently stay an offset. */
static bool check_symbol_path(const st_paths *paths, struct st_error *err)
{
    bool found = paths->count == 0;
    ST_VEC_EACH (path, paths) {
        DIR *folder = found ? NULL : opendir(*path);
        for (int entries = 0; folder && !found && readdir(folder);) {
            found = ++entries > 2; /* "." and ".." */
        }
        if (folder) {
            closedir(folder);
        }
    }
    return found || st_fail(err, "--symbol_path names no folder that has files in it");
}

bool st_analyze(struct symtrail *symbolizer, const struct st_analyze_request *request,
                struct st_analyze_outcome *outcome, struct st_error *err)
{
    struct analyze_run run = {.request = request, .count = 1};
    if (!check_symbol_path(&symbolizer->settings.symbol_paths, err)) {
        return false;
    }
    if (request->mode == ST_ANALYZE_COREDUMP ? !analyze_core(symbolizer, &run, err)
                                             : !analyze_texts(symbolizer, &run, err)) {
        return false;
    }
    *outcome = (struct st_analyze_outcome){run.folder, run.count - run.failed, run.failed};
    return true;
}
