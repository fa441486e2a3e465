#include "procfs/bpf_programs.h"

#include <linux/bpf.h>
#include <linux/btf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sort.h"

struct jited_program {
    st_u64s functions;
    st_u32s sizes;
    st_u64s line_addresses;
    ST_VEC(struct bpf_line_info) lines;
    st_bytes btf;
};

static int call(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

/* The kernel wants all other bytes of the union to be zero. */
static int call_with_id(enum bpf_cmd command, uint32_t id, uint32_t *next_id)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.start_id = id;
    int result = call(command, &attributes);
    if (next_id) {
        *next_id = attributes.next_id;
    }
    return result;
}

uint32_t st_bpf_next_program(uint32_t after)
{
    uint32_t id;
    return call_with_id(BPF_PROG_GET_NEXT_ID, after, &id) == 0 ? id : 0;
}

static bool get_info(int fd, void *info, uint32_t size)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof attributes);
    attributes.info.bpf_fd = (uint32_t)fd;
    attributes.info.info_len = size;
    attributes.info.info = (uintptr_t)info;
    return call(BPF_OBJ_GET_INFO_BY_FD, &attributes) == 0;
}

/* This and the next leave empty what cannot be had, and fail only when memory is out. */
static bool read_btf(uint32_t id, st_bytes *btf)
{
    int fd = call_with_id(BPF_BTF_GET_FD_BY_ID, id, NULL);
    if (fd < 0) {
        return true;
    }
    struct bpf_btf_info info = {0};
    bool ok = !get_info(fd, &info, sizeof info) || st_vec_resize(btf, info.btf_size);
    info = (struct bpf_btf_info){.btf = (uintptr_t)btf->items, .btf_size = (uint32_t)btf->count};
    if (!ok || !get_info(fd, &info, sizeof info)) {
        btf->count = 0;
    }
    close(fd);
    return ok;
}

static bool read_program(int fd, struct jited_program *program)
{
    struct bpf_prog_info counts = {0};
    if (!get_info(fd, &counts, sizeof counts)) {
        return true;
    }
    uint32_t functions = (uint32_t)st_min(counts.nr_jited_ksyms, counts.nr_jited_func_lens);
    uint32_t lines = (uint32_t)st_min(counts.nr_line_info, counts.nr_jited_line_info);
    if (!st_vec_resize(&program->functions, functions) ||
        !st_vec_resize(&program->sizes, functions) || !st_vec_resize(&program->lines, lines) ||
        !st_vec_resize(&program->line_addresses, lines)) {
        program->functions.count = program->lines.count = 0;
        return false;
    }

    struct bpf_prog_info info = {
        .nr_jited_ksyms = functions,
        .nr_jited_func_lens = functions,
        .jited_ksyms = (uintptr_t)program->functions.items,
        .jited_func_lens = (uintptr_t)program->sizes.items,
        .nr_line_info = lines,
        .nr_jited_line_info = lines,
        .line_info = (uintptr_t)program->lines.items,
        .jited_line_info = (uintptr_t)program->line_addresses.items,
        .line_info_rec_size = sizeof(struct bpf_line_info),
        .jited_line_info_rec_size = sizeof(uint64_t),
    };

    /* Where addresses are hidden, the kernel clears our pointers. */
    bool is_told = get_info(fd, &info, sizeof info) && info.jited_ksyms && info.jited_func_lens;
    program->functions.count = is_told ? functions : 0;
    program->lines.count = is_told && info.line_info && info.jited_line_info ? lines : 0;
    return program->lines.count == 0 || read_btf(info.btf_id, &program->btf);
}

static struct st_slice btf_string(const st_bytes *btf, uint32_t offset)
{
    struct btf_header header;
    if (btf->count < sizeof header) {
        return (struct st_slice){0};
    }
    memcpy(&header, btf->items, sizeof header);
    struct st_cursor in = st_cursor_over(btf->items, btf->count, false);
    st_skip(&in, (uint64_t)header.hdr_len + header.str_off + offset);
    return st_read_string(&in);
}

/* Lines come function by function, and ascend within each. */
static bool visit_pieces(const struct jited_program *program,
                         bool (*visit)(const struct st_bpf_piece *piece, void *context),
                         void *context)
{
    const uint64_t *addresses = program->line_addresses.items;
    size_t line_count = program->lines.count;
    size_t at = 0;
    for (size_t i = 0; i < program->functions.count; i++) {
        uint64_t start = program->functions.items[i];
        uint32_t size = program->sizes.items[i];
        if (!visit(&(struct st_bpf_piece){start, start, start + size}, context)) {
            return false;
        }
        for (; at < line_count && addresses[at] - start < size; at++) {
            const struct bpf_line_info *line = &program->lines.items[at];
            bool is_last = at + 1 == line_count || addresses[at + 1] - start >= size;
            struct st_bpf_piece piece = {
                .function = start,
                .start = addresses[at],
                .end = is_last ? start + size : addresses[at + 1],
                .file = btf_string(&program->btf, line->file_name_off),
                .line = BPF_LINE_INFO_LINE_NUM(line->line_col),
                .column = BPF_LINE_INFO_LINE_COL(line->line_col),
            };
            if (piece.file.length > 0 && piece.start < piece.end && !visit(&piece, context)) {
                return false;
            }
        }
    }
    return true;
}

bool st_bpf_each_piece(uint32_t id, bool (*visit)(const struct st_bpf_piece *piece, void *context),
                       void *context)
{
    int fd = call_with_id(BPF_PROG_GET_FD_BY_ID, id, NULL);
    if (fd < 0) {
        return true;
    }
    struct jited_program program = {0};
    bool ok = read_program(fd, &program) && visit_pieces(&program, visit, context);
    close(fd);
    st_vec_free(&program.functions);
    st_vec_free(&program.sizes);
    st_vec_free(&program.line_addresses);
    st_vec_free(&program.lines);
    st_vec_free(&program.btf);
    return ok;
}
