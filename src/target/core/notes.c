#include "target/core/notes.h"

#include <inttypes.h>
#include <signal.h>

#include "formats/elf/notes.h"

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
    return st_vec_push(&core->threads, thread) || st_fail_memory(err);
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

static bool read_note(struct st_core *core, struct st_note *note, struct st_error *err)
{
    if (st_slice_equal(note->owner, st_slice_of("LINUX")) &&
        note->type == core->arch->signature_note && core->arch->signature_note &&
        core->threads.count > 0) {
        st_skip(&note->content, 8); /* the mask of data pointers */
        st_vec_last(&core->threads)->signature_mask = st_read_u64(&note->content);
    }
    if (!st_slice_equal(note->owner, st_slice_of("CORE"))) {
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

bool st_core_read_notes(struct st_core *core, const struct st_elf_segment *segment,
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
