#include "formats/dwarf/line.h"

#define ROWS_AT_ONCE 1024

/* What a special opcode adds. */
struct line_advance {
    int32_t line;
    uint32_t operations;
};

struct line_machine {
    uint64_t address;
    uint32_t op_index; /* only machines with very long instruction words have one */
    uint32_t file;
    uint32_t line;
    uint32_t column;
    uint32_t discriminator;

    /* The open sequence. */
    struct st_span span;
    bool is_open;
    bool starts_at_zero;
    size_t first_row;
    uint32_t opening_file;
    uint32_t opening_line;
    struct st_builder_row *next; /* where the next row goes */
    struct st_builder_row *room_end;
    uint32_t last_start;
};

struct line_program {
    struct st_line_header *header;
    const struct st_cu_job *job;
    const struct st_module_code *code;
    struct st_builder *builder;
    struct line_advance advances[256]; /* zero for the standard opcodes */
};

/* Every address in discarded code maps to offset 0, so its sequence spans nothing. */
static const struct st_span discarded = {.last = UINT64_MAX};

ST_INLINE void advance_operations(struct line_machine *machine, const struct st_line_header *header,
                                  uint64_t operations)
{
    if (ST_UNLIKELY(header->ops_per_instruction > 1)) {
        operations += machine->op_index;
        machine->op_index = (uint32_t)(operations % header->ops_per_instruction);
        operations /= header->ops_per_instruction;
    }
    machine->address += operations * header->instruction_size;
}

/* Makes room for more rows. After a failure they go round and round in a spare place. */
ST_INLINE void make_room(struct line_machine *machine, struct st_builder *builder)
{
    builder->rows.count = (size_t)(machine->next - builder->rows.items);
    if (!st_vec_reserve(&builder->rows, ROWS_AT_ONCE)) {
        builder->out_of_memory = true;
        builder->rows.count = machine->first_row = 0;
        machine->is_open = false;
    }
    machine->next = builder->rows.items + builder->rows.count;
    machine->room_end = builder->rows.items + builder->rows.capacity;
}

ST_INLINE void close_sequence(struct line_machine *machine, const struct line_program *program)
{
    struct st_builder *builder = program->builder;
    builder->rows.count = (size_t)(machine->next - builder->rows.items);
    if (machine->starts_at_zero && machine->address != program->job->zero_end) {
        builder->rows.count = machine->first_row;
        program->header->discarded_end = st_max(program->header->discarded_end, machine->address);
    }
    st_builder_end_sequence(builder, machine->first_row, machine->opening_file,
                            machine->opening_line);
    machine->next = builder->rows.items + builder->rows.count;
    machine->is_open = false;
}

ST_INLINE void open_sequence(struct line_machine *machine, const struct line_program *program)
{
    uint32_t unused;
    bool is_live = st_layout_find(&program->code->layout, machine->address, &unused);
    machine->span = is_live ? st_layout_span(&program->job->layout, machine->address) : discarded;
    machine->is_open = true;
    machine->starts_at_zero = machine->address == 0;
    machine->first_row = (size_t)(machine->next - program->builder->rows.items);
    machine->opening_file = machine->file;
    machine->opening_line = machine->line;
    machine->last_start = UINT32_MAX;
}

ST_INLINE void emit_row(struct line_machine *machine, const struct line_program *program,
                        bool skips_line_zero)
{
    if (ST_UNLIKELY(machine->next == machine->room_end)) {
        make_room(machine, program->builder);
    }
    if (ST_UNLIKELY(!machine->is_open)) {
        open_sequence(machine, program);
    }

    uint32_t start = st_layout_clamp(&program->job->layout, &machine->span, machine->address);
    if (ST_UNLIKELY(start + 1 < machine->last_start + 1)) {
        /* Addresses must not fall within a sequence. Where they do, take it as a new one. */
        close_sequence(machine, program);
        open_sequence(machine, program);
        start = st_layout_clamp(&program->job->layout, &machine->span, machine->address);
    }

    struct st_builder_row row = {start, machine->file, machine->line, machine->column,
                                 machine->discriminator};
    if (skips_line_zero && row.line == 0 && machine->last_start != UINT32_MAX &&
        machine->next[-1].line != 0) {
        row = machine->next[-1];
        row.start = start;
        row.column |= ST_APPROXIMATE;
    }
    machine->next -= start == machine->last_start; /* of several rows at one address, the last */
    *machine->next++ = row;
    machine->last_start = start;
    machine->discriminator = 0;
}

ST_INLINE void reset_registers(struct line_machine *machine, const struct line_program *program)
{
    machine->address = 0;
    machine->op_index = 0;
    machine->file = st_line_file_number(program->header, 1);
    machine->line = 1;
    machine->column = machine->discriminator = 0;
}

ST_INLINE void run_extended(struct line_machine *machine, const struct line_program *program,
                            struct st_cursor *in)
{
    struct st_cursor operands = st_read_block(in, st_read_uleb(in));
    switch (st_read_u8(&operands)) {
    case DW_LNE_set_discriminator:
        machine->discriminator = (uint32_t)st_read_uleb(&operands);
        break;
    case DW_LNE_end_sequence:
        emit_row(machine, program, false);
        close_sequence(machine, program);
        reset_registers(machine, program);
        break;
    case DW_LNE_set_address: {
        size_t size = st_min(st_cursor_left(&operands), sizeof(uint64_t));
        machine->address = size ? st_read_sized(&operands, (unsigned)size) : 0;
        machine->op_index = 0;
        break;
    }
    case DW_LNE_define_file: {
        struct st_cursor rest = operands;
        struct st_slice name = st_read_string(&rest);
        program->builder->out_of_memory |=
            !st_line_header_define_file(program->header, name, &rest);
        break;
    }
    default:
        break;
    }
}

ST_INLINE void run_standard(struct line_machine *machine, const struct line_program *program,
                            struct st_cursor *in, uint8_t opcode)
{
    struct st_line_header *header = program->header;
    switch (opcode) {
    case DW_LNS_extended:
        run_extended(machine, program, in);
        break;

    case DW_LNS_advance_pc:
        advance_operations(machine, header, st_read_uleb(in));
        break;
    case DW_LNS_advance_line:
        machine->line += (uint32_t)st_read_sleb(in);
        break;
    case DW_LNS_set_file:
        machine->file = st_line_file_number(header, st_read_uleb(in));
        break;
    case DW_LNS_set_column:
        machine->column = (uint32_t)st_read_uleb(in);
        break;
    case DW_LNS_const_add_pc:
        advance_operations(machine, header, program->advances[255].operations);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += st_read_u16(in);
        machine->op_index = 0;
        break;
    case DW_LNS_negate_stmt:
    case DW_LNS_set_basic_block:
    case DW_LNS_set_prologue_end:
    case DW_LNS_set_epilogue_begin:
        break;
    default:
        for (unsigned count = header->operand_counts[opcode - 1]; count > 0; count--) {
            st_read_uleb(in);
        }
    }
}

/* At the program's end, it gives an opcode that does nothing. */
ST_INLINE uint8_t read_opcode(struct st_cursor *in)
{
    return ST_LIKELY(in->at < in->end) ? *in->at++ : DW_LNS_negate_stmt;
}

static void tabulate_advances(struct line_program *program)
{
    const struct st_line_header *header = program->header;
    struct line_advance advance = {header->line_base, 0};
    for (unsigned opcode = header->opcode_base; opcode < ST_COUNT(program->advances); opcode++) {
        program->advances[opcode] = advance;
        if (++advance.line == header->line_base + header->line_range) {
            advance = (struct line_advance){header->line_base, advance.operations + 1};
        }
    }
}

/* It is compiled for each value of the flag, which so costs other lookups nothing. */
ST_INLINE void run_opcodes(struct line_machine *machine, const struct line_program *program,
                           struct st_cursor *in, bool skips_line_zero)
{
    const struct st_line_header *header = program->header;
    uint8_t opcode_base = header->opcode_base;
    bool has_all_opcodes = opcode_base > DW_LNS_negate_stmt;
    while (in->at < in->end) {
        /* The usual opcodes are tested in the order in which assemblers write them. */
        uint8_t opcode = st_read_u8(in);
        if (opcode == DW_LNS_set_column && has_all_opcodes) {
            machine->column = (uint32_t)st_read_uleb(in);
            opcode = read_opcode(in);
        }
        if (opcode == DW_LNS_negate_stmt && has_all_opcodes) {
            opcode = read_opcode(in);
        }
        if (opcode == DW_LNS_advance_line && has_all_opcodes) {
            machine->line += (uint32_t)st_read_sleb(in);
            opcode = read_opcode(in);
        }
        if ((opcode < opcode_base) & (opcode != DW_LNS_copy)) {
            run_standard(machine, program, in, opcode);
        } else {
            advance_operations(machine, header, program->advances[opcode].operations);
            machine->line += (uint32_t)program->advances[opcode].line;
            emit_row(machine, program, skips_line_zero);
        }
    }
}

bool st_line_run(struct st_line_header *header, const struct st_cu_job *job,
                 const struct st_module_code *code, bool skips_line_zero, struct st_error *err)
{
    struct st_cursor in = header->program;
    struct st_builder *builder = job->builder;
    if (st_cursor_left(&in) == 0) {
        return true;
    }
    if (!st_vec_reserve(&builder->rows, ROWS_AT_ONCE)) {
        return st_fail_memory(err);
    }

    struct line_program program = {.header = header, .job = job, .code = code, .builder = builder};
    struct line_machine machine = {.next = builder->rows.items + builder->rows.count};
    machine.room_end = builder->rows.items + builder->rows.capacity;
    tabulate_advances(&program);
    reset_registers(&machine, &program);

    if (skips_line_zero) {
        run_opcodes(&machine, &program, &in, true);
    } else {
        run_opcodes(&machine, &program, &in, false);
    }

    if (machine.is_open) {
        close_sequence(&machine, &program);
    }
    if (in.failed) {
        return st_lazy_section_fail(header->unit->dwarf->sections[ST_DEBUG_LINE], "line program",
                                    header->offset, err);
    }
    return !builder->out_of_memory || st_fail_memory(err);
}
