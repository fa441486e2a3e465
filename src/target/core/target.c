/* A core as a target: it finds the files that the process had mapped, and refuses other builds. */
#include <inttypes.h>
#include <stdio.h>

#include "base/must.h"
#include "base/path.h"
#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "locate/program_files.h"
#include "module/build_check.h"
#include "target/core/core.h"
#include "target/target.h"
#include "unwind/table.h"

#define SMALLEST_PAGE 4096
#define MAX_VDSO_SIZE ST_MIB
#define MAX_LOADED_OBJECTS 4096 /* where damaged lists end */
#define MAX_DYNAMIC_ENTRIES 4096

struct core_target {
    struct st_target base; /* its threads and mappings belong to the core */
    struct st_core *core;
    const struct st_settings *settings;
    const char *exe; /* the file that the user has named, or NULL */
    struct st_build_id exe_id;
    struct st_path program; /* as it was run; empty if the core does not tell */
    char name[64];
};

/* What places a program or a library in memory. */
struct load_facts {
    struct st_build_id id;
    uint64_t entry; /* these four are ELF addresses */
    uint64_t lowest;
    uint64_t end;
    uint64_t dynamic; /* 0 in a static program */
};

struct candidate_check {
    const struct core_target *target;
    const struct st_mapping *mapping; /* NULL for a program that is not yet placed */
    bool is_program;
    const char *recorded_path; /* NULL for a file that the user has named */
};

/* A member of the dynamic linker's list. */
struct loaded_object {
    uint64_t bias;
    uint64_t dynamic;    /* the runtime address of its dynamic section */
    uint64_t next;       /* the address of the next one, or 0 */
    struct st_path path; /* empty for the program */
};

/* The value of a tag in the dynamic section at a runtime address. False if it has none. */
static bool dynamic_value(const struct st_memory *memory, unsigned word_size, uint64_t dynamic,
                          uint64_t tag, uint64_t *value)
{
    for (uint64_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
        uint64_t entry = dynamic + i * 2 * word_size;
        uint64_t found;
        st_memory_sized_word(memory, entry, word_size, &found);
        if (found == DT_NULL) {
            break;
        }
        if (found == tag) {
            return st_memory_sized_word(memory, entry + word_size, word_size, value) ==
                   ST_MEMORY_READ;
        }
    }
    return false;
}

/* The address of the first object, by way of the program's dynamic section; or 0. */
static uint64_t link_map_head(const struct st_memory *memory, unsigned word_size, uint64_t dynamic)
{
    uint64_t debug;
    uint64_t head = 0;
    if (dynamic_value(memory, word_size, dynamic, DT_DEBUG, &debug)) {
        st_memory_sized_word(memory, debug + word_size, word_size, &head); /* r_debug.r_map */
    }
    return head;
}

/* Reads a C string. It is empty if it is unreadable or too long. */
static void read_path(const struct st_memory *memory, uint64_t runtime_addr, struct st_path *path)
{
    for (size_t i = 0; i < sizeof path->text; i++) {
        if (st_memory_read(memory, runtime_addr + i, &path->text[i], 1) != ST_MEMORY_READ) {
            break;
        }
        if (path->text[i] == '\0') {
            return;
        }
    }
    path->text[0] = '\0';
}

static bool read_loaded_object(const struct st_memory *memory, unsigned word_size, uint64_t address,
                               struct loaded_object *object)
{
    /* l_addr, l_name, l_ld and l_next of struct link_map */
    uint8_t bytes[4 * sizeof(uint64_t) + ST_SLACK];
    size_t size = (size_t)4 * word_size;
    if (address == 0 || st_memory_read(memory, address, bytes, size) != ST_MEMORY_READ) {
        return false;
    }

    struct st_cursor in = st_cursor_over(bytes, size, false);
    object->bias = st_read_sized(&in, word_size);
    read_path(memory, st_read_sized(&in, word_size), &object->path);
    object->dynamic = st_read_sized(&in, word_size);
    object->next = st_read_sized(&in, word_size);
    return true;
}

static struct load_facts facts_of(const struct st_elf *elf)
{
    struct load_facts facts = {.id = elf->build_id, .entry = elf->entry, .lowest = UINT64_MAX};
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD) {
            facts.lowest = st_min(facts.lowest, segment->elf_addr & ~(uint64_t)(SMALLEST_PAGE - 1));
            facts.end = st_max(facts.end, segment->elf_addr + segment->memory_size);
        } else if (segment->type == PT_DYNAMIC) {
            facts.dynamic = segment->elf_addr;
        }
    }
    return facts;
}

static bool read_load_facts(const struct st_file *file, struct load_facts *facts,
                            struct st_error *err)
{
    struct st_arena arena ST_CLEANUP(st_arena_free);
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, err);
    if (elf) {
        *facts = facts_of(elf);
    }
    st_elf_close(elf);
    return elf != NULL;
}

static enum st_memory_status read_elf(void *context, uint64_t elf_addr, void *to, size_t size)
{
    const struct st_elf *elf = context;
    struct st_error ignored;
    uint64_t offset;
    return st_elf_offset_of_addr(elf, elf_addr, &offset) &&
                   st_file_read(elf->file, offset, to, size, &ignored)
               ? ST_MEMORY_READ
               : ST_MEMORY_UNMAPPED;
}

static enum st_memory_status read_core(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    return st_core_read(context, runtime_addr, to, size);
}

/* These values follow the size of the code and the symbols, and loading leaves them as they are. */
static bool has_same_dynamic(struct st_core *core, struct st_elf *elf, uint64_t bias)
{
    static const uint64_t tags[] = {DT_INIT, DT_FINI, DT_STRSZ, DT_RELASZ, DT_RELSZ};
    struct st_memory in_file = {.read = read_elf, .context = elf};
    struct st_memory in_core = {.read = read_core, .context = core};
    uint64_t dynamic = facts_of(elf).dynamic;
    unsigned word_size = core->arch->word_size;
    uint64_t ours;
    uint64_t theirs;
    if (!dynamic ||
        st_memory_sized_word(&in_core, dynamic + bias, word_size, &theirs) > ST_MEMORY_UNMAPPED) {
        return true;
    }
    for (size_t i = 0; i < ST_COUNT(tags); i++) {
        if (dynamic_value(&in_file, word_size, dynamic, tags[i], &ours) &&
            (!dynamic_value(&in_core, word_size, dynamic + bias, tags[i], &theirs) ||
             ours != theirs)) {
            return false;
        }
    }
    return true;
}

/* It holds where the core lacks the headers. */
static bool has_same_segments(const struct st_core *core, const struct st_elf *elf, uint64_t base)
{
    struct st_elf_segment loaded;
    for (size_t i = 0; st_core_mapped_segment(core, base, i, &loaded); i++) {
        if (i >= elf->segment_count || elf->segments[i].elf_addr != loaded.elf_addr ||
            elf->segments[i].memory_size != loaded.memory_size) {
            return false;
        }
    }
    return true;
}

static uint64_t program_bias(const struct st_core *core, uint64_t entry)
{
    return st_core_is_bare(core) ? 0 : core->auxv.entry - entry;
}

/* GDB saves each section of the firmware, and so its code. */
static bool is_the_firmware(const struct st_core *core, const struct st_elf *elf)
{
    bool has_code = false;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        for (uint64_t at = 0, size; (section->flags & SHF_EXECINSTR) && at < section->size;
             at += size) {
            uint8_t ours[SMALLEST_PAGE];
            uint8_t theirs[SMALLEST_PAGE];
            size = st_min(section->size - at, SMALLEST_PAGE);
            if (read_elf((void *)elf, section->elf_addr + at, ours, size) != ST_MEMORY_READ ||
                st_core_read(core, section->elf_addr + at, theirs, size) != ST_MEMORY_READ ||
                memcmp(ours, theirs, size) != 0) {
                return false;
            }
            has_code = true;
        }
    }
    return has_code;
}

static bool is_the_program(struct st_core *core, struct st_elf *elf)
{
    if (st_core_is_bare(core)) {
        return is_the_firmware(core, elf);
    }

    const struct st_auxv *auxv = &core->auxv;
    uint64_t bias = auxv->entry - elf->entry;
    uint64_t base = bias + facts_of(elf).lowest;
    struct st_build_id id = {0};
    st_core_mapped_build_id(core, base, &id);
    if (id.size > 0) {
        return st_build_id_equal(&id, &elf->build_id);
    }
    return bias % SMALLEST_PAGE == 0 && (bias == 0 || elf->type == ET_DYN) &&
           auxv->program_headers - base < SMALLEST_PAGE &&
           auxv->program_header_count == elf->segment_count && has_same_segments(core, elf, base) &&
           has_same_dynamic(core, elf, bias);
}

static bool is_the_file(const struct candidate_check *check, struct st_elf *elf)
{
    struct st_core *core = check->target->core;
    const struct st_mapping *mapping = check->mapping;
    if (st_arch_of_elf(elf) != core->arch) {
        return false;
    }
    if (check->is_program) {
        return is_the_program(core, elf);
    }
    if (mapping->flags & ST_MAPPING_WHOLE_MODULE) {
        /* The link map gave this range, which ends where the dynamic section begins. */
        return facts_of(elf).dynamic == mapping->end - mapping->start &&
               has_same_dynamic(core, elf, mapping->start);
    }
    return mapping->file_offset != 0 || has_same_segments(core, elf, mapping->start);
}

/* A core has a page of code for one of two reasons: it has them all, or this one was patched. */
static bool has_all_code(const struct st_core *core)
{
    uint8_t byte;
    ST_VEC_EACH (mapping, &core->mappings) {
        if (mapping->path.length > 0 && !(mapping->flags & ST_MAPPING_WRITE) &&
            st_core_read(core, mapping->end - 1, &byte, 1) == ST_MEMORY_NOT_SAVED) {
            return false;
        }
    }
    return core->names_files;
}

/* Stripping changes the ELF header, so that is left out. */
static void check_segment(struct st_build_check *check, const struct st_core *core,
                          const struct st_elf_segment *segment, uint64_t bias, uint64_t file_limit)
{
    uint64_t end = st_min(segment->file_offset + segment->file_size, file_limit);
    uint64_t offset = st_max(segment->file_offset, sizeof(Elf64_Ehdr));
    for (size_t size; offset < end && !check->is_refuted; offset += size) {
        uint8_t ours[SMALLEST_PAGE];
        uint8_t theirs[SMALLEST_PAGE];
        struct st_error ignored;
        uint64_t elf_addr = segment->elf_addr + (offset - segment->file_offset);
        size = st_min(end - offset, SMALLEST_PAGE - offset % SMALLEST_PAGE);
        if (st_core_read(core, elf_addr + bias, theirs, size) != ST_MEMORY_READ ||
            !st_file_read(check->elf->file, offset, ours, size, &ignored)) {
            return;
        }

        /* Equal code proves a file, which the little in a first page must not. */
        if ((segment->flags & PF_X) && file_limit > SMALLEST_PAGE) {
            st_check_code(check, elf_addr, theirs, size);
        } else if (memcmp(ours, theirs, size) != 0) {
            st_check_refute(check, "its page at 0x%" PRIx64 " is not the one in the core",
                            elf_addr - offset % SMALLEST_PAGE);
        }
    }
}

/*
 * Compares the file's code and constants with as much of them as the core has: by default the first
 * page. `bias` is a runtime address less its ELF address.
 */
static void check_content(struct st_build_check *check, const struct st_core *core, uint64_t bias)
{
    const struct st_elf *elf = check->elf;
    uint64_t file_limit = has_all_code(core) ? UINT64_MAX : SMALLEST_PAGE;
    for (size_t i = 0; st_elf_has_code(elf) && i < elf->segment_count; i++) {
        if (elf->segments[i].type == PT_LOAD && !(elf->segments[i].flags & PF_W)) {
            check_segment(check, core, &elf->segments[i], bias, file_limit);
        }
    }
}

/* Go's own build id is in the first page, so the age of a file that has one says nothing more. */
static bool matches_core(const struct candidate_check *candidate, struct st_elf *elf,
                         struct st_error *why)
{
    const struct st_core *core = candidate->target->core;
    const struct st_mapping *mapping = candidate->mapping;
    struct st_build_check check;
    struct st_build_id id = {0};
    uint64_t lowest = facts_of(elf).lowest;
    uint64_t bias = candidate->is_program                      ? program_bias(core, elf->entry)
                    : mapping->flags & ST_MAPPING_WHOLE_MODULE ? mapping->start
                                                               : mapping->start - lowest;
    st_build_check_begin_elf(&check, elf);
    if (candidate->is_program || mapping->file_offset == 0) {
        st_core_mapped_build_id(core, bias + lowest, &id);
        if (id.size > 0) {
            return true;
        }
        check_content(&check, core, bias);
    }

    struct st_elf_segment first;
    bool has_go_id = st_elf_section_named(elf, ".note.go.buildid") &&
                     st_core_mapped_segment(core, bias + lowest, 0, &first);
    if (candidate->recorded_path && strcmp(elf->file->path, candidate->recorded_path) == 0 &&
        !has_go_id) {
        st_check_age(&check, core->written_at);
    }
    return st_build_verdict(&check, why) != ST_FIT_REFUTED;
}

/* Without a build id, a file is compared with what the core has of it. */
static bool fits(void *context, const struct st_file *file, struct st_error *why)
{
    const struct candidate_check *check = context;
    const struct st_mapping *mapping = check->mapping;
    if (mapping && (mapping->flags & ST_MAPPING_DELETED) &&
        strcmp(file->path, mapping->path.text) == 0) {
        return st_fail_as(why, ESTALE, "%s: replaced while the process ran", file->path);
    }

    struct st_arena arena ST_CLEANUP(st_arena_free);
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, why);
    bool ok = elf &&
              (is_the_file(check, elf) ||
               st_fail_as(why, ESTALE, "%s: not the build that the process ran", file->path)) &&
              matches_core(check, elf, why);
    st_elf_close(elf);
    return ok;
}

static struct st_file *find(struct candidate_check *check, const char *path, struct st_error *err)
{
    struct st_wanted_file wanted = {path, .fits = fits, .context = check};
    if (check->mapping && check->mapping->build_id.size > 0) {
        wanted = (struct st_wanted_file){path, check->mapping->build_id};
    }
    check->recorded_path = path;
    return st_locate_program(check->target->settings, &wanted, err);
}

static struct st_file *open_program(struct core_target *target, const struct st_mapping *mapping,
                                    struct st_error *err)
{
    struct candidate_check check = {target, mapping, .is_program = true};
    if (!target->exe) {
        return find(&check, target->program.text, err);
    }

    struct candidate_check own_check = {target, .is_program = true};
    struct st_file *file = st_open_binary(target->exe, target->settings->map_files, err);
    if (file && fits(&own_check, file, err)) {
        return file;
    }
    st_file_close(file);

    /* One batch may have the cores of several programs. */
    struct st_error ignored;
    return mapping && mapping->build_id.size > 0 ? find(&check, target->program.text, &ignored)
                                                 : NULL;
}

static struct st_file *copy_vdso(const struct st_core *core, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    st_bytes bytes = {0};
    size_t size = st_min(mapping->end - mapping->start, MAX_VDSO_SIZE);
    st_must(st_vec_resize(&bytes, size));
    if (st_core_read(core, mapping->start, bytes.items, size) != ST_MEMORY_READ) {
        st_vec_free(&bytes);
        st_fail_as(err, ENOENT, "%s: not in the core", mapping->path.text);
        return NULL;
    }
    return st_file_adopt(mapping->path.text, &bytes, err);
}

static struct st_file *open_mapped(void *context, const struct st_mapping *mapping,
                                   struct st_error *err)
{
    struct core_target *target = context;
    if (st_mapping_is_vdso(mapping)) {
        return copy_vdso(target->core, mapping, err);
    }
    if (mapping->build_id.size > 0 && st_build_id_equal(&mapping->build_id, &target->exe_id)) {
        return st_open_binary(target->exe, target->settings->map_files, err);
    }
    if (strcmp(mapping->path.text, target->program.text) == 0) {
        return open_program(target, mapping, err);
    }
    return find(&(struct candidate_check){target, mapping}, mapping->path.text, err);
}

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

static void add_module(struct core_target *self, const char *path, uint64_t start, uint64_t end)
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
static void add_libraries(struct core_target *self, uint64_t dynamic)
{
    struct st_memory memory = st_target_memory(&self->base);
    unsigned word_size = self->base.arch->word_size;
    struct loaded_object object = {.next = link_map_head(&memory, word_size, dynamic)};
    for (size_t i = 0;
         i < MAX_LOADED_OBJECTS && read_loaded_object(&memory, word_size, object.next, &object);
         i++) {
        const struct st_mapping *mapping = st_core_mapping_at(self->core, object.dynamic);
        bool is_known = object.dynamic == dynamic || (mapping && st_mapping_is_vdso(mapping));
        if (!is_known && object.path.text[0]) {
            add_module(self, object.path.text, object.bias, object.dynamic);
        }
    }
}

/* For a core that names no files. What goes wrong here costs only names. */
static void add_files_by_link_map(struct core_target *self, const char *path)
{
    struct st_error why;
    struct load_facts facts;
    struct st_file *file = open_program(self, NULL, &why);
    bool is_found = file && read_load_facts(file, &facts, &why);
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
    uint64_t bias = program_bias(self->core, facts.entry);
    add_module(self, self->program.text, facts.lowest + bias, facts.end + bias);
    if (facts.dynamic) {
        add_libraries(self, facts.dynamic + bias);
    }
}

static void name_program(struct core_target *self)
{
    const struct st_core *core = self->core;
    const struct st_mapping *mapping = st_core_mapping_at(core, core->auxv.entry);
    if (mapping && mapping->path.length > 0) {
        st_path_format(&self->program, "%.*s", (int)mapping->path.length, mapping->path.text);
    } else {
        struct st_memory memory = st_target_memory(&self->base);
        read_path(&memory, core->auxv.program_path, &self->program);
    }
}

static bool identify_exe(struct core_target *self, struct st_error *err)
{
    struct load_facts facts = {0};
    struct st_file *file = st_open_binary(self->exe, false, err);
    bool ok = file && read_load_facts(file, &facts, err);
    st_file_close(file);
    self->exe_id = facts.id;
    return ok;
}

static void close_core(struct st_target *target)
{
    struct core_target *self = (struct core_target *)target;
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

    struct core_target *self = st_xnew(struct core_target);
    struct st_file_opener opener = {.open = open_mapped, .context = self};
    struct st_address_space *space = st_must(st_address_space_new(symbolizer, &opener, err));
    self->core = core;
    self->settings = settings;
    self->exe = exe;
    if (st_core_is_bare(core)) {
        snprintf(self->name, sizeof self->name, "core of a bare machine");
    } else {
        snprintf(self->name, sizeof self->name, "core of process %" PRIu64 " (%s)", core->pid,
                 core->name);
    }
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
