#include "tools/async/mapped.h"

#include "base/scan.h"
#include "formats/elf/sections.h"
#include "rust/index.h"

#define LARGEST_LIBC_DATA (256 * ST_KIB)

/* Only the file's own comment is read, so that no debug data of other libraries is ever fetched. */
static bool is_by_rustc(struct st_mapped_file *image)
{
    struct st_error ignored;
    struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf =
        st_mapped_file_open(image) ? NULL : st_elf_open(image->cached->file, &arena, &ignored);
    struct st_cursor in = elf ? st_elf_section_content(elf, ".comment") : (struct st_cursor){0};
    bool found = in.at && memmem(in.at, st_cursor_left(&in), "rustc ", 6);
    st_elf_close(elf);
    st_arena_free(&arena);
    return found;
}

static struct st_rust_index *catalog_of(struct st_async_mapped *self, struct st_module *module,
                                        struct st_error *err)
{
    ST_VEC_EACH (known, &self->catalogs) {
        if ((*known)->module == module) {
            return *known;
        }
    }
    if (!st_vec_reserve(&self->catalogs, 1)) {
        st_fail_memory(err);
        return NULL;
    }
    struct st_rust_index *catalog = st_rust_index_open(module, err);
    if (catalog) {
        self->catalogs.items[self->catalogs.count++] = catalog;
    }
    return catalog;
}

static bool add_module(struct st_async_mapped *self, struct st_address_space *space,
                       const struct st_mapping *mapping, struct st_error *err)
{
    struct st_location place;
    if (!st_address_space_locate(space, mapping->start, &place)) {
        const struct st_mapped_file *image = place.area.image;
        return st_fail_as(err, ENOENT, "%s",
                          image && image->problem ? image->problem : "its program is not mapped");
    }
    struct st_async_module module = {catalog_of(self, place.query.module, err),
                                     mapping->start - place.query.elf_addr};
    return module.catalog && (st_vec_push(&self->modules, module) || st_fail_memory(err));
}

/* Whether code of the same file follows. A core from GDB does not have all permissions. */
static bool has_code(const struct st_mapping *first, const st_mappings *mappings)
{
    for (const struct st_mapping *next = first;
         next < mappings->items + mappings->count && st_slice_equal(next->path, first->path);
         next++) {
        if ((next->flags & ST_MAPPING_EXECUTE) || !(next->flags & ST_MAPPING_READ)) {
            return true;
        }
    }
    return false;
}

/* The lowest file is the program. Its error counts if no file is known to be Rust. */
static bool list_modules(struct st_async_mapped *self, struct st_address_space *space,
                         const st_mappings *mappings, struct st_error *err)
{
    const struct st_mapping *program = NULL;
    const struct st_mapped_file *previous = NULL;
    bool has_failed = false;
    self->modules.count = 0;
    ST_VEC_EACH (mapping, mappings) {
        struct st_vma area = st_address_space_vma(space, mapping->start);
        struct st_error why;
        if (!area.has_file || !area.image || area.image == previous || mapping->file_offset != 0 ||
            !has_code(mapping, mappings)) {
            continue;
        }
        previous = area.image;
        program = program ? program : mapping;
        if (is_by_rustc(area.image) && !add_module(self, space, mapping, &why) && !has_failed) {
            has_failed = true;
            *err = why;
        }
    }
    if (self->modules.count > 0 || has_failed) {
        return self->modules.count > 0;
    }
    return program ? add_module(self, space, program, err)
                   : st_fail_as(err, ENOENT, "no program is mapped; give it with --exe");
}

/* Its data goes on in the anonymous mapping that follows. */
static void note_libc(struct st_async_mapped *self, const struct st_mapping *mapping)
{
    struct st_slice name = st_base_name(mapping->path);
    struct st_async_range *data = &self->libc_data;
    if (st_slice_starts(name, "libc.so.") && (data->end == 0 || data->end == mapping->start)) {
        *data = (struct st_async_range){data->end ? data->start : mapping->start, mapping->end};
    } else if (name.length == 0 && data->end == mapping->start) {
        data->end = st_min(mapping->end, data->start + LARGEST_LIBC_DATA);
    }
}

bool st_async_mapped_update(struct st_async_mapped *mapped, struct st_address_space *space,
                            const st_mappings *mappings, struct st_error *err)
{
    mapped->ranges.count = 0;
    mapped->libc_data = (struct st_async_range){0};
    ST_VEC_EACH (mapping, mappings) {
        /* To read a device's memory may do more than read. */
        if (!(mapping->flags & ST_MAPPING_WRITE) || st_slice_starts(mapping->path, "/dev/")) {
            continue;
        }
        note_libc(mapped, mapping);
        if (!st_vec_push(&mapped->ranges, (struct st_async_range){mapping->start, mapping->end})) {
            return st_fail_memory(err);
        }
    }
    return list_modules(mapped, space, mappings, err);
}

void st_async_mapped_free(struct st_async_mapped *mapped)
{
    ST_VEC_EACH (catalog, &mapped->catalogs) {
        st_rust_index_close(*catalog);
    }
    st_vec_free(&mapped->catalogs);
    st_vec_free(&mapped->modules);
    st_vec_free(&mapped->ranges);
}

void st_async_mapped_describe(const struct st_async_mapped *mapped, struct st_async_target *target)
{
    target->modules = mapped->modules.items;
    target->module_count = mapped->modules.count;
    target->ranges = mapped->ranges.items;
    target->range_count = mapped->ranges.count;
    target->libc_data = mapped->libc_data;
    target->is_process = true;
}
