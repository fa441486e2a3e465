/* The extensions that the model has, and ISA strings that choose among them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum st_extension {
    ST_EXT_I = 1 << 0, /* x16 to x31, which E lacks */
    ST_EXT_M = 1 << 1, /* division */
    ST_EXT_F = 1 << 2,
    ST_EXT_D = 1 << 3,
    ST_EXT_C = 1 << 4,
    ST_EXT_ZMMUL = 1 << 5,
    ST_EXT_ZAAMO = 1 << 6,
    ST_EXT_ZALRSC = 1 << 7,
    ST_EXT_ZCB = 1 << 8,
    ST_EXT_ZBA = 1 << 9,
    ST_EXT_ZBB = 1 << 10,
    ST_EXT_ZBC = 1 << 11,
    ST_EXT_ZBS = 1 << 12,
    ST_EXT_ZICOND = 1 << 13,
    ST_EXT_ZICBOM = 1 << 14,
    ST_EXT_ZICBOZ = 1 << 15,
    ST_EXT_SVINVAL = 1 << 16,
    ST_EXT_ZICSR = 1 << 17,
    ST_EXT_ZIFENCEI = 1 << 18,
    ST_EXT_ZICCLSM = 1 << 19, /* misaligned loads and stores do not trap */
    ST_EXT_SVADU = 1 << 20,   /* the hart sets the A and D bits of a page itself */
    ST_EXT_SUPERVISOR = 1 << 21,
    ST_EXT_USER = 1 << 22,
    ST_EXT_PMP = 1 << 23,
};

/* Each member is a set of enum st_extension. What is in neither of the first two is left open. */
struct st_isa {
    uint32_t present;
    uint32_t absent;
    uint32_t by_default; /* what counts as present if no core can be asked */
    unsigned xlen;
    bool is_complete; /* it names all of the core's extensions, and the model has them all */
};

/* Reads a string such as "rv32imac_zicsr". With NULL, all is left open. */
bool st_isa_parse(const char *text, unsigned xlen, struct st_isa *isa, struct st_error *err);

/* Makes them absent, whatever the string said. */
ST_INLINE void st_isa_remove(struct st_isa *isa, uint32_t extensions)
{
    isa->present &= ~extensions;
    isa->by_default &= ~extensions;
    isa->absent |= extensions;
}

/* What misa reads as. */
uint64_t st_isa_misa(const struct st_isa *isa);

/* "m, c and zbb". */
void st_put_extensions(struct st_buffer *out, uint32_t extensions);
