/* The bits that a log lacks, or has only in their expanded form. */
#include "arch/riscv/decode.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/log.h"

#define WAS_READ (1ULL << 32)

uint32_t st_log_program_bits(struct st_log *log, uint64_t pc)
{
    uint32_t refusals = st_trace_program_refusals(log->options->program);
    if (log->program_bits_refusals != refusals) {
        log->program_bits_refusals = refusals;
        st_map_free(&log->program_bits);
    }

    uint64_t known = st_map_get(&log->program_bits, pc);
    uint32_t bits = (uint32_t)known;
    if (!known && st_trace_bits_at(log->options->program, pc, &bits)) {
        st_must(st_map_put(&log->program_bits, pc, WAS_READ | bits));
    }
    return bits;
}

uint32_t st_log_as_in_program(struct st_log *log, uint64_t pc, uint32_t bits)
{
    uint32_t own = st_log_program_bits(log, pc);
    bool is_expansion =
        own && st_rv_size(own) == 2 && st_rv_decode(own, log->facts->xlen).full == bits;
    return is_expansion ? own : bits;
}

uint32_t st_log_compress(struct st_log *log, uint64_t pc, uint32_t bits, struct st_slice name)
{
    bits = st_log_as_in_program(log, pc, bits);
    if (st_rv_size(bits) == 2) {
        return bits;
    }
    return st_rv_compress(&log->compressor, bits, name, log->facts->xlen ?: 64) ?: bits;
}
