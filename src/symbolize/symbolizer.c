#include "symbolize/symbolizer.h"

#include "base/parallel.h"

#define KNOWN_FLAGS (SYMTRAIL_NO_DEMANGLE | SYMTRAIL_MAP_FILES)

_Static_assert(sizeof((struct symtrail_error){0}.message) == ST_ERROR_SIZE, "messages must fit");

void st_export_error(const struct st_error *err, struct symtrail_error *out)
{
    if (out) {
        out->code = err->code;
        memcpy(out->message, err->message, strlen(err->message) + 1);
    }
}

static void warn_in_turn(void *context, const char *message)
{
    struct symtrail *symbolizer = context;
    pthread_mutex_lock(&symbolizer->warn_lock);
    symbolizer->user_warner.report(symbolizer->user_warner.context, message);
    pthread_mutex_unlock(&symbolizer->warn_lock);
}

bool st_copy_options(const char *type, const void *given, void *options, size_t size,
                     struct st_error *err)
{
    memset(options, 0, size);
    size_t given_size = given ? *(const size_t *)given : 0;
    if (!given) {
        return true;
    }
    if (given_size < sizeof given_size) {
        return st_fail(err, "%s.size is not set", type);
    }

    memcpy(options, given, st_min(given_size, size));
    for (size_t i = size; i < given_size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return st_fail(err, "%s asks for more than this library has", type);
        }
    }
    return true;
}

static bool read_options(const struct symtrail_options *given, struct symtrail_options *options,
                         struct st_error *err)
{
    return st_copy_options("symtrail_options", given, options, sizeof *options, err) &&
           ((options->flags & ~(uint32_t)KNOWN_FLAGS) == 0 ||
            st_fail(err, "symtrail_options asks for more than this library has"));
}

struct symtrail *symtrail_new(const struct symtrail_options *options, struct symtrail_error *error)
{
    struct st_error err;
    struct symtrail_options chosen;
    struct symtrail *symbolizer = NULL;
    if (read_options(options, &chosen, &err)) {
        symbolizer = calloc(1, sizeof *symbolizer);
        st_fail_memory(&err);
    }
    if (!symbolizer) {
        st_export_error(&err, error);
        return NULL;
    }

    struct st_settings *settings = &symbolizer->settings;
    settings->jobs = chosen.jobs ? chosen.jobs : st_processor_count();
    settings->map_files = chosen.flags & SYMTRAIL_MAP_FILES;
    if (!(chosen.flags & SYMTRAIL_NO_DEMANGLE)) {
        settings->demangling = st_demangling_default();
    }

    symbolizer->user_warner = (struct st_warner){chosen.warn, chosen.warn_context};
    settings->warner = (struct st_warner){chosen.warn ? warn_in_turn : NULL, symbolizer};
    pthread_mutex_init(&symbolizer->warn_lock, NULL);
    pthread_mutex_init(&symbolizer->sources_lock, NULL);
    st_cache_init(&symbolizer->cache, settings);
    if (!st_settings_set_places(settings, chosen.debug_dirs, chosen.symbol_paths, chosen.sysroot)) {
        symtrail_free(symbolizer);
        st_export_error(&err, error);
        return NULL;
    }
    return symbolizer;
}

void symtrail_free(struct symtrail *symbolizer)
{
    if (symbolizer) {
        st_vec_free(&symbolizer->sources);
        pthread_mutex_destroy(&symbolizer->sources_lock);
        st_cache_free(&symbolizer->cache);
        st_settings_free(&symbolizer->settings);
        pthread_mutex_destroy(&symbolizer->warn_lock);
        free(symbolizer);
    }
}
