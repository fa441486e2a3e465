/*
 * An ELF core of a Linux process, as the kernel, GDB or QEMU writes it.
 *
 * This is only what the file holds. st_target_open_core adds the program and its libraries.
 * An open core never changes, so any thread may read it.
 */
#pragma once

#include <time.h>

#include "arch/arch.h"
#include "arch/memory.h"
#include "io/byte_source.h"
#include "procfs/maps.h"

#define ST_CORE_ARGUMENTS_SIZE 81

struct st_core_signal {
    unsigned number; /* 0 if the process did not die of one */
    bool has_details;
    int code;            /* si_code */
    uint64_t fault_addr; /* with a positive code, for the signals that have one */
    uint32_t sender;     /* with any other code */
};

/* From the auxiliary vector. What is missing is 0. */
struct st_auxv {
    uint64_t entry;
    uint64_t program_headers;
    uint64_t program_header_count;
    uint64_t vdso;
    uint64_t program_path; /* the address of the string that was given to execve */
};

/* What a core has of a thread besides its general registers. What is missing is zero. */
struct st_thread_extras {
    struct st_cursor float_registers; /* see arch/linux.h */
    uint64_t thread_pointer;
    uint64_t blocked_signals;
};

struct st_core {
    const struct st_arch *arch;
    uint64_t pid;
    char name[ST_THREAD_NAME_SIZE];
    char arguments[ST_CORE_ARGUMENTS_SIZE]; /* the start of the command line */
    struct st_core_signal signal;
    struct st_auxv auxv;
    st_threads threads; /* at least one; the first took the signal. Cores do not name them. */
    ST_VEC(struct st_thread_extras) thread_extras; /* one for each */

    /*
     * In ascending order, with build ids where the core has the files' headers. GDB does not record
     * the permissions of what it leaves out. QEMU names no files.
     */
    st_mappings mappings;
    bool names_files;
    bool is_from_debugger;      /* so that all of its memory seems readable */
    bool has_all_mappings;      /* with or without their names; a minidump may not */
    uint64_t missing_size;      /* of a truncated core */
    struct timespec written_at; /* the time of its file, which a copy may have made later */

    /* The rest is private. */
    struct st_file *file;
    ST_VEC(struct st_elf_segment) segments; /* in ascending order */
    struct st_arena arena;
};

/* Whether it is of a machine with no operating system, whose program is where it was linked. */
ST_INLINE bool st_core_is_bare(const struct st_core *core)
{
    return core->auxv.entry == 0 && !core->names_files;
}

/* Whether a file that begins with these bytes is a core. */
bool st_is_core(const uint8_t *head, size_t size);

/*
 * Stores a core that can be read only once in a sparse file without a name, and returns that file's
 * descriptor, or -1. Warnings call it `name`, and errors nothing.
 */
int st_core_spool(struct st_byte_source source, const char *name, const struct st_warner *warner,
                  struct st_error *err);

/* It may be compressed, and it may be truncated after its notes. Errors name the file. */
struct st_core *st_core_open(const char *path, bool map, const struct st_warner *warner,
                             struct st_error *err);
void st_core_close(struct st_core *core);

enum st_memory_status st_core_read(const struct st_core *core, uint64_t runtime_addr, void *to,
                                   size_t size);

/* The mapping that holds an address, or NULL. */
const struct st_mapping *st_core_mapping_at(const struct st_core *core, uint64_t runtime_addr);

/* Reads program header `index` of the ELF file that is mapped at `base`. False past the last. */
bool st_core_mapped_segment(const struct st_core *core, uint64_t base, size_t index,
                            struct st_elf_segment *segment);

/* Reads the build id of that file. Leaves *id as it is if the core has none. */
void st_core_mapped_build_id(const struct st_core *core, uint64_t base, struct st_build_id *id);
