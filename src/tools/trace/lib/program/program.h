/*
 * The names of a traced program: from any number of ELF files, indexes and lists of symbols.
 *
 * Addresses are those of the trace. A file gives names only to code that is its own: tell the
 * program what ran (tools/trace/lib/program/validator.h), and ask by an owner. A program may be
 * empty, and each question also takes NULL for one. Names are demangled as
 * the symbolizer says; they and the symbols last as long as the program. One thread at a time,
 * except where a function says otherwise.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "io/json.h"
#include "tools/trace/lib/code.h"

struct st_elf;
struct st_trace_program;
struct st_trace_file; /* an ELF file or a list of symbols */
struct st_trace_checksum;

struct st_trace_symbol {
    uint64_t start;
    uint64_t end; /* a label with no size reaches to the next symbol, or the end of its section */
    const struct st_text *name;
    struct st_slice linkage_name; /* as the file has it */
    bool is_code;
    bool is_sized;
    bool is_label; /* local, with no type or size: it may be a place within assembly code */
};

/* 32 or 64. It fails, with 0, unless the file is for RISC-V. `elf` may be NULL. */
unsigned st_trace_elf_xlen(const struct st_elf *elf, const char *path, struct st_error *err);

/* The symbolizer must outlive the program. NULL when memory is out. */
struct st_trace_program *st_trace_program_new(struct symtrail *symbolizer);
void st_trace_program_free(struct st_trace_program *program);

/*
 * Adds "FILE", or "FILE@ADDR" for one whose first segment was loaded at hexadecimal ADDR. Where
 * files overlap and the code does not tell them apart, the earlier one wins. Errors name the file.
 */
bool st_trace_program_add_elf(struct st_trace_program *program, const char *argument,
                              struct st_error *err);

/* What a trace file says of an ELF file that ran. */
struct st_trace_load {
    const char *path;
    uint64_t load_addr;
    const struct st_trace_checksum *fingerprint; /* NULL if it has none */
    struct timespec ran_by;                      /* 0 if unknown */
};

/*
 * Takes a trace's word for it, before any question on that range. A file that was given in its
 * place is checked against the fingerprint, and moves there if it is position-independent and has
 * no address yet. Otherwise the file at the path is added, and checked against it.
 */
void st_trace_program_note_load(struct st_trace_program *program, const struct st_trace_load *load,
                                const struct st_warner *warner);

/* The path of the ELF file that was added as `number`, from 0, and its address; or NULL. */
const char *st_trace_program_file(const struct st_trace_program *program, size_t number,
                                  uint64_t *load_addr);

/* Whether any function has a name. */
bool st_trace_program_has_names(const struct st_trace_program *program);

/* Adds a list from nm, nm -S, readelf -s or objdump -t, or of "ADDRESS SIZE TYPE BINDING NAME"
 * lines. */
bool st_trace_program_add_symbols(struct st_trace_program *program, const char *path,
                                  struct st_error *err);

/* 32 or 64; 0 if no file tells. */
unsigned st_trace_program_xlen(const struct st_trace_program *program);

/* Whether an ELF file is built for Zcmp or Zcmt, so that the core has no c.fsdsp. */
bool st_trace_program_has_zcm(const struct st_trace_program *program);

/* The entry point of the first ELF file. False if there is none. */
bool st_trace_program_entry(const struct st_trace_program *program, uint64_t *pc);

/* Whether `pc` is the entry point of any ELF file. */
bool st_trace_program_starts_at(const struct st_trace_program *program, uint64_t pc);

enum st_owner_kind {
    ST_OWNER_ANY,        /* the address alone decides */
    ST_OWNER_SURE,       /* the code is the file's */
    ST_OWNER_SHARED,     /* several files have it, under one name but on different lines */
    ST_OWNER_UNSURE,     /* several have it, under different names */
    ST_OWNER_MISMATCHED, /* the file lies there, but is another build or has other code */
};

/* Which file some code came from. A zeroed one leaves that to the address. */
struct st_code_owner {
    const struct st_trace_file *file;
    enum st_owner_kind kind;
    bool is_ambiguous; /* other files have that code too */
};

/* 0 while all code has matched the files. It grows whenever owners may have changed. */
uint64_t st_trace_program_mismatch_epoch(const struct st_trace_program *program);

/* How many files have turned out to be another build. */
uint32_t st_trace_program_refusals(const struct st_trace_program *program);

/* The owner of the instruction at `pc`, by the bits of all of its block. */
struct st_code_owner st_owner_of(const struct st_trace_program *program, const struct st_code *code,
                                 uint32_t block, uint64_t pc);

ST_INLINE struct st_code_owner st_owner_of_step(const struct st_trace_program *program,
                                                const struct st_code *code,
                                                const struct st_step *step)
{
    return st_owner_of(program, code, step->block, step->pc);
}

/* Whether the file has code where the block is, and no other bits there. */
bool st_file_has_block(const struct st_trace_file *file, const struct st_code *code,
                       uint32_t block);

/* Whether the code is its file's, and another program has run at that file's addresses. */
bool st_owner_has_rival(struct st_code_owner owner);

/* An owner that was found earlier, or for other code nearby, as it stands now for `pc`. */
struct st_code_owner st_owner_at(const struct st_trace_program *program, struct st_code_owner owner,
                                 uint64_t pc);

/* The function that holds `pc`, and the variable that holds `address`; or NULL. */
const struct st_trace_symbol *st_trace_function_in(const struct st_trace_program *program,
                                                   struct st_code_owner owner, uint64_t pc);
const struct st_trace_symbol *st_trace_data_at(const struct st_trace_program *program,
                                               uint64_t address);

ST_INLINE const struct st_trace_symbol *st_trace_function_at(const struct st_trace_program *program,
                                                             uint64_t pc)
{
    return st_trace_function_in(program, (struct st_code_owner){0}, pc);
}

/* A function, variable or label by its name, mangled or not; or NULL. It reads all the names. */
const struct st_trace_symbol *st_trace_symbol_named(const struct st_trace_program *program,
                                                    const char *name);

/*
 * What symtrail_lookup gives: function, file, line and inline chain. `symbol` and `offset` are
 * st_trace_function_in's, and without debug data so is the function. What is unknown is NULL or 0.
 * Code that is not its file's gets SYMTRAIL_MODULE_MISMATCHED, and that file as `module`.
 */
struct symtrail_result st_trace_lookup(const struct st_trace_program *program,
                                       struct st_code_owner owner, uint64_t pc);

/* The path of the file whose code this is, or is not; or NULL. */
const char *st_owner_path(struct st_code_owner owner);

/* Why code has no name: "[app.elf does not match]" in its place. */
void st_put_mismatch(struct st_buffer *out, const char *path);

/* The key "function", and "reason" if the code is not its file's. */
void st_json_function(struct st_json *json, const struct st_text *name, bool is_mismatched);

/*
 * The instruction that an ELF file has at `pc`, with an upper half of 0 if it is compressed.
 * Returns that file's path, or NULL if none has code there but another build. Any thread.
 */
const char *st_trace_bits_at(const struct st_trace_program *program, uint64_t pc, uint32_t *bits);
