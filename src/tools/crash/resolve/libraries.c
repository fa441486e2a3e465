#include "tools/crash/resolve/libraries.h"

#include <ctype.h>

#include "base/path.h"
#include "formats/elf/notes.h"
#include "locate/program_files.h"
#include "tools/crash/file_names.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/validate.h"

#define MOST_TITLE_WORDS 8
#define LONGEST_TITLED_PATH 256

/* What the search for one name and build id gave, before any crash has validated it. */
struct st_library {
    pthread_mutex_t lock;
    struct timespec searched_at; /* 0 until then */
    struct st_module *module;
    struct st_module *replaced; /* the build before it, which an old process may still run */
    int miss_code;              /* these two say why there is no module */
    char *miss;
};

struct library_request {
    struct st_libraries *libraries;
    struct st_parsed_crash *parsed;
    const struct st_crash_file *file;
    struct st_wanted_file wanted;
    bool is_named_by_user; /* the path is that of --exe, and no other place is searched */
    bool is_renamed;       /* these two are as in st_library_candidate */
    bool needs_proof;
};

/* The hold on the entry, which may be NULL, is kept. */
static struct st_module *module_of(struct st_cached *entry, struct st_error *err)
{
    struct st_module *module = entry ? st_cached_module(entry, err) : NULL;
    if (!module) {
        st_cache_release(entry, false);
    }
    return module;
}

static struct st_module *open_path(struct st_libraries *libraries, const char *path,
                                   struct st_error *err)
{
    return module_of(st_cache_open(&libraries->symbolizer->cache, path, err), err);
}

bool st_libraries_init(struct st_libraries *libraries, struct symtrail *symbolizer,
                       const char *program, struct st_error *err)
{
    *libraries = (struct st_libraries){.symbolizer = symbolizer};
    pthread_mutex_init(&libraries->lock, NULL);
    st_code_files_init(&libraries->code_files, symbolizer);
    libraries->program = program ? open_path(libraries, program, err) : NULL;
    return !program || libraries->program;
}

void st_libraries_free(struct st_libraries *libraries)
{
    ST_VEC_EACH (library, &libraries->all) {
        pthread_mutex_destroy(&(*library)->lock);
        free((*library)->miss);
        free(*library);
    }
    st_vec_free(&libraries->all);
    st_code_files_free(&libraries->code_files);
    st_dict_free(&libraries->by_name);
    pthread_mutex_destroy(&libraries->lock);
}

static struct st_module *search(const struct library_request *request, struct st_error *why)
{
    struct symtrail *symbolizer = request->libraries->symbolizer;
    if (request->is_named_by_user) {
        struct st_module *module = open_path(request->libraries, request->wanted.path, why);
        why->code = ENOENT;
        return module;
    }

    struct st_file *file = st_locate_program(&symbolizer->settings, &request->wanted, why);
    if (!file && (why->code == ENOENT || why->code == ESTALE || why->code == EEXIST)) {
        why->code = why->code == ENOENT ? ENOENT : ESTALE;
        return NULL;
    }
    struct st_module *module =
        file ? module_of(st_cache_adopt(&symbolizer->cache, file, why), why) : NULL;
    why->code = EIO;
    return module;
}

static struct st_library *library_for(const struct library_request *request)
{
    const struct st_build_id *id = &request->wanted.id;
    struct st_libraries *libraries = request->libraries;
    struct st_slice id_bytes = {(const char *)id->bytes, request->is_named_by_user ? 0 : id->size};
    struct st_key key =
        ST_KEY(st_slice_of(request->wanted.path), id_bytes,
               st_key_of(request->wanted.archive_offset), st_key_of(request->is_named_by_user));

    pthread_mutex_lock(&libraries->lock);
    struct st_library *library = st_dict_get_pointer(&libraries->by_name, key);
    if (!library) {
        library = st_xnew(struct st_library);
        pthread_mutex_init(&library->lock, NULL);
        library->module = request->is_named_by_user ? libraries->program : NULL;
        st_vec_add(&libraries->all, library);
        st_must(st_dict_put(&libraries->by_name, key, (uintptr_t)library));
    }
    pthread_mutex_unlock(&libraries->lock);
    return library;
}

/* A file with the right build id stays right when another takes its path. */
static bool is_outdated(const struct library_request *request, const struct st_library *library)
{
    const struct st_module *module = library->module;
    bool goes_by_id = request->wanted.id.size && !request->is_named_by_user;
    if (!st_is_later(request->parsed->ran_by, library->searched_at)) {
        return library->searched_at.tv_sec == 0;
    }
    if (!module) {
        return !goes_by_id || library->searched_at.tv_sec == 0;
    }
    return goes_by_id ? st_file_changed(module->file)
                      : !st_file_is_at(module->file, module->file->path);
}

static struct st_module *search_once(const struct library_request *request,
                                     struct st_module **replaced, struct st_error *why)
{
    struct st_library *library = library_for(request);
    pthread_mutex_lock(&library->lock);
    if (is_outdated(request, library)) {
        clock_gettime(CLOCK_REALTIME, &library->searched_at);
        struct st_module *found = search(request, why);
        if (library->module && library->module != found) {
            library->replaced = library->module;
        }
        free(library->miss);
        library->module = found;
        library->miss_code = why->code;
        library->miss = found ? NULL : st_must(strdup(why->message));
    }

    struct st_module *module = library->module;
    *replaced = library->replaced;
    if (!module) {
        st_fail_as(why, library->miss_code, "%s", library->miss);
    }
    pthread_mutex_unlock(&library->lock);
    return module;
}

static bool is_valid(const struct library_request *request, struct st_module *module,
                     struct st_error *why)
{
    if (request->wanted.id.size) {
        struct st_build_check check;
        st_build_check_begin(&check, module);
        st_check_build_id(&check, &request->wanted.id);
        return st_build_verdict(&check, why) != ST_FIT_REFUTED;
    }

    const struct st_settings *settings = &request->libraries->symbolizer->settings;
    struct st_library_candidate candidate = {
        .module = module,
        .is_at_recorded_path = !request->is_named_by_user &&
                               strcmp(module->path, request->wanted.path) == 0 &&
                               !st_is_in_symbol_paths(settings, module->path),
        .is_renamed = request->is_renamed,
        .needs_proof = request->needs_proof,
    };
    return st_validate(request->parsed, request->file, &candidate, why);
}

static bool is_valid_file(void *context, const struct st_file *file, struct st_error *why)
{
    const struct library_request *request = context;
    struct st_module *module = open_path(request->libraries, file->path, why);
    return module && is_valid(request, module, why);
}

/* The file under one name that has the build id, or else that the crash's frames fit. */
static struct st_module *find_build(struct library_request request, const char *path,
                                    struct st_error *why)
{
    struct st_module *replaced;
    struct st_error ignored;
    request.wanted.path = path;
    struct st_module *module = search_once(&request, &replaced, why);
    if (module && is_valid(&request, module, why)) {
        return module;
    }
    if (replaced && !st_file_changed(replaced->file) && is_valid(&request, replaced, &ignored)) {
        return replaced;
    }
    if (why->code != ESTALE || request.wanted.id.size || request.is_named_by_user) {
        return NULL;
    }

    /* The first choice is refuted or there is none, so this crash chooses among all of the name. */
    request.wanted.fits = is_valid_file;
    request.wanted.context = &request;
    module = search(&request, why);
    return module && is_valid(&request, module, why) ? module : NULL;
}

/* `miss` begins with a code of 0. Of several misses, the first that is more than an absence stays.
 */
static struct st_module *try_path(const struct library_request *request, const char *path,
                                  struct st_error *miss)
{
    struct st_error why;
    struct st_module *module = find_build(*request, path, &why);
    if (!module && (!miss->code || (miss->code == ENOENT && why.code != ENOENT))) {
        st_fail_as(miss, why.code, "%s", why.message);
    }
    return module;
}

static struct st_module *try_part(const struct library_request *request, struct st_slice part,
                                  struct st_error *miss)
{
    struct st_path path;
    bool fits = st_path_format(&path, "%.*s", (int)part.length, part.text);
    return fits ? try_path(request, path.text, miss) : NULL;
}

static struct st_module *try_program(struct library_request request, struct st_error *miss)
{
    request.is_named_by_user = true;
    return try_path(&request, request.libraries->program->path, miss);
}

/* Some formats give only a base name. Our own library of that name must prove to be the one. */
static struct st_module *try_installed(struct library_request request, const char *name,
                                       struct st_error *miss)
{
    struct st_module *module = NULL;
    request.needs_proof = true;
    for (const char *const *folder = st_system_library_dirs; !module && *folder; folder++) {
        struct st_path path;
        if (st_path_format(&path, "%s/%s", *folder, name)) {
            module = try_path(&request, path.text, miss);
        }
    }
    return module;
}

/* Which of the words before the path begins the title is a guess. */
static struct st_module *try_title_start(struct library_request request, struct st_slice text)
{
    struct st_module *module = NULL;
    request.is_renamed = request.needs_proof = true;
    for (unsigned count = 0; !module && count < MOST_TITLE_WORDS && text.length > 0; count++) {
        struct st_slice word = st_last_word(text);
        text = st_slice_before(text, word.text);
        word = st_scan_until(&word, ':');
        if (word.length > 0 && isalpha((unsigned char)word.text[0]) && !st_find(word, "[")) {
            module = try_part(&request, word, &(struct st_error){0});
        }
    }
    return module;
}

/*
 * glibc prints argv[0] for the program, and a server may have made that a title:
 * "/usr/bin/redis-server *:6379", "nginx: worker process", "-bash". Each call gives the next path
 * that it may begin with. Start with a zeroed `path`.
 */
static bool next_title_path(const struct st_crash_file *file, struct st_slice *path)
{
    struct st_slice title = st_text_slice(file->path);
    if (!file->is_from_backtrace || st_is_library_name(title)) {
        return false;
    }

    bool is_login_shell = st_scan_literal(&title, "-");
    for (size_t end = path->length + 1; end <= st_min(title.length, LONGEST_TITLED_PATH); end++) {
        bool is_word_end =
            end < title.length ? strchr(" :", title.text[end]) != NULL : is_login_shell;
        if (is_word_end && !strchr(" :", title.text[end - 1])) {
            *path = (struct st_slice){title.text, end};
            return true;
        }
    }
    return false;
}

static struct st_module *try_own_names(const struct library_request *request, struct st_error *miss)
{
    const struct st_crash_file *file = request->file;
    const char *path = file->path->chars;
    struct st_module *module = try_path(request, path, miss);
    if (!module && file->alias) {
        module = try_path(request, file->alias, miss);
    }
    for (struct st_slice part = {0}; !module && next_title_path(file, &part);) {
        module = try_part(request, part, miss);
    }

    if (!module && file->title_start) {
        module = try_title_start(*request, st_slice_trim(st_slice_of(file->title_start)));
    } else if (!module && !strchr(path, '/') && strstr(path, ".so")) {
        module = try_installed(*request, path, miss);
    }
    return module;
}

/* Whether `name` is `original`, or names a variant of it: "app.debug", "vmlinux-6.1". */
static bool is_variant_name(struct st_slice name, struct st_slice original)
{
    return name.length >= original.length && original.length > 0 &&
           memcmp(name.text, original.text, original.length) == 0 &&
           (name.length == original.length || strchr(".-_", name.text[original.length]));
}

/* Whether the crash calls the file as the user does, or has no name for it. */
static bool is_named_like(const struct st_crash_file *file, struct st_slice given)
{
    struct st_slice path = st_text_slice(file->path);
    bool found = path.length == 0 || is_variant_name(given, st_base_name(path));
    for (struct st_slice part = {0}; !found && next_title_path(file, &part);) {
        found = is_variant_name(given, st_base_name(part));
    }
    return found;
}

/*
 * A log may hold the crashes of several programs. So under another name than the crash has, --exe
 * needs proof, and gives way to a file that has the name and symbols of its own.
 */
static struct st_module *try_with_program(struct library_request request, struct st_error *miss)
{
    const struct st_module *program = request.libraries->program;
    struct st_slice given = st_base_name(st_slice_of(program->path));
    if (is_named_like(request.file, given) ||
        (request.wanted.id.size && st_build_id_equal(&request.wanted.id, &program->build_id))) {
        struct st_module *module = try_program(request, miss);
        return module ? module : try_own_names(&request, miss);
    }

    struct st_module *own = try_own_names(&request, miss);
    bool is_same_build =
        own && own->build_id.size && st_build_id_equal(&own->build_id, &program->build_id);
    bool are_programs =
        !st_is_library_name(given) && !st_is_library_name(st_text_slice(request.file->path));
    if (!is_same_build && (!are_programs || (own && own->has_all_symbols))) {
        return own;
    }

    request.is_renamed = request.needs_proof = !is_same_build;
    miss->code = miss->code == ENOENT ? 0 : miss->code; /* why --exe will not do says more */
    struct st_module *module = try_program(request, miss);
    return module ? module : own;
}

struct st_module *st_choose_module(struct st_libraries *libraries, struct st_parsed_crash *parsed,
                                   const struct st_crash_file *file, struct st_error *why)
{
    struct library_request request = {
        .libraries = libraries,
        .parsed = parsed,
        .file = file,
        .wanted.index_use = ST_INDEX_AS_FALLBACK,
        .wanted.may_be_in_archive = true,
        .wanted.archive_offset = file->archive_offset,
    };
    if (file->build_id && !st_build_id_parse(&request.wanted.id, st_text_slice(file->build_id))) {
        request.wanted.id.size = 0;
    }

    why->code = 0;
    return libraries->program ? try_with_program(request, why) : try_own_names(&request, why);
}
