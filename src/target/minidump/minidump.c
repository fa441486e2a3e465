/* The layouts are those of Windows's minidumpapiset.h, and of Breakpad's minidump_format.h. */
#include "target/minidump/minidump.h"

#include <inttypes.h>

#include "arch/linux.h"
#include "base/map.h"
#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/elf/notes.h"
#include "io/lines.h"

#define MAGIC "MDMP\x93\xa7"
#define HEADER_SIZE 32
#define LONGEST_NAME 8192 /* bytes of UTF-16 */
#define LARGEST_CONTEXT 2048
#define LAST_SIGNAL 64

enum minidump_stream {
    THREADS,
    MODULES,
    MEMORY,
    EXCEPTION,
    SYSTEM,
    MEMORY_64,
    PROCESS,
    THREAD_NAMES,
    PROC_STATUS,
    PROC_MAPS,
    STREAM_COUNT,
};

static const struct {
    uint32_t type;
    const char *name;
} stream_kinds[STREAM_COUNT] = {
    [THREADS] = {3, "list of threads"},
    [MODULES] = {4, "list of modules"},
    [MEMORY] = {5, "list of memory"},
    [EXCEPTION] = {6, "exception"},
    [SYSTEM] = {7, "description of the system"},
    [MEMORY_64] = {9, "list of memory"},
    [PROCESS] = {15, "description of the process"},
    [THREAD_NAMES] = {24, "list of thread names"},
    [PROC_STATUS] = {0x47670004, "copy of /proc/PID/status"},
    [PROC_MAPS] = {0x47670009, "copy of /proc/PID/maps"},
};

/* The sizes of records, and the offsets of their fields. */
enum {
    DIRECTORY_ENTRY_SIZE = 12,
    THREAD_SIZE = 48,
    THREAD_STACK = 24,
    MODULE_SIZE = 108,
    MODULE_NAME = 20,
    MODULE_ID = 76,
    MEMORY_RANGE_SIZE = 16,
    THREAD_NAME_SIZE = 12,
    EXCEPTION_SIGNAL = 8,
    EXCEPTION_ADDRESS = 24,
    EXCEPTION_CONTEXT = 160,
    SYSTEM_PLATFORM = 20,
    PROCESS_FLAGS = 4,
    GUID_SIZE = 16,
};

enum {
    PLATFORM_LINUX = 0x8201,
    PLATFORM_ANDROID = 0x8203,
    PROCESS_HAS_ID = 1,
    ID_OF_ELF = 0x4270454c, /* "BpEL": a whole build id follows */
    ID_OF_PDB = 0x53445352, /* "RSDS": its first 16 bytes do */
};

struct minidump_reader {
    struct st_minidump *dump;
    struct st_core *core;
    const struct st_linux_abi *abi;
    struct st_cursor streams[STREAM_COUNT];
    struct st_map threads; /* from an id to the thread's place, from 1 */
};

bool st_is_minidump(const uint8_t *head, size_t size)
{
    return st_slice_starts((struct st_slice){(const char *)head, size}, MAGIC);
}

/* It has failed if the file does not have these bytes. They last as long as the core. */
static struct st_cursor bytes_at(struct st_core *core, uint64_t offset, uint64_t size)
{
    struct st_error ignored;
    const struct st_file *file = core->file;
    if (!st_fits(offset, size, file->size)) {
        return (struct st_cursor){.failed = true};
    }
    if (file->bytes) {
        return st_cursor_over(file->bytes + offset, size, false);
    }

    uint8_t *copy = st_must(st_arena_alloc(&core->arena, size + 1));
    return st_file_read(file, offset, copy, size, &ignored) ? st_cursor_over(copy, size, false)
                                                            : (struct st_cursor){.failed = true};
}

static struct st_cursor field_at(struct st_cursor record, size_t offset)
{
    st_skip(&record, offset);
    return record;
}

/* Up to `most` of the bytes that a pair of a size and an offset refers to. */
static struct st_cursor follow(struct st_core *core, struct st_cursor location, size_t most)
{
    uint32_t size = st_read_u32(&location);
    return bytes_at(core, st_read_u32(&location), st_min(size, most));
}

static struct st_slice read_name(struct st_core *core, uint64_t offset)
{
    struct st_cursor in = bytes_at(core, offset, sizeof(uint32_t));
    in = bytes_at(core, offset + sizeof(uint32_t), st_min(st_read_u32(&in), LONGEST_NAME));

    struct st_error ignored;
    struct st_slice name = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer marked = {0};
    st_put(&marked, "\xff\xfe"); /* it tells the reader of lines that UTF-16 follows */
    st_put_bytes(&marked, in.at, st_cursor_left(&in));

    struct st_slice text = st_buffer_slice(&marked);
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init_text(&lines, &text);
    bool ok = st_lines_next(&lines, true, &name, &ignored) == ST_LINE;
    return st_slice_of(st_arena_string(&core->arena, ok ? name : st_slice_of("")));
}

static bool read_directory(struct minidump_reader *self, struct st_error *err)
{
    struct st_core *core = self->core;
    struct st_cursor header = bytes_at(core, 0, HEADER_SIZE);
    if (header.failed || !st_is_minidump(header.at, HEADER_SIZE)) {
        return st_fail(err, "its header is not that of a minidump");
    }
    st_skip(&header, 8);
    uint64_t size = (uint64_t)st_read_u32(&header) * DIRECTORY_ENTRY_SIZE;
    struct st_cursor in = bytes_at(core, st_read_u32(&header), size);
    if (in.failed) {
        return st_fail(err,
                       "truncated: it ends at byte %" PRIu64 ", before the end of its directory",
                       core->file->size);
    }

    while (st_cursor_left(&in) > 0) {
        uint32_t type = st_read_u32(&in);
        struct st_cursor location = st_read_block(&in, DIRECTORY_ENTRY_SIZE - sizeof type);
        for (size_t i = 0; i < STREAM_COUNT; i++) {
            if (type == stream_kinds[i].type && !self->streams[i].at) {
                self->streams[i] = follow(core, location, SIZE_MAX);
            }
        }
        uint64_t end = st_read_u32(&location);
        end += st_read_u32(&location);
        core->missing_size = st_max(core->missing_size, end - st_min(end, core->file->size));
    }
    return true;
}

static bool fail_in_stream(const struct minidump_reader *self, enum minidump_stream stream,
                           struct st_error *err)
{
    const char *name = stream_kinds[stream].name;
    if (self->streams[stream].failed) {
        return st_fail(err, "truncated: it ends at byte %" PRIu64 ", before the end of its %s",
                       self->core->file->size, name);
    }
    return st_fail(err, "its %s is %s", name, self->streams[stream].at ? "damaged" : "missing");
}

/* The records of a list. Some writers put four bytes of padding after the count. */
static struct st_cursor records_of(const struct minidump_reader *self, enum minidump_stream stream,
                                   size_t record_size)
{
    struct st_cursor in = self->streams[stream];
    if (!in.at) {
        return (struct st_cursor){.failed = true};
    }

    uint64_t size = st_read_u32(&in) * (uint64_t)record_size;
    st_skip(&in, st_cursor_left(&in) == size + sizeof(uint32_t) ? sizeof(uint32_t) : 0);
    return st_read_block(&in, size);
}

static bool read_system(struct minidump_reader *self, struct st_error *err)
{
    struct st_cursor in = self->streams[SYSTEM];
    struct st_cursor field = field_at(in, SYSTEM_PLATFORM);
    uint16_t machine = st_read_u16(&in);
    uint32_t platform = st_read_u32(&field);
    if (field.failed) {
        return fail_in_stream(self, SYSTEM, err);
    }
    if (platform != PLATFORM_LINUX && platform != PLATFORM_ANDROID) {
        return st_fail_as(err, ENOTSUP,
                          "a minidump of system %#x; only those of Linux and Android are read",
                          platform);
    }

    self->abi = st_linux_abi_of_minidump(machine);
    if (!self->abi) {
        return st_fail_as(err, ENOTSUP,
                          "a minidump of processor %#x; only " ST_LINUX_MACHINES ", can be unwound",
                          machine);
    }
    self->core->arch = self->abi->arch;
    return true;
}

static void add_memory(struct st_core *core, uint64_t addr, uint64_t size, uint64_t offset)
{
    struct st_elf_segment segment = {.flags = PF_R,
                                     .elf_addr = addr,
                                     .file_offset = offset,
                                     .file_size = size,
                                     .memory_size = size};
    if (size > 0 && addr + size > addr) {
        st_vec_add(&core->segments, segment);
    }
}

static struct st_mapping read_memory_range(struct st_core *core, struct st_cursor in)
{
    uint64_t addr = st_read_u64(&in);
    uint32_t size = st_read_u32(&in);
    uint32_t offset = st_read_u32(&in);
    add_memory(core, addr, offset ? size : 0, offset);
    return (struct st_mapping){
        .start = addr, .end = addr + size, .flags = ST_MAPPING_READ | ST_MAPPING_WRITE};
}

/* Ranges may repeat and overlap. The search for an address needs them apart. */
static void read_memory(struct minidump_reader *self)
{
    struct st_core *core = self->core;
    for (struct st_cursor in = records_of(self, MEMORY, MEMORY_RANGE_SIZE);
         st_cursor_left(&in) > 0;) {
        read_memory_range(core, st_read_block(&in, MEMORY_RANGE_SIZE));
    }

    struct st_cursor in = self->streams[MEMORY_64];
    uint64_t count = st_read_u64(&in);
    for (uint64_t offset = st_read_u64(&in); count > 0 && st_cursor_left(&in) > 0; count--) {
        uint64_t addr = st_read_u64(&in);
        uint64_t size = st_read_u64(&in);
        add_memory(core, addr, size, offset);
        offset += size;
    }

    size_t kept = 0;
    uint64_t end = 0;
    st_vec_sort_by(&core->segments, elf_addr);
    ST_VEC_EACH (segment, &core->segments) {
        if (segment->elf_addr + segment->memory_size > end) {
            end = segment->elf_addr + segment->memory_size;
            core->segments.items[kept++] = *segment;
        }
    }
    core->segments.count = kept;
}

static bool read_context(const struct minidump_reader *self, struct st_cursor location,
                         size_t place)
{
    const struct st_linux_abi *abi = self->abi;
    struct st_cursor context = follow(self->core, location, LARGEST_CONTEXT);
    struct st_cursor in = field_at(context, abi->minidump_registers);
    struct st_registers registers = {0};
    if (!st_registers_read(&registers, abi->minidump_layout ?: abi->arch->status_layout, &in)) {
        return false;
    }

    self->core->threads.items[place].registers = registers;
    if (abi->minidump_floats) {
        self->core->thread_extras.items[place].float_registers =
            field_at(context, abi->minidump_floats);
    }
    return true;
}

/* A thread whose context is missing has no known register. */
static bool read_threads(struct minidump_reader *self, struct st_error *err)
{
    struct st_core *core = self->core;
    for (struct st_cursor in = records_of(self, THREADS, THREAD_SIZE); st_cursor_left(&in) > 0;) {
        struct st_cursor record = st_read_block(&in, THREAD_SIZE);
        struct st_cursor stack = field_at(record, THREAD_STACK);
        struct st_thread thread = {.tid = st_read_u32(&record)};
        st_vec_add(&core->threads, thread);
        st_vec_add(&core->thread_extras, (struct st_thread_extras){0});
        st_must(st_map_put(&self->threads, thread.tid, core->threads.count));

        st_vec_add(&core->mappings,
                   read_memory_range(core, st_read_block(&stack, MEMORY_RANGE_SIZE)));
        read_context(self, stack, core->threads.count - 1);
    }

    for (struct st_cursor in = records_of(self, THREAD_NAMES, THREAD_NAME_SIZE);
         st_cursor_left(&in) > 0;) {
        uint64_t place = st_map_get(&self->threads, st_read_u32(&in));
        struct st_slice name = read_name(core, st_read_u64(&in));
        if (place) {
            memcpy(core->threads.items[place - 1].name, name.text,
                   st_min(name.length, ST_THREAD_NAME_SIZE - 1));
        }
    }
    return core->threads.count > 0 || fail_in_stream(self, THREADS, err);
}

static void move_to_front(struct st_core *core, size_t place)
{
    struct st_thread thread = core->threads.items[place];
    struct st_thread_extras extras = core->thread_extras.items[place];
    memmove(core->threads.items + 1, core->threads.items, place * sizeof thread);
    memmove(core->thread_extras.items + 1, core->thread_extras.items, place * sizeof extras);
    core->threads.items[0] = thread;
    core->thread_extras.items[0] = extras;
}

/*
 * The list of threads may have the registers of the crash handler, so those of the exception count.
 * A dump that was asked for has a code that is no signal. The sender of a signal is not recorded.
 */
static bool read_exception(struct minidump_reader *self, struct st_error *err)
{
    struct st_cursor in = self->streams[EXCEPTION];
    if (!in.at) {
        return !in.failed || fail_in_stream(self, EXCEPTION, err);
    }
    struct st_cursor signal = field_at(in, EXCEPTION_SIGNAL);
    struct st_cursor address = field_at(in, EXCEPTION_ADDRESS);
    struct st_cursor context = field_at(in, EXCEPTION_CONTEXT);
    uint64_t place = st_map_get(&self->threads, st_read_u32(&in));
    uint32_t number = st_read_u32(&signal);
    bool is_signal = number > 0 && number <= LAST_SIGNAL;
    if (!place || !read_context(self, context, place - 1)) {
        return (!is_signal && !context.failed) || fail_in_stream(self, EXCEPTION, err);
    }

    move_to_front(self->core, place - 1);
    if (is_signal) {
        self->core->signal = (struct st_core_signal){
            .number = number,
            .has_details = true,
            .code = (int)st_read_u32(&signal),
            .fault_addr = st_read_u64(&address),
            .sender = (uint32_t)self->core->pid,
        };
    }
    return true;
}

/* An id of zeros stands for none. */
static void read_module_id(struct st_cursor in, struct st_build_id *id)
{
    static const uint8_t zeros[ST_MAX_BUILD_ID];
    uint32_t kind = st_read_u32(&in);
    struct st_cursor bytes = kind == ID_OF_PDB ? st_read_block(&in, GUID_SIZE) : in;
    size_t size = st_min(st_cursor_left(&bytes), sizeof zeros);
    if ((kind == ID_OF_ELF || kind == ID_OF_PDB) && size > 0 &&
        memcmp(bytes.at, zeros, size) != 0) {
        st_build_id_set(id, bytes.at, st_cursor_left(&bytes));
    }
}

static bool read_modules(struct minidump_reader *self, struct st_error *err)
{
    struct st_core *core = self->core;
    struct st_cursor in = records_of(self, MODULES, MODULE_SIZE);
    if (in.failed) {
        return fail_in_stream(self, MODULES, err);
    }

    while (st_cursor_left(&in) > 0) {
        struct st_cursor record = st_read_block(&in, MODULE_SIZE);
        struct st_cursor name = field_at(record, MODULE_NAME);
        struct st_cursor id = follow(core, field_at(record, MODULE_ID), LONGEST_NAME);
        struct st_mapping module = {.start = st_read_u64(&record),
                                    .flags = ST_MAPPING_WHOLE_MODULE};
        module.end = module.start + st_read_u32(&record);
        st_mapping_set_path(&module, read_name(core, st_read_u32(&name)));
        read_module_id(id, &module.build_id);
        if (module.start < module.end) {
            st_vec_add(&self->dump->modules, module);
        }
    }
    return true;
}

static struct st_slice text_of(const struct minidump_reader *self, enum minidump_stream stream)
{
    const struct st_cursor *in = &self->streams[stream];
    return (struct st_slice){(const char *)in->at, st_cursor_left(in)};
}

static void read_pid(struct minidump_reader *self)
{
    struct st_cursor in = field_at(self->streams[PROCESS], PROCESS_FLAGS);
    self->core->pid = st_read_u32(&in) & PROCESS_HAS_ID ? st_read_u32(&in) : 0;
    for (struct st_slice text = text_of(self, PROC_STATUS); text.length > 0 && !self->core->pid;) {
        struct st_slice line = st_scan_until(&text, '\n');
        if (st_scan_literal(&line, "Tgid:")) {
            st_scan_blanks(&line);
            st_scan_decimal(&line, &self->core->pid);
        }
    }
}

static void read_mappings(struct minidump_reader *self)
{
    struct st_core *core = self->core;
    struct st_error ignored;
    st_mappings all = {0};
    core->has_all_mappings =
        st_parse_mappings(text_of(self, PROC_MAPS), &all, &ignored) && all.count > 0;
    if (core->has_all_mappings) {
        st_vec_free(&core->mappings);
        core->mappings = all;
    } else {
        st_vec_free(&all);
        st_must(
            st_vec_append(&core->mappings, self->dump->modules.items, self->dump->modules.count));
    }
    st_vec_sort_by(&core->mappings, start);
}

static bool read_streams(struct minidump_reader *self, struct st_error *err)
{
    if (!read_directory(self, err) || !read_system(self, err) || !read_threads(self, err) ||
        !read_modules(self, err)) {
        return false;
    }
    read_memory(self);
    read_pid(self);
    read_mappings(self);
    return read_exception(self, err);
}

bool st_minidump_open(struct st_minidump *dump, const char *path, bool map, struct st_error *err)
{
    struct st_core *core = st_xnew(struct st_core);
    *dump = (struct st_minidump){.core = core};
    st_arena_init(&core->arena);
    core->file = st_file_open(path, map, err);
    if (!core->file) {
        return false;
    }
    core->written_at = core->file->opened_as.st_mtim;

    struct minidump_reader reader = {.dump = dump, .core = core};
    bool ok = read_streams(&reader, err);
    st_map_free(&reader.threads);
    return ok || st_fail_in(err, "%s", path);
}

void st_minidump_close(struct st_minidump *dump)
{
    st_core_close(dump->core);
    st_vec_free(&dump->modules);
}
