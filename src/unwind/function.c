#include "unwind/function.h"

#include "unwind/module_code.h"
#include "unwind/table.h"

uint64_t st_unwind_entry_start(struct st_module *module, uint64_t elf_addr)
{
    const struct st_row *row;
    while (st_module_row(module, elf_addr, &row) == ST_ROW_FOUND && row->kind == ST_ROW_OF_CFI) {
        if (row->starts_function) {
            return row->elf_addr;
        }
        elf_addr = row->elf_addr - 1;
    }
    return 0;
}

bool st_frame_pointer_distance(struct st_module *module, uint64_t elf_addr, int64_t *distance)
{
    struct st_code_reader code = st_module_code_reader(module);
    struct st_flow_request request = {
        .goal = ST_TO_LOOKUP_PC,
        .start = st_unwind_entry_start(module, elf_addr),
        .lookup_pc = elf_addr,
    };
    struct st_flow_result found;
    if (!code.arch || !request.start || !st_flow_search(&code, &request, &found)) {
        return false;
    }

    struct st_symbolic sp = found.state.registers[code.arch->sp];
    struct st_symbolic fp = found.state.registers[code.arch->fp];
    *distance = (int64_t)fp.offset - sp.offset;
    return st_is_sum_of(sp, code.arch->sp) && st_is_sum_of(fp, code.arch->sp);
}
