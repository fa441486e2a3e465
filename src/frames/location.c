#include "frames/location.h"

#include "arch/linux.h"
#include "formats/dwarf/locations.h"
#include "frames/call_sites.h"
#include "frames/evaluation.h"

#define LARGEST_ASSEMBLED 4096 /* variable that is put together from pieces */
#define MOST_FRAMES_ASKED 128  /* for the values that one variable depends on */
#define WIDEST_REGISTER 64

/* Which argument of a call is wanted: the one in a register, or that for a parameter's DIE. */
struct wanted_argument {
    uint64_t number;
    st_die_ref parameter;
};

static bool extend(void *context, uint8_t opcode, struct st_expression *expression);

static bool evaluate(struct st_evaluation *self, struct st_cursor code, uint64_t *value)
{
    struct st_variable_piece piece;
    bool ok = st_evaluate_piece(&code, &self->input, &piece) && piece.kind != ST_PIECE_LOST;
    *value = piece.value;
    return ok;
}

/* In a prologue or an epilogue, a frame pointer is the caller's, whatever a location says of it. */
static void find_frame_base(struct st_evaluation *self)
{
    const struct st_die *function = &self->scope->function->die;
    struct st_value value = st_die_value(function, DW_AT_frame_base);
    struct st_cursor code;
    if (!st_value_block(function->unit, &value, &code) ||
        !evaluate(self, code, &self->frame_base)) {
        return;
    }

    if (self->cfa && self->frame_base > self->cfa) {
        self->registers.known &= ~(1U << self->reader->arch->fp);
    } else {
        self->input.frame_base = &self->frame_base;
    }
}

/*
 * Where gcc says that a caller's value is in a register that calls may change, it has seen that
 * this callee does not; but only if it has tracked the variables, which also gives it the call
 * site. LLVM says so up to the end of any call.
 */
static uint32_t unchanged_registers(struct st_evaluation *self, const struct st_kept_frame *kept)
{
    return kept->inherited && self->scope->function->is_from_gcc &&
                   st_call_site_of(self->reader, self->stack, self->index)
               ? kept->inherited
               : 0;
}

static bool begin(struct st_evaluation *self)
{
    struct st_frame_reader *reader = self->reader;
    const struct st_unwound_frame *frame = &self->stack->frames.items[self->index];
    const struct st_kept_frame *kept = st_call_stack_state(self->stack, self->index);
    self->scope = st_code_scope_at(reader, frame->lookup_pc);
    if (!kept || !self->scope->function || self->budget->frames_left == 0) {
        return false;
    }
    self->budget->frames_left--;

    self->registers = kept->frame.registers;
    self->registers.known |= unchanged_registers(self, kept);
    self->memory =
        (struct st_memory){.read = st_memory_cache_read, .context = &reader->values.memory};
    self->input = (struct st_expression_input){
        .registers = &self->registers,
        .memory = &self->memory,
        .bias = self->scope->module->bias,
        .is_32 = reader->arch->word_size == 4,
        .extension = extend,
        .context = self,
    };
    reader->values.memory.source = self->stack->memory;

    if (frame->is_tail_call) {
        /* Its frame is gone. Only gcc ends a location where an epilogue pops the frame pointer. */
        self->registers.known &= ~(1U << reader->arch->sp);
        self->registers.known &=
            ~((uint32_t)!self->scope->function->is_from_gcc << reader->arch->fp);
    } else {
        self->cfa = kept->frame.cfa;
        find_frame_base(self);
    }
    return true;
}

struct st_cursor st_register_bytes(struct st_evaluation *self, uint64_t number)
{
    const struct st_arch *arch = self->reader->arch;
    if (number < arch->register_count) {
        bool is_known = st_register_is_known(&self->registers, number);
        return st_cursor_over(&self->registers.values[number], is_known ? arch->word_size : 0,
                              false);
    }

    /* Callers' are not recovered. x86-64 has none that a callee must preserve. */
    const struct st_linux_abi *abi = st_linux_abi_of(arch);
    struct st_cursor all = self->stack->float_registers;
    uint64_t place = number - abi->first_float;
    if (self->index == 0 && all.at && place < abi->float_count &&
        st_skip(&all, place * abi->float_size)) {
        return st_read_block(&all, abi->float_size);
    }
    self->budget->lacks_data = true;
    return (struct st_cursor){0};
}

/* Appends `size` bytes that are not known to the scratch, and gives their address. */
static uint64_t add_gap(struct st_value_reader *values, size_t size)
{
    size_t at = values->memory.scratch.count;
    st_must(st_vec_extend(&values->memory.scratch, at + size + 1));
    st_must(st_vec_extend(&values->scratch_gaps, at + size + 1));
    memset(values->scratch_gaps.items + at, 1, size + 1);
    return ST_SCRATCH_ADDR + at;
}

static void fill_gap(struct st_value_reader *values, uint64_t addr, const void *bytes, size_t size)
{
    if (size > 0) {
        memcpy(values->memory.scratch.items + (addr - ST_SCRATCH_ADDR), bytes, size);
        memset(values->scratch_gaps.items + (addr - ST_SCRATCH_ADDR), 0, size);
    }
}

/* Puts bytes in the scratch, with a gap after them up to `size`. */
static uint64_t add_bytes(struct st_value_reader *values, struct st_cursor bytes, size_t size)
{
    uint64_t addr = add_gap(values, size);
    fill_gap(values, addr, bytes.at, st_min(st_cursor_left(&bytes), size));
    return addr;
}

static void copy_piece(struct st_evaluation *self, const struct st_variable_piece *piece,
                       uint64_t to, size_t size)
{
    struct st_value_reader *values = &self->reader->values;
    if (piece->kind == ST_PIECE_VALUE) {
        fill_gap(values, to, &piece->value, st_min(size, sizeof piece->value));
    }
    for (size_t i = 0; piece->kind == ST_PIECE_IN_MEMORY && i < size; i++) {
        uint64_t byte;
        if (st_value_gap_size(values, piece->value + i, 1)) {
            break;
        }
        if (!st_cached_read(&values->memory, piece->value + i, 1, &byte)) {
            self->budget->lacks_data = true;
            break;
        }
        fill_gap(values, to + i, &byte, 1);
    }
}

static bool assemble(struct st_evaluation *self, struct st_cursor code, uint64_t size,
                     uint64_t *addr)
{
    struct st_variable_piece piece;
    if (!st_evaluate_piece(&code, &self->input, &piece)) {
        return false;
    }
    if (piece.size == 0 && piece.kind != ST_PIECE_VALUE) {
        *addr =
            self->input.is_32 && !st_is_scratch(piece.value) ? (uint32_t)piece.value : piece.value;
        return piece.kind == ST_PIECE_IN_MEMORY;
    }
    if (size > LARGEST_ASSEMBLED) {
        return false;
    }

    *addr = add_gap(&self->reader->values, size);
    uint64_t at = 0;
    do {
        uint64_t piece_size = st_min(piece.size ?: size, size - at);
        copy_piece(self, &piece, *addr + at, piece_size);
        at += piece_size;
    } while (at < size && st_evaluate_piece(&code, &self->input, &piece));
    return size == 0 || st_value_gap_size(&self->reader->values, *addr, size) < size;
}

/* A negative number is written as DW_FORM_sdata, whatever the size of its type. */
static bool add_constant(struct st_evaluation *self, const struct st_die *variable, uint64_t size,
                         uint64_t *addr)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(variable, DW_AT_const_value, &owner);
    struct st_cursor bytes;
    uint64_t words[2];
    if (st_value_constant(&value, &words[0])) {
        words[1] = value.form == DW_FORM_sdata && (int64_t)words[0] < 0 ? UINT64_MAX : 0;
        bytes = st_cursor_over(words, sizeof words, false);
    } else if (!st_value_block(owner.unit, &value, &bytes)) {
        return false;
    }

    *addr = add_bytes(&self->reader->values, bytes, st_min(size, LARGEST_ASSEMBLED));
    return size <= LARGEST_ASSEMBLED;
}

/* The register that an expression is, if it is no more than that. */
static bool is_register(struct st_evaluation *self, struct st_cursor in, uint64_t *number,
                        struct st_operand_type *type)
{
    uint8_t opcode = st_read_u8(&in);
    bool is_typed = opcode == DW_OP_regval_type || opcode == DW_OP_GNU_regval_type;
    *type = (struct st_operand_type){0};
    *number = opcode == DW_OP_regx || is_typed ? st_read_uleb(&in) : (uint8_t)(opcode - DW_OP_reg0);
    bool is_known = is_typed ? st_read_operand_type(self, &in, type)
                             : opcode == DW_OP_regx || *number <= DW_OP_reg31 - DW_OP_reg0;
    return is_known && !in.failed && st_cursor_left(&in) == 0;
}

static bool is_argument(struct st_evaluation *caller, const struct st_die *die,
                        struct wanted_argument wanted)
{
    if (wanted.parameter) {
        struct st_value named = st_call_attribute(die, DW_AT_call_parameter, DW_AT_abstract_origin);
        return st_die_referenced(die->unit, &named) == wanted.parameter;
    }

    struct st_value location = st_die_value(die, DW_AT_location);
    struct st_cursor code;
    struct st_operand_type unused;
    uint64_t number;
    return st_value_block(die->unit, &location, &code) &&
           is_register(caller, code, &number, &unused) && number == wanted.number;
}

/* DWARF 5, 3.4.2: the caller says what it passed. It must have called this very activation. */
static bool ask_caller(struct st_evaluation *self, struct wanted_argument wanted, uint64_t *value)
{
    struct st_evaluation caller = {.reader = self->reader,
                                   .stack = self->stack,
                                   .index = self->index + 1,
                                   .budget = self->budget};
    if (caller.index == self->stack->frames.count || !begin(&caller)) {
        return false;
    }
    const struct st_call_site *site = st_call_site_of(self->reader, self->stack, caller.index);
    if (!site || self->stack->frames.items[caller.index].found_by == ST_BY_FRAME_POINTER) {
        return false;
    }

    uint64_t target;
    bool is_callee = st_calls_directly(site, self->scope) ||
                     (evaluate(&caller, site->target_expression, &target) &&
                      st_arch_code_addr(self->reader->arch, target) == self->scope->entry);
    struct st_die_walk walk;
    for (st_die_walk_begin(&walk, &site->die); is_callee && st_die_walk_next(&walk);) {
        if (is_argument(&caller, &walk.die, wanted)) {
            struct st_cursor code;
            struct st_value passed =
                st_call_attribute(&walk.die, DW_AT_call_value, DW_AT_GNU_call_site_value);
            return st_value_block(walk.die.unit, &passed, &code) &&
                   evaluate(&caller, code, value) &&
                   !st_may_reenter(self->reader, self->scope->function);
        }
    }
    return false;
}

static bool find_entry_value(struct st_evaluation *self, struct st_cursor code, uint64_t *value)
{
    struct wanted_argument wanted = {0};
    return is_register(self, code, &wanted.number, &self->top) && ask_caller(self, wanted, value);
}

/* DWARF 5, 2.6.1.1.4: the pointer is gone, but what it pointed at is a variable that we can find.
 */
static bool find_pointee(struct st_evaluation *self, struct st_cursor *in, uint64_t *value)
{
    const struct st_unit *unit = self->scope->function->die.unit;
    struct st_encoding encoding = unit->encoding;
    st_die_ref ref =
        st_read_sized(in, encoding.version == 2 ? encoding.address_size : encoding.offset_size);
    uint64_t offset = (uint64_t)st_read_sleb(in);

    struct st_frame_module *module = self->scope->module;
    struct st_die variable;
    struct st_cursor code;
    uint64_t size = 0;
    bool is_found = false;
    if (self->budget->frames_left > 0 && !unit->skeleton &&
        st_rust_die(module->c_types, ref, &variable)) {
        self->budget->frames_left--;
        size = st_rust_type_of(module->c_types, &variable, DW_AT_type)->size;
        is_found = st_location_at(&variable, self->scope->lookup_pc - module->bias, &code)
                       ? assemble(self, code, size, value)
                       : add_constant(self, &variable, size, value);
    }
    *value += offset;
    return is_found && offset < size;
}

/* For the operations that `extend` takes. False if the value cannot be had. */
static bool compute(struct st_evaluation *self, uint8_t opcode, struct st_cursor *in,
                    uint64_t *value)
{
    const struct st_unit *unit = self->scope->function->die.unit;
    struct st_value_reader *values = &self->reader->values;
    struct st_cursor bytes;
    bool is_known;
    switch (opcode) {
    case DW_OP_call_frame_cfa:
        *value = self->cfa;
        return self->cfa != 0;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        is_known = st_unit_indexed_address(unit, st_read_uleb(in), value);
        *value += self->input.bias;
        return is_known;
    case DW_OP_implicit_value:
        bytes = st_read_block(in, st_read_uleb(in));
        *value = add_bytes(values, bytes, st_min(st_cursor_left(&bytes), LARGEST_ASSEMBLED));
        return true;
    case DW_OP_implicit_pointer:
    case DW_OP_GNU_implicit_pointer:
        is_known = find_pointee(self, in, value);
        *value = add_bytes(values, st_cursor_over(value, sizeof *value, false), sizeof *value);
        return is_known && !self->input.is_32;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return find_entry_value(self, st_read_block(in, st_read_uleb(in)), value);
    case DW_OP_GNU_parameter_ref:
        return ask_caller(
            self, (struct wanted_argument){.parameter = st_die_in_unit(unit, st_read_u32(in))},
            value);
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        self->budget->lacks_data = true;
        return false;
    case DW_OP_GNU_uninit:
        return false;
    default:
        bytes = st_register_bytes(self, opcode == DW_OP_regx ? st_read_uleb(in)
                                                             : (uint8_t)(opcode - DW_OP_reg0));
        *value = add_bytes(values, bytes, WIDEST_REGISTER);
        return st_cursor_left(&bytes) > 0;
    }
}

/* The evaluator itself has the general registers. */
static bool is_taken(const struct st_evaluation *self, uint8_t opcode, struct st_cursor in)
{
    static const uint8_t opcodes[] = {
        DW_OP_call_frame_cfa,    DW_OP_addrx,
        DW_OP_GNU_addr_index,    DW_OP_implicit_value,
        DW_OP_implicit_pointer,  DW_OP_GNU_implicit_pointer,
        DW_OP_entry_value,       DW_OP_GNU_entry_value,
        DW_OP_GNU_parameter_ref, DW_OP_GNU_uninit,
        DW_OP_form_tls_address,  DW_OP_GNU_push_tls_address,
    };
    if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31) {
        return opcode - DW_OP_reg0 >= self->reader->arch->register_count;
    }
    if (opcode == DW_OP_regx) {
        return st_read_uleb(&in) >= self->reader->arch->register_count;
    }
    return memchr(opcodes, opcode, sizeof opcodes);
}

static bool extend(void *context, uint8_t opcode, struct st_expression *expression)
{
    struct st_evaluation *self = context;
    struct st_cursor *in = st_expression_operands(expression);
    if (!is_taken(self, opcode, *in)) {
        return st_run_typed_operation(self, opcode, expression);
    }

    uint64_t value = 0;
    self->top = (struct st_operand_type){0};
    if (!compute(self, opcode, in, &value)) {
        st_expression_lose(expression);
    }
    st_expression_push(expression, value);
    return true;
}

enum st_whereabouts st_locate_variable(struct st_frame_reader *reader,
                                       const struct st_call_stack *stack, size_t index,
                                       const struct st_scoped_variable *variable, uint64_t *addr)
{
    struct st_evaluation_budget budget = {.frames_left = MOST_FRAMES_ASKED};
    struct st_evaluation self = {
        .reader = reader, .stack = stack, .index = index, .budget = &budget};
    uint64_t size = variable->type->size;
    if (begin(&self) && (st_cursor_left(&variable->location) > 0
                             ? assemble(&self, variable->location, size, addr)
                             : add_constant(&self, &variable->die, size, addr))) {
        return ST_IS_LOCATED;
    }
    return budget.lacks_data ? ST_IS_NOT_SAVED : ST_IS_OPTIMIZED_OUT;
}

bool st_locate_at_entry(struct st_frame_reader *reader, const struct st_call_stack *stack,
                        size_t index, const struct st_scoped_variable *variable, uint64_t *addr)
{
    struct st_evaluation_budget budget = {.frames_left = MOST_FRAMES_ASKED};
    struct st_evaluation self = {
        .reader = reader, .stack = stack, .index = index, .budget = &budget};
    struct st_cursor code;
    uint64_t value;
    if (!begin(&self) || variable->type->size > sizeof value ||
        !st_location_at(&variable->die, self.scope->entry - self.input.bias, &code) ||
        !find_entry_value(&self, code, &value)) {
        return false;
    }
    *addr = add_bytes(&reader->values, st_cursor_over(&value, sizeof value, false), sizeof value);
    return true;
}

bool st_evaluate_in_frame(struct st_frame_reader *reader, const struct st_call_stack *stack,
                          size_t index, struct st_cursor code, uint64_t *value)
{
    struct st_evaluation_budget budget = {.frames_left = MOST_FRAMES_ASKED};
    struct st_evaluation self = {
        .reader = reader, .stack = stack, .index = index, .budget = &budget};
    return begin(&self) && evaluate(&self, code, value);
}
