#include "tools/crash/resolve/libraries.h"

#include "base/path.h"
#include "formats/elf/notes.h"
#include "locate/apk.h"
#include "locate/file_listing.h"
#include "tools/crash/log/pattern.h"

/* What the search for one name and build id gave, before any crash had a say. */
struct st_library {
    pthread_mutex_t lock;
    struct timespec searched_at; /* 0 until then */
    struct st_module *module;
    struct st_module *replaced;
    enum symtrail_reason reason;
    char *why;
};

/* Keeps one hold on the entry until the end, and gives its module. */
static struct st_module *keep(struct st_libraries *libraries, struct st_cached *entry,
                              struct st_error *err)
{
    struct st_module *module = entry ? st_cached_module(entry, err) : NULL;
    pthread_mutex_lock(&libraries->lock);
    bool is_new = module && !st_map_get(&libraries->held, (uintptr_t)entry);
    if (is_new && !st_map_put(&libraries->held, (uintptr_t)entry, (uintptr_t)entry)) {
        is_new = st_fail_memory(err);
        module = NULL;
    }
    pthread_mutex_unlock(&libraries->lock);
    if (!is_new) {
        st_cache_release(entry, false);
    }
    return module;
}

static struct st_module *open_path(struct st_libraries *libraries, const char *path,
                                   struct st_error *err)
{
    return keep(libraries, st_cache_open(&libraries->symbolizer->cache, path, err), err);
}

bool st_libraries_init(struct st_libraries *libraries, struct symtrail *symbolizer,
                       const char *program, struct st_error *err)
{
    *libraries = (struct st_libraries){.symbolizer = symbolizer};
    pthread_mutex_init(&libraries->lock, NULL);
    libraries->program = program ? open_path(libraries, program, err) : NULL;
    return !program || libraries->program;
}

void st_libraries_free(struct st_libraries *libraries)
{
    ST_VEC_EACH (library, &libraries->all) {
        pthread_mutex_destroy(&(*library)->lock);
        free((*library)->why);
        free(*library);
    }
    for (size_t i = 0; libraries->held.entries && i <= libraries->held.mask; i++) {
        st_cache_release((struct st_cached *)(uintptr_t)libraries->held.entries[i].value, false);
    }
    st_vec_free(&libraries->all);
    st_dict_free(&libraries->by_name);
    st_map_free(&libraries->held);
    pthread_mutex_destroy(&libraries->lock);
}

/* "base.apk!libx.so", or "base.apk" and an offset, where the archive itself is at hand. */
static struct st_file *open_in_archive(const struct st_library_request *request)
{
    const struct st_settings *settings = &request->libraries->symbolizer->settings;
    struct st_slice member = st_slice_of(request->wanted.path);
    struct st_slice archive = st_scan_until(&member, '!');
    if (!member.length && !request->archive_offset) {
        return NULL;
    }

    struct st_path name;
    struct st_path path;
    st_path_list paths = {0};
    st_path_format(&name, "%s%.*s", settings->sysroot ? settings->sysroot : "", (int)archive.length,
                   archive.text);
    bool ok =
        st_file_listing_named(settings->catalog, archive, &paths) && st_vec_push(&paths, name.text);

    struct st_file *file = NULL;
    for (size_t i = 0; ok && !file && i < paths.count; i++) {
        struct st_error ignored;
        st_path_format(&path, "%s%s%.*s", paths.items[i], member.length ? "!" : "",
                       (int)member.length, member.text);
        file = st_apk_open_path(path.text, settings->map_files, &ignored);
        if (file && !member.length && !st_apk_narrow(file, request->archive_offset, &ignored)) {
            st_file_close(file);
            file = NULL;
        }
    }
    st_vec_free(&paths);
    return file;
}

static bool has_wanted_id(const struct st_library_request *request, const struct st_module *module,
                          struct st_error *why)
{
    struct st_build_check check;
    st_build_check_begin(&check, module);
    st_check_build_id(&check, &request->wanted.id);
    return st_build_verdict(&check, why) != ST_FIT_REFUTED;
}

static void search(const struct st_library_request *request, struct st_library_outcome *out)
{
    static const enum symtrail_reason reasons[] = {
        [ST_FILE_FOUND] = SYMTRAIL_MODULE_UNREADABLE,
        [ST_FILE_NOT_FOUND] = SYMTRAIL_MODULE_NOT_FOUND,
        [ST_FILE_MISMATCHED] = SYMTRAIL_MODULE_MISMATCHED,
        [ST_FILE_AMBIGUOUS] = SYMTRAIL_MODULE_MISMATCHED,
        [ST_FILE_FAILED] = SYMTRAIL_MODULE_UNREADABLE,
    };
    struct symtrail *symbolizer = request->libraries->symbolizer;
    struct st_wanted_file wanted = request->wanted;
    const char *member = strrchr(wanted.path, '!');
    wanted.path = member ? member + 1 : wanted.path; /* the unstripped twin goes before the APK */

    struct st_file *file;
    out->reason = reasons[st_find_file(&symbolizer->settings, &wanted, &file, &out->why)];
    if (!file && wanted.id.size) {
        file = st_index_find(&wanted.id, &symbolizer->settings);
    }
    file = file ? file : open_in_archive(request);
    struct st_cached *entry = file ? st_cache_adopt(&symbolizer->cache, file, &out->why) : NULL;
    out->module = keep(request->libraries, entry, &out->why);
    if (out->module && !has_wanted_id(request, out->module, &out->why)) {
        out->module = NULL;
        out->reason = SYMTRAIL_MODULE_MISMATCHED;
    }
}

static struct st_library *library_for(const struct st_library_request *request)
{
    const struct st_build_id *id = &request->wanted.id;
    struct st_libraries *libraries = request->libraries;
    struct st_slice id_bytes = {(const char *)id->bytes, request->is_named_by_user ? 0 : id->size};
    struct st_key key =
        ST_KEY(st_slice_of(request->wanted.path), id_bytes, st_key_of(request->archive_offset),
               st_key_of(request->is_named_by_user));

    pthread_mutex_lock(&libraries->lock);
    struct st_library *library = st_dict_get_pointer(&libraries->by_name, key);
    if (!library && st_vec_reserve(&libraries->all, 1) && (library = calloc(1, sizeof *library))) {
        pthread_mutex_init(&library->lock, NULL);
        library->module = request->is_named_by_user ? libraries->program : NULL;
        libraries->all.items[libraries->all.count++] = library;
        library = st_dict_put(&libraries->by_name, key, (uintptr_t)library) ? library : NULL;
    }
    pthread_mutex_unlock(&libraries->lock);
    return library;
}

/* A file with the right build id stays right when another takes its path. */
static bool is_outdated(const struct st_library_request *request, const struct st_library *library)
{
    const struct st_module *module = library->module;
    bool goes_by_id = request->wanted.id.size && !request->is_named_by_user;
    if (!st_is_later(request->validator->ran_by, library->searched_at)) {
        return library->searched_at.tv_sec == 0;
    }
    if (!module) {
        return !goes_by_id || library->searched_at.tv_sec == 0;
    }
    return goes_by_id ? st_file_changed(module->file)
                      : !st_file_is_at(module->file, module->file->path);
}

static void update(const struct st_library_request *request, struct st_library *library)
{
    struct st_library_outcome found = {.reason = SYMTRAIL_MODULE_NOT_FOUND};
    clock_gettime(CLOCK_REALTIME, &library->searched_at);
    if (request->is_named_by_user) {
        found.module = open_path(request->libraries, request->wanted.path, &found.why);
    } else {
        search(request, &found);
    }

    if (library->module && library->module != found.module) {
        library->replaced = library->module;
    }
    library->module = found.module;
    library->reason = found.reason;
    free(library->why);
    library->why = found.module ? NULL : strdup(found.why.message);
}

static void search_once(const struct st_library_request *request, struct st_library_outcome *out)
{
    struct st_library *library = library_for(request);
    if (!library) {
        out->module = out->replaced = NULL;
        out->reason = SYMTRAIL_OUT_OF_MEMORY;
        st_fail_memory(&out->why);
        return;
    }

    pthread_mutex_lock(&library->lock);
    if (is_outdated(request, library)) {
        update(request, library);
    }
    out->module = library->module;
    out->replaced = library->replaced;
    out->reason = library->reason;
    if (!out->module) {
        st_fail(&out->why, "%s", library->why ? library->why : "out of memory");
    }
    pthread_mutex_unlock(&library->lock);
}

static bool is_at_recorded_path(const struct st_library_request *request,
                                const struct st_module *module)
{
    if (request->is_named_by_user || strcmp(module->path, request->wanted.path) != 0) {
        return false;
    }

    st_path_list named = {0};
    bool is_listed = false;
    st_file_listing_named(request->libraries->symbolizer->settings.catalog,
                          st_untyped_slice(module->path), &named);
    ST_VEC_EACH (path, &named) {
        is_listed |= strcmp(*path, module->path) == 0;
    }
    st_vec_free(&named);
    return !is_listed;
}

static bool passes(const struct st_library_request *request, struct st_module *module,
                   struct st_error *why)
{
    if (request->wanted.id.size) {
        return has_wanted_id(request, module, why);
    }

    struct st_library_candidate candidate = {
        .module = module,
        .is_at_recorded_path = is_at_recorded_path(request, module),
        .is_renamed = request->is_renamed,
        .needs_proof = request->needs_proof,
    };
    enum st_fit least = request->needs_proof ? ST_FIT_CONFIRMED : ST_FIT_POSSIBLE;
    return request->validator->validate(request->validator->context, &candidate, why) >= least;
}

/* Leaves the module that passes in `out`, or else the reason. */
static bool choose_build(const struct st_library_request *request, struct st_library_outcome *out)
{
    if (out->module && passes(request, out->module, &out->why)) {
        return true;
    }
    if (out->module) {
        out->reason =
            out->why.code == ENOENT ? SYMTRAIL_MODULE_NOT_FOUND : SYMTRAIL_MODULE_MISMATCHED;
    }

    struct st_error ignored;
    bool is_old = out->replaced && !st_file_changed(out->replaced->file) &&
                  passes(request, out->replaced, &ignored);
    out->module = is_old ? out->replaced : NULL;
    return is_old;
}

static bool file_passes(void *context, const struct st_file *file, struct st_error *why)
{
    const struct st_library_request *request = context;
    struct st_module *module = open_path(request->libraries, file->path, why);
    return module && passes(request, module, why);
}

/* Where the first choice is refuted or there is none, this crash chooses among the namesakes. */
void st_libraries_find(struct st_library_request request, const char *path,
                       struct st_library_outcome *out)
{
    request.wanted.path = path;
    search_once(&request, out);
    if (choose_build(&request, out) || out->reason != SYMTRAIL_MODULE_MISMATCHED ||
        request.wanted.id.size || request.is_named_by_user) {
        return;
    }

    request.wanted.fits = file_passes;
    request.wanted.context = &request;
    out->replaced = NULL;
    search(&request, out);
    choose_build(&request, out);
}
