/*
 * symtrail: from an address to its function, file, line and inline chain.
 *
 * Make one symbolizer, open sources with it, and look addresses up in batches. Any number of
 * threads may use a symbolizer and its sources at once, and a lookup of code that was seen before
 * takes no lock. The library never prints or exits, and installs no signal handler unless asked.
 */
#ifndef SYMTRAIL_SYMTRAIL_H
#define SYMTRAIL_SYMTRAIL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct symtrail;        /* settings, and the files that sources share */
struct symtrail_source; /* what addresses are looked up in */

/* A function that fails fills this, unless it is given NULL. */
struct symtrail_error {
    int code;           /* an errno value */
    char message[1020]; /* one line that names the file, the place and the cause */
};

/* Flags for symtrail_options. */
enum {
    /* Leave names as the linker sees them. */
    SYMTRAIL_NO_DEMANGLE = 1 << 0,

    /*
     * Map files into memory, which makes first lookups faster than reading them does. It installs
     * a SIGBUS handler, so that a file that is truncated meanwhile cannot kill the process.
     */
    SYMTRAIL_MAP_FILES = 1 << 1,
};

/* Zero all of it, then set `size` and what you need. */
struct symtrail_options {
    size_t size;    /* sizeof(struct symtrail_options) */
    uint32_t flags; /* from the list above */
    uint32_t jobs;  /* the most threads that one batch may use; 0 for one per processor */

    /* Hears of damaged or unusable debug data. Any thread may call it, but one at a time. */
    void (*warn)(void *context, const char *message);
    void *warn_context;

    /* Where separate debug data is looked for. Each list ends with NULL; any of these may be NULL.
     */
    const char *const *debug_dirs;   /* laid out like /usr/lib/debug, and searched before it */
    const char *const *symbol_paths; /* folders of programs and debug files, in any layout */
    const char *sysroot; /* a copy of the root folder of the machine that ran the code */
};

/* Why a result is not complete. Later releases may add values. */
enum symtrail_reason {
    SYMTRAIL_COMPLETE = 0,
    SYMTRAIL_OUTSIDE_FILE = 1,      /* no section of the file has this address */
    SYMTRAIL_NO_SYMBOL = 2,         /* it lies between symbols, as padding does */
    SYMTRAIL_STRIPPED = 3,          /* the file has neither debug data nor a symbol for it */
    SYMTRAIL_NOT_CODE = 4,          /* it is data, which has only a symbol */
    SYMTRAIL_NO_DEBUG_DATA = 5,     /* only a symbol: the file has no debug data */
    SYMTRAIL_NOT_IN_DEBUG_DATA = 6, /* only a symbol: this code was built without -g */
    SYMTRAIL_BAD_DEBUG_DATA = 7,    /* only a symbol: the debug data for it is damaged */
    SYMTRAIL_NO_LINE = 8,           /* functions are known, but the innermost has no line */
    SYMTRAIL_NO_INLINES = 9,        /* a line is known, but no function's entry covers it */
    SYMTRAIL_NO_SPLIT_FILE = 10,    /* no inlines: the .dwo or .dwp file was not found */
    SYMTRAIL_NO_SUPPLEMENT = 11,    /* names may be missing: the dwz file was not found */
    SYMTRAIL_FILE_CHANGED = 12,     /* the file was written to while in use; open it again */
    SYMTRAIL_OUT_OF_MEMORY = 13,
    SYMTRAIL_UNMAPPED = 14,          /* nothing is mapped at this address */
    SYMTRAIL_ANONYMOUS = 15,         /* memory with no file: a heap, a stack or unnamed JIT code */
    SYMTRAIL_MODULE_NOT_FOUND = 16,  /* the file that is mapped there was not found */
    SYMTRAIL_MODULE_MISMATCHED = 17, /* only another build of that file was found */
    SYMTRAIL_MODULE_UNREADABLE = 18, /* that file is damaged, no program, or not ours to read */
    SYMTRAIL_JIT = 19,               /* only a name, from a JIT compiler's perf map */
    SYMTRAIL_KALLSYMS_ONLY = 20,     /* only a symbol: no vmlinux or .ko file for it was found */
    SYMTRAIL_NO_LOAD_ADDRESS = 21,   /* it is not known where its file was loaded */
};

/* One function in an inline chain. A string is NULL and a number is 0 when it is unknown. */
struct symtrail_frame {
    const char *function;
    const char *file;
    const struct symtrail_frame *caller; /* the function that this one was inlined into, or NULL */
    uint32_t line;
    uint32_t column;
    uint32_t discriminator;
    uint32_t reserved;
};

/* What it points at belongs to the source, and lasts until a close or a trim. */
struct symtrail_result {
    struct symtrail_frame frame; /* the innermost; follow `caller` for the others */
    const char *symbol;          /* the symbol that holds the address, or NULL */
    uint64_t offset;             /* of the address from the symbol's start */
    const char *module;          /* the file's path, or NULL */
    const char *build_id;        /* in lower-case hex, or NULL */
    uint64_t elf_address;        /* the address as the module's own tables have it */
    uint32_t reason;             /* an enum symtrail_reason */
    uint32_t reserved;
};

/* Makes a symbolizer. `options` may be NULL, and need not outlive the call. NULL on failure. */
struct symtrail *symtrail_new(const struct symtrail_options *options, struct symtrail_error *error);

/* Frees a symbolizer whose sources are all closed. */
void symtrail_free(struct symtrail *symbolizer);

/*
 * Opens an executable, a shared object or an object file. Its addresses are those that nm prints;
 * in an object file, offsets in the first code section that is long enough. NULL on failure.
 */
struct symtrail_source *symtrail_open_file(struct symtrail *symbolizer, const char *path,
                                           struct symtrail_error *error);

/*
 * Opens a running process, or with pid 0 the caller's own. Its addresses are runtime addresses.
 * Each lookup sees the mappings as they are then. Once the process has exited, lookups return
 * -ESRCH, with results from the mappings that were seen last. NULL on failure.
 */
struct symtrail_source *symtrail_open_process(struct symtrail *symbolizer, int pid,
                                              struct symtrail_error *error);

/* One line of /proc/PID/maps, or one PERF_RECORD_MMAP2. */
struct symtrail_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    const char *path;     /* may be NULL */
    const char *build_id; /* in hex, or NULL; with it, no other build of the file is used */
};

/*
 * Opens a process by its executable mappings, so it may be gone or on another machine. They are
 * copied, and a later one replaces what it overlaps. Files are opened on first use, as
 * symtrail_open_build_id does it. NULL on failure.
 */
struct symtrail_source *symtrail_open_mappings(struct symtrail *symbolizer,
                                               const struct symtrail_mapping *mappings,
                                               size_t count, struct symtrail_error *error);

/* Zero all of it, then set `size` and what you need. */
struct symtrail_kernel_options {
    size_t size;          /* sizeof(struct symtrail_kernel_options) */
    const char *kallsyms; /* a saved /proc/kallsyms or a System.map; NULL for the running kernel */
    const char *vmlinux;  /* for lines and inlines; the running kernel's is looked for */
    const char *modules;  /* a folder with .ko files at any depth; likewise */
};

/* Opens a kernel with its modules and BPF programs. `options` may be NULL. NULL on failure. */
struct symtrail_source *symtrail_open_kernel(struct symtrail *symbolizer,
                                             const struct symtrail_kernel_options *options,
                                             struct symtrail_error *error);

/*
 * Opens the file with a build id, given in hex: an index, the program or its debug file, from the
 * options' folders or from debuginfod. `path`, where it once was, may be NULL. Its addresses are
 * as in symtrail_open_file. NULL on failure.
 */
struct symtrail_source *symtrail_open_build_id(struct symtrail *symbolizer, const char *build_id,
                                               const char *path, struct symtrail_error *error);

/* Closes a source that no other thread is using. */
void symtrail_close(struct symtrail_source *source);

/* Flags for symtrail_lookup. */
enum {
    SYMTRAIL_FILE_OFFSETS = 1 << 0,     /* the numbers are offsets in the source's file */
    SYMTRAIL_RETURN_ADDRESSES = 1 << 1, /* each follows a call, and that call is named */
};

/*
 * Fills results[i] for each addresses[i]. A large batch is fastest: it reads each part of the
 * debug data once, on several threads. An unknown address is no failure; its `reason` says why.
 * Returns 0, or a negative errno value, in which case the results that could be had are there.
 */
int symtrail_lookup(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                    uint32_t flags, struct symtrail_result *results);

/* A frame from bpf_get_stack with BPF_F_USER_BUILD_ID: a struct bpf_stack_build_id. */
struct symtrail_bpf_frame {
    int32_t status; /* 1 for a build id and a file offset, 2 for a runtime address alone */
    unsigned char build_id[20];
    uint64_t offset;
};

/*
 * As symtrail_lookup, for a source from symtrail_open_mappings; -ENOTSUP for others. A build id
 * leads to the mapping that has it, or else to a search. The source may have no mappings.
 */
int symtrail_lookup_bpf_frames(struct symtrail_source *source,
                               const struct symtrail_bpf_frame *frames, size_t count,
                               uint32_t flags, struct symtrail_result *results);

/* A thread's user registers, and a copy of its stack from `sp` upwards. */
struct symtrail_sample {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint64_t link; /* the link register, on a machine that has one */
    const void *stack;
    size_t stack_size;
};

/*
 * Unwinds a sample of a process or of mappings, with no need for frame pointers. It writes at most
 * *count addresses, innermost first, and sets *count. A caller's address lies inside its call, so
 * look them up with no flag. Returns 0 for a whole stack, -ENOBUFS if `addresses` is full, -ENODATA
 * if the copy or the unwind rules give out before the thread's root, or another negative value.
 */
int symtrail_unwind(struct symtrail_source *source, const struct symtrail_sample *sample,
                    uint64_t *addresses, size_t *count);

/*
 * Finds a symbol by its name, mangled or demangled, and gives the address that symtrail_lookup
 * takes for it. `size` may be NULL. Returns 0, -ENOENT, or another negative errno value.
 */
int symtrail_find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                         uint64_t *size);

/* An address in a form that outlives its process. Its strings last as those of a result do. */
struct symtrail_normalized {
    const char *build_id; /* in lower-case hex; NULL if the file has none */
    const char *module;   /* the file's path, or NULL */
    uint64_t file_offset;
    uint64_t elf_address;   /* unlike the offset, a separate debug file alone can resolve it */
    const char *symbol;     /* only for SYMTRAIL_JIT, whose names cannot be had later */
    uint64_t offset;        /* of the address from that symbol's start */
    uint32_t reason;        /* SYMTRAIL_COMPLETE, or why there is no file offset */
    uint32_t code_checksum; /* of a file without a build id, to tell its builds apart; or 0 */
};

/*
 * Fills out[i] for each addresses[i] of a process. It reads files' headers, the code of one
 * without a build id, and no debug data. Returns as symtrail_lookup does, and -ENOTSUP for other
 * sources.
 */
int symtrail_normalize(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                       struct symtrail_normalized *out);

/*
 * Drops the tables of the least recently used files until the rest take at most `limit` bytes, and
 * returns what they take. Sources stay usable, and read again what they need. It ends the life of
 * all earlier results, and no other call on this symbolizer or its sources may overlap it.
 */
size_t symtrail_trim(struct symtrail *symbolizer, size_t limit);

/* A reason as a short phrase for people. */
const char *symtrail_reason_text(uint32_t reason);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
