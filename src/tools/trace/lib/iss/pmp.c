/* Physical memory protection (privileged specification, 3.7). */
#include "tools/trace/lib/iss/internal.h"

enum {
    PMP_READ = 1 << 0,
    PMP_WRITE = 1 << 1,
    PMP_EXECUTE = 1 << 2,
    PMP_MODE = 3 << 3,
    PMP_RESERVED = 3 << 5,
    PMP_LOCKED = 1 << 7,

    PMP_TOP_OF_RANGE = 1 << 3,
    PMP_FOUR_BYTES = 2 << 3,

    PMP_UNIT_SHIFT = 2, /* an address counts words */
};

/* Each CSR holds the bytes of four entries for each of its words. */
static unsigned config_of(const struct st_iss *iss, unsigned entry)
{
    unsigned per_csr = iss->isa.xlen / 8;
    uint64_t configs = iss->csrs[CSR_PMPCFG + (entry - entry % per_csr) / 4].value;
    return entry < PMP_ENTRIES ? configs >> 8 * (entry % per_csr) & UINT8_MAX : 0;
}

/* The words that an entry covers, from `first` up to `end`. */
static void range_of(const struct st_iss *iss, unsigned entry, uint64_t *first, uint64_t *end)
{
    uint64_t address = iss->csrs[CSR_PMPADDR + entry].value;
    unsigned mode = config_of(iss, entry) & PMP_MODE;
    if (mode == PMP_TOP_OF_RANGE) {
        *first = entry ? iss->csrs[CSR_PMPADDR + entry - 1].value : 0;
        *end = address;
        return;
    }
    uint64_t within = mode == PMP_FOUR_BYTES ? 0 : address ^ (address + 1);
    *first = address & ~within;
    *end = *first + within + 1;
}

static bool is_any_on(const struct st_iss *iss)
{
    uint64_t configs = 0;
    for (unsigned csr = CSR_PMPCFG; csr < CSR_PMPADDR; csr++) {
        configs |= iss->csrs[csr].value;
    }
    return configs & PMP_MODE * (UINT64_MAX / UINT8_MAX);
}

/* As on Spike and QEMU, a program that turns no entry on may use all of memory. */
bool st_pmp_allows(const struct st_iss *iss, enum st_privilege privilege, enum st_iss_use use,
                   uint64_t physical, uint64_t size)
{
    static const uint8_t rights[ST_USES] = {PMP_READ, PMP_WRITE, PMP_EXECUTE, PMP_READ};
    if (!is_any_on(iss)) {
        return true;
    }

    uint64_t low = physical >> PMP_UNIT_SHIFT;
    uint64_t high = (physical + size - 1) >> PMP_UNIT_SHIFT;
    for (unsigned entry = 0; entry < PMP_ENTRIES; entry++) {
        unsigned config = config_of(iss, entry);
        uint64_t first = 0;
        uint64_t end = 0;
        if (config & PMP_MODE) {
            range_of(iss, entry, &first, &end);
        }
        if (first < end && low < end && high >= first) {
            bool is_exempt = privilege == ST_MACHINE_MODE && !(config & PMP_LOCKED);
            return low >= first && high < end && (is_exempt || config & rights[use]);
        }
    }
    return privilege == ST_MACHINE_MODE;
}

uint64_t st_pmp_legalize(struct st_iss *iss, unsigned csr, uint64_t *value)
{
    if (csr >= CSR_PMPADDR) {
        unsigned above = config_of(iss, csr - CSR_PMPADDR + 1) & (PMP_LOCKED | PMP_MODE);
        bool is_locked = config_of(iss, csr - CSR_PMPADDR) & PMP_LOCKED ||
                         above == (PMP_LOCKED | PMP_TOP_OF_RANGE);
        return is_locked ? UINT64_MAX : 0;
    }

    uint64_t locked = 0;
    for (unsigned byte = 0; byte < iss->isa.xlen / 8; byte++) {
        unsigned entry = 4 * (csr - CSR_PMPCFG) + byte;
        bool is_readable = *value >> 8 * byte & PMP_READ;
        *value &= ~((uint64_t)(PMP_RESERVED | (is_readable ? 0 : PMP_WRITE)) << 8 * byte);
        locked |= (uint64_t)(config_of(iss, entry) & PMP_LOCKED ? UINT8_MAX : 0) << 8 * byte;

        /* How the low bits of an address read depends on the mode. */
        iss->csrs[CSR_PMPADDR + entry].known &= ~(uint64_t)PMP_GRAIN;
    }
    return locked;
}
