#include "target/core/process.h"

#include "target/core/files.h"
#include "unwind/table.h"

static enum st_memory_status read_memory(void *context, uint64_t runtime_addr, void *to,
                                         size_t size)
{
    struct st_core_process *process = context;
    enum st_memory_status status = st_core_read(process->core, runtime_addr, to, size);
    if (ST_LIKELY(status == ST_MEMORY_READ)) {
        return status;
    }

    /* What could be written to may differ from the file. */
    struct st_location place;
    const struct st_mapping *mapping = st_core_mapping_at(process->core, runtime_addr);
    bool is_constant =
        !mapping || (!(mapping->flags & ST_MAPPING_WRITE) && size <= mapping->end - runtime_addr);
    bool is_in_file = is_constant &&
                      st_address_space_locate(process->space, runtime_addr, &place) &&
                      st_module_read_loaded(place.query.module, place.query.elf_addr, to, size);
    return is_in_file ? ST_MEMORY_READ : status;
}

static bool add_module(struct st_core_process *process, const char *path, uint64_t start,
                       uint64_t end)
{
    struct st_mapping mapping = {start, end, .flags = ST_MAPPING_WHOLE_MODULE,
                                 .path = st_slice_of(path)};
    st_core_mapped_build_id(process->core, start, &mapping.build_id);
    return st_address_space_add(process->space, &mapping);
}

/* A library's code lies below its dynamic section, so it can be placed before it is found. */
static bool add_libraries(struct st_core_process *process, uint64_t dynamic)
{
    const struct st_memory *memory = &process->target.memory;
    struct st_loaded_object object = {.next = st_link_map_head(memory, dynamic)};
    for (size_t i = 0; i < ST_MAX_LOADED_OBJECTS && st_link_map_read(memory, object.next, &object);
         i++) {
        const struct st_mapping *mapping = st_core_mapping_at(process->core, object.dynamic);
        bool is_known = object.dynamic == dynamic || (mapping && st_mapping_is_vdso(mapping));
        if (!is_known && object.path.text[0] &&
            !add_module(process, object.path.text, object.bias, object.dynamic)) {
            return false;
        }
    }
    return true;
}

/* For a core that names no files. All that can go wrong but a lack of memory costs only names. */
static bool add_files_by_link_map(struct st_core_process *process, const char *path)
{
    struct st_error why;
    struct st_load_facts facts;
    struct st_file *file = st_core_open_program(process, &why);
    bool is_found = file && st_read_load_facts(file, &facts, &why);
    st_file_close(file);
    if (!is_found) {
        st_warn(&process->settings->warner,
                "%s names no files, so it needs its program; give that with --exe (%s)", path,
                why.message);
        return why.code != ENOMEM;
    }

    if (process->exe) {
        st_path_format(&process->program, "%s", process->exe);
    }
    uint64_t bias = process->core->start.entry - facts.entry;
    return add_module(process, process->program.text, facts.lowest + bias, facts.end + bias) &&
           (!facts.dynamic || add_libraries(process, facts.dynamic + bias));
}

static void name_program(struct st_core_process *process)
{
    const struct st_core *core = process->core;
    const struct st_mapping *mapping = st_core_mapping_at(core, core->start.entry);
    if (mapping && mapping->path.length > 0) {
        st_path_format(&process->program, "%.*s", (int)mapping->path.length, mapping->path.text);
    } else {
        st_memory_path(&process->target.memory, core->start.program_path, &process->program);
    }
}

static bool identify_exe(struct st_core_process *process, struct st_error *err)
{
    struct st_load_facts facts = {0};
    struct st_file *file = st_file_open(process->exe, false, err);
    bool ok = file && st_read_load_facts(file, &facts, err);
    st_file_close(file);
    process->exe_id = facts.id;
    return ok;
}

static bool load(struct st_core_process *process, struct symtrail *symbolizer, const char *path,
                 struct st_error *err)
{
    const struct st_settings *settings = process->settings;
    struct st_file_opener host = {st_core_open_mapped, process};
    struct st_core *core = st_core_open(path, settings->map_files, &settings->warner, err);
    process->core = core;
    process->space = core ? st_address_space_new(symbolizer, &host, err) : NULL;
    if (!process->space || (process->exe && !identify_exe(process, err))) {
        return false;
    }

    process->target = (struct st_unwind_target){
        .arch = st_arch_of(core->machine),
        .memory = {.read = read_memory, .context = process},
        .find_code = st_space_find_code,
        .context = process->space,
        .signature_mask = core->threads.items[0].signature_mask,
        .checks_all_calls = true,
    };
    name_program(process);
    return (st_address_space_set(process->space, core->mappings.items, core->mappings.count) &&
            (core->names_files || add_files_by_link_map(process, path))) ||
           st_fail_memory(err);
}

struct st_core_process *st_core_process_open(struct symtrail *symbolizer, const char *path,
                                             const char *exe, struct st_error *err)
{
    struct st_core_process *process = calloc(1, sizeof *process);
    if (!process) {
        st_fail_memory(err);
        return NULL;
    }
    process->settings = &symbolizer->settings;
    process->exe = exe;
    if (!load(process, symbolizer, path, err)) {
        st_core_process_close(process);
        return NULL;
    }
    return process;
}

void st_core_process_close(struct st_core_process *process)
{
    if (process) {
        symtrail_close(process->space ? &process->space->source : NULL);
        st_core_close(process->core);
        free(process);
    }
}
