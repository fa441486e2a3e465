#include "tools/trace/lib/embed/jumps.h"

#include "arch/riscv/decode.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define GROUP 64

void st_jumps_arrive(struct st_jumps *jumps, uint32_t hart, uint64_t pc)
{
    struct st_hart_jumps *waiting = &jumps->harts[hart];
    bool ok = true;
    if (!waiting->has_begun) {
        ok = st_calls_jump(jumps->calls, hart, pc, ST_RV_BITS_NOP, pc + 4);
    } else if (waiting->has_jump) {
        ok = st_calls_jump(jumps->calls, hart, waiting->pc, waiting->bits, pc);
    } else if (waiting->has_trap) {
        ok = st_calls_trap(jumps->calls, hart, &waiting->trap, pc);
    }
    jumps->has_failed |= !ok;
    waiting->has_begun = true;
    waiting->has_jump = waiting->has_trap = false;
}

void st_jumps_trap(struct st_jumps *jumps, uint32_t hart, const struct st_trap *trap)
{
    struct st_hart_jumps *waiting = &jumps->harts[hart];
    if (waiting->has_jump && !trap->is_interrupt && trap->epc == waiting->pc) {
        waiting->has_jump = false; /* the jump itself trapped */
    }
    st_jumps_arrive(jumps, hart, trap->epc);
    waiting->has_trap = true;
    waiting->trap = *trap;
}

/* Sets a bit for each instruction that st_calls_cares about, and perhaps for a few more. */
static void find_jumps(const uint32_t *bits, size_t groups, uint64_t *found)
{
    for (size_t group = 0; group < groups; group++) {
        found[group] = 0;
        for (unsigned i = 0; i < GROUP; i++) {
            found[group] |= (uint64_t)st_calls_cares(*bits++) << i;
        }
    }
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

ST_INLINE AVX2 __m256i matches(__m256i halves, uint16_t mask, uint16_t value)
{
    return _mm256_cmpeq_epi16(halves & _mm256_set1_epi16((short)mask),
                              _mm256_set1_epi16((short)value));
}

/* The lower half of an instruction says enough, which makes it 16 at a time. */
ST_INLINE AVX2 __m256i match_jumps(const uint32_t *bits)
{
    const __m256i lower = _mm256_set1_epi32(0xffff);
    __m256i halves = _mm256_packus_epi32(_mm256_loadu_si256((const void *)bits) & lower,
                                         _mm256_loadu_si256((const void *)(bits + 8)) & lower);
    return matches(halves, 0x0077, 0x0067) | matches(halves, 0xffff, 0x0073) |
           matches(halves, 0x6003, 0x2001) | matches(halves, 0xe07f, 0x8002) |
           matches(halves, 0xe003, 0xa002);
}

ST_INLINE AVX2 uint64_t find_among_32(const uint32_t *bits)
{
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7); /* packing shuffles them */
    __m256i bytes = _mm256_packs_epi16(match_jumps(bits), match_jumps(bits + 16));
    return (uint32_t)_mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, order));
}

static AVX2 void find_jumps_avx2(const uint32_t *bits, size_t groups, uint64_t *found)
{
    for (size_t group = 0; group < groups; group++, bits += GROUP) {
        found[group] = find_among_32(bits) | find_among_32(bits + 32) << 32;
    }
}
#endif

size_t st_list_jumps(const uint32_t *bits, size_t count, uint16_t list[SYMTRAIL_TRACE_SLOTS])
{
    void (*find)(const uint32_t *, size_t, uint64_t *) = find_jumps;
#ifdef __x86_64__
    find = __builtin_cpu_supports("avx2") ? find_jumps_avx2 : find;
#endif
    uint64_t found[SYMTRAIL_TRACE_SLOTS / GROUP] = {0};
    size_t groups = count / GROUP + 1;
    find(bits, groups, found);
    found[groups - 1] &= (1ULL << count % GROUP) - 1;

    /* How many a group has cannot be foreseen, so the first few are listed without asking. */
    size_t listed = 0;
    for (size_t group = 0; group < groups; group++) {
        uint64_t left = found[group];
        do {
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                list[listed] =
                    (uint16_t)(group * GROUP + (size_t)__builtin_ctzll(left | 1ULL << 63));
                listed += left != 0;
                left &= left - 1;
            }
        } while (left);
    }
    return listed;
}

/* The pc and bits are as the simulator gave them. */
ST_INLINE const struct st_known_jump *find_known(const struct st_jumps *jumps,
                                                 const struct st_slots *slots, size_t i)
{
    const struct st_known_jump *known = &jumps->known[slots->pcs[i] / 2 % ST_KNOWN_JUMPS];
    return ST_LIKELY(known->pc == slots->pcs[i] && known->bits == slots->bits[i]) ? known : NULL;
}

static ST_COLD void learn(struct st_jumps *jumps, const struct st_slots *slots, size_t i)
{
    unsigned xlen = st_bit_width(slots->pc_mask);
    struct st_rv_instruction jump = st_rv_decode(slots->bits[i], xlen);
    bool is_jump = jump.flow == ST_RV_JUMP || jump.flow == ST_RV_JUMP_REGISTER;
    bool is_call = is_jump && jump.rd == ST_RV_RA && jump.rs1 != ST_RV_T0;
    bool links_nothing = is_jump && jump.rd == ST_RV_ZERO;
    jumps->known[slots->pcs[i] / 2 % ST_KNOWN_JUMPS] = (struct st_known_jump){
        .pc = slots->pcs[i],
        .opens = is_call ? (slots->pcs[i] + jump.size) << 16 : 0,
        .keeps = -(int64_t)(links_nothing && !st_rv_is_link(jump.rs1)),
        .bits = slots->bits[i],
        .returns = links_nothing && jump.rs1 == ST_RV_RA,
    };
}

/*
 * Lists the positions in `list` that remain without the calls that have returned, which leave a
 * stack as it was. The tracker still gets each jump once, to learn from. Which kind of jump comes
 * next cannot be foreseen, so nothing here branches on that.
 */
static size_t drop_finished_calls(const struct st_jumps *jumps, const struct st_slots *slots,
                                  const uint16_t *list, size_t count, uint16_t *kept)
{
    /* For each length of `kept`: the open call's `opens`, and in the lowest bits its position. */
    uint64_t calls[SYMTRAIL_TRACE_SLOTS + 1];
    size_t length = 0;
    calls[0] = 0;
    for (size_t at = 0; at < count; at++) {
        const struct st_known_jump *jump = find_known(jumps, slots, list[at]);
        kept[length] = (uint16_t)at;
        if (!jump) {
            calls[++length] = 0;
            continue;
        }
        uint64_t open = calls[length];
        uint64_t keeps = (uint64_t)jump->keeps;
        uint64_t start = open ^ slots->pcs[list[at] + 1] << 16;
        bool finishes = jump->returns & (start <= UINT16_MAX) & (open > UINT16_MAX);
        calls[length + 1] = (open & keeps) | ((jump->opens | length) & ~keeps);
        length += 1 + ((start - length - 1) & -(uint64_t)finishes);
    }
    return length;
}

static void follow(struct st_jumps *jumps, const struct st_slots *slots, size_t i)
{
    jumps->has_failed |= !st_calls_jump(jumps->calls, slots->hart, st_slot_pc(slots, i),
                                        st_slot_bits(slots, i), st_slot_pc(slots, i + 1));
    if (!find_known(jumps, slots, i)) {
        learn(jumps, slots, i);
    }
}

void st_jumps_add(struct st_jumps *jumps, const struct st_slots *slots)
{
    st_jumps_arrive(jumps, slots->hart, st_slot_pc(slots, 0));
    size_t last = slots->count - 1;
    uint16_t list[SYMTRAIL_TRACE_SLOTS];
    uint16_t kept[SYMTRAIL_TRACE_SLOTS];
    size_t count = st_list_jumps(slots->bits, last, list);
    size_t kept_count = drop_finished_calls(jumps, slots, list, count, kept);

    size_t at = 0;
    for (size_t i = 0; i < kept_count && st_calls_runs_alone(jumps->calls); i++) {
        follow(jumps, slots, list[kept[i]]);
        at = kept[i] + 1U;
    }
    if (!st_calls_runs_alone(jumps->calls)) {
        for (; at < count; at++) {
            follow(jumps, slots, list[at]);
        }
    }

    struct st_hart_jumps *waiting = &jumps->harts[slots->hart];
    waiting->pc = st_slot_pc(slots, last);
    waiting->bits = st_slot_bits(slots, last);
    waiting->has_jump = st_calls_cares(waiting->bits);
}
