/*
 * Translations that a core may still hold. It may use any value that an entry has had since the
 * latest sfence.vma that covers it (privileged specification, 12.2.1), an invalid one too.
 */
#include "tools/trace/lib/iss/mmu.h"

#define SATP_PLACE 1 /* no entry has this address */
#define MOST_OLD_ENTRIES ((size_t)1 << 22)
#define MOST_VISITS 256
#define LARGEST_SHIFT 48
#define ASID_BITS 16

static void keep(struct st_iss *iss, uint64_t place, struct st_partial old)
{
    struct st_old_tables *tables = &iss->old_tables;
    if (tables->entries.count == MOST_OLD_ENTRIES) {
        st_iss_drop_old_tables(iss);
    }
    struct st_old_entry entry = {old, (size_t)st_map_get(&tables->latest, place)};
    iss->ram->has_failed |= !st_vec_push(&tables->entries, entry) ||
                            !st_map_put(&tables->latest, place, tables->entries.count);
}

void st_iss_keep_old_entries(struct st_iss *iss)
{
    const struct st_iss_access *access = &iss->access;
    unsigned size = iss->isa.xlen / 8;
    for (unsigned i = 0; i < access->size; i += size - (unsigned)((access->address + i) % size)) {
        uint64_t physical = st_iss_physical(access, i);
        if (access->pages[(access->address % ST_RV_PAGE + i) / ST_RV_PAGE]->is_page_table) {
            physical -= physical % size;
            keep(iss, physical, st_iss_read_entry(iss, physical));
        }
    }
}

static uint64_t asid_field(const struct st_iss *iss)
{
    return iss->isa.xlen == 32 ? (uint64_t)0x1ff << 22 : (uint64_t)UINT16_MAX << 44;
}

void st_iss_keep_old_satp(struct st_iss *iss, struct st_partial old)
{
    struct st_page_tables tables;
    if (st_rv_tables_of(old.value, iss->isa.xlen, &tables) && tables.levels) {
        keep(iss, SATP_PLACE, old);
    }
}

void st_iss_drop_old_tables(struct st_iss *iss)
{
    struct st_old_tables *tables = &iss->old_tables;
    st_vec_free(&tables->entries);
    st_map_free(&tables->latest);
    st_map_free(&tables->space_fences);
    st_map_free(&tables->page_fences[0]);
    st_map_free(&tables->page_fences[1]);
    memset(tables, 0, sizeof *tables);
}

/* The page of that size, with a 1 below its number that marks the size; and then the ASID. */
static uint64_t page_key(uint64_t address, unsigned shift, uint64_t asid)
{
    uint64_t marked = (address >> shift << 1 | 1) << (shift - ST_RV_PAGE_SHIFT);
    return marked << ASID_BITS | asid;
}

void st_iss_fence_tables(struct st_iss *iss, const struct st_iss_op *op)
{
    struct st_old_tables *tables = &iss->old_tables;
    size_t now = tables->entries.count;
    if (!now || op->sources & iss->unknown) {
        return;
    }

    uint64_t asid = iss->registers[op->rs2] & st_field_of(UINT64_MAX, asid_field(iss));
    uint64_t address = iss->registers[op->rs1] & iss->xlen_mask;
    if (!op->rs1 && !op->rs2) {
        st_iss_drop_old_tables(iss);
    } else if (!op->rs1) {
        iss->ram->has_failed |= !st_map_put(&tables->space_fences, asid, now);
    } else {
        struct st_map *fences = &tables->page_fences[op->rs2 != ST_RV_ZERO];
        for (unsigned shift = ST_RV_PAGE_SHIFT; shift <= LARGEST_SHIFT;
             shift += st_index_bits(iss)) {
            iss->ram->has_failed |= !st_map_put(fences, page_key(address, shift, asid), now);
        }
    }
}

struct stale_search {
    struct st_iss *iss;
    const struct page_walk *walk;
    struct stale_outcomes outcomes;
    uint64_t asid;
    unsigned visits;
};

/* A fence for one address covers only leaves, and one for an address space no global entry. */
static bool is_fenced(const struct stale_search *search, size_t number, uint64_t entry,
                      unsigned shift)
{
    const struct st_old_tables *tables = &search->iss->old_tables;
    uint64_t address = search->walk->address;
    bool is_leaf = entry & ENTRY_RIGHTS || shift == ST_RV_PAGE_SHIFT;
    if (is_leaf && number <= st_map_get(&tables->page_fences[0], page_key(address, shift, 0))) {
        return true;
    }
    return !(entry & ENTRY_GLOBAL) &&
           (number <= st_map_get(&tables->space_fences, search->asid) ||
            (is_leaf && number <= st_map_get(&tables->page_fences[1],
                                             page_key(address, shift, search->asid))));
}

void st_stale_add(struct stale_outcomes *outcomes, uint64_t physical)
{
    for (unsigned i = 0; i < outcomes->count; i++) {
        if (outcomes->physical[i] == physical) {
            return;
        }
    }
    if (outcomes->count < ST_COUNT(outcomes->physical)) {
        outcomes->physical[outcomes->count++] = physical;
    } else {
        outcomes->is_unknown = true;
    }
}

static void visit_leaf(struct stale_search *search, uint64_t entry, unsigned shift)
{
    const struct page_walk *walk = search->walk;
    struct st_partial status = search->iss->csrs[ST_CSR_MSTATUS];
    bool is_usable = st_entry_is_valid(entry) && st_entry_base(entry) % ((uint64_t)1 << shift) == 0;
    if (is_usable && st_entry_permits(entry, walk, status.value | ~status.known)) {
        st_stale_add(&search->outcomes, st_entry_target(entry, walk->address, shift));
    }
    search->outcomes.may_fault |= !is_usable || ~entry & st_marks_for(walk->use) ||
                                  !st_entry_permits(entry, walk, status.value & status.known);
}

static void visit_table(struct stale_search *search, uint64_t base, unsigned shift, bool is_stale);

static void visit_entry(struct stale_search *search, struct st_partial entry, unsigned shift,
                        bool is_stale)
{
    bool is_table =
        st_entry_is_valid(entry.value) && !(entry.value & ENTRY_RIGHTS) && shift > ST_RV_PAGE_SHIFT;
    if (!entry.known || ++search->visits > MOST_VISITS) {
        search->outcomes.is_unknown |= is_stale;
    } else if (is_table) {
        visit_table(search, st_entry_base(entry.value), shift, is_stale);
    } else if (is_stale) {
        visit_leaf(search, entry.value, shift);
    }
}

/* The table covers 1 << `shift` bytes. */
static void visit_table(struct stale_search *search, uint64_t base, unsigned shift, bool is_stale)
{
    struct st_iss *iss = search->iss;
    shift -= st_index_bits(iss);
    uint64_t place = st_entry_place(iss, base, search->walk->address, shift);
    visit_entry(search, st_iss_read_entry(iss, place), shift, is_stale);

    size_t number = (size_t)st_map_get(&iss->old_tables.latest, place);
    for (unsigned i = 0; number && i < MOST_VISITS && !search->outcomes.is_unknown; i++) {
        const struct st_old_entry *old = &iss->old_tables.entries.items[number - 1];
        if (!is_fenced(search, number, old->entry.value, shift)) {
            visit_entry(search, old->entry, shift, true);
        }
        number = old->earlier;
    }
}

static void visit_root(struct stale_search *search, uint64_t satp, bool is_stale)
{
    struct st_page_tables tables;
    if (st_rv_tables_of(satp, search->iss->isa.xlen, &tables)) {
        unsigned shift = ST_RV_PAGE_SHIFT + st_index_bits(search->iss) * tables.levels;
        visit_table(search, tables.root, shift, is_stale);
    }
}

struct stale_outcomes st_iss_find_stale(struct st_iss *iss, const struct page_walk *walk)
{
    const struct st_old_tables *tables = &iss->old_tables;
    struct st_partial satp = iss->csrs[ST_CSR_SATP];
    struct stale_search search = {iss, walk, .asid = st_field_of(satp.value, asid_field(iss))};
    visit_root(&search, satp.value, false);

    /* A write to satp is no fence. An earlier root counts if the core may see the same ASID. */
    size_t fence = (size_t)st_map_get(&tables->space_fences, search.asid);
    size_t number = (size_t)st_map_get(&tables->latest, SATP_PLACE);
    for (unsigned i = 0; number > fence && i < MOST_VISITS && !search.outcomes.is_unknown; i++) {
        struct st_partial old = tables->entries.items[number - 1].entry;
        uint64_t changed = old.value ^ satp.value;
        if (changed && !(changed & old.known & satp.known & asid_field(iss))) {
            visit_root(&search, old.value, true);
        }
        number = tables->entries.items[number - 1].earlier;
    }
    search.outcomes.may_fault |= search.outcomes.is_unknown;
    return search.outcomes;
}

bool st_iss_choose_page(struct st_iss *iss, struct page_walk *walk,
                        const struct stale_outcomes *outcomes)
{
    walk->physical = outcomes->physical[outcomes->count ? outcomes->count - 1 : 0];
    if (outcomes->is_unknown || outcomes->count == 1) {
        return !outcomes->is_unknown;
    }
    uint64_t shown = iss->guide.result;
    if (walk->use == ST_USE_FETCH) {
        shown = iss->op->bits >> (walk->address == iss->pc ? 0 : 16);
    } else if (walk->use != ST_USE_LOAD || walk->size != iss->access.size || !iss->op->rd ||
               !st_iss_is_told(iss, ST_TOLD_RESULT)) {
        return false;
    }

    bool knows_all = true;
    for (unsigned i = 0; i < outcomes->count; i++) {
        uint8_t bytes[sizeof shown] = {0};
        bool is_known = st_ram_read(iss->ram, outcomes->physical[i], bytes, walk->size);
        if (is_known && st_load64(bytes, false) == (shown & st_byte_mask(walk->size))) {
            walk->physical = outcomes->physical[i];
            return true;
        }
        knows_all &= is_known;
    }
    return knows_all;
}
