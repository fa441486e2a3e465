/*
 * Abbreviations (DWARF 5, 7.5.3), each compiled once into a program that reads the few attributes
 * that a lookup needs and skips the rest in merged runs.
 */
#pragma once

#include "formats/dwarf/form.h"
#include "io/lazy_section.h"

/* The attributes that the programs keep. */
enum st_slot {
    ST_SLOT_SIBLING,
    ST_SLOT_NAME,
    ST_SLOT_LINKAGE_NAME,
    ST_SLOT_ORIGIN, /* DW_AT_abstract_origin or DW_AT_specification */
    ST_SLOT_LOW_PC,
    ST_SLOT_HIGH_PC,
    ST_SLOT_RANGES,
    ST_SLOT_DECL_FILE,
    ST_SLOT_DECL_LINE,
    ST_SLOT_CALL_FILE,
    ST_SLOT_CALL_LINE,
    ST_SLOT_CALL_COLUMN,
    ST_SLOT_DISCRIMINATOR,
    ST_SLOT_UNWANTED,
    ST_SLOTS,
};

#define ST_HAS(slot) (1U << (slot))

/* Skip some bytes, then read one attribute. */
struct st_op {
    uint64_t constant; /* the value of DW_FORM_implicit_const, else 0 */
    uint16_t skip;
    uint16_t form;
    uint8_t size; /* 0 to 8, or ST_FORM_VARIABLE */
    uint8_t slot;
};

/* What the search for code does with a DIE. */
enum st_role {
    ST_ROLE_OTHER,    /* it holds no code itself */
    ST_ROLE_FUNCTION, /* a definition: with code, or abstract */
    ST_ROLE_INLINED,
};

/* Where the search for code is. That decides which subtrees it may jump over. */
enum st_context {
    ST_IN_C = 1 << 0,        /* in a unit whose types have no methods */
    ST_IN_OUTSIDE = 1 << 1,  /* in any other unit, outside all functions */
    ST_IN_FUNCTION = 1 << 2, /* there, in a function, where local classes hold their methods */
    ST_IN_THOROUGH = 1 << 3, /* in a second search, after the first one missed code */
    ST_IN_DEAD = 1 << 4,     /* beside one of those: in no function, or one with no wanted code */
};

#define ST_DIE_PREFETCH_DISTANCE 512 /* jumps and page ends defeat the processor's own guess */

/* Values of length_mask, for a DIE with one attribute of variable size. */
#define ST_LENGTH_OF_BLOCK 0x7f
#define ST_LENGTH_OF_NUMBER 0x80

struct st_abbrev {
    uint16_t tail_size;  /* fixed bytes after the last op */
    uint16_t fixed_size; /* of all attributes, counting one byte for each of variable size */
    uint16_t sibling_at; /* the offset of a four-byte DW_AT_sibling, if that is usable */
    uint8_t jumps_in;    /* the contexts in which the children hold no code and can be jumped */
    uint8_t passed_in;   /* those in which the DIE can be passed without running its program */
    uint8_t length_at;   /* the offset of the attribute of variable size */
    uint8_t length_mask; /* the bits of its first byte that add to the size; 0 if there is none */
    uint8_t role;
    uint8_t has_children;
    uint8_t is_fixed;
    uint8_t op_count;
    uint16_t tag;
    uint16_t slots; /* ST_HAS of each slot that the program fills */
    uint16_t spec_size;
    uint32_t first_op;
    const uint8_t *spec; /* the attribute specifications, in .debug_abbrev */
};

ST_INLINE bool st_abbrev_has_code(const struct st_abbrev *abbrev)
{
    return abbrev->slots & (ST_HAS(ST_SLOT_LOW_PC) | ST_HAS(ST_SLOT_RANGES));
}

/* Most numbers take one byte, so this is easier to guess than whether the size is fixed. */
ST_INLINE bool st_abbrev_has_extra(const struct st_abbrev *abbrev, const uint8_t *attributes)
{
    return attributes[abbrev->length_at] & (abbrev->length_mask | abbrev->length_mask << 1);
}

/* What the attribute of variable size has beyond one byte, or SIZE_MAX if it is long. */
ST_INLINE size_t st_abbrev_extra_size(const struct st_abbrev *abbrev, const uint8_t *attributes)
{
    const uint8_t *length = attributes + abbrev->length_at;
    unsigned mask = abbrev->length_mask;
    bool is_long = length[0] & (mask << 1 | (length[1] & mask)) & 0x80;
    return ST_UNLIKELY(is_long) ? SIZE_MAX : (length[0] & mask & 0x7f) + ((length[0] & mask) >> 7);
}

/* A compiled table. It points at the vectors that it was compiled into, or at a copy of them. */
struct st_abbrevs {
    const struct st_abbrev *entries; /* the first stands for the zero that ends a list */
    const struct st_op *ops;
    size_t dense_count;      /* entries[i] has code i up to here, as compilers emit them */
    const uint64_t *by_code; /* st_sort_item(code, index) for the other abbreviations, sorted */
    size_t sparse_count;
    bool has_siblings; /* LLVM writes none */
};

/* Working memory for compiling; a zeroed one is empty. */
struct st_abbrev_store {
    ST_VEC(struct st_abbrev) entries;
    ST_VEC(struct st_op) ops;
    st_u64s by_code;
};

/* Compiles the table at `offset`, or its abbreviations up to `last_code` unless that is 0. */
bool st_abbrevs_compile(struct st_abbrevs *table, struct st_abbrev_store *store,
                        struct st_lazy_section *section, uint64_t offset,
                        const struct st_form_sizes *sizes, uint64_t last_code,
                        struct st_error *err);

/* Moves a table out of its store and into the arena. False when memory is out. */
bool st_abbrevs_keep(struct st_abbrevs *table, const struct st_abbrev_store *store,
                     struct st_arena *arena);

void st_abbrev_store_free(struct st_abbrev_store *store);

const struct st_abbrev *st_abbrevs_find_sparse(const struct st_abbrevs *table, uint64_t code);

/* The abbreviation with this code, or NULL. */
ST_INLINE const struct st_abbrev *st_abbrevs_find(const struct st_abbrevs *table, uint64_t code)
{
    return ST_LIKELY(code - 1 < table->dense_count) ? &table->entries[code]
                                                    : st_abbrevs_find_sparse(table, code);
}

/* The kept attributes of one DIE. Only the slots in abbrev->slots are filled. */
struct st_die_slots {
    const struct st_abbrev *abbrev;
    struct st_value values[ST_SLOTS];
};

ST_INLINE uint64_t st_die_slots_number(const struct st_die_slots *die, enum st_slot slot)
{
    return die->abbrev->slots & ST_HAS(slot) ? die->values[slot].number : 0;
}

/* Runs the abbreviation's program on the attributes at the cursor. */
ST_INLINE void st_die_slots_read(struct st_die_slots *die, struct st_cursor *in,
                                 const struct st_abbrev *abbrev, const struct st_abbrevs *table,
                                 const struct st_form_sizes *sizes)
{
    static const uint64_t masks[] = {0,          0xff,         0xffff,         0xffffff,
                                     0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
                                     UINT64_MAX};
    die->abbrev = abbrev;
    const struct st_op *op = table->ops + abbrev->first_op;
    for (const struct st_op *end = op + abbrev->op_count; op < end; op++) {
        struct st_value *value = &die->values[op->slot];
        st_skip(in, op->skip);
        if (op->size == ST_FORM_VARIABLE && st_form_is_uleb(op->form)) {
            value->number = st_read_uleb(in);
            value->form = op->form;
            continue;
        }
        if (op->size == ST_FORM_VARIABLE) {
            struct st_cursor escaping = *in; /* lets the caller's cursor stay in registers */
            *value = st_form_read(&escaping, sizes, op->form);
            *in = escaping;
            continue;
        }

        uint64_t word = st_load64(in->at, in->big_endian);
        word = ST_UNLIKELY(in->big_endian) ? word >> ((64 - 8 * op->size) & 63) : word;
        value->number = (word & masks[op->size]) | op->constant;
        value->form = op->form;
        st_skip(in, op->size);
    }
    st_skip(in, abbrev->tail_size);
}

/* Reads every attribute of a DIE, for the few callers that need more than the slots. */
struct st_attributes {
    struct st_cursor spec;
    struct st_cursor *in;
    const struct st_form_sizes *sizes;
};

ST_INLINE struct st_attributes st_attributes_of(const struct st_abbrev *abbrev,
                                                struct st_cursor *in,
                                                const struct st_form_sizes *sizes)
{
    return (struct st_attributes){st_cursor_over(abbrev->spec, abbrev->spec_size, false), in,
                                  sizes};
}

/* False at the end, or when the DIE's cursor has failed. */
bool st_attributes_next(struct st_attributes *attributes, uint64_t *name, struct st_value *value);
