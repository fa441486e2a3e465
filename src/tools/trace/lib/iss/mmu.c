/*
 * From a virtual address to a page of RAM: Sv32, Sv39, Sv48 and Sv57 (privileged specification,
 * 12.3.2), then PMP. A write to a page table empties the TLB, so it is never stale. What the
 * core's own may still hold is in stale.c.
 */
#include "tools/trace/lib/iss/mmu.h"

/* By enum st_iss_use. */
static const uint8_t page_faults[] = {ST_LOAD_PAGE_FAULT, ST_STORE_PAGE_FAULT, ST_FETCH_PAGE_FAULT,
                                      ST_STORE_PAGE_FAULT};
static const uint8_t access_faults[] = {ST_LOAD_ACCESS_FAULT, ST_STORE_ACCESS_FAULT,
                                        ST_FETCH_ACCESS_FAULT, ST_STORE_ACCESS_FAULT};
static const uint8_t rights[] = {ST_RV_PAGE_READ, ST_RV_PAGE_WRITE, ST_RV_PAGE_EXECUTE,
                                 ST_RV_PAGE_READ};

enum walk_result {
    MAPPED,
    PAGE_FAULT,
    ACCESS_FAULT,
    UNKNOWN_MAPPING,
};

void st_iss_flush_tlb(struct st_iss *iss)
{
    memset(iss->tlb, UINT8_MAX, sizeof iss->tlb);
    iss->tlb_epoch = iss->ram->epoch;
}

void st_iss_refresh(struct st_iss *iss)
{
    uint64_t status = iss->csrs[ST_CSR_MSTATUS].value;
    uint64_t relevant = STATUS_SUM | STATUS_MXR | STATUS_MPRV;
    relevant |= status & STATUS_MPRV ? STATUS_MPP : 0;
    uint64_t context = (status & relevant) | iss->privilege << 1 | iss->is_privilege_unknown;
    if (context != iss->tlb_context) {
        iss->tlb_context = context;
        st_iss_flush_tlb(iss);
    }
    iss->may_have_interrupt = iss->csrs[ST_CSR_MIP].value & iss->csrs[CSR_MIE].value;
    iss->events |= ST_DID_CHANGE_CSR;
}

/* Until a core has shown that it has the entries, it may lack them. */
static bool pmp_refuses(struct st_iss *iss, const struct page_walk *walk, enum st_iss_use use,
                        uint64_t physical, unsigned size)
{
    if (walk->is_peek || st_pmp_allows(iss, walk->privilege, use, physical, size)) {
        return false;
    }
    if (iss->isa.present & ST_EXT_PMP && !iss->has_other_guards) {
        return true;
    }
    bool refuses = st_iss_core_traps(iss, access_faults[walk->use], true);
    iss->isa.present |= refuses ? ST_EXT_PMP : 0;
    return refuses;
}

bool st_entry_permits(uint64_t entry, const struct page_walk *walk, uint64_t status)
{
    unsigned enough = rights[walk->use];
    enough |= enough == ST_RV_PAGE_READ && status & STATUS_MXR ? ST_RV_PAGE_EXECUTE : 0;

    bool is_users = entry & ST_RV_PAGE_USER;
    bool may_reach_user = walk->use != ST_USE_FETCH && status & STATUS_SUM;
    return entry & enough &&
           (walk->privilege == ST_USER_MODE ? is_users : !is_users || may_reach_user);
}

static bool leaf_faults(struct st_iss *iss, const struct page_walk *walk, uint64_t entry)
{
    struct st_partial status = iss->csrs[ST_CSR_MSTATUS];
    if (st_entry_permits(entry, walk, status.value & status.known) && !(entry & ENTRY_RESERVED)) {
        return false;
    }

    /* It hangs on bits of mstatus that are unknown, or on an extension such as Svpbmt. */
    bool by_default = !st_entry_permits(entry, walk, status.value) || entry & ENTRY_RESERVED;
    return !st_entry_permits(entry, walk, status.value | ~status.known) ||
           st_iss_core_traps(iss, page_faults[walk->use], by_default);
}

/* A core either sets A and D itself, or faults so that software does. */
static enum walk_result mark_used(struct st_iss *iss, const struct page_walk *walk, uint64_t entry,
                                  uint64_t entry_address)
{
    unsigned marks = st_marks_for(walk->use);
    if ((entry & marks) == marks) {
        return MAPPED;
    }
    if (st_iss_core_traps(iss, page_faults[walk->use], !(iss->isa.by_default & ST_EXT_SVADU))) {
        return PAGE_FAULT;
    }
    if (pmp_refuses(iss, walk, ST_USE_STORE, entry_address, iss->isa.xlen / 8)) {
        return ACCESS_FAULT;
    }

    /* A core that holds an older entry has no cause to mark this one. */
    struct st_ram_page *page = st_ram_page(iss->ram, entry_address);
    uint8_t *known = &page->known[entry_address % ST_RV_PAGE];
    page->bytes[entry_address % ST_RV_PAGE] |= (uint8_t)marks;
    *known = (uint8_t)(walk->may_be_stale ? *known & ~(marks & ~entry) : *known | marks);
    iss->events |= ST_DID_MARK_PAGE;
    return MAPPED;
}

struct st_partial st_iss_read_entry(struct st_iss *iss, uint64_t physical)
{
    struct st_ram_page *page = st_ram_page(iss->ram, physical);
    if (!page->is_page_table) {
        page->is_page_table = true;
        iss->ram->epoch++;
    }

    unsigned size = iss->isa.xlen / 8;
    uint64_t entry = st_load_sized(page->bytes + physical % ST_RV_PAGE, size, false);
    uint64_t known = st_load_sized(page->known + physical % ST_RV_PAGE, size, false);
    if (!iss->is_following) {
        return st_known(entry);
    }
    return (known | ENTRY_MARKS) == iss->xlen_mask ? st_known(entry & known)
                                                   : (struct st_partial){0};
}

static enum walk_result walk_tables(struct st_iss *iss, struct page_walk *walk,
                                    struct st_page_tables tables)
{
    unsigned entry_size = iss->isa.xlen / 8;
    unsigned shift = ST_RV_PAGE_SHIFT + st_index_bits(iss) * tables.levels;
    if (iss->isa.xlen == 64 && st_fill_sign(walk->address, 64 - shift) != walk->address) {
        return PAGE_FAULT;
    }

    struct page_walk of_table = *walk;
    of_table.privilege = ST_SUPERVISOR_MODE;
    for (uint64_t base = tables.root; shift > ST_RV_PAGE_SHIFT;) {
        shift -= st_index_bits(iss);
        uint64_t at = st_entry_place(iss, base, walk->address, shift);
        if (pmp_refuses(iss, &of_table, ST_USE_LOAD, at, entry_size)) {
            return ACCESS_FAULT;
        }
        struct st_partial read = st_iss_read_entry(iss, at);
        if (!read.known) {
            return UNKNOWN_MAPPING;
        }

        uint64_t entry = read.value;
        base = st_entry_base(entry);
        if (!st_entry_is_valid(entry)) {
            return PAGE_FAULT;
        }
        if (!(entry & ENTRY_RIGHTS)) {
            if (entry & (ENTRY_RESERVED | ENTRY_MARKS | ST_RV_PAGE_USER) && !walk->is_peek &&
                st_iss_core_traps(iss, page_faults[walk->use], true)) {
                return PAGE_FAULT;
            }
            continue;
        }

        uint64_t within = ((uint64_t)1 << shift) - 1;
        if (base & within || (!walk->is_peek && leaf_faults(iss, walk, entry))) {
            return PAGE_FAULT;
        }
        walk->physical = st_entry_target(entry, walk->address, shift);
        return walk->is_peek ? MAPPED : mark_used(iss, &of_table, entry, at);
    }
    return PAGE_FAULT;
}

/* Entries have changed, and not all of them are fenced yet. */
static enum walk_result walk_old_or_new(struct st_iss *iss, struct page_walk *walk,
                                        struct st_page_tables tables)
{
    struct stale_outcomes stale = st_iss_find_stale(iss, walk);
    bool may_map = stale.count || stale.is_unknown;
    walk->may_be_stale = may_map || stale.may_fault;
    if (stale.may_fault && st_iss_core_traps(iss, page_faults[walk->use], false)) {
        return PAGE_FAULT;
    }

    enum walk_result result = walk_tables(iss, walk, tables);
    if (!may_map || result == UNKNOWN_MAPPING) {
        return result;
    }
    if (result == MAPPED) {
        st_stale_add(&stale, walk->physical);
    } else if (!iss->guide.told ||
               st_iss_core_traps(
                   iss, (result == PAGE_FAULT ? page_faults : access_faults)[walk->use], true)) {
        return result;
    }
    return st_iss_choose_page(iss, walk, &stale) ? MAPPED : UNKNOWN_MAPPING;
}

/* Until a program writes satp, its addresses are taken for physical ones. */
static enum walk_result map(struct st_iss *iss, struct page_walk *walk)
{
    struct st_partial status = iss->csrs[ST_CSR_MSTATUS];
    struct st_partial satp = iss->csrs[ST_CSR_SATP];
    bool is_unsure = iss->is_privilege_unknown;
    walk->physical = walk->address;
    walk->privilege = iss->privilege;
    if (walk->use != ST_USE_FETCH && iss->privilege == ST_MACHINE_MODE) {
        bool borrows = status.value & STATUS_MPRV;
        if (borrows) {
            walk->privilege = (enum st_privilege)st_field_of(status.value, STATUS_MPP);
        }
        is_unsure |= iss->is_following && borrows && !st_knows_all(status, STATUS_MPP);
    }
    if (walk->privilege == ST_MACHINE_MODE && !is_unsure) {
        return MAPPED;
    }

    struct st_page_tables tables;
    bool is_valid = st_rv_tables_of(satp.value, iss->isa.xlen, &tables);
    if (is_valid && !tables.levels) {
        bool may_fault = !satp.known && !walk->is_peek && st_iss_is_told(iss, ST_TOLD_CAUSE);
        return may_fault && iss->guide.cause == page_faults[walk->use] ? PAGE_FAULT : MAPPED;
    }
    if (is_unsure || !is_valid || !satp.known) {
        return UNKNOWN_MAPPING;
    }
    return iss->old_tables.entries.count && !walk->is_peek ? walk_old_or_new(iss, walk, tables)
                                                           : walk_tables(iss, walk, tables);
}

/* Only the core knows where it has memory. But what it has used once is there. */
static bool core_lacks_memory(struct st_iss *iss, const struct page_walk *walk,
                              const struct st_ram_page *page)
{
    bool is_proven =
        page->known[walk->physical % ST_RV_PAGE] && (walk->use != ST_USE_STORE || page->is_written);
    bool may_be_guarded = iss->has_other_guards || iss->is_privilege_unknown ||
                          st_op_is_cache_block(iss->op) ||
                          (walk->privilege != ST_MACHINE_MODE && !iss->csrs[CSR_PMPCFG].known);

    /* An instruction whose bits the core has shown was fetched, unless it says otherwise. */
    bool may_fault = walk->use != ST_USE_FETCH || st_iss_is_told(iss, ST_TOLD_CAUSE);
    return may_fault && (!is_proven || may_be_guarded) &&
           st_iss_core_traps(iss, access_faults[walk->use], false);
}

static void cache_page(struct st_iss *iss, const struct page_walk *walk, struct st_ram_page *page)
{
    page->is_executed |= walk->use == ST_USE_FETCH;
    if (walk->use == ST_USE_STORE) {
        page->is_written = true;
        iss->ram->epoch += page->is_page_table;
        if (iss->is_following) {
            st_ram_keep_code(iss->ram, page);
        }
    }
    if (!walk->may_be_stale &&
        st_pmp_allows(iss, walk->privilege, walk->use, page->address, ST_RV_PAGE)) {
        iss->tlb[walk->use][walk->address / ST_RV_PAGE % ST_TLB_SIZE] =
            (struct st_tlb_entry){walk->address - walk->address % ST_RV_PAGE, page};
    }
}

struct st_ram_page *st_iss_translate(struct st_iss *iss, enum st_iss_use use, uint64_t address,
                                     unsigned size)
{
    struct st_ram_page *page = st_iss_cached_page(iss, use, address, 1);
    if (page) {
        return page;
    }

    struct page_walk walk = {.address = address, .size = size, .use = use};
    enum walk_result result = map(iss, &walk);
    if (result == UNKNOWN_MAPPING) {
        bool may_fault = use != ST_USE_FETCH || st_iss_is_told(iss, ST_TOLD_CAUSE);
        iss->events |= ST_DID_LACK_ADDRESS;
        result = !may_fault                                          ? result
                 : st_iss_core_traps(iss, page_faults[use], false)   ? PAGE_FAULT
                 : st_iss_core_traps(iss, access_faults[use], false) ? ACCESS_FAULT
                                                                     : result;
    } else if (result == MAPPED) {
        page = st_ram_page(iss->ram, walk.physical);
        bool faults = pmp_refuses(iss, &walk, use, walk.physical, size) ||
                      core_lacks_memory(iss, &walk, page);
        result = faults ? ACCESS_FAULT : MAPPED;
    }

    if (result == MAPPED) {
        cache_page(iss, &walk, page);
        return page;
    }
    if (result != UNKNOWN_MAPPING) {
        st_iss_raise(iss, result == PAGE_FAULT ? page_faults[use] : access_faults[use], address);
    }
    return NULL;
}

void st_iss_forget_operand(struct st_iss *iss, const struct st_iss_op *op)
{
    uint64_t address = iss->registers[op->rs1] + (uint64_t)op->immediate;
    for (unsigned i = 0; i < op->access_size; i++) {
        struct page_walk walk = {.address = (address + i) & iss->xlen_mask, .is_peek = true};
        enum walk_result result = st_iss_knows(iss, op->rs1) ? map(iss, &walk) : UNKNOWN_MAPPING;
        if (result == UNKNOWN_MAPPING) {
            st_ram_forget_all(iss->ram);
            return;
        }
        if (result == MAPPED) {
            st_ram_write(iss->ram, walk.physical, NULL, 1);
        }
    }
}

static bool peek(struct st_iss *iss, enum st_iss_use use, uint64_t address, void *bytes,
                 size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        struct page_walk walk = {
            .address = (address + done) & iss->xlen_mask, .use = use, .is_peek = true};
        part = st_min(size - done, ST_RV_PAGE - walk.address % ST_RV_PAGE);
        if (map(iss, &walk) != MAPPED ||
            !st_ram_read(iss->ram, walk.physical, (uint8_t *)bytes + done, part)) {
            return false;
        }
    }
    return true;
}

bool st_iss_peek(struct st_iss *iss, uint64_t address, void *bytes, size_t size)
{
    return peek(iss, ST_USE_LOAD, address, bytes, size);
}

bool st_iss_peek_physical(struct st_iss *iss, uint64_t address, uint64_t *physical)
{
    struct page_walk walk = {.address = address & iss->xlen_mask, .is_peek = true};
    bool is_mapped = map(iss, &walk) == MAPPED;
    *physical = walk.physical;
    return is_mapped;
}

bool st_iss_peek_instruction(struct st_iss *iss, uint32_t *bits)
{
    uint8_t bytes[sizeof *bits] = {0};
    bool is_known = peek(iss, ST_USE_FETCH, iss->pc, bytes, 2) &&
                    peek(iss, ST_USE_FETCH, iss->pc, bytes, st_rv_size(bytes[0]));
    *bits = st_load32(bytes, false);
    return is_known;
}
