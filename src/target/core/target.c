#include "target/core/target.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/must.h"
#include "locate/binary.h"
#include "target/core/files.h"
#include "target/core/link_map.h"
#include "unwind/table.h"

static enum st_memory_status read_memory(struct st_target *target, uint64_t thread,
                                         uint64_t runtime_addr, void *to, size_t size)
{
    (void)thread;
    enum st_memory_status status = st_core_read(target->core, runtime_addr, to, size);
    if (ST_LIKELY(status == ST_MEMORY_READ)) {
        return status;
    }

    /* What could be written to may differ from the file. */
    struct st_location place;
    const struct st_mapping *mapping = st_core_mapping_at(target->core, runtime_addr);
    bool is_constant =
        !mapping || (!(mapping->flags & ST_MAPPING_WRITE) && size <= mapping->end - runtime_addr);
    bool is_in_file = is_constant && st_address_space_locate(target->space, runtime_addr, &place) &&
                      st_module_read_loaded(place.query.module, place.query.elf_addr, to, size);
    return is_in_file ? ST_MEMORY_READ : status;
}

static void add_module(struct st_core_target *self, const char *path, uint64_t start, uint64_t end)
{
    struct st_mapping mapping = {
        .start = start,
        .end = end,
        .flags = ST_MAPPING_WHOLE_MODULE,
        .path = st_slice_of(path),
    };
    st_core_mapped_build_id(self->core, start, &mapping.build_id);
    st_must(st_address_space_add(self->base.space, &mapping));
}

/* A library's code lies below its dynamic section, so it can be placed before it is found. */
static void add_libraries(struct st_core_target *self, uint64_t dynamic)
{
    struct st_memory memory = st_target_memory(&self->base);
    unsigned word_size = self->base.arch->word_size;
    struct st_loaded_object object = {.next = st_link_map_head(&memory, word_size, dynamic)};
    for (size_t i = 0;
         i < ST_MAX_LOADED_OBJECTS && st_link_map_read(&memory, word_size, object.next, &object);
         i++) {
        const struct st_mapping *mapping = st_core_mapping_at(self->core, object.dynamic);
        bool is_known = object.dynamic == dynamic || (mapping && st_mapping_is_vdso(mapping));
        if (!is_known && object.path.text[0]) {
            add_module(self, object.path.text, object.bias, object.dynamic);
        }
    }
}

/* For a core that names no files. What goes wrong here costs only names. */
static void add_files_by_link_map(struct st_core_target *self, const char *path)
{
    struct st_error why;
    struct st_load_facts facts;
    struct st_file *file = st_core_open_program(self, &why);
    bool is_found = file && st_read_load_facts(file, &facts, &why);
    st_file_close(file);
    if (!is_found) {
        st_must(why.code != ENOMEM);
        st_warn(&self->settings->warner,
                "%s names no files, so it needs its program; give that with --exe (%s)", path,
                why.message);
        return;
    }

    if (self->exe) {
        st_path_format(&self->program, "%s", self->exe);
    }
    uint64_t bias = self->core->auxv.entry - facts.entry;
    add_module(self, self->program.text, facts.lowest + bias, facts.end + bias);
    if (facts.dynamic) {
        add_libraries(self, facts.dynamic + bias);
    }
}

static void name_program(struct st_core_target *self)
{
    const struct st_core *core = self->core;
    const struct st_mapping *mapping = st_core_mapping_at(core, core->auxv.entry);
    if (mapping && mapping->path.length > 0) {
        st_path_format(&self->program, "%.*s", (int)mapping->path.length, mapping->path.text);
    } else {
        struct st_memory memory = st_target_memory(&self->base);
        st_memory_path(&memory, core->auxv.program_path, &self->program);
    }
}

static bool identify_exe(struct st_core_target *self, struct st_error *err)
{
    struct st_load_facts facts = {0};
    struct st_file *file = st_open_binary(self->exe, false, err);
    bool ok = file && st_read_load_facts(file, &facts, err);
    st_file_close(file);
    self->exe_id = facts.id;
    return ok;
}

static void close_core(struct st_target *target)
{
    struct st_core_target *self = (struct st_core_target *)target;
    symtrail_close(target->source);
    st_core_close(self->core);
    free(self);
}

static const struct st_target_ops ops = {
    .read = read_memory,
    .close = close_core,
};

struct st_target *st_target_open_core(struct symtrail *symbolizer, const char *path,
                                      const char *exe, struct st_error *err)
{
    const struct st_settings *settings = &symbolizer->settings;
    struct st_core *core = st_core_open(path, settings->map_files, &settings->warner, err);
    if (!core) {
        return NULL;
    }

    struct st_core_target *self = st_xnew(struct st_core_target);
    struct st_file_opener opener = {.open = st_core_open_mapped, .context = self};
    struct st_address_space *space = st_must(st_address_space_new(symbolizer, &opener, err));
    self->core = core;
    self->settings = settings;
    self->exe = exe;
    snprintf(self->name, sizeof self->name, "core of process %" PRIu64 " (%s)", core->pid,
             core->name);
    self->base = (struct st_target){
        .ops = &ops,
        .name = self->name,
        .arch = core->arch,
        .threads = core->threads,
        .pid = core->pid,
        .mappings = core->mappings,
        .space = space,
        .source = &space->source,
        .core = core,
    };
    if (exe && !identify_exe(self, err)) {
        close_core(&self->base);
        return NULL;
    }

    name_program(self);
    st_must(st_address_space_set(space, core->mappings.items, core->mappings.count));
    if (!core->names_files) {
        add_files_by_link_map(self, path);
    }
    self->base.program = self->program.text[0] ? self->program.text : core->name;
    return &self->base;
}
