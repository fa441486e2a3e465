#include "tools/profile/jit_dump.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "procfs/host.h"

#define MAGIC 0x4a695444 /* in the writer's byte order, which is ours */
#define HEADER_SIZE 40
#define RECORD_HEADER_SIZE 16
#define HAS_ARCH_TIMESTAMPS 1
#define LONGEST_HEAD (4 * ST_KIB) /* of a record: its fields and a name, without the code */

enum record_kind {
    CODE_LOAD,
    CODE_MOVE,
};

bool st_is_jit_dump_path(struct st_slice path)
{
    uint64_t pid;
    struct st_slice name = st_base_name(path);
    return st_scan_literal(&name, "jit-") && st_scan_decimal(&name, &pid) &&
           st_slice_is(name, ".dump");
}

struct st_jit_dump *st_jit_dump_open(int fd, const char *path, uint64_t born_ns,
                                     const struct st_warner *warner)
{
    struct st_jit_dump *dump = st_xnew(struct st_jit_dump);
    *dump = (struct st_jit_dump){.fd = fd, .warner = warner, .born_ns = born_ns};
    st_arena_init(&dump->arena);
    dump->path = st_must(st_text_new(&dump->arena, st_slice_of(path)));
    return dump;
}

void st_jit_dump_close(struct st_jit_dump *dump)
{
    if (dump->fd >= 0) {
        close(dump->fd);
    }
    dump->fd = -1;
}

void st_jit_dump_free(struct st_jit_dump *dump)
{
    if (dump) {
        st_jit_dump_close(dump);
        st_jit_lines_free(&dump->lines);
        st_map_free(&dump->texts);
        st_map_free(&dump->by_index);
        st_arena_free(&dump->arena);
        free(dump);
    }
}

/* It returns 0, which is the size of no record. */
static uint64_t give_up(struct st_jit_dump *dump, const char *problem)
{
    st_warn(dump->warner, "%s: offset %" PRIu64 ": %s; the rest is not used", dump->path->chars,
            dump->consumed, problem);
    st_jit_dump_close(dump);
    return 0;
}

static uint64_t read_header(struct st_jit_dump *dump, struct st_cursor *in)
{
    uint32_t magic = st_read_u32(in);
    st_skip(in, sizeof(uint32_t)); /* the version; those in use differ only in `flags` */
    uint32_t size = st_read_u32(in);
    st_skip(in, 3 * sizeof(uint32_t) + sizeof(uint64_t)); /* machine, padding, pid and time */
    dump->has_times = !(st_read_u64(in) & HAS_ARCH_TIMESTAMPS);
    if (in->failed) {
        return 0;
    }
    return magic == MAGIC && size >= HEADER_SIZE ? size : give_up(dump, "no jitdump header");
}

static void add_code(struct st_jit_dump *dump, struct st_named_range range, uint64_t index,
                     uint64_t time_ns)
{
    if (range.start < range.end && range.end - range.start <= UINT32_MAX) {
        dump->has_times &= time_ns >= dump->born_ns && time_ns <= st_event_clock_ns();
        st_jit_lines_add(&dump->lines, (struct st_jit_line){range, time_ns, time_ns});
        st_must(st_map_put(&dump->by_index, index, dump->lines.count));
    }
}

/* A move has the old address before the new one, and takes its name from the load. */
static void read_code(struct st_jit_dump *dump, struct st_cursor *in, uint32_t kind,
                      uint64_t time_ns)
{
    st_skip(in, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid and vma */
    st_skip(in, kind == CODE_MOVE ? sizeof(uint64_t) : 0);
    struct st_named_range range = {.start = st_read_u64(in)};
    range.end = range.start + st_read_u64(in);
    uint64_t index = st_read_u64(in);
    if (in->failed) {
        return;
    }

    if (kind == CODE_MOVE) {
        uint64_t number = st_map_get(&dump->by_index, index);
        range.name = number ? dump->lines.items[number - 1].range.name : NULL;
    } else {
        const char *text = (const char *)in->at;
        struct st_slice name = {text, strnlen(text, st_cursor_left(in))};
        range.name = name.length ? st_must(st_text_intern(&dump->texts, &dump->arena, name)) : NULL;
    }
    if (range.name) {
        add_code(dump, range, index, time_ns);
    }
}

/* Returns the record's size, or 0 if it is not whole yet. */
static uint64_t read_record(struct st_jit_dump *dump, struct st_cursor *in, uint64_t left)
{
    uint32_t kind = st_read_u32(in);
    uint32_t size = st_read_u32(in);
    uint64_t time_ns = st_read_u64(in);
    if (in->failed || size > left) {
        return 0;
    }
    if (size < RECORD_HEADER_SIZE) {
        return give_up(dump, "a record is shorter than its header");
    }

    struct st_cursor body =
        st_read_block(in, st_min(size - RECORD_HEADER_SIZE, st_cursor_left(in)));
    if (kind == CODE_LOAD || kind == CODE_MOVE) {
        read_code(dump, &body, kind, time_ns);
    }
    return size;
}

void st_jit_dump_refresh(struct st_jit_dump *dump)
{
    struct stat status;
    if (dump->fd < 0 || fstat(dump->fd, &status) != 0) {
        return;
    }
    for (uint64_t size = 1; size > 0 && dump->consumed < (uint64_t)status.st_size;) {
        uint8_t head[LONGEST_HEAD + ST_SLACK];
        ssize_t got = pread(dump->fd, head, LONGEST_HEAD, (off_t)dump->consumed);
        struct st_cursor in =
            st_cursor_over(head, got > 0 ? (size_t)got : 0, BYTE_ORDER == BIG_ENDIAN);
        size = dump->consumed ? read_record(dump, &in, (uint64_t)status.st_size - dump->consumed)
                              : read_header(dump, &in);
        dump->consumed += size;
    }
}

/* Without times, only an address that has had one name has any. */
struct st_jit_answer st_jit_dump_find(const struct st_jit_dump *dump,
                                      struct st_jit_question question, st_u32s *found)
{
    const struct st_jit_line *lines = dump->lines.items;
    struct st_jit_answer answer = {.line = ST_NO_JIT_LINE};
    st_jit_lines_find(&dump->lines, question.runtime_addr, 0, found);
    ST_VEC_EACH (number, found) {
        uint64_t time_ns = lines[*number].latest_ns;
        if (dump->has_times ? time_ns <= question.first_ns : number == found->items) {
            answer.line = *number;
        } else if (!dump->has_times || time_ns <= question.last_ns) {
            answer.is_uncertain |= answer.line == ST_NO_JIT_LINE ||
                                   lines[*number].range.name != lines[answer.line].range.name;
        }
    }
    return answer;
}

struct symtrail_result st_jit_dump_result(const struct st_jit_dump *dump, uint32_t line,
                                          uint64_t runtime_addr)
{
    const struct st_named_range *range = &dump->lines.items[line].range;
    return (struct symtrail_result){
        .frame.function = range->name->chars,
        .symbol = range->name->chars,
        .offset = runtime_addr - range->start,
        .module = dump->path->chars,
        .elf_address = runtime_addr,
        .reason = SYMTRAIL_JIT,
    };
}
