#include "tools/async/tracing/process_setup.h"

#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"

static struct st_cached *open_file(struct st_tracer *tracer, const char *path, const char *shown_as,
                                   struct st_error *err)
{
    struct symtrail *symbolizer = tracer->symbolizer;
    struct st_file *file = st_file_open_as(path, shown_as, symbolizer->settings.map_files, err);
    return file ? st_cache_adopt(&symbolizer->cache, file, err) : NULL;
}

static bool add_once(struct st_tracer *tracer, struct st_cached *cached, struct st_error *err)
{
    const struct stat *ours = &cached->file->opened_as;
    ST_VEC_EACH (program, &tracer->programs) {
        const struct stat *other = &program->file->file->opened_as;
        if (other->st_dev == ours->st_dev && other->st_ino == ours->st_ino) {
            st_cache_release(cached, false); /* its polls would be counted twice */
            return true;
        }
    }
    return st_tracer_add_file(tracer, cached, err) &&
           st_tracer_read_functions(tracer, st_vec_last(&tracer->programs), err);
}

/* As execvp would. */
static bool find_command(const char *name, struct st_path *path, struct st_error *err)
{
    const char *folders = getenv("PATH");
    struct st_slice rest = st_slice_of(folders ? folders : "/bin:/usr/bin");
    while (!strchr(name, '/') && rest.length > 0) {
        struct st_slice folder = st_scan_until(&rest, ':');
        struct stat status;
        st_path_format(path, "%.*s%s%s", (int)folder.length, folder.text, folder.length ? "/" : "",
                       name);
        if (access(path->text, X_OK) == 0 && stat(path->text, &status) == 0 &&
            S_ISREG(status.st_mode)) {
            return true;
        }
    }
    st_path_format(path, "%s", name);
    return strchr(name, '/') || st_fail_as(err, ENOENT, "cannot run %s: it is not in PATH", name);
}

static bool add_executable(struct st_tracer *tracer, const char *command, uint32_t pid,
                           struct st_error *err)
{
    struct st_path path;
    char name[PATH_MAX] = {0};
    if (command && !find_command(command, &path, err)) {
        return false;
    }
    if (!command) {
        st_path_format(&path, "/proc/%u/exe", pid);
    }
    bool is_named = !command && readlink(path.text, name, sizeof name - 1) > 0;
    struct st_cached *cached = open_file(tracer, path.text, is_named ? name : path.text, err);
    if (!cached) {
        return false;
    }
    if (add_once(tracer, cached, err)) {
        return true;
    }
    struct st_error cause = *err;
    return cause.code != ENOMEM &&
           st_fail_as(err, cause.code,
                      "%s. If the Rust code is in another file, name that with --exe",
                      cause.message);
}

static bool plan(struct st_tracer *tracer, const struct st_trace_request *request,
                 struct st_error *err)
{
    struct st_plan_options options = {&request->whitelist, request->root, .wants_leaves = true};
    if ((!st_tracer_check_whitelist(tracer, &request->whitelist, err) && !request->root) ||
        !st_tracer_plan(tracer, &options, err)) {
        return false;
    }
    bool has_probes = false;
    ST_VEC_EACH (program, &tracer->programs) {
        has_probes |= program->plan->probes.count > 0;
    }
    if (!has_probes) {
        st_warn(&tracer->symbolizer->settings.warner,
                "no future on the whitelist can be counted; see `symtrail async list`");
    }
    return true;
}

static bool add_trigger(struct st_tracer *tracer, const char *name, struct st_error *err)
{
    struct st_trigger trigger = {.function = name};
    if (!st_tracer_add_trigger(tracer, &trigger, err)) {
        return false;
    }
    if (!trigger.has_entries) {
        return trigger.is_complete
                   ? st_fail(err, "no function is named '%s'; see `symtrail async list`", name)
                   : st_fail(err, "%s is only inlined or merged, which leaves no place to stop at",
                             name);
    }
    if (!trigger.is_complete) {
        st_warn(&tracer->symbolizer->settings.warner,
                "%s is also inlined, where it gives no snapshot", name);
    }
    return true;
}

bool st_prepare_process_trace(struct st_tracer *tracer, const struct st_trace_request *request,
                              const char *command, uint32_t pid, struct st_error *err)
{
    bool ok = request->file_count > 0 || add_executable(tracer, command, pid, err);
    for (size_t i = 0; ok && i < request->file_count; i++) {
        struct st_cached *cached = open_file(tracer, request->files[i], request->files[i], err);
        ok = cached && add_once(tracer, cached, err);
    }
    st_tracer_begin_run(tracer, request->blocking_ns);
    ok = ok && plan(tracer, request, err);
    for (size_t i = 0; ok && i < request->at_count; i++) {
        ok = add_trigger(tracer, request->at_functions[i], err);
    }
    return ok;
}
