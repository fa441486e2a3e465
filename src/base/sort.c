#include "base/sort.h"

#include <string.h>

#define FEW_ITEMS 48
#define MANY_ITEMS 2048
#define MAX_DIGIT_BITS 11

static void insertion_sort(uint64_t *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t item = items[i];
        size_t hole = i;
        for (; hole > 0 && st_sort_key(items[hole - 1]) > st_sort_key(item); hole--) {
            items[hole] = items[hole - 1];
        }
        items[hole] = item;
    }
}

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, unsigned shift,
                          unsigned bits)
{
    uint32_t places[1 << MAX_DIGIT_BITS];
    uint32_t mask = (1U << bits) - 1;
    memset(places, 0, sizeof places[0] << bits);
    for (size_t i = 0; i < count; i++) {
        places[(from[i] >> shift) & mask]++;
    }

    uint32_t total = 0;
    for (uint32_t digit = 0; digit <= mask; digit++) {
        uint32_t with_digit = places[digit];
        places[digit] = total;
        total += with_digit;
    }

    for (size_t i = 0; i < count; i++) {
        to[places[(from[i] >> shift) & mask]++] = from[i];
    }
}

bool st_sort_items(st_u64s *items, st_u64s *spare)
{
    size_t count = items->count;
    if (count <= FEW_ITEMS) {
        insertion_sort(items->items, count);
        return true;
    }

    uint64_t differing = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= items->items[i] ^ items->items[0];
        sorted &= st_sort_key(items->items[i - 1]) <= st_sort_key(items->items[i]);
    }
    if (sorted) {
        return true;
    }
    if (count > UINT32_MAX || !st_vec_resize(spare, count)) {
        return false;
    }

    unsigned key_bits = st_bit_width(st_sort_key(differing) | 1);
    unsigned widest = count < MANY_ITEMS ? 8 : MAX_DIGIT_BITS;
    unsigned passes = (key_bits + widest - 1) / widest;
    unsigned bits = (key_bits + passes - 1) / passes;
    for (unsigned pass = 0; pass < passes; pass++) {
        sort_by_digit(items->items, spare->items, count, 32 + pass * bits, bits);
        st_u64s swapped = *items;
        *items = *spare;
        *spare = swapped;
    }
    return true;
}

static int compare_values(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void st_sort_unique(st_u64s *values)
{
    bool sorted = true;
    for (size_t i = 1; i < values->count; i++) {
        sorted &= values->items[i - 1] <= values->items[i];
    }
    if (!sorted) {
        qsort(values->items, values->count, sizeof *values->items, compare_values);
    }

    size_t kept = 0;
    for (size_t i = 0; i < values->count; i++) {
        if (kept == 0 || values->items[kept - 1] != values->items[i]) {
            values->items[kept++] = values->items[i];
        }
    }
    values->count = kept;
}

size_t st_count_at_most(const uint64_t *sorted, size_t count, uint64_t value)
{
    size_t below = 0;
    while (count > 0) {
        size_t half = count / 2;
        bool right = sorted[below + half] <= value;
        below += right ? half + 1 : 0;
        count = right ? count - half - 1 : half;
    }
    return below;
}

static int compare_fields(const void *left, const void *right, void *field_offset)
{
    uint64_t a;
    uint64_t b;
    memcpy(&a, (const char *)left + *(const size_t *)field_offset, sizeof a);
    memcpy(&b, (const char *)right + *(const size_t *)field_offset, sizeof b);
    return st_compare(a, b);
}

void st_sort_by_u64(void *items, size_t count, size_t item_size, size_t field_offset)
{
    if (count > 1) {
        qsort_r(items, count, item_size, compare_fields, &field_offset);
    }
}
