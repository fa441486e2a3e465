#include "tools/async/mapped.h"

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/notes.h"
#include "formats/elf/sections.h"
#include "rust/runtimes/untyped.h"

#define LARGEST_LIBC_DATA (256 * ST_KIB)

bool st_async_is_same_build(struct st_elf *a, struct st_elf *b)
{
    struct st_build_id ids[2];
    st_elf_find_build_id(a, &ids[0]);
    st_elf_find_build_id(b, &ids[1]);
    if (ids[0].size > 0 || ids[1].size > 0) {
        return st_build_id_equal(&ids[0], &ids[1]);
    }

    struct st_cursor ours = st_elf_section_content(a, ".text");
    struct st_cursor theirs = st_elf_section_content(b, ".text");
    size_t size = st_cursor_left(&ours);
    return size > 0 && size == st_cursor_left(&theirs) && memcmp(ours.at, theirs.at, size) == 0;
}

/* From a mapped file's own headers, so that no debug data of other libraries is ever fetched. */
struct mapped_origin {
    bool is_by_rustc;
    struct st_module *substitute;
};

static struct mapped_origin origin_of(const struct st_async_mapped *self,
                                      struct st_mapped_file *file)
{
    struct st_error ignored;
    struct st_arena arena ST_CLEANUP(st_arena_free);
    st_arena_init(&arena);
    struct st_elf *elf =
        st_mapped_file_open(file) ? NULL : st_elf_open(file->cached->file, &arena, &ignored);
    struct st_cursor in = elf ? st_elf_section_content(elf, ".comment") : (struct st_cursor){0};
    struct mapped_origin origin = {in.at && memmem(in.at, st_cursor_left(&in), "rustc ", 6)};
    ST_VEC_EACH (module, &self->substitutes) {
        if (elf && (*module)->elf && st_async_is_same_build(elf, (*module)->elf)) {
            origin.substitute = *module;
        }
    }
    st_elf_close(elf);
    return origin;
}

/* Without types, an index is still worth having for the names of tasks. */
static struct st_rust_index *open_index(struct st_module *module, struct st_error *err)
{
    struct st_rust_index *index = st_rust_index_open(module, ST_INDEX_TYPES, err);
    if (index || err->code != ENODATA || !(index = st_rust_index_open_lazy(module))) {
        return index;
    }
    st_rust_index_complete(index);
    if (!st_has_untyped_tasks(index)) {
        st_rust_index_close(index);
        return NULL;
    }
    return index;
}

static struct st_rust_index *index_for(struct st_async_mapped *self, struct st_module *module,
                                       struct st_error *err)
{
    ST_VEC_EACH (known, &self->indexes) {
        if ((*known)->module == module) {
            return *known;
        }
    }
    struct st_rust_index *index = open_index(module, err);
    if (index) {
        st_vec_add(&self->indexes, index);
    }
    return index;
}

static bool add_module(struct st_async_mapped *self, struct st_address_space *space,
                       const struct st_mapping *mapping, struct st_module *substitute,
                       struct st_error *err)
{
    struct st_location place;
    if (!st_address_space_locate(space, mapping->start, &place)) {
        const struct st_mapped_file *file = place.vma.file;
        return st_fail_as(err, ENOENT, "%s",
                          file && file->problem ? file->problem : "its program is not mapped");
    }
    struct st_rust_module module = {index_for(self, substitute ?: place.query.module, err),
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
    bool has_substitute = false;
    self->modules.count = 0;
    for (const struct st_mapping *mapping = program; mapping;
         mapping = st_target_next_module(target, mapping)) {
        struct st_error why;
        struct mapped_origin origin =
            origin_of(self, st_address_space_vma(space, mapping->start).file);
        has_substitute |= origin.substitute != NULL;
        if ((origin.is_by_rustc || origin.substitute) &&
            !add_module(self, space, mapping, origin.substitute, &why) && !has_failed) {
            has_failed = true;
            *err = why;
        }
    }
    if (self->substitutes.count > 0 && !has_substitute) {
        return st_fail_as(err, ESTALE, "%s is not the build that %s runs",
                          self->substitutes.items[0]->path, target->name);
    }
    if (self->modules.count > 0 || has_failed) {
        return self->modules.count > 0;
    }
    return program ? add_module(self, space, program, NULL, err)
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
    st_vec_free(&mapped->substitutes);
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
