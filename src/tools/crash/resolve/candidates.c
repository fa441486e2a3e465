#include "tools/crash/resolve/candidates.h"

#include <ctype.h>

#include "base/path.h"
#include "formats/elf/notes.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/file_names.h"

#define MOST_TITLE_WORDS 8

/* Of several misses, the first that is more than an absence says the most. */
static bool take_better(struct st_library_outcome *best, const struct st_library_outcome *next)
{
    if (next->module) {
        best->module = next->module;
    } else if (best->reason == SYMTRAIL_COMPLETE ||
               (best->reason == SYMTRAIL_MODULE_NOT_FOUND && next->reason != best->reason)) {
        best->reason = next->reason;
        st_error_set(&best->why, next->why.code, "%s", next->why.message);
    }
    return next->module;
}

static bool try_path(const struct st_library_request *request, const char *path,
                     struct st_library_outcome *best)
{
    struct st_library_outcome next;
    st_libraries_find(*request, path, &next);
    return take_better(best, &next);
}

static bool try_program(struct st_library_request request, struct st_library_outcome *best)
{
    request.is_named_by_user = true;
    return try_path(&request, request.libraries->program->path, best);
}

/* Some formats give only a base name. Our own library of that name must prove to be the one. */
static bool try_installed(struct st_library_request request, const char *name,
                          struct st_library_outcome *best)
{
    static const char *const folders[] = {
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib/aarch64-linux-gnu",
        "/usr/lib/riscv64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    };
    request.needs_proof = true;
    for (size_t i = 0; i < ST_COUNT(folders); i++) {
        struct st_path path;
        if (st_path_format(&path, "%s/%s", folders[i], name) &&
            try_path(&request, path.text, best)) {
            return true;
        }
    }
    return false;
}

static bool has_title(const struct st_crash_file *file)
{
    return file->is_from_backtrace && !st_is_library_name(st_base_name(st_slice_of(file->path)));
}

/* Which of the words before the path begins the title is a guess. */
static bool try_words_before(struct st_library_request request, struct st_slice text,
                             struct st_library_outcome *best)
{
    request.is_renamed = request.needs_proof = true;
    for (unsigned count = 0; count < MOST_TITLE_WORDS && text.length > 0; count++) {
        struct st_slice word = st_last_word(text);
        text = st_slice_before(text, word.text);
        word = st_scan_until(&word, ':');

        struct st_path path;
        struct st_library_outcome guess = {.reason = SYMTRAIL_COMPLETE};
        if (word.length > 0 && isalpha((unsigned char)word.text[0]) && !st_find(word, "[") &&
            st_path_format(&path, "%.*s", (int)word.length, word.text) &&
            try_path(&request, path.text, &guess)) {
            return take_better(best, &guess);
        }
    }
    return false;
}

static bool try_own_names(const struct st_library_request *request,
                          const struct st_crash_file *file, struct st_library_outcome *best)
{
    if (try_path(request, file->path, best) ||
        (file->alias && try_path(request, file->alias, best))) {
        return true;
    }

    for (struct st_slice part = {0};
         has_title(file) && st_next_title_path(st_slice_of(file->path), &part);) {
        struct st_path path;
        if (st_path_format(&path, "%.*s", (int)part.length, part.text) &&
            try_path(request, path.text, best)) {
            return true;
        }
    }
    if (file->before) {
        return try_words_before(*request, st_slice_trim(st_untyped_slice(file->before)), best);
    }
    return !strchr(file->path, '/') && strstr(file->path, ".so") &&
           try_installed(*request, file->path, best);
}

/* Whether the crash calls the file as the user does, or has no name for it. */
static bool is_named_like(const struct st_crash_file *file, struct st_slice given)
{
    struct st_slice path = st_slice_of(file->path);
    bool found = path.length == 0 || st_is_variant_name(given, st_base_name(path));
    for (struct st_slice part = {0};
         !found && has_title(file) && st_next_title_path(path, &part);) {
        found = st_is_variant_name(given, st_base_name(part));
    }
    return found;
}

/*
 * A log may hold the crashes of several programs. So under another name than the crash has, --exe
 * needs proof, and gives way to a file that has the name and symbols of its own.
 */
static void try_all(struct st_library_request request, const struct st_crash_file *file,
                    struct st_library_outcome *best)
{
    const struct st_module *program = request.libraries->program;
    if (!program) {
        try_own_names(&request, file, best);
        return;
    }

    struct st_slice given = st_base_name(st_untyped_slice(program->path));
    if (is_named_like(file, given) ||
        (request.wanted.id.size && st_build_id_equal(&request.wanted.id, &program->build_id))) {
        if (!try_program(request, best)) {
            try_own_names(&request, file, best);
        }
        return;
    }

    const struct st_module *own = try_own_names(&request, file, best) ? best->module : NULL;
    bool is_twin =
        own && own->build_id.size && st_build_id_equal(&own->build_id, &program->build_id);
    bool are_programs =
        !st_is_library_name(given) && !st_is_library_name(st_base_name(st_slice_of(file->path)));
    if (is_twin || (are_programs && !(own && own->has_all_symbols))) {
        request.is_renamed = request.needs_proof = !is_twin;
        if (best->reason == SYMTRAIL_MODULE_NOT_FOUND) {
            best->reason = SYMTRAIL_COMPLETE; /* why --exe will not do says more */
        }
        try_program(request, best);
    }
}

struct st_module *st_choose_module(struct st_libraries *libraries, const struct st_crash_file *file,
                                   const struct st_file_validator *validator,
                                   enum symtrail_reason *reason, struct st_error *why)
{
    struct st_library_request request = {
        .libraries = libraries,
        .archive_offset = file->archive_offset,
        .validator = validator,
    };
    if (file->build_id &&
        !st_build_id_parse(&request.wanted.id, st_untyped_slice(file->build_id))) {
        request.wanted.id.size = 0;
    }

    struct st_library_outcome best = {.reason = SYMTRAIL_COMPLETE};
    try_all(request, file, &best);
    *reason = best.module ? SYMTRAIL_COMPLETE : best.reason;
    if (!best.module) {
        *why = best.why;
    }
    return best.module;
}
