/* Opening a module: telling its format from its content. */
#include "symbolize/elf_module.h"
#include "symbolize/index.h"
#include "symbolize/index_module.h"

#define MAGIC_SIZE 64

/* The first one that matches is used. The last matches anything, and says what is wrong with it. */
static const struct format {
    bool (*matches)(const uint8_t *bytes, size_t size);
    bool (*load)(struct st_module *module, struct st_error *err);
} formats[] = {
    {st_index_has_magic, st_index_module_load},
    {NULL, st_elf_module_load},
};

struct st_module *st_module_open_unindexed(const struct st_file *file,
                                           const struct st_settings *settings, struct st_error *err)
{
    uint8_t magic[MAGIC_SIZE + ST_SLACK] = {0};
    size_t size = st_min(file->size, MAGIC_SIZE);
    if (!st_file_read(file, 0, magic, size, err)) {
        st_error_prefix(err, "%s", file->path);
        return NULL;
    }
    const struct format *format = formats;
    while (format->matches && !format->matches(magic, size)) {
        format++;
    }

    struct st_module *module = st_module_new(file->path, file, settings, err);
    if (module && !format->load(module, err)) {
        st_module_close(module);
        return NULL;
    }
    return module;
}

struct st_module *st_module_open(const struct st_file *file, const struct st_settings *settings,
                                 struct st_error *err)
{
    struct st_module *module = st_module_open_unindexed(file, settings, err);
    if (module) {
        st_index_use_cached(module);
    }
    return module;
}
