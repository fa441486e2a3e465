/* Walks of page tables that are built by hand from the privileged specification. */
#include "unit.h"

#include "arch/riscv/paging.h"
#include "base/bytes.h"

#define BASE 0x80000000U
#define POINTER 0x01
#define LEAF 0xdb /* dirty, accessed, user, execute, read, valid */

static uint8_t ram[8 * ST_RV_PAGE];

static bool read_ram(void *context, uint64_t physical_addr, void *to, size_t size)
{
    (void)context;
    bool is_there = st_fits(physical_addr - BASE, size, sizeof ram);
    if (is_there) {
        memcpy(to, ram + (physical_addr - BASE), size);
    }
    return is_there;
}

static uint64_t page(unsigned number)
{
    return BASE + number * ST_RV_PAGE;
}

static void put(unsigned size, unsigned table, size_t index, uint64_t target, uint64_t flags)
{
    st_store_sized(ram + table * ST_RV_PAGE + index * size, size, target >> 2 | flags, false);
}

/* 0 if it is not mapped. */
static uint64_t translate(uint64_t satp, unsigned xlen, uint64_t address)
{
    struct st_page_tables tables;
    struct st_translation translation;
    assert_true(st_rv_tables_of(satp, xlen, &tables));
    return st_rv_translate(tables, address, read_ram, NULL, &translation)
               ? translation.physical_addr
               : 0;
}

static void sv32_has_megapages_and_34_bits(void **state)
{
    (void)state;
    uint64_t satp = 0x80000000 | 5 << 22 | BASE >> 12;
    memset(ram, 0, sizeof ram);
    put(4, 0, 0x3ff, page(1), POINTER);
    put(4, 1, 0x201, 0x312345000, LEAF);
    put(4, 0, 1, 0x90400000, LEAF);
    put(4, 0, 2, 0x90401000, LEAF);
    assert_int_equal(translate(satp, 32, 0xffe01abc), 0x312345abc);
    assert_int_equal(translate(satp, 32, 0x00712345), 0x90712345);
    assert_int_equal(translate(satp, 32, 0x00800000), 0); /* misaligned */
    assert_int_equal(translate(satp, 32, 0xffe02000), 0);
}

static void the_modes_of_rv64_differ_in_depth(void **state)
{
    (void)state;
    for (unsigned levels = 3; levels <= 5; levels++) {
        uint64_t satp = (uint64_t)(levels + 5) << 60 | 7ULL << 44 | BASE >> 12;
        uint64_t top = UINT64_MAX - 0xfff;
        memset(ram, 0, sizeof ram);
        for (unsigned table = 0; table + 1 < levels; table++) {
            put(8, table, 511, page(table + 1), POINTER);
        }
        put(8, levels - 1, 511, 0x123456000, LEAF | 1ULL << 61); /* with a type of Svpbmt */
        put(8, levels - 3, 510, 0xc0000000, LEAF);
        assert_int_equal(translate(satp, 64, top + 0x10), 0x123456010);
        assert_int_equal(translate(satp, 64, 0xffffffff81234567), 0xc1234567);
        assert_int_equal(translate(satp, 64, top & ~(1ULL << 62)), 0); /* not canonical */
    }
}

static void odd_entries(void **state)
{
    (void)state;
    uint64_t satp = 8ULL << 60 | BASE >> 12;
    struct st_page_tables tables;
    memset(ram, 0, sizeof ram);
    put(8, 0, 0, page(1), POINTER);
    put(8, 1, 0, page(2), POINTER);
    put(8, 2, 0x13, 0x90008000, LEAF | 1ULL << 63);
    put(8, 2, 1, 0x90000000, 0x05);
    put(8, 2, 2, page(0), POINTER);
    put(8, 0, 1, 0x10000000, POINTER);
    assert_int_equal(translate(satp, 64, 0x13456), 0x90003456); /* Svnapot */
    assert_int_equal(translate(satp, 64, 0x1000), 0);           /* writable but not readable */
    assert_int_equal(translate(satp, 64, 0x2000), 0);           /* no leaf at the last level */
    assert_int_equal(translate(satp, 64, 0x40000000), 0);       /* a table outside memory */
    assert_int_equal(translate(0, 64, 0x1234), 0x1234);
    assert_false(st_rv_tables_of(3ULL << 60, 64, &tables));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sv32_has_megapages_and_34_bits),
        cmocka_unit_test(the_modes_of_rv64_differ_in_depth),
        cmocka_unit_test(odd_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
