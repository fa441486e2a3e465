#include "tools/crash/asys/folder.h"

#include <time.h>

#include "base/buffer.h"
#include "base/scan.h"
#include "io/output.h"

#define FOLDER_MODE 0750
#define NAME_ATTEMPTS 1000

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

bool st_asys_list_inputs(const struct st_analyze_request *request, struct st_inputs *inputs,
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

bool st_asys_make_folder(const struct st_analyze_request *request, struct st_path *folder,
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

bool st_asys_write(const char *folder, const char *name, struct st_slice content, mode_t mode,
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
