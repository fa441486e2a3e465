#include "target/core/core.h"

#include <inttypes.h>
#include <signal.h>

#include "arch/linux.h"
#include "base/must.h"
#include "base/sort.h"
#include "formats/elf/notes.h"
#include "target/core/contents.h"

/* The kernel dumps this much of each mapped ELF file, for the sake of its build id. */
#define HEADER_PAGE 4096

#define PENDING_SIGNALS_OFFSET 16 /* in struct elf_prstatus; the blocked ones follow */

static const struct st_elf_segment *segment_at(const struct st_core *core, uint64_t runtime_addr)
{
    const struct st_elf_segment *segments = core->segments.items;
    size_t past = ST_PARTITION_POINT(i, core->segments.count, segments[i].elf_addr <= runtime_addr);
    const struct st_elf_segment *last = past > 0 ? &segments[past - 1] : NULL;
    return last && runtime_addr - last->elf_addr < last->memory_size ? last : NULL;
}

static const struct st_mapping *mapping_among(const struct st_mapping *mappings, size_t count,
                                              uint64_t runtime_addr)
{
    size_t past = ST_PARTITION_POINT(i, count, mappings[i].start <= runtime_addr);
    return past > 0 && runtime_addr < mappings[past - 1].end ? &mappings[past - 1] : NULL;
}

const struct st_mapping *st_core_mapping_at(const struct st_core *core, uint64_t runtime_addr)
{
    return mapping_among(core->mappings.items, core->mappings.count, runtime_addr);
}

enum st_memory_status st_core_read(const struct st_core *core, uint64_t runtime_addr, void *to,
                                   size_t size)
{
    const struct st_file *file = core->file;
    for (size_t done = 0; done < size;) {
        uint64_t address = runtime_addr + done;
        const struct st_elf_segment *segment = segment_at(core, address);
        if (!segment) {
            bool may_be_mapped = !core->has_all_mappings || st_core_mapping_at(core, address);
            return may_be_mapped ? ST_MEMORY_NOT_SAVED : ST_MEMORY_UNMAPPED;
        }
        uint64_t skipped = address - segment->elf_addr;
        if (skipped >= segment->file_size) {
            return segment->flags & PF_R ? ST_MEMORY_NOT_SAVED : ST_MEMORY_UNMAPPED;
        }

        struct st_error ignored;
        size_t part = st_min(size - done, segment->file_size - skipped);
        uint64_t offset = segment->file_offset + skipped;
        if (file->bytes && st_fits(offset, part, file->size)) {
            memcpy((uint8_t *)to + done, file->bytes + offset, part);
        } else if (!st_file_read(file, offset, (uint8_t *)to + done, part, &ignored)) {
            return ST_MEMORY_CUT_OFF;
        }
        done += part;
    }
    return ST_MEMORY_READ;
}

bool st_core_mapped_segment(const struct st_core *core, uint64_t base, size_t index,
                            struct st_elf_segment *segment)
{
    uint8_t bytes[sizeof(Elf64_Ehdr) + ST_SLACK];
    struct st_elf elf;
    struct st_elf_tables tables;
    struct st_error ignored;
    if (st_core_read(core, base, bytes, sizeof(Elf64_Ehdr)) != ST_MEMORY_READ ||
        !st_elf_has_magic(bytes, SELFMAG) ||
        !st_elf_read_header(&elf, &tables, bytes, sizeof(Elf64_Ehdr), &ignored) ||
        st_elf_word_size(&elf) != core->arch->word_size || index >= tables.segments.count) {
        return false;
    }

    size_t size = st_elf_segment_header_size(&elf);
    uint64_t offset = tables.segments.offset + index * size;
    if (!st_fits(offset, size, HEADER_PAGE) ||
        st_core_read(core, base + offset, bytes, size) != ST_MEMORY_READ) {
        return false;
    }
    struct st_cursor in = st_cursor_over(bytes, size, elf.big_endian);
    st_elf_read_segment(&elf, &in, segment);
    return true;
}

void st_core_mapped_build_id(const struct st_core *core, uint64_t base, struct st_build_id *id)
{
    uint8_t bytes[HEADER_PAGE + ST_SLACK];
    if (st_core_read(core, base, bytes, HEADER_PAGE) == ST_MEMORY_READ) {
        st_elf_head_build_id(bytes, HEADER_PAGE, id);
    }
}

static struct st_cursor at_offset(struct st_cursor note, size_t offset)
{
    st_skip(&note, offset);
    return note;
}

static uint64_t read_word(const struct st_core *core, struct st_cursor *in)
{
    return st_read_sized(in, core->arch->word_size);
}

static bool read_status(struct st_core *core, struct st_cursor note, struct st_error *err)
{
    const struct st_core_layout *layout = core->arch->core_layout;
    struct st_cursor tid = at_offset(note, layout->status_tid);
    struct st_cursor registers = at_offset(note, layout->status_registers);
    struct st_thread thread = {.tid = st_read_u32(&tid)};
    if (!st_registers_read(&thread.registers, core->arch->status_layout, &registers)) {
        return st_fail(err, "the registers of thread %" PRIu64 " are cut short", thread.tid);
    }

    /* A debugger that takes a core of a healthy process has stopped it first. */
    struct st_cursor signal = at_offset(note, layout->status_signal);
    unsigned number = st_read_u16(&signal);
    if (core->threads.count == 0 && number != SIGSTOP) {
        core->signal.number = number;
    }

    unsigned word = core->arch->word_size;
    unsigned slot = st_linux_abi_of(core->arch)->thread_pointer_slot;
    struct st_cursor blocked = at_offset(note, PENDING_SIGNALS_OFFSET + word);
    struct st_cursor pointer = at_offset(note, layout->status_registers + slot * word);
    struct st_thread_extras extras = {
        .thread_pointer = slot ? read_word(core, &pointer) : 0,
        .blocked_signals = read_word(core, &blocked),
    };
    return (st_vec_push(&core->threads, thread) && st_vec_push(&core->thread_extras, extras)) ||
           st_fail_memory(err);
}

static void read_text(struct st_cursor *in, char *to, size_t size)
{
    struct st_cursor field = st_read_block(in, size - 1);
    memcpy(to, field.at, st_cursor_left(&field));
}

static void read_process(struct st_core *core, struct st_cursor note)
{
    struct st_cursor in = at_offset(note, core->arch->core_layout->process_pid);
    core->pid = st_read_u32(&in);
    in = at_offset(note, core->arch->core_layout->process_name);
    read_text(&in, core->name, sizeof core->name);
    read_text(&in, core->arguments, sizeof core->arguments);
}

/* GDB writes one for each thread, after its status. */
static void read_signal(struct st_core *core, struct st_cursor note)
{
    struct st_cursor in = note;
    struct st_core_signal *signal = &core->signal;
    if (core->threads.count == 1 && signal->number && st_read_u32(&in) == signal->number) {
        struct st_cursor code = at_offset(note, core->arch->core_layout->signal_code);
        in = at_offset(note, core->arch->core_layout->signal_fields);
        signal->code = (int)st_read_u32(&code);
        signal->fault_addr = read_word(core, &in);
        signal->sender = (uint32_t)signal->fault_addr;
        signal->has_details = !in.failed;
    }
}

static void read_auxiliary_vector(struct st_core *core, struct st_cursor in)
{
    struct st_auxv *auxv = &core->auxv;
    for (uint64_t key; (key = read_word(core, &in)) != AT_NULL;) {
        uint64_t value = read_word(core, &in);
        if (key == AT_ENTRY) {
            auxv->entry = value;
        } else if (key == AT_PHDR) {
            auxv->program_headers = value;
        } else if (key == AT_PHNUM) {
            auxv->program_header_count = value;
        } else if (key == AT_SYSINFO_EHDR) {
            auxv->vdso = value;
        } else if (key == AT_EXECFN) {
            auxv->program_path = value;
        }
    }
}

static bool read_files(struct st_core *core, struct st_cursor in, struct st_error *err)
{
    unsigned entry_size = 3U * core->arch->word_size;
    uint64_t count = read_word(core, &in);
    uint64_t page_size = read_word(core, &in);
    struct st_cursor entries = st_read_block(&in, st_min(count, UINT32_MAX) * entry_size);
    for (uint64_t i = 0; i < count; i++) {
        struct st_mapping mapping = {.start = read_word(core, &entries)};
        mapping.end = read_word(core, &entries);
        mapping.file_offset = read_word(core, &entries) * page_size;
        st_mapping_set_path(&mapping, st_read_string(&in));
        if (in.failed) {
            return st_fail(err, "its list of mapped files is cut short");
        }
        if (mapping.start < mapping.end && !st_vec_push(&core->mappings, mapping)) {
            return st_fail_memory(err);
        }
        core->names_files = true;
    }
    return true;
}

/* These notes follow the status of their thread. */
static void read_thread_note(struct st_core *core, struct st_note *note)
{
    const struct st_linux_abi *abi = st_linux_abi_of(core->arch);
    struct st_thread_extras *extras = st_vec_last(&core->thread_extras);
    if (st_slice_is(note->owner, "CORE") && note->type == NT_FPREGSET) {
        extras->float_registers = at_offset(note->content, abi->floats_in_core);
    }
    if (!st_slice_is(note->owner, "LINUX") || note->type == 0) {
        return;
    }

    if (note->type == core->arch->signature_note) {
        st_skip(&note->content, 8); /* the mask of data pointers */
        st_vec_last(&core->threads)->signature_mask = st_read_u64(&note->content);
    } else if (note->type == abi->thread_pointer_note) {
        extras->thread_pointer = read_word(core, &note->content);
    }
}

static bool read_note(struct st_core *core, struct st_note *note, struct st_error *err)
{
    if (core->threads.count > 0) {
        read_thread_note(core, note);
    }
    if (!st_slice_is(note->owner, "CORE")) {
        return true;
    }

    switch (note->type) {
    case NT_PRSTATUS:
        return read_status(core, note->content, err);
    case NT_FILE:
        return read_files(core, note->content, err);
    case NT_PRPSINFO:
        read_process(core, note->content);
        return true;
    case NT_SIGINFO:
        read_signal(core, note->content);
        return true;
    case NT_AUXV:
        read_auxiliary_vector(core, note->content);
        return true;
    default:
        return true;
    }
}

/* Fills the core from one PT_NOTE segment. Its mappings get the files, in the notes' order. */
static bool read_notes(struct st_core *core, const struct st_elf_segment *segment,
                       struct st_error *err)
{
    const struct st_file *file = core->file;
    if (!st_fits(segment->file_offset, segment->file_size, file->size)) {
        return st_fail(err, "truncated: it ends at byte %" PRIu64 ", before the end of its notes",
                       file->size);
    }

    const uint8_t *bytes = file->bytes ? file->bytes + segment->file_offset : NULL;
    if (!bytes) {
        uint8_t *copy = st_arena_alloc(&core->arena, segment->file_size + 1);
        if (!copy) {
            return st_fail_memory(err);
        }
        if (!st_file_read(file, segment->file_offset, copy, segment->file_size, err)) {
            return false;
        }
        bytes = copy;
    }

    struct st_cursor in = st_cursor_over(bytes, segment->file_size, false);
    for (struct st_note note; st_note_next(&in, 4, &note);) {
        if (!read_note(core, &note, err)) {
            return false;
        }
    }
    return true;
}

static uint32_t permissions_of(const struct st_elf_segment *segment)
{
    return (segment->flags & PF_R ? ST_MAPPING_READ : 0U) |
           (segment->flags & PF_W ? ST_MAPPING_WRITE : 0U) |
           (segment->flags & PF_X ? ST_MAPPING_EXECUTE : 0U);
}

/* The notes name the files, and the segments have the permissions and the headers. */
static void describe_files(struct st_core *core)
{
    const struct st_mapping *before = NULL;
    ST_VEC_EACH (mapping, &core->mappings) {
        const struct st_elf_segment *segment = segment_at(core, mapping->start);
        mapping->flags |= segment ? permissions_of(segment) : 0;
        if (before && st_slice_equal(before->path, mapping->path) &&
            !((before->flags ^ mapping->flags) & ST_MAPPING_DELETED)) {
            mapping->build_id = before->build_id;
        }
        if (mapping->file_offset == 0) {
            st_core_mapped_build_id(core, mapping->start, &mapping->build_id);
        }
        before = mapping;
    }
}

static bool make_mappings(struct st_core *core)
{
    st_mappings *mappings = &core->mappings;
    size_t file_count = mappings->count;
    if (!st_vec_reserve(mappings, core->segments.count)) {
        return false;
    }
    st_vec_sort_by(mappings, start);
    describe_files(core);

    ST_VEC_EACH (segment, &core->segments) {
        if (!mapping_among(mappings->items, file_count, segment->elf_addr)) {
            bool is_vdso = core->auxv.vdso && segment->elf_addr == core->auxv.vdso;
            mappings->items[mappings->count++] = (struct st_mapping){
                .start = segment->elf_addr,
                .end = segment->elf_addr + segment->memory_size,
                .flags = permissions_of(segment),
                .path = st_slice_of(is_vdso ? "[vdso]" : ""),
            };
        }
    }
    st_vec_sort_by(mappings, start);
    return true;
}

static bool read_segments(struct st_core *core, const struct st_elf *elf, struct st_error *err)
{
    if (!st_vec_reserve(&core->segments, elf->segment_count)) {
        return st_fail_memory(err);
    }
    uint64_t whole_size = core->file->size;
    uint64_t notes_end = 0; /* notes that overlap could cost without bound */
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t end = segment->file_offset + segment->file_size;
        if (segment->type == PT_LOAD && segment->memory_size > 0) {
            core->segments.items[core->segments.count++] = *segment;
            whole_size = st_max(whole_size, segment->file_size ? end : 0);
        } else if (segment->type == PT_NOTE && segment->file_offset >= notes_end) {
            notes_end = end;
            if (!read_notes(core, segment, err)) {
                return false;
            }
        }
    }
    core->missing_size = whole_size - core->file->size;
    st_vec_sort_by(&core->segments, elf_addr);
    return core->threads.count > 0 || st_fail(err, "its notes describe no thread");
}

static bool read_core(struct st_core *core, struct st_error *err)
{
    struct st_elf *elf = st_elf_open(core->file, &core->arena, err);
    if (!elf) {
        return false;
    }
    core->arch = elf->arch;
    core->has_all_mappings = true;
    core->is_from_debugger = elf->section_count > 1;
    bool ok = (elf->type == ET_CORE || st_fail(err, "an ELF file, but not a core")) &&
              st_core_check_machine(elf, err) && read_segments(core, elf, err) &&
              (make_mappings(core) || st_fail_memory(err));
    st_elf_close(elf);
    return ok || st_fail_in(err, "%s", core->file->path);
}

struct st_core *st_core_open(const char *path, bool map, const struct st_warner *warner,
                             struct st_error *err)
{
    struct st_core *core = st_xnew(struct st_core);
    st_arena_init(&core->arena);
    core->file = st_core_file_open(path, map, warner, err);
    if (!core->file || !read_core(core, err)) {
        st_core_close(core);
        return NULL;
    }

    /* A compressed core's own file is new. */
    struct stat status;
    core->written_at = stat(path, &status) == 0 ? status.st_mtim : core->file->opened_as.st_mtim;
    return core;
}

void st_core_close(struct st_core *core)
{
    if (core) {
        st_vec_free(&core->threads);
        st_vec_free(&core->thread_extras);
        st_vec_free(&core->mappings);
        st_vec_free(&core->segments);
        st_file_close(core->file);
        st_arena_free(&core->arena);
        free(core);
    }
}
