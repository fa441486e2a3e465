#include "arch/thread.h"

unsigned st_layout_slot_of(const struct st_register_layout *layout, unsigned number)
{
    unsigned slot = 0;
    while (slot < layout->count && layout->slots[slot] != number) {
        slot++;
    }
    return slot;
}

bool st_registers_read(struct st_registers *registers, const struct st_register_layout *layout,
                       struct st_cursor *in)
{
    registers->known = 0;
    registers->mode = 0;
    for (size_t i = 0; i < layout->count; i++) {
        uint64_t value = layout->word_size == 8 ? st_read_u64(in) : st_read_u32(in);
        if (layout->slots[i] == ST_SLOT_PC) {
            registers->pc = value;
        } else if (layout->slots[i] < ST_REGISTER_COUNT) {
            st_register_set(registers, layout->slots[i], value);
        } else if (layout->slots[i] == ST_SLOT_STATUS) {
            registers->mode = (value & layout->mode_flag) != 0;
        }
    }
    return !in->failed;
}
