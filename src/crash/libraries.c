#include "crash/libraries.h"

#include "base/path.h"
#include "crash/pattern.h"
#include "elf/notes.h"
#include "symbolize/apk.h"
#include "symbolize/catalog.h"
#include "symbolize/finder.h"
#include "symbolize/index.h"

struct outcome {
    struct st_module *module;
    enum symtrail_reason reason; /* why there is none */
    struct st_error why;
};

/* What the search for one name and build id gave, before any crash had a say. */
struct st_library {
    pthread_mutex_t lock;
    bool is_searched;
    struct st_module *module;
    enum symtrail_reason reason;
    char *why;
};

struct request {
    struct st_libraries *libraries;
    struct st_wanted_file wanted;
    uint64_t archive_offset;
    const struct st_image_judge *judge;
    enum st_fit least_fit;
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
    st_map_free(&libraries->by_name);
    st_map_free(&libraries->held);
    pthread_mutex_destroy(&libraries->lock);
}

/* "base.apk!libx.so", or "base.apk" and an offset, where the archive itself is at hand. */
static struct st_file *open_in_archive(const struct request *request)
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
        st_catalog_named(settings->catalog, archive, &paths) && st_vec_push(&paths, name.text);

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

static bool has_wanted_id(const struct request *request, const struct st_module *module,
                          struct st_error *why)
{
    char id[ST_BUILD_ID_TEXT_SIZE];
    return !request->wanted.id.size || st_build_id_equal(&request->wanted.id, &module->build_id) ||
           st_fail(why, "%s has build id %s, not %s", module->path,
                   module->build_id_text ? module->build_id_text : "none",
                   st_build_id_format(&request->wanted.id, id));
}

static void search(const struct request *request, struct outcome *out)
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

static struct st_library *library_for(const struct request *request)
{
    const struct st_build_id *id = &request->wanted.id;
    struct st_libraries *libraries = request->libraries;
    uint64_t key = st_hash(st_slice_of(request->wanted.path)) + request->archive_offset +
                   3 * st_hash((struct st_slice){(const char *)id->bytes, id->size});

    pthread_mutex_lock(&libraries->lock);
    struct st_library *library = st_map_get_pointer(&libraries->by_name, key);
    if (!library && st_vec_reserve(&libraries->all, 1) && (library = calloc(1, sizeof *library))) {
        pthread_mutex_init(&library->lock, NULL);
        libraries->all.items[libraries->all.count++] = library;
        library = st_map_put(&libraries->by_name, key, (uintptr_t)library) ? library : NULL;
    }
    pthread_mutex_unlock(&libraries->lock);
    return library;
}

static void search_once(const struct request *request, struct outcome *out)
{
    struct st_library *library = library_for(request);
    if (!library) {
        out->module = NULL;
        out->reason = SYMTRAIL_OUT_OF_MEMORY;
        st_fail_memory(&out->why);
        return;
    }

    pthread_mutex_lock(&library->lock);
    if (!library->is_searched) {
        search(request, out);
        library->is_searched = true;
        library->module = out->module;
        library->reason = out->reason;
        library->why = out->module ? NULL : strdup(out->why.message);
    }
    pthread_mutex_unlock(&library->lock);

    out->module = library->module;
    out->reason = library->reason;
    if (!out->module) {
        st_fail(&out->why, "%s", library->why ? library->why : "out of memory");
    }
}

static bool passes(const struct request *request, struct st_module *module, struct st_error *why)
{
    const struct st_image_judge *judge = request->judge;
    return request->wanted.id.size
               ? has_wanted_id(request, module, why)
               : judge->judge(judge->context, module, why) >= request->least_fit;
}

static bool file_passes(void *context, const struct st_file *file, struct st_error *why)
{
    const struct request *request = context;
    struct st_module *module = open_path(request->libraries, file->path, why);
    return module && passes(request, module, why);
}

/* Where the first choice is refuted or there is none, this crash chooses among the namesakes. */
static void find_named(struct request *request, const char *path, struct outcome *out)
{
    request->wanted.path = path;
    request->wanted.fits = NULL;
    search_once(request, out);
    if (out->module ? passes(request, out->module, &out->why)
                    : out->reason != SYMTRAIL_MODULE_MISMATCHED || request->wanted.id.size) {
        return;
    }

    request->wanted.fits = file_passes;
    request->wanted.context = request;
    search(request, out);
    if (out->module && !passes(request, out->module, &out->why)) {
        out->module = NULL;
        out->reason = SYMTRAIL_MODULE_MISMATCHED;
    }
}

/* Some formats give only a base name. Our own library of that name needs proof that it is the one.
 */
static struct st_module *find_installed(struct request *request, const char *name)
{
    static const char *const folders[] = {
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib/aarch64-linux-gnu",
        "/usr/lib/riscv64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    };
    struct outcome outcome = {0};
    request->least_fit = ST_FIT_CONFIRMED;
    for (size_t i = 0; i < ST_COUNT(folders) && !outcome.module; i++) {
        struct st_path path;
        if (st_path_format(&path, "%s/%s", folders[i], name)) {
            find_named(request, path.text, &outcome);
        }
    }
    return outcome.module;
}

static bool is_program_name(struct st_slice name)
{
    static const char *const marks[] = {".so", ".ko", ".apk", ".oat", ".odex", ".jar", ".node"};
    for (size_t i = 0; i < ST_COUNT(marks); i++) {
        const char *mark = st_find_last(name, marks[i]);
        if (mark && strchr(".!", mark[strlen(marks[i])])) {
            return false;
        }
    }
    return true;
}

static bool may_be_program(const struct request *request, const struct st_crash_image *image)
{
    const struct st_module *program = request->libraries->program;
    if (!program) {
        return false;
    }
    struct st_slice name = st_base_name(st_text_slice(image->path));
    struct st_slice given = st_base_name(st_text_slice(program->path));
    return st_slice_equal(name, given) || (is_program_name(name) && is_program_name(given)) ||
           (request->wanted.id.size && st_build_id_equal(&request->wanted.id, &program->build_id));
}

struct st_module *st_libraries_find(struct st_libraries *libraries,
                                    const struct st_crash_image *image,
                                    const struct st_image_judge *judge,
                                    enum symtrail_reason *reason, struct st_error *why)
{
    struct request request = {
        .libraries = libraries,
        .archive_offset = image->archive_offset,
        .judge = judge,
        .least_fit = ST_FIT_POSSIBLE,
    };
    if (image->build_id && !st_build_id_parse(&request.wanted.id, st_text_slice(image->build_id))) {
        request.wanted.id.size = 0;
    }

    *reason = SYMTRAIL_MODULE_NOT_FOUND;
    if (may_be_program(&request, image)) {
        if (passes(&request, libraries->program, why)) {
            return libraries->program;
        }
        *reason = SYMTRAIL_MODULE_MISMATCHED;
    }

    /* Of several misses, the first that is more than an absence says the most. */
    const char *names[] = {image->path, image->alias};
    for (size_t i = 0; i < (image->alias ? 2U : 1U); i++) {
        struct outcome outcome;
        find_named(&request, names[i], &outcome);
        if (outcome.module) {
            return outcome.module;
        }
        if (*reason == SYMTRAIL_MODULE_NOT_FOUND && (i == 0 || outcome.reason != *reason)) {
            *reason = outcome.reason;
            *why = outcome.why;
        }
    }

    bool is_bare_library = !strchr(image->path, '/') && strstr(image->path, ".so");
    return is_bare_library ? find_installed(&request, image->path) : NULL;
}
