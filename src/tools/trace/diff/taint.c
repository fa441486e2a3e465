#include "tools/trace/diff/taint.h"

#include "arch/riscv/encoding.h"
#include "base/must.h"

#define IN_USE 0x100 /* in a mask of bytes, since a map holds no 0 */

bool st_is_skipped_csr(const struct st_diff_options *options, unsigned csr)
{
    bool is_counter = (csr >> 8 == 0xb || csr >> 8 == 0xc) && (csr & 0x7f) < 32;
    return is_counter || csr == ST_CSR_MIP || csr == ST_CSR_SIP ||
           (options->skips_csr && options->skips_csr[csr]);
}

bool st_is_declared_device(const struct st_diff_options *options, uint64_t address)
{
    for (size_t i = 0; i < options->device_count; i++) {
        if (address >= options->devices[i].first && address <= options->devices[i].last) {
            return true;
        }
    }
    return false;
}

bool st_taint_holds(const struct st_taint *taint, uint64_t address, unsigned size)
{
    for (uint64_t at = address; taint->bytes.count && at != address + size; at++) {
        if (st_map_get(&taint->bytes, at / 8) >> at % 8 & 1) {
            return true;
        }
    }
    return false;
}

void st_taint_mark(struct st_taint *taint, uint64_t address, unsigned size, bool is_tainted)
{
    if (!is_tainted && !st_taint_holds(taint, address, size)) {
        return;
    }
    for (uint64_t at = address; at != address + size; at++) {
        uint64_t bit = 1U << at % 8;
        uint64_t mask = (st_map_get(&taint->bytes, at / 8) & ~bit) | IN_USE;
        st_must(st_map_put(&taint->bytes, at / 8, is_tainted ? mask | bit : mask));
    }
}
