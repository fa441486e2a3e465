#include "tools/compat/llvm/modules.h"

#include <ctype.h>

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/notes.h"
#include "locate/program_files.h"
#include "symbolize/file_source.h"

void st_llvm_modules_init(struct st_llvm_modules *modules, struct symtrail *symbolizer)
{
    *modules = (struct st_llvm_modules){.symbolizer = symbolizer};
    st_arena_init(&modules->arena);
}

void st_llvm_module_close(struct st_llvm_module *module)
{
    if (module->source) {
        st_variables_free(&module->variables);
        st_aliases_free(&module->aliases);
        symtrail_close(module->source);
    }
    st_watch_end(&module->watch);
    module->source = NULL;
    module->error = NULL;
}

void st_llvm_modules_free(struct st_llvm_modules *modules)
{
    ST_VEC_EACH (module, &modules->all) {
        st_llvm_module_close(*module);
    }
    st_vec_free(&modules->all);
    st_dict_free(&modules->by_name);
    st_arena_free(&modules->arena);
}

static bool is_named(const struct st_llvm_module *module, struct st_slice name, bool is_build_id)
{
    return module->is_build_id == is_build_id && st_slice_equal(st_text_slice(module->name), name);
}

static struct st_llvm_module *find_or_add(struct st_llvm_modules *modules, struct st_slice name,
                                          bool is_build_id)
{
    struct st_key key = ST_KEY(name, st_key_of(is_build_id));
    struct st_llvm_module *module = st_dict_get_pointer(&modules->by_name, key);
    if (!module) {
        module = st_must(st_arena_new(&modules->arena, struct st_llvm_module, 1));
        module->name = st_must(st_text_new(&modules->arena, name));
        module->is_build_id = is_build_id;
        st_vec_add(&modules->all, module);
        st_must(st_dict_put(&modules->by_name, key, (uintptr_t)module));
    }
    return module;
}

struct st_llvm_module *st_llvm_module_named(struct st_llvm_modules *modules, struct st_slice name,
                                            bool is_build_id)
{
    char upper[ST_BUILD_ID_TEXT_SIZE]; /* as LLVM shows a build id */
    if (is_build_id && name.length < sizeof upper) {
        for (size_t i = 0; i < name.length; i++) {
            upper[i] = (char)toupper((uint8_t)name.text[i]);
        }
        name.text = upper;
    }
    if (!modules->recent || !is_named(modules->recent, name, is_build_id)) {
        modules->recent = find_or_add(modules, name, is_build_id);
    }
    return modules->recent;
}

/* PATH:ARCH chooses a part of a Mach-O file. An ELF file has only one. */
static struct symtrail_source *open_path(struct st_llvm_modules *modules, const char *name,
                                         struct st_error *err)
{
    struct symtrail_source *source = st_file_source_open(modules->symbolizer, name, err);
    const char *colon = strrchr(name, ':');
    if (source || err->code != ENOENT || !colon || !islower((uint8_t)colon[1]) ||
        strpbrk(colon, "/.")) {
        return source;
    }

    const char *path =
        st_arena_string(&modules->arena, (struct st_slice){name, (size_t)(colon - name)});
    return st_file_source_open(modules->symbolizer, path, err);
}

static struct symtrail_source *open_build_id(struct st_llvm_modules *modules,
                                             const struct st_llvm_module *module,
                                             struct st_error *err)
{
    struct st_wanted_file wanted = {.path = module->recorded_path};
    st_build_id_parse(&wanted.id, st_slice_of(module->name->chars));
    struct st_file *file = st_locate_program(&modules->symbolizer->settings, &wanted, err);
    if (!file && err->code == ENOENT) {
        st_fail(err, "%s: could not find build ID", module->name->chars);
    }
    return st_found_file_open(modules->symbolizer, file, err);
}

bool st_llvm_module_open(struct st_llvm_modules *modules, struct st_llvm_module *module,
                         struct st_error *err)
{
    assert(module->name);
    const char *name = module->name->chars;
    if (!module->is_build_id && !st_watch_begin(&module->watch, name, err)) {
        return false;
    }
    struct symtrail_source *source =
        module->is_build_id ? open_build_id(modules, module, err) : open_path(modules, name, err);
    if (source) {
        struct st_module *opened = st_must(st_file_source_module(source));
        module->source = source;
        st_variables_init(&module->variables, opened);
        st_aliases_init(&module->aliases, opened);
        return true;
    }
    st_must(err->code != ENOMEM);

    struct st_slice cause = st_slice_of(err->code == EINVAL ? err->message : strerror(err->code));
    if (st_scan_literal(&cause, name)) {
        st_scan_literal(&cause, ": ");
    }
    module->error = st_arena_string(&modules->arena, cause);
    return false;
}
