/*
 * What a log says about a crash, before any library is opened: which files were loaded, where, and
 * for each frame how to find its address in one of them. tools/crash/resolve/resolve.h turns these
 * raw frames into results. Files and mappings are in the crash's arena, and do not move.
 */
#pragma once

#include <time.h>

#include "base/dict.h"
#include "formats/elf/elf.h"
#include "symbolize/vma.h"
#include "tools/crash/model.h"

/* A file as the crash names it. */
struct st_crash_file {
    const struct st_text *path;
    const struct st_text *build_id; /* in lower-case hex, or NULL */
    const char *alias;              /* another name that the crash has for it, or NULL */
    const char *title_start;        /* the words before the path, which may begin a process title */
    uint64_t archive_offset;        /* of the ELF file in an APK; else 0 */

    /* Set by st_resolve. */
    struct st_logged_mapping *last_mapping; /* the highest */
    uint32_t last_frame;                    /* the index of its last frame plus one, or 0 */
    size_t validated_count; /* the crash's number of frames when the module was last checked */
    bool is_libc;
    bool is_from_backtrace;   /* of glibc: no frame is skipped, and a program's path is argv[0] */
    bool may_hold_trampoline; /* reading code is too slow to do for every frame */
    uint32_t problem;         /* its index in the crash's modules plus one, or 0 */
    enum symtrail_reason reason; /* why there is no module */
    struct st_module *module;

    /* See tools/crash/resolve/bare_frames.h. */
    bool has_bare_frames;
    struct st_module *placed_module; /* whose `bias` their addresses prove, or NULL */
    uint64_t bias;
};

/* One row of a memory map, as the log has it. */
struct st_logged_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    bool has_file_offset;
    struct st_crash_file *file;

    /* Set by st_resolve. */
    struct st_logged_mapping *below; /* its neighbours among the file's mappings, or NULL */
    struct st_logged_mapping *above;
    const struct st_module *bias_module; /* the rest holds for this one */
    bool has_conflict;                   /* its segments do not match the mappings */
    uint64_t bias;                       /* a runtime address less its ELF address */
};

/* What `offset` counts from. */
enum __attribute__((packed)) st_raw_frame_kind {
    ST_RAW_NONE,          /* there is nothing to look up: the frame's result is final */
    ST_RAW_RUNTIME,       /* nothing: the frame's address lies in one of the mappings */
    ST_RAW_BARE,          /* nothing, and the log has no mappings */
    ST_RAW_ELF,           /* the ELF address 0 */
    ST_RAW_FILE,          /* the file's lowest mapped address */
    ST_RAW_CODE_MAPPING,  /* the start of the file's executable mapping, which has `size` bytes */
    ST_RAW_SYMBOL,        /* the start of `symbol` */
    ST_RAW_KERNEL_SYMBOL, /* the start of `symbol`, which is `size` bytes before the next one */
};

/* The bytes that were in memory around a pc. */
struct st_code_sample {
    const struct st_code_sample *other; /* one that may be the frame's instead, or NULL */
    uint8_t size;
    uint8_t pc_index;
    uint8_t bytes[64];
};

/* Whether a raw frame has an address in one module. */
enum __attribute__((packed)) st_raw_frame_outcome {
    ST_RAW_LOCATED,
    ST_RAW_CONFLICT,  /* the module's segments or its function of that name contradict it */
    ST_RAW_NO_SYMBOL, /* the module has no function of that name */
    ST_RAW_AMBIGUOUS, /* it has several that fit */
    ST_RAW_NO_BASE,   /* it has symbols alone, and does not tell where the program begins */
    ST_RAW_NO_BIAS,   /* it is not known where the module was loaded */
};

struct st_raw_frame {
    struct st_crash_file *file; /* or NULL */
    uint64_t offset;
    uint64_t size;
    uint64_t file_offset; /* of the frame's address, which a code mapping may come with */
    const struct st_code_sample *code; /* in the crash's arena, or NULL */

    /* The function that the log names, or NULL. It stands in if no library is found. */
    const struct st_text *symbol;
    uint64_t symbol_offset;
    bool has_symbol_offset;
    bool is_symbol_loose; /* it may be just the nearest one, so it proves nothing */

    enum st_raw_frame_kind kind;
    bool has_file_offset;
    bool is_return; /* it is the address after a call, and not yet moved into the call */
    bool is_moved;  /* it was taken for such an address, and the log has it moved into the call */
    bool is_link;   /* it is the link register, which may be left from an earlier call */

    /* Set by st_resolve. */
    bool is_placed;  /* its file follows from the addresses, and the log gives none */
    bool has_callee; /* the frames before and after it are of its thread */
    bool has_caller;
    uint32_t previous;   /* the index of the file's frame before this one plus one, or 0 */
    bool is_interrupted; /* it follows a signal's return, so it is the exact pc */

    /* These four hold for `module`; see tools/crash/resolve/elf_address.h. */
    enum st_raw_frame_outcome outcome;
    bool is_stray;     /* the code was read, and has no call before it */
    bool is_junk;      /* and nothing explains that, but it may be the end of a damaged stack */
    uint64_t elf_addr; /* as the log has it, so perhaps not yet in the call */
    struct st_module *module;

    struct st_logged_mapping *mapping; /* that holds the frame, or NULL */
};

typedef ST_VEC(struct st_crash_file *) st_crash_files;

struct st_parsed_crash {
    struct st_crash crash;
    ST_VEC(struct st_raw_frame) raw_frames; /* one for each frame of the crash */
    st_crash_files files;
    struct st_vmas vmas;           /* the owner of each is its st_logged_mapping */
    struct timespec ran_by;        /* the crash is no later than this; 0 if that is not known */
    struct st_build_id program_id; /* of a program whose frames are bare, if the log gives it */
    bool is_from_android; /* where all files begin at 0, and a signal's frames are not moved */
    bool gives_program_addresses; /* a frame without a path is the program's, whatever the others
                                     are */
    bool starts_with_fault;       /* so the frame after a trampoline is the fault's caller */
    bool may_be_moved;            /* the log does not say whether its return addresses are */
    size_t top_count;             /* of the frames that were put before all others */

    size_t resolved; /* this many frames have their results */
    size_t sorted;   /* the number of mappings when they were last sorted */
    struct st_dict files_by_name;
};

void st_parsed_crash_init(struct st_parsed_crash *parsed, const char *input, const char *format);
void st_parsed_crash_free(struct st_parsed_crash *parsed);

/* For new facts about frames that may have been resolved: the next st_resolve does all anew. */
void st_parsed_crash_forget_results(struct st_parsed_crash *parsed);

/* A copy in the crash, for a string that goes into a result. */
ST_INLINE const struct st_text *st_parsed_crash_text(struct st_parsed_crash *parsed,
                                                     struct st_slice content)
{
    return st_must(st_text_new(&parsed->crash.arena, content));
}

/* The file with this path, id and offset, which is added if it is new. */
struct st_crash_file *st_parsed_crash_file(struct st_parsed_crash *parsed, struct st_slice path,
                                           struct st_slice build_id, uint64_t archive_offset);

ST_INLINE struct st_crash_file *st_parsed_crash_file_at(struct st_parsed_crash *parsed,
                                                        struct st_slice path)
{
    return st_parsed_crash_file(parsed, path, (struct st_slice){0}, 0);
}

/* The same, but NULL for a new one. */
struct st_crash_file *st_parsed_crash_known_file(const struct st_parsed_crash *parsed,
                                                 struct st_slice path);

/* Adds a frame to the last thread, or to a first one. */
struct st_crash_frame *st_parsed_crash_add_frame(struct st_parsed_crash *parsed, uint64_t address,
                                                 const struct st_raw_frame *raw);

/* Whether the last frame is where its thread began. It need not have been resolved. */
bool st_reaches_thread_root(const struct st_parsed_crash *parsed);

/* A line of a memory map. */
struct st_map_row {
    struct st_logged_mapping mapping;
    struct st_slice path; /* empty for anonymous memory; without "(deleted)" */
};

/* Reads "START-END PATH", a row of /proc/PID/maps or a row of GDB's, after any prefix. */
bool st_parse_map_row(struct st_slice line, struct st_map_row *row);
void st_parsed_crash_add_mapping(struct st_parsed_crash *parsed, const struct st_map_row *row);
