/* Opening a module: telling its format from its content. */
#include "formats/breakpad/breakpad.h"
#include "formats/gsym/gsym.h"
#include "io/zip.h"
#include "locate/file_summary.h"
#include "module/elf_module.h"
#include "module/function_list_module.h"
#include "module/index_module.h"

static bool load_elf(struct st_module *module, struct st_error *err)
{
    return st_elf_module_load(module, err) && st_go_overlay(module, err) &&
           st_gsym_overlay(module, err);
}

static bool refuse_archive(struct st_module *module, struct st_error *err)
{
    return st_fail_as(err, ENOEXEC,
                      "%s: an archive; name a member, as in %s!/lib/x.so, or give --offsets",
                      module->path, module->path);
}

/* The first one that matches is used. The last matches anything, and says what is wrong with it. */
static const struct module_format {
    const char *name;
    bool (*matches)(const uint8_t *bytes, size_t size);
    bool (*load)(struct st_module *module, struct st_error *err);
} formats[] = {
    {"ELF", st_elf_has_magic, load_elf},
    {"index", st_index_has_magic, st_index_module_load},
    {"GSYM", st_gsym_has_magic, st_gsym_module_load},
    {"ZIP", st_zip_has_magic, refuse_archive},
    {"Breakpad", st_breakpad_has_magic, st_breakpad_module_load},
    {"ELF", NULL, load_elf},
};

struct st_module *st_module_open_unindexed(const struct st_file *file,
                                           const struct st_settings *settings, struct st_error *err)
{
    uint8_t magic[ST_FORMAT_MAGIC_SIZE + ST_SLACK] = {0};
    size_t size = st_min(file->size, ST_FORMAT_MAGIC_SIZE);
    if (!st_file_read(file, 0, magic, size, err)) {
        st_error_prefix(err, "%s", file->path);
        return NULL;
    }
    const struct module_format *format = formats;
    while (format->matches && !format->matches(magic, size)) {
        format++;
    }

    struct st_module *module = st_module_new(file->path, file, settings, err);
    if (!module) {
        return NULL;
    }
    module->format_name = format->name;
    unsigned failures = st_memory_failures();
    if (!format->load(module, err) || (st_memory_failures() != failures && !st_fail_memory(err))) {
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
