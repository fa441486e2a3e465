#include "formats/go/frames.h"

#include "base/sort.h"

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_SP_WRITE = 2,
};

/* The list has two fields for each function, and then the end of the last. */
static uint64_t list_field(const struct st_pclntab *table, uint64_t function, unsigned field)
{
    unsigned size = st_pclntab_field_size(table);
    struct st_cursor in = st_pclntab_at(table, table->functions, (2 * function + field) * size);
    return st_read_sized(&in, size);
}

static bool find_run(const struct st_pclntab *table, uint32_t place, uint64_t elf_addr,
                     struct st_go_frame *frame)
{
    struct st_go_runs runs = st_go_runs_at(table, place);
    uint64_t offset = elf_addr - frame->function;
    for (bool has_moved = false; place && st_go_next_run(&runs); has_moved |= runs.value != 0) {
        if (offset < runs.end) {
            frame->sp_delta = (int32_t)runs.value;
            frame->is_fresh = !has_moved && offset == runs.start;
            frame->ends_function = offset + 1 == runs.end && !st_go_next_run(&runs);
            return true;
        }
    }
    return false;
}

bool st_go_find_frame(const struct st_pclntab *table, uint64_t elf_addr, struct st_go_frame *frame)
{
    uint64_t offset = elf_addr - table->text_addr;
    size_t next = ST_PARTITION_POINT(i, table->function_count, list_field(table, i, 0) <= offset);
    size_t number = next - 1;
    struct st_go_function record;
    if (next == 0 || offset >= list_field(table, next, 0) ||
        !st_go_read_function(table, table->functions + list_field(table, number, 1), &record)) {
        return false;
    }

    *frame = (struct st_go_frame){
        .name = st_lazy_section_string(table->function_list.names, table->names + record.name),
        .function = table->text_addr + list_field(table, number, 0),
        .is_top_frame = record.flags & FLAG_TOP_FRAME,
        .writes_sp = record.flags & FLAG_SP_WRITE,
    };
    return find_run(table, record.sp_table, elf_addr, frame);
}
