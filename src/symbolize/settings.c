#include "symbolize/settings.h"

static bool copy_paths(st_paths *to, const char *const *paths)
{
    for (; paths && *paths; paths++) {
        char *copy = strdup(*paths);
        if (!copy || !st_vec_push(to, copy)) {
            free(copy);
            return false;
        }
    }
    return true;
}

static void free_paths(st_paths *paths)
{
    ST_VEC_EACH (path, paths) {
        free(*path);
    }
    st_vec_free(paths);
}

bool st_settings_set_places(struct st_settings *settings, const char *const *debug_dirs,
                            const char *const *symbol_paths, const char *sysroot)
{
    settings->sysroot = sysroot ? strdup(sysroot) : NULL;
    return (!sysroot || settings->sysroot) && copy_paths(&settings->debug_dirs, debug_dirs) &&
           copy_paths(&settings->symbol_paths, symbol_paths);
}

void st_settings_free(struct st_settings *settings)
{
    free_paths(&settings->debug_dirs);
    free_paths(&settings->symbol_paths);
    free(settings->sysroot);
}
