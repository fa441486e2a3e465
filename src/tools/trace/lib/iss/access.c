/* Every access that is not quick: misaligned, atomic, uncached, or of bytes that are unknown. */
#include "tools/trace/lib/iss/internal.h"

#define CACHE_BLOCK 64

enum {
    ENVCFG_INVALIDATE = 1 << 4,
    ENVCFG_CLEAN = 1 << 6,
    ENVCFG_ZERO = 1 << 7,
};

/* A core may carry out a misaligned access, or refuse it in either of two ways. */
static bool check_alignment(struct st_iss *iss, enum st_iss_use use, bool is_atomic)
{
    unsigned misaligned = use == ST_USE_LOAD ? ST_MISALIGNED_LOAD : ST_MISALIGNED_STORE;
    unsigned access_fault = use == ST_USE_LOAD ? ST_LOAD_ACCESS_FAULT : ST_STORE_ACCESS_FAULT;
    uint64_t address = iss->access.address;
    if (address % iss->access.size == 0 || (!is_atomic && iss->isa.present & ST_EXT_ZICCLSM)) {
        return true;
    }

    /* A store that faults may have been carried out in part. */
    if (use == ST_USE_STORE && !is_atomic && iss->is_following) {
        st_iss_forget_operand(iss, iss->op);
    }

    /* There is no use in emulating an atomic access where the hardware does the plain ones. */
    bool has_hardware = iss->isa.by_default & ST_EXT_ZICCLSM;
    if (st_iss_core_traps(iss, misaligned, !has_hardware)) {
        return st_iss_raise(iss, misaligned, address);
    }
    return !st_iss_core_traps(iss, access_fault, is_atomic) ||
           st_iss_raise(iss, access_fault, address);
}

/* Finds the pages of iss->access. It is true also with ST_DID_LACK_ADDRESS. */
static bool locate(struct st_iss *iss, enum st_iss_use use, bool is_atomic)
{
    struct st_iss_access *access = &iss->access;
    access->lacks_virtual = !st_iss_knows(iss, iss->op->rs1);
    if (access->lacks_virtual) {
        iss->events |= ST_DID_LACK_ADDRESS;
        return true;
    }
    if (!check_alignment(iss, use, is_atomic)) {
        return false;
    }

    unsigned first = (unsigned)st_min(access->size, ST_RV_PAGE - access->address % ST_RV_PAGE);
    access->pages[0] = st_iss_translate(iss, use, access->address, first);
    if (access->pages[0] && first < access->size) {
        uint64_t rest = (access->address + first) & iss->xlen_mask;
        access->pages[1] = st_iss_translate(iss, use, rest, access->size - first);

        /* By itself, the model stores the first part even if the second faults, as Spike does. */
        if (!access->pages[1] && use == ST_USE_STORE && !iss->is_following) {
            uint64_t bytes = htole64(iss->registers[iss->op->rs2]);
            st_ram_write(iss->ram, st_iss_physical(access, 0), &bytes, first);
        }
    }
    return !(iss->events & ST_DID_TRAP);
}

static struct st_partial read_bytes(const struct st_iss_access *access)
{
    struct st_partial read = {0};
    for (unsigned i = 0; i < access->size; i++) {
        uint64_t offset = access->address % ST_RV_PAGE + i;
        const struct st_ram_page *page = access->pages[offset / ST_RV_PAGE];
        read.value |= (uint64_t)page->bytes[offset % ST_RV_PAGE] << 8 * i;
        read.known |= (uint64_t)page->known[offset % ST_RV_PAGE] << 8 * i;
    }
    return read;
}

void st_iss_amend_access(struct st_iss *iss, struct st_partial bytes)
{
    const struct st_iss_access *access = &iss->access;
    for (unsigned i = 0; i < access->size && !(iss->events & ST_DID_LACK_ADDRESS); i++) {
        uint64_t offset = access->address % ST_RV_PAGE + i;
        struct st_ram_page *page = access->pages[offset / ST_RV_PAGE];
        page->bytes[offset % ST_RV_PAGE] = (uint8_t)(bytes.value >> 8 * i);
        page->known[offset % ST_RV_PAGE] = (uint8_t)(bytes.known >> 8 * i);
    }
}

/* Memory that is unknown holds what the core has loaded from it. */
static uint64_t read_or_learn(struct st_iss *iss)
{
    uint64_t mask = st_byte_mask(iss->access.size);
    struct st_partial read =
        iss->events & ST_DID_LACK_ADDRESS ? (struct st_partial){0} : read_bytes(&iss->access);
    iss->events |= ST_DID_LOAD;
    if (read.known == mask || !iss->is_following) {
        return read.value;
    }
    if (!iss->op->rd || !st_iss_is_told(iss, ST_TOLD_RESULT)) {
        iss->events |= ST_DID_LACK_RESULT;
        return read.value;
    }

    uint64_t value = ((read.value & read.known) | (iss->guide.result & ~read.known)) & mask;
    st_iss_amend_access(iss, st_known(value));
    iss->events |= ST_DID_LEARN;
    return value;
}

/* A value that is unknown is the one that the core has stored. */
static void write_or_learn(struct st_iss *iss, uint64_t value, bool is_known)
{
    if (!is_known && st_iss_is_told(iss, ST_TOLD_STORED)) {
        value = iss->guide.stored;
    }
    iss->access.stored = value & st_byte_mask(iss->access.size);
    iss->events |= ST_DID_STORE | (is_known ? 0 : ST_DID_LACK_STORED);
    if (iss->events & ST_DID_LACK_ADDRESS) {
        st_ram_forget_all(iss->ram);
    } else if (iss->is_following) {
        st_iss_keep_old_entries(iss);
    }
    bool has_value = is_known || st_iss_is_told(iss, ST_TOLD_STORED);
    st_iss_amend_access(iss, (struct st_partial){value, has_value ? UINT64_MAX : 0});
}

bool st_iss_load(struct st_iss *iss, uint64_t *value)
{
    if (!locate(iss, ST_USE_LOAD, iss->op->operation == ST_OP_LR)) {
        return false;
    }
    *value = read_or_learn(iss);
    return true;
}

bool st_iss_store(struct st_iss *iss, uint64_t value)
{
    if (!locate(iss, ST_USE_STORE, false)) {
        return false;
    }
    write_or_learn(iss, value, st_iss_knows(iss, iss->op->rs2));
    return true;
}

static bool load_reserved(struct st_iss *iss, const struct st_iss_op *op)
{
    uint64_t value;
    if (!st_iss_load(iss, &value)) {
        return false;
    }
    iss->registers[op->rd] = st_fill_sign(value, op->unused_bits);
    iss->has_reservation = true;
    iss->reservation = iss->access.address;
    return true;
}

/* It may always fail. It may succeed at any address, since a reservation can cover them all. */
static bool store_conditional(struct st_iss *iss, const struct st_iss_op *op)
{
    bool is_told = op->rd && st_iss_is_told(iss, ST_TOLD_RESULT);
    uint64_t code = is_told ? iss->guide.result : 0;
    if (!iss->is_following) {
        code = iss->reservation != iss->access.address;
    }
    code = code ?: !iss->has_reservation;

    /* One that fails need not look at its address. */
    bool may_skip = iss->is_following && (code || !is_told) &&
                    !st_iss_core_traps(iss, (unsigned)iss->guide.cause, false);
    if (may_skip) {
        iss->events |= is_told ? 0 : ST_DID_LACK_RESULT;
        if (!code) {
            st_iss_forget_operand(iss, op);
        }
    } else if (!locate(iss, ST_USE_STORE, true)) {
        return false;
    } else if (!code) {
        write_or_learn(iss, iss->registers[op->rs2], st_iss_knows(iss, op->rs2));
    }
    iss->registers[op->rd] = st_fill_sign(code, 64 - iss->isa.xlen);
    iss->has_reservation = false;
    return true;
}

static bool modify_atomically(struct st_iss *iss, const struct st_iss_op *op)
{
    if (!locate(iss, ST_USE_STORE, true)) {
        return false;
    }
    uint64_t old = read_or_learn(iss);
    bool lacks_old = iss->events & ST_DID_LACK_RESULT && op->variant != ST_OP_SECOND;
    write_or_learn(iss, st_iss_compute(op, op->variant, old, iss->registers[op->rs2]),
                   !lacks_old && st_iss_knows(iss, op->rs2));
    iss->registers[op->rd] = st_fill_sign(old, op->unused_bits);
    return true;
}

static bool is_enabled_by(struct st_iss *iss, unsigned envcfg, uint64_t enable)
{
    struct st_partial enabled = iss->csrs[envcfg];
    return st_iss_refuse_if(iss, (struct st_partial){~enabled.value, enabled.known}, enable);
}

/* Each core has its own size of block, and cbo.inval may drop what was written to it. */
static bool manage_cache_block(struct st_iss *iss, const struct st_iss_op *op)
{
    static const uint8_t enables[] = {ENVCFG_CLEAN, ENVCFG_INVALIDATE, ENVCFG_ZERO};
    static const uint8_t zeros[CACHE_BLOCK];
    uint64_t enable = enables[op->operation - ST_OP_CBO_CLEAN];
    if ((iss->privilege != ST_MACHINE_MODE && !is_enabled_by(iss, CSR_MENVCFG, enable)) ||
        (iss->privilege == ST_USER_MODE && !is_enabled_by(iss, CSR_SENVCFG, enable))) {
        return false;
    }

    iss->access.size = 1;
    if (!locate(iss, op->operation == ST_OP_CBO_ZERO ? ST_USE_STORE : ST_USE_CACHE, false)) {
        return false;
    }
    if (op->operation == ST_OP_CBO_CLEAN) {
        return true;
    }
    if (iss->events & ST_DID_LACK_ADDRESS) {
        st_ram_forget_all(iss->ram);
        return true;
    }

    uint64_t physical = st_iss_physical(&iss->access, 0);
    if (iss->is_following) {
        st_ram_write(iss->ram, physical - physical % LARGEST_CACHE_BLOCK, NULL,
                     LARGEST_CACHE_BLOCK);
    } else if (op->operation == ST_OP_CBO_ZERO) {
        st_ram_write(iss->ram, physical - physical % CACHE_BLOCK, zeros, CACHE_BLOCK);
    }
    return true;
}

bool st_iss_run_atomic(struct st_iss *iss, const struct st_iss_op *op)
{
    st_iss_aim(iss, op);
    switch (op->operation) {
    case ST_OP_LR:
        return load_reserved(iss, op);
    case ST_OP_SC:
        return store_conditional(iss, op);
    case ST_OP_AMO:
        return modify_atomically(iss, op);
    default:
        return manage_cache_block(iss, op);
    }
}

/*
 * A byte of the instruction. What is unknown of it is learned from `shown`. Until fence.i, the core
 * may see what was there before its stores; but once it has seen their result, it stays with that.
 * Old content that the model has not seen counts only in a page that was code already.
 */
static struct st_partial fetch_byte(struct st_iss *iss, struct st_ram_page *page, size_t offset,
                                    const uint8_t *shown)
{
    if (!page) {
        return (struct st_partial){shown ? *shown : 0, shown ? UINT8_MAX : 0};
    }
    if (shown && page->known[offset] != UINT8_MAX) {
        page->bytes[offset] = *shown;
        page->known[offset] = UINT8_MAX;
    }

    struct st_old_code *old = shown ? st_ram_old_code(iss->ram, page) : NULL;
    bool may_be_old =
        old && (old->known[offset] ? *shown == old->bytes[offset] : page->was_executed);
    if (!old || (*shown != page->bytes[offset] && !may_be_old)) {
        return (struct st_partial){page->bytes[offset], page->known[offset]};
    }
    old->bytes[offset] = *shown;
    old->known[offset] = UINT8_MAX;
    iss->events |= *shown == page->bytes[offset] ? 0 : ST_DID_RUN_OLD_CODE;
    return (struct st_partial){*shown, UINT8_MAX};
}

/* Adds a half of the instruction to `bits`. */
static bool fetch_half(struct st_iss *iss, unsigned half, const uint32_t *shown,
                       struct st_partial *bits)
{
    uint64_t address = (iss->pc + 2 * (uint64_t)half) & iss->xlen_mask;
    struct st_ram_page *page = st_iss_translate(iss, ST_USE_FETCH, address, 2);
    iss->events &= ~(unsigned)ST_DID_LACK_ADDRESS;
    for (unsigned i = 0; i < 2; i++) {
        unsigned shift = 8 * (2 * half + i);
        uint8_t shown_byte = shown ? (uint8_t)(*shown >> shift) : 0;
        struct st_partial byte =
            fetch_byte(iss, page, (address + i) % ST_RV_PAGE, shown ? &shown_byte : NULL);
        bits->value |= byte.value << shift;
        bits->known |= byte.known << shift;
    }
    return !(iss->events & ST_DID_TRAP);
}

bool st_iss_fetch(struct st_iss *iss, const uint32_t *shown, struct st_partial *bits)
{
    *bits = (struct st_partial){0};
    if (!fetch_half(iss, 0, shown, bits)) {
        return false;
    }
    if (st_rv_size((uint32_t)bits->value) == 2) {
        bits->known |= UINT32_MAX << 16;
        return true;
    }
    return fetch_half(iss, 1, shown, bits);
}
