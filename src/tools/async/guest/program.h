/* An ELF file that may run in a guest, and that file at one load bias. */
#pragma once

#include "rust/index.h"
#include "tools/async/guest/memory.h"
#include "tools/async/tracing/tracer.h"

#define ST_SESSION_MAX_PROGRAMS 256

/* What the user says of a program. */
struct st_session_program {
    const char *path;

    /* Without one, a position-independent program is searched for, and any other has 0. */
    bool has_bias;
    uint64_t bias; /* a runtime address less its ELF address */

    /* Optional: it runs in this address space and no other, whatever the code there looks like. */
    bool has_satp;
    uint64_t satp; /* 0 for the kernel's */
};

/* Code, or bytes that never change in memory. */
struct st_constant_section {
    uint64_t elf_addr;
    uint64_t size;
    const uint8_t *bytes;
    bool is_code;
    bool may_change; /* it is the data section, with functions that run from RAM */
};

/* A load bias that a program is known to have, in any number of address spaces. */
struct st_placement {
    uint64_t bias;
    bool is_armed;      /* it has the session's breakpoints, */
    size_t armed_count; /* with this many of its plan's probes */
};

/* What is known against a program, the weakest first. */
enum st_mismatch {
    ST_MISMATCH_NONE,
    ST_MISMATCH_OTHER_CODE,  /* that may be any program at the same addresses */
    ST_MISMATCH_OTHER_BUILD, /* most is the same, or it is in the kernel's place */
};

struct st_guest_elf {
    struct st_session_program given;
    struct st_traced_program *traced;
    struct st_rust_index *index; /* NULL if it has no debug data of Rust */
    ST_VEC(struct st_constant_section) sections;
    bool is_movable; /* each address space may have it at another bias */
    bool is_library;
    ST_VEC(struct st_placement) placements;

    /* The ELF addresses of bytes that together tell it from every program that it overlaps. */
    st_u64s signatures;

    struct st_kernel_instructions kernel_code;

    bool was_found;
    enum st_mismatch mismatch; /* with an address space that held no program, */
    uint64_t difference;       /* at this runtime address */
    bool was_reported;
};

/* Set the first two members before, and zero the rest. */
bool st_guest_elf_read(struct st_guest_elf *program, struct st_error *err);
void st_guest_elf_free(struct st_guest_elf *program);

ST_INLINE bool st_guest_elf_is_kernel(const struct st_guest_elf *program)
{
    return program->kernel_code.trap_returns.count > 0;
}

/* Whether rustc has made it, by what is left in a file that has no debug data. */
bool st_guest_elf_is_rust(const struct st_guest_elf *program);

/* Adds a placement, unless the program has it. */
void st_guest_elf_place(struct st_guest_elf *program, uint64_t bias);

/* A program at one load bias. All addresses below are runtime addresses. */
struct st_guest_image {
    struct st_guest_elf *program; /* NULL for no image */
    uint64_t bias;
};

typedef ST_VEC(struct st_guest_image) st_guest_images;

/* The section that has the address, or NULL. */
const struct st_constant_section *st_image_section_at(struct st_guest_image image,
                                                      uint64_t runtime_addr);

bool st_image_has_code(struct st_guest_image image, uint64_t runtime_addr);
bool st_images_overlap(struct st_guest_image a, struct st_guest_image b);

/* The Rust function that has this address; all 0 for other code. */
struct st_address_range st_image_function_at(struct st_guest_image image, uint64_t runtime_addr);

/* Its constant bytes from an address, up to `most` and within one page; empty if it has none. */
struct st_slice st_image_bytes(struct st_guest_image image, uint64_t runtime_addr, size_t most);

/* The same as the `read` of a struct st_memory, whose context points at the image. */
enum st_memory_status st_image_copy(void *image, uint64_t runtime_addr, void *to, size_t size);
