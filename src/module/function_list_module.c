#include "module/function_list_module.h"

#include "formats/breakpad/breakpad.h"
#include "formats/go/pclntab.h"
#include "formats/gsym/gsym.h"
#include "module/elf_module.h"

/* Makes a format's struct, which begins with its function list, the module's reader. */
static void *new_reader(struct st_module *module, size_t size, struct st_error *err)
{
    struct st_function_list *function_list = st_arena_alloc(&module->arena, size);
    if (!function_list) {
        st_fail_memory(err);
        return NULL;
    }
    st_function_list_init(function_list, module->path, &module->code, &module->arena,
                          &module->settings->warner);
    module->reader = &function_list->reader;
    return function_list;
}

/* Makes the table again, with the function list's functions added to its symbols. */
static bool add_functions(struct st_module *module, enum st_space space,
                          struct st_symbol_table *table)
{
    const struct st_function_list *function_list = (struct st_function_list *)module->reader;
    ST_AUTO_FREE st_symbols symbols = {0};
    bool ok = st_vec_resize(&symbols, table->count);
    for (uint32_t i = 0; ok && i < table->count; i++) {
        symbols.items[i] = table->symbols[table->count - 1 - i]; /* aliases keep their order */
        symbols.items[i].flags &= (uint16_t)~ST_SYMBOL_WHOLE;
    }

    uint8_t source = ST_SYMBOL_NAME_SOURCES - 1;
    table->names[source] = function_list->names;
    if (!ok || (space == ST_SPACE_CODE &&
                !st_function_list_add_symbols(function_list, source, &symbols))) {
        return false;
    }
    return st_symbol_table_build(table, &symbols, st_module_layout(module, space)->size,
                                 &module->arena);
}

static const struct st_module_ops function_list_ops = {.load_symbols = add_functions};

static bool finish_module(struct st_module *module, const struct st_build_id *id,
                          struct st_error *err)
{
    struct st_function_list *function_list = (struct st_function_list *)module->reader;
    st_function_list_finish(function_list);
    module->ops = &function_list_ops;
    module->has_all_symbols = true;

    st_regions regions = {0};
    bool ok = st_function_list_add_regions(function_list, &regions);
    return (st_module_set_layout(module, ST_SPACE_CODE, &regions) && ok &&
            st_module_set_build_id(module, id)) ||
           st_fail_memory(err);
}

bool st_gsym_module_load(struct st_module *module, struct st_error *err)
{
    struct st_gsym *gsym = new_reader(module, sizeof *gsym, err);
    return gsym && (st_gsym_read(gsym, module->file, err) || st_fail_in(err, "%s", module->path)) &&
           finish_module(module, &gsym->build_id, err);
}

bool st_breakpad_module_load(struct st_module *module, struct st_error *err)
{
    struct st_breakpad *breakpad = new_reader(module, sizeof *breakpad, err);
    if (!breakpad || !st_breakpad_read(breakpad, module->file, err)) {
        return breakpad && st_fail_in(err, "%s", module->path);
    }
    module->least_image_base = breakpad->least_image_base;
    bool ok = finish_module(module, &breakpad->build_id, err);
    module->has_all_symbols = breakpad->has_functions;
    return ok;
}

/* A full symbol table has the functions already, with their exact sizes. */
static bool load_overlaid_symbols(struct st_module *module, enum st_space space,
                                  struct st_symbol_table *table)
{
    return module->ops->load_symbols(module, space, table) &&
           (module->has_all_symbols || add_functions(module, space, table));
}

static const struct st_module_ops overlay_ops = {.load_symbols = load_overlaid_symbols};

static bool finish_overlay(struct st_module *module)
{
    st_function_list_finish((struct st_function_list *)module->reader);
    module->overlay_ops = &overlay_ops;
    module->symbols[ST_SPACE_CODE] = NULL; /* opening the file may have loaded its own */
    return true;
}

/* False when memory is out. */
static bool abandon_overlay(struct st_module *module, const struct st_error *err)
{
    const char *path = module->reader->path;
    module->reader->ops->close(module->reader);
    module->reader = NULL;
    if (err->code != ENOENT && err->code != ENOMEM) {
        module->has_bad_debug_data = true;
        st_warn(&module->settings->warner, "%s: %s; only symbols are used", path, err->message);
    }
    return err->code != ENOMEM;
}

bool st_gsym_overlay(struct st_module *module, struct st_error *err)
{
    struct st_file *file = NULL;
    if (!module->reader && module->settings->llvm.finds_gsym &&
        !st_locate_gsym(&st_elf_module_of(module)->owner, &file)) {
        return st_fail_memory(err);
    }
    if (!file) {
        return true;
    }

    st_module_own_file(module, file);
    struct st_gsym *gsym = new_reader(module, sizeof *gsym, err);
    if (!gsym) {
        return false;
    }
    module->reader->path = file->path;
    return st_gsym_read(gsym, file, err) ? finish_overlay(module) : abandon_overlay(module, err);
}

bool st_go_overlay(struct st_module *module, struct st_error *err)
{
    if (module->reader || !st_pclntab_may_be_in(module->elf)) {
        return true;
    }
    struct st_pclntab *table = new_reader(module, sizeof *table, err);
    if (!table) {
        return false;
    }

    if (!st_pclntab_read(table, module->elf, err)) {
        return abandon_overlay(module, err);
    }
    if (!table->trees) {
        st_warn(&module->settings->warner, "%s: Go's tables of inlined calls were not found",
                module->path);
    }
    return finish_overlay(module);
}
