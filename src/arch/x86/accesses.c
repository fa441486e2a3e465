/* The addresses that an instruction of x86-64 uses. One that is not sure is left out. */
#include "arch/linux.h"
#include "arch/x86/decode.h"

/* Registers, by the numbers of the encoding. */
enum {
    RSP = 4,
    RSI = 6,
    RDI = 7,
};

enum {
    LEA = 0x8d,
    MOVS = 0xa4, /* each of these five is followed by its form for words */
    CMPS = 0xa6,
    STOS = 0xaa,
    LODS = 0xac,
    SCAS = 0xae,
    RET = 0xc3,
    GROUP_5 = 0xff,
    CALL_EXTENSION = 2,
    JUMP_EXTENSION = 4,
    EVEX = 0x62,
};

static uint64_t value_of(const struct st_registers *registers, unsigned encoded)
{
    return registers->values[st_x86_dwarf_number(encoded)];
}

static void add(struct st_accesses *out, uint64_t address)
{
    out->addresses[out->count++] = address;
}

static bool only_hints(unsigned opcode)
{
    return opcode == LEA || opcode == (ST_X86_TWO_BYTE | 0x0d) ||
           (opcode >= (ST_X86_TWO_BYTE | 0x18) && opcode <= (ST_X86_TWO_BYTE | 0x1f));
}

/* EVEX scales a short displacement, and a gather has a vector for its index. */
static bool has_plain_operand(const struct st_x86_fields *fields, bool is_evex)
{
    bool may_gather =
        fields->has_index && (fields->opcode & ~0xffU) == (ST_X86_VECTOR | ST_X86_MAP_38);
    return fields->is_memory && !only_hints(fields->opcode) && !fields->has_short_address &&
           !fields->has_segment && !may_gather && !(is_evex && fields->displacement != 0);
}

static uint64_t operand_address(const struct st_x86_fields *fields,
                                const struct st_registers *registers)
{
    uint64_t address = (uint64_t)(int64_t)fields->displacement;
    if (fields->is_relative) {
        return address + registers->pc + fields->size;
    }
    address += fields->base == ST_X86_NO_BASE ? 0 : value_of(registers, fields->base);
    return address + (fields->has_index ? value_of(registers, fields->index) << fields->scale : 0);
}

struct st_accesses st_x86_64_accesses(struct st_cursor code, const struct st_registers *registers)
{
    struct st_accesses out = {0};
    struct st_x86_fields fields;
    bool is_evex = st_cursor_left(&code) > 0 && code.at[0] == EVEX;
    if (!st_x86_decode(&code, sizeof(uint64_t), &fields)) {
        return out;
    }

    unsigned string = fields.opcode & ~1U;
    bool is_jump = fields.opcode == GROUP_5 &&
                   (fields.extension == CALL_EXTENSION || fields.extension == JUMP_EXTENSION);
    if (has_plain_operand(&fields, is_evex)) {
        add(&out, operand_address(&fields, registers));
        out.jumps_through = is_jump;
    } else if (is_jump && !fields.is_memory) {
        add(&out, value_of(registers, fields.base));
    } else if (fields.opcode == RET) {
        add(&out, value_of(registers, RSP));
        out.jumps_through = true;
    }

    if (string == MOVS || string == CMPS || string == LODS) {
        add(&out, value_of(registers, RSI));
    }
    if (string == MOVS || string == CMPS || string == STOS || string == SCAS) {
        add(&out, value_of(registers, RDI));
    }
    return out;
}
