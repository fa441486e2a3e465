/* An ELF file that may run in a guest, and how to tell whether an address space has it. */
#pragma once

#include "rust/index.h"
#include "tools/async/guest/memory.h"
#include "tools/async/tracing/tracer.h"

#define ST_SESSION_MAX_PROGRAMS 256

/* This much code is compared to recognise a place. */
#define ST_SIGNATURE_SIZE 32

/* What the user says of a program. */
struct st_session_program {
    const char *path;
    uint64_t bias; /* a runtime address less its ELF address */

    /* Optional: it runs in this address space and no other, whatever the code there looks like. */
    bool has_satp;
    uint64_t satp; /* 0 for the kernel's */
};

/* Bytes that never change in memory. */
struct st_constant_section {
    uint64_t start; /* a runtime address */
    uint64_t size;
    const uint8_t *bytes;
    bool is_code;
};

struct st_guest_elf {
    struct st_session_program given;
    struct st_traced_program *traced;
    struct st_rust_index *index; /* NULL if it has no debug data of Rust */
    size_t armed_count;          /* of its plan's probes */
    ST_VEC(struct st_constant_section) sections;

    /* The runtime addresses of bytes that together tell it from every program that it overlaps. */
    st_u64s signatures;

    bool was_found;
    bool has_difference; /* an address space that held no program had other bytes here: */
    uint64_t difference;
    bool was_reported;
};

/* Fills `sections`. Set the first two members before, and zero the rest. */
bool st_guest_elf_read(struct st_guest_elf *program, struct st_error *err);
void st_guest_elf_free(struct st_guest_elf *program);

void st_guest_choose_signatures(struct st_guest_elf *programs, size_t count);

bool st_guest_elfs_overlap(const struct st_guest_elf *a, const struct st_guest_elf *b);
bool st_guest_elf_has_code(const struct st_guest_elf *program, uint64_t runtime_addr);

/* The runtime addresses of the Rust function that has this one; all 0 for other code. */
struct st_address_range st_guest_elf_function_at(const struct st_guest_elf *program,
                                                 uint64_t runtime_addr);

/* Its constant bytes from an address, up to `most` and within one page; empty if it has none. */
struct st_slice st_guest_elf_bytes(const struct st_guest_elf *program, uint64_t runtime_addr,
                                   size_t most);

/* The same as the `read` of a struct st_memory, whose context is the program. */
enum st_memory_status st_guest_elf_copy(void *program, uint64_t runtime_addr, void *to,
                                        size_t size);

enum st_code_match {
    ST_CODE_ABSENT, /* none of its pages is mapped, or they are blank */
    ST_CODE_DIFFERENT,
    ST_CODE_SAME, /* in all the pages that are there, as a kernel may load them on demand */
};

/* Compares all, or evenly spread pages of a large program, and says where they differ. */
enum st_code_match st_guest_elf_compare(const struct st_guest_elf *program,
                                        const struct st_view *view, uint64_t *difference);

enum st_code_match st_guest_elf_compare_signatures(const struct st_guest_elf *program,
                                                   const struct st_view *view);

/* Whether the view has a page at its entry, or at one of a few places in its code. */
bool st_guest_elf_is_mapped(const struct st_guest_elf *program, const struct st_view *view);
