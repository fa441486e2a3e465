#include "arch/arm/cortex_m.h"

#include "arch/arm/effects.h"

/* Bits of an EXC_RETURN. ARMv8-M has added the last. */
enum {
    ON_PROCESS_STACK = 1 << 2,
    HAS_NO_FLOATS = 1 << 4,
    HAS_NO_SECURE_STATE = 1 << 5,
};

/* Bits of the xPSR in a frame. */
enum {
    WAS_ALIGNED = 1 << 9, /* a word of padding lies above the frame */
    IS_THUMB = 1 << 24,
};

#define FLOATS_SIZE 0x48

static const uint8_t pushed[] = {0, 1, 2, 3, 12, LR};

enum {
    FRAME_PC = ST_COUNT(pushed),
    FRAME_XPSR,
    FRAME_WORDS
};

enum st_exception_frame st_undo_exception(const struct st_memory *memory,
                                          struct st_registers *registers)
{
    uint64_t exc_return = registers->pc;
    unsigned stack = exc_return & ON_PROCESS_STACK ? ST_ARM_PSP : SP;
    if (!st_register_is_known(registers, stack) || !(exc_return & HAS_NO_SECURE_STATE)) {
        return ST_EXCEPTION_ELSEWHERE;
    }

    uint32_t frame[FRAME_WORDS];
    uint64_t sp = registers->values[stack];
    if (st_memory_read(memory, sp, frame, sizeof frame) != ST_MEMORY_READ) {
        return ST_EXCEPTION_NONE;
    }
    uint32_t status = le32toh(frame[FRAME_XPSR]);
    if (!(status & IS_THUMB)) {
        return ST_EXCEPTION_NONE;
    }

    for (size_t i = 0; i < ST_COUNT(pushed); i++) {
        st_register_set(registers, pushed[i], le32toh(frame[i]));
    }
    sp += sizeof frame + (exc_return & HAS_NO_FLOATS ? 0 : FLOATS_SIZE);
    st_register_set(registers, SP, sp + (status & WAS_ALIGNED ? WORD : 0));
    registers->pc = le32toh(frame[FRAME_PC]);
    registers->mode = st_arch_arm.mode_bit;
    return ST_EXCEPTION_UNDONE;
}
