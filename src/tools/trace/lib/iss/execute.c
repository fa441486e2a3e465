/* A step: fetching, and the instructions that most programs are made of. */
#include <inttypes.h>

#include "arch/riscv/disassemble.h"
#include "tools/trace/lib/iss/internal.h"

struct st_iss *st_iss_new(const struct st_isa *isa, struct st_ram *ram)
{
    struct st_iss *iss = calloc(1, sizeof *iss);
    if (iss) {
        iss->isa = *isa;
        iss->xlen_mask = st_rv_wrap(UINT64_MAX, isa->xlen);
        iss->ram = ram;
        iss->privilege = ST_MACHINE_MODE;
        iss->op = st_op_cache_get(&iss->ops, 0, isa->xlen);
        st_iss_reset_csrs(iss);
        st_iss_flush_tlb(iss);
    }
    return iss;
}

void st_iss_free(struct st_iss *iss)
{
    if (iss) {
        st_iss_drop_old_tables(iss);
        st_map_free(&iss->ops.rows);
        free(iss);
    }
}

ST_INLINE bool is_taken(enum st_operation operation, uint64_t a, uint64_t b)
{
    /* The branches come in pairs, of which the second is the opposite of the first. */
    unsigned number = operation - ST_OP_BEQ;
    unsigned holds =
        (unsigned)(a == b) | (unsigned)((int64_t)a < (int64_t)b) << 2 | (unsigned)(a < b) << 4;
    return (holds >> (number & ~1U) ^ number) & 1;
}

/* Moves pc to just before the target, since every instruction then adds its size. */
ST_INLINE bool jump(struct st_iss *iss, const struct st_iss_op *op, uint64_t target)
{
    bool needs_compressed = target & 2 & (iss->isa.present & ST_EXT_C ? 0 : UINT64_MAX);
    if (ST_UNLIKELY(needs_compressed) &&
        !st_iss_require(iss, ST_EXT_C, ST_MISALIGNED_FETCH, target & iss->xlen_mask)) {
        return false;
    }
    iss->registers[op->rd] = st_fill_sign(iss->pc + op->size, op->unused_bits);
    iss->pc = target - op->size;
    return true;
}

ST_INLINE uint64_t read_aligned(const uint8_t *at, unsigned size)
{
    if (size == sizeof(uint32_t)) {
        return st_load32(at, false);
    }
    return size == 1 ? *at : size == 2 ? st_load16(at, false) : st_load64(at, false);
}

ST_INLINE void write_aligned(struct st_ram_page *page, size_t offset, uint64_t value, unsigned size)
{
    value = htole64(value);
    memcpy(page->bytes + offset, &value, size);
    memset(page->known + offset, UINT8_MAX, size);
}

ST_INLINE bool load(struct st_iss *iss, const struct st_iss_op *op)
{
    st_iss_aim(iss, op);
    unsigned size = op->access_size;
    size_t offset = iss->access.address % ST_RV_PAGE;
    struct st_ram_page *page = st_iss_cached_page(iss, ST_USE_LOAD, iss->access.address, size);

    uint64_t value;
    if (ST_LIKELY(page && (!iss->is_following ||
                           read_aligned(page->known + offset, size) == st_byte_mask(size)))) {
        value = read_aligned(page->bytes + offset, size);
        iss->access.pages[0] = page;
        iss->events |= ST_DID_LOAD;
    } else if (!st_iss_load(iss, &value)) {
        return false;
    }
    iss->registers[op->rd] = st_fill_sign(value, op->operation == ST_OP_LOAD ? 64 - 8 * size : 0);
    return true;
}

ST_INLINE bool store(struct st_iss *iss, const struct st_iss_op *op)
{
    st_iss_aim(iss, op);
    unsigned size = op->access_size;
    size_t offset = iss->access.address % ST_RV_PAGE;
    uint64_t value = iss->registers[op->rs2] & st_byte_mask(size);
    struct st_ram_page *page = st_iss_cached_page(iss, ST_USE_STORE, iss->access.address, size);
    if (ST_UNLIKELY(!page)) {
        return st_iss_store(iss, value);
    }

    /* A constant size makes each of these one move. */
    if (size == sizeof(uint32_t)) {
        write_aligned(page, offset, value, sizeof(uint32_t));
    } else if (size == sizeof(uint64_t)) {
        write_aligned(page, offset, value, sizeof(uint64_t));
    } else if (size == sizeof(uint16_t)) {
        write_aligned(page, offset, value, sizeof(uint16_t));
    } else {
        write_aligned(page, offset, value, 1);
    }
    iss->access.stored = value;
    iss->access.pages[0] = page;
    iss->events |= ST_DID_STORE;
    return true;
}

static ST_NOINLINE bool run_other(struct st_iss *iss, const struct st_iss_op *op)
{
    if (op->operation >= ST_OP_FLOAD) {
        return st_iss_run_float(iss, op);
    }
    return op->operation >= ST_OP_CBO_CLEAN ? st_iss_run_atomic(iss, op)
                                            : st_iss_run_system(iss, op);
}

/* An operand that an instruction lacks is x0, and an immediate that it lacks is 0. */
ST_INLINE bool run(struct st_iss *iss, const struct st_iss_op *op)
{
    uint64_t a = iss->registers[op->rs1];
    uint64_t b = iss->registers[op->rs2];
    uint64_t immediate = (uint64_t)(int64_t)op->immediate;
    if (op->operation >= ST_OP_ADD) {
        uint64_t result = st_iss_compute(op, op->operation, a, b + immediate);
        iss->registers[op->rd] = st_fill_sign(result, op->unused_bits);
        return true;
    }

    switch (op->operation) {
    case ST_OP_BEQ ... ST_OP_BGEU:
        return jump(iss, op, iss->pc + (is_taken(op->operation, a, b) ? immediate : op->size));
    case ST_OP_JAL:
        return jump(iss, op, iss->pc + immediate);
    case ST_OP_JALR:
        return jump(iss, op, (a + immediate) & ~(uint64_t)1);
    case ST_OP_AUIPC:
        iss->registers[op->rd] = st_fill_sign(iss->pc + immediate, op->unused_bits);
        return true;
    case ST_OP_LOAD:
    case ST_OP_LOAD_UNSIGNED:
        return load(iss, op);
    case ST_OP_STORE:
        return store(iss, op);
    default:
        return run_other(iss, op);
    }
}

ST_INLINE void execute(struct st_iss *iss, const struct st_iss_op *op)
{
    bool is_legal = ST_LIKELY(!(op->needs & ~iss->isa.present)) ||
                    st_iss_require(iss, op->needs, ST_ILLEGAL_INSTRUCTION, op->bits);
    if (ST_LIKELY(is_legal && run(iss, op))) {
        iss->pc = (iss->pc + op->size) & iss->xlen_mask;
        iss->retired++;
    }
    iss->registers[ST_RV_ZERO] = 0;
}

void st_iss_execute(struct st_iss *iss)
{
    execute(iss, iss->op);
}

static ST_NOINLINE bool step_slowly(struct st_iss *iss)
{
    if (iss->tlb_epoch != iss->ram->epoch) {
        st_iss_flush_tlb(iss);
    }
    if (iss->may_have_interrupt) {
        st_iss_poll_interrupts(iss);
        iss->events = 0;
    }

    struct st_partial bits;
    if (st_iss_fetch(iss, NULL, &bits)) {
        iss->op = st_op_cache_get(&iss->ops, (uint32_t)bits.value, iss->isa.xlen);
        st_iss_execute(iss);
    }
    return !(iss->events & ST_DID_STOP);
}

bool st_iss_step(struct st_iss *iss)
{
    size_t offset = iss->pc % ST_RV_PAGE;
    const struct st_ram_page *page = st_iss_cached_page(iss, ST_USE_FETCH, iss->pc, 2);
    iss->events = 0;
    if (ST_UNLIKELY(!page || offset > ST_RV_PAGE - sizeof(uint32_t) || iss->may_have_interrupt ||
                    iss->tlb_epoch != iss->ram->epoch)) {
        return step_slowly(iss);
    }

    uint32_t bits = st_rv_trim(st_load32(page->bytes + offset, false));
    iss->op = st_op_cache_get(&iss->ops, bits, iss->isa.xlen);
    execute(iss, iss->op);
    return !(iss->events & ST_DID_STOP);
}

void st_put_lacking(struct st_buffer *out, const struct st_iss *iss, bool is_zcm)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    uint32_t bits = iss->op->bits;
    if (!is_zcm || !st_rv_disassemble_zcm(&text, bits, iss->isa.xlen)) {
        st_rv_disassemble(&text, bits, iss->pc, iss->isa.xlen, ST_RV_EXACT);
    }

    const char *name = st_buffer_string(&text);
    bool has_name = !text.failed && name[0] != '.';
    if (has_name) {
        st_put_format(out, "the model lacks %.*s (", (int)strcspn(name, " "), name);
    } else {
        bool is_vector = st_rv_decode(bits, iss->isa.xlen).is_vector;
        st_put_format(out, "the model lacks the %sinstruction ", is_vector ? "vector " : "");
    }
    st_put_format(out, "0x%0*" PRIx32 "%s", 2 * (int)st_rv_size(bits), bits, has_name ? ")" : "");
    st_put(out, iss->op->operation == ST_OP_MRET ? " into a hypervisor's guest" : "");
}
