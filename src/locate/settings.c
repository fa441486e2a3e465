#include "locate/settings.h"

#include "locate/file_listing.h"

/* Without slashes at its end, so that it can begin other paths. */
static char *copy_folder(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') {
        length--;
    }
    return strndup(path, length);
}

bool st_paths_add(st_paths *to, const char *const *paths)
{
    for (; paths && *paths; paths++) {
        char *copy = copy_folder(*paths);
        if (!copy || !st_vec_push(to, copy)) {
            free(copy);
            return false;
        }
    }
    return true;
}

void st_paths_free(st_paths *paths)
{
    ST_VEC_EACH (path, paths) {
        free(*path);
    }
    st_vec_free(paths);
}

bool st_settings_set_places(struct st_settings *settings, const char *const *debug_dirs,
                            const char *const *symbol_paths, const char *sysroot)
{
    bool has_sysroot = sysroot && sysroot[strspn(sysroot, "/")];
    bool has_symbol_paths = symbol_paths && *symbol_paths;
    settings->sysroot = has_sysroot ? copy_folder(sysroot) : NULL;
    struct st_file_listing_options listing = {.folders = &settings->symbol_paths,
                                              .warner = &settings->warner,
                                              .follows_links = true,
                                              .jobs = settings->jobs};
    settings->symbol_files = has_symbol_paths ? st_file_listing_new(listing) : NULL;
    return (!has_sysroot || settings->sysroot) && (!has_symbol_paths || settings->symbol_files) &&
           st_paths_add(&settings->debug_dirs, debug_dirs) &&
           st_paths_add(&settings->symbol_paths, symbol_paths);
}

void st_settings_free(struct st_settings *settings)
{
    st_file_listing_free(settings->symbol_files);
    st_paths_free(&settings->debug_dirs);
    st_paths_free(&settings->symbol_paths);
    free(settings->sysroot);
}
