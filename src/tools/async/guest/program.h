/* Private to the session: one of its ELF files, and how to tell whether an address space has it. */
#pragma once

#include "rust/index.h"
#include "tools/async/guest/memory.h"
#include "tools/async/session.h"
#include "tools/async/tracing/plan.h"

/* This much code is compared to recognise a place. */
#define ST_SIGNATURE_SIZE 32

struct st_guest_program {
    struct st_session_program given;
    struct st_file *file;
    struct st_module *module;
    struct st_rust_index *catalog;  /* NULL if it has no debug data of Rust */
    struct st_functions *functions; /* these two are NULL until it is traced */
    struct st_plan *plan;
    size_t armed_count; /* of the plan's probes */

    /* What never changes in memory, by runtime address. */
    ST_VEC(struct st_constant_section {
        uint64_t start;
        uint64_t size;
        const uint8_t *bytes;
        bool is_code;
    })
    parts;

    /* Windows that together tell it from every other program at its addresses. */
    st_u64s signatures;

    bool was_found;
    bool has_difference; /* an address space that held no program had other bytes here: */
    uint64_t difference;
    bool was_reported;
};

/* Fills a zeroed program, which must be closed even if this fails. */
bool st_guest_program_open(struct st_guest_program *program, const struct st_session_program *given,
                           const struct st_settings *settings, struct st_error *err);
void st_guest_program_close(struct st_guest_program *program);

/* Chooses the marks of all. False when memory is out. */
bool st_guest_choose_signatures(struct st_guest_program *programs, size_t count);

bool st_guest_programs_overlap(const struct st_guest_program *a, const struct st_guest_program *b);
bool st_guest_program_has_code(const struct st_guest_program *program, uint64_t runtime_addr);

/* The runtime addresses of the Rust function that has this one; all 0 for other code. */
struct st_address_range st_guest_program_function_at(const struct st_guest_program *program,
                                                     uint64_t runtime_addr);

/* Its constant bytes from an address, up to `most` and within one page; empty if it has none. */
struct st_slice st_guest_program_bytes(const struct st_guest_program *program,
                                       uint64_t runtime_addr, size_t most);

enum st_code_match {
    ST_CODE_ABSENT, /* none of its pages is mapped, or they are blank */
    ST_CODE_DIFFERENT,
    ST_CODE_SAME, /* in all the pages that are there, as a kernel may load them on demand */
};

/* Compares all, or evenly spread pages of a large program, and says where they differ. */
enum st_code_match st_guest_program_compare(const struct st_guest_program *program,
                                            const struct st_view *view, uint64_t *difference);

/* Compares only its marks. */
enum st_code_match st_guest_program_compare_signatures(const struct st_guest_program *program,
                                                       const struct st_view *view);

/* Whether the view has a page at its entry, or at one of a few places in its code. */
bool st_guest_program_is_mapped(const struct st_guest_program *program, const struct st_view *view);
