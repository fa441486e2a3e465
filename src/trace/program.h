/*
 * The names of a traced program: from any number of ELF files and lists of symbols.
 *
 * Addresses are those of the trace. Add all files before the first question. A program may be
 * empty, and each question also takes NULL for one. Names are texts of base/text.h, demangled as
 * the symbolizer says; they and the symbols last as long as the program. One thread at a time,
 * except where a function says otherwise.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/error.h"

struct st_trace_program;

struct st_trace_symbol {
    uint64_t start;
    uint64_t end; /* a label with no size reaches to the next symbol, or the end of its section */
    const char *name;
    bool is_code;
    bool is_sized;
    bool is_label; /* local, with no type or size: it may be a place within assembly code */
};

/* The symbolizer must outlive the program. NULL when memory is out. */
struct st_trace_program *st_trace_program_new(struct symtrail *symbolizer);
void st_trace_program_free(struct st_trace_program *program);

/*
 * Adds "FILE", or "FILE@ADDR" for one whose first segment was loaded at hexadecimal ADDR. Where
 * files overlap, the earlier one wins. Errors name the file.
 */
bool st_trace_program_add_elf(struct st_trace_program *program, const char *argument,
                              struct st_error *err);

/*
 * Takes a trace's word that the ELF file at `path` was loaded at `load_addr`, before any question
 * on that range. A position-independent file that was added with no address moves there, if it has
 * the same build id or name. Otherwise the file is added, unless another holds that address.
 */
void st_trace_program_note_load(struct st_trace_program *program, const char *path,
                                uint64_t load_addr, const struct st_warner *warner);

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

/* The entry point of the first ELF file. False if there is none. */
bool st_trace_program_entry(const struct st_trace_program *program, uint64_t *pc);

/* The function that holds `pc`, and the variable that holds `address`; or NULL. Any thread. */
const struct st_trace_symbol *st_trace_function_at(const struct st_trace_program *program,
                                                   uint64_t pc);
const struct st_trace_symbol *st_trace_data_at(const struct st_trace_program *program,
                                               uint64_t address);

/* A function, variable or label by its name, mangled or not; or NULL. It reads all the names. */
const struct st_trace_symbol *st_trace_symbol_named(const struct st_trace_program *program,
                                                    const char *name);

/*
 * Fills results[i] for pcs[i], as symtrail_lookup does: function, file, line and inline chain.
 * `symbol` and `offset` are st_trace_function_at's, and without debug data so is the function.
 * What is unknown is NULL or 0. A batch is faster than single lookups.
 */
void st_trace_lookup(struct st_trace_program *program, const uint64_t *pcs, size_t count,
                     struct symtrail_result *results);

/*
 * The instruction that an ELF file has at `pc`, with an upper half of 0 if it is compressed.
 * Returns that file's path, or NULL if no executable segment holds `pc`. Any thread.
 */
const char *st_trace_bits_at(const struct st_trace_program *program, uint64_t pc, uint32_t *bits);
