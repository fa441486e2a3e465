#include "tools/async/mapped.h"

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/sections.h"
#include "rust/index.h"

#define LARGEST_LIBC_DATA (256 * ST_KIB)

/* Only the file's own comment is read, so that no debug data of other libraries is ever fetched. */
static bool is_by_rustc(struct st_mapped_file *file)
{
    struct st_error ignored;
    struct st_arena arena ST_CLEANUP(st_arena_free);
    st_arena_init(&arena);
    struct st_elf *elf =
        st_mapped_file_open(file) ? NULL : st_elf_open(file->cached->file, &arena, &ignored);
    struct st_cursor in = elf ? st_elf_section_content(elf, ".comment") : (struct st_cursor){0};
    bool found = in.at && memmem(in.at, st_cursor_left(&in), "rustc ", 6);
    st_elf_close(elf);
    return found;
}

static struct st_rust_index *index_for(struct st_async_mapped *self, struct st_module *module,
                                       struct st_error *err)
{
    ST_VEC_EACH (known, &self->indexes) {
        if ((*known)->module == module) {
            return *known;
        }
    }
    struct st_rust_index *index = st_rust_index_open(module, ST_INDEX_TYPES, err);
    if (index) {
        st_vec_add(&self->indexes, index);
    }
    return index;
}

static bool add_module(struct st_async_mapped *self, struct st_address_space *space,
                       const struct st_mapping *mapping, struct st_error *err)
{
    struct st_location place;
    if (!st_address_space_locate(space, mapping->start, &place)) {
        const struct st_mapped_file *file = place.vma.file;
        return st_fail_as(err, ENOENT, "%s",
                          file && file->problem ? file->problem : "its program is not mapped");
    }
    struct st_rust_module module = {index_for(self, place.query.module, err),
                                    mapping->start - place.query.elf_addr};
    if (module.index) {
        st_vec_add(&self->modules, module);
    }
    return module.index != NULL;
}

/* The lowest file is the program. Its error counts if no file is known to be Rust. */
static bool list_modules(struct st_async_mapped *self, const struct st_target *target,
                         struct st_error *err)
{
    struct st_address_space *space = target->space;
    const struct st_mapping *program = st_target_next_module(target, NULL);
    bool has_failed = false;
    self->modules.count = 0;
    for (const struct st_mapping *mapping = program; mapping;
         mapping = st_target_next_module(target, mapping)) {
        struct st_error why;
        if (is_by_rustc(st_address_space_vma(space, mapping->start).file) &&
            !add_module(self, space, mapping, &why) && !has_failed) {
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
    struct st_address_range *data = &self->libc_data;
    if (st_slice_starts(name, "libc.so.") && (data->end == 0 || data->end == mapping->start)) {
        *data = (struct st_address_range){data->end ? data->start : mapping->start, mapping->end};
    } else if (name.length == 0 && data->end == mapping->start) {
        data->end = st_min(mapping->end, data->start + LARGEST_LIBC_DATA);
    }
}

bool st_async_mapped_update(struct st_async_mapped *mapped, const struct st_target *target,
                            struct st_error *err)
{
    mapped->ranges.count = 0;
    mapped->libc_data = (struct st_address_range){0};
    ST_VEC_EACH (mapping, &target->mappings) {
        /* To read a device's memory may do more than read. */
        if (!(mapping->flags & ST_MAPPING_WRITE) || st_slice_starts(mapping->path, "/dev/")) {
            continue;
        }
        note_libc(mapped, mapping);
        st_vec_add(&mapped->ranges, (struct st_address_range){mapping->start, mapping->end});
    }
    return list_modules(mapped, target, err);
}

void st_async_mapped_free(struct st_async_mapped *mapped)
{
    ST_VEC_EACH (index, &mapped->indexes) {
        st_rust_index_close(*index);
    }
    st_vec_free(&mapped->indexes);
    st_vec_free(&mapped->modules);
    st_vec_free(&mapped->ranges);
}

void st_async_mapped_describe(const struct st_async_mapped *mapped, struct st_snapshot_input *input)
{
    input->rust.modules = mapped->modules.items;
    input->rust.module_count = mapped->modules.count;
    input->ranges = mapped->ranges.items;
    input->range_count = mapped->ranges.count;
    input->rust.libc_data = mapped->libc_data;
    input->is_process = true;
}
