/*
 * What a text says about a crash, before any library is opened: which files were loaded, where,
 * and for each frame a clue to its place in one of them. tools/crash/resolve/resolve.h turns clues
 * into results.
 *
 * Running out of memory sets crash.failed, after which the functions here do nothing.
 */
#pragma once

#include <time.h>

#include "base/dict.h"
#include "tools/crash/model.h"

/* A file as the crash names it. */
struct st_crash_file {
    const char *path;
    const char *alias;       /* another name that the crash has for it, or NULL */
    const char *before;      /* the words before the path, if those may be part of a title */
    const char *build_id;    /* in lower-case hex, or NULL */
    uint64_t archive_offset; /* of the ELF file in an APK; else 0 */

    /* Set by st_resolve. Ranges and clues are numbered from 1 here. */
    uint32_t last_mapping; /* the highest */
    uint32_t last_frame;
    size_t
        validated_count; /* the crash's number of frames when the module was last checked; else 0 */
    bool is_libc;
    bool is_from_backtrace;   /* of glibc: no frame is skipped, and a program's path is argv[0] */
    bool may_hold_trampoline; /* reading code is too slow to do for every frame */
    uint32_t problem;         /* its number among the crash's modules, or 0 */
    enum symtrail_reason reason; /* why there is no module */
    struct st_module *module;
};

/* Images are numbered from 1. */
#define ST_NO_CRASH_FILE 0

struct st_logged_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    bool has_file_offset;
    uint32_t file;

    /* Set by st_resolve. */
    uint32_t below; /* the numbers of its neighbours among the image's ranges, or 0 */
    uint32_t above;
    const struct st_module *bias_module; /* the rest holds for this one */
    bool has_conflict;
    uint64_t bias; /* a runtime address less its ELF address */
};

/* What `offset` counts from. */
enum st_raw_frame_kind {
    ST_RAW_NONE,          /* there is nothing to look up: the frame's result is final */
    ST_RAW_RUNTIME,       /* nothing: the frame's address lies in one of the ranges */
    ST_RAW_ELF,           /* the ELF address 0 */
    ST_RAW_FILE,          /* the image's lowest mapped address */
    ST_RAW_CODE_MAPPING,  /* the start of the image's executable mapping, which has `size` bytes */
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

/* Where a clue leads in one module. */
enum st_raw_frame_outcome {
    ST_RAW_LOCATED,
    ST_RAW_CONFLICT,  /* the module's segments or its function of that name contradict it */
    ST_RAW_NO_SYMBOL, /* the module has no function of that name */
    ST_RAW_AMBIGUOUS, /* it has several that fit */
    ST_RAW_NO_BASE,   /* it has symbols alone, and does not tell where the program begins */
};

struct st_raw_frame {
    enum st_raw_frame_kind kind;
    uint32_t file;
    uint64_t offset;
    uint64_t size;
    uint64_t file_offset; /* of the place, which a code range may come with */
    bool has_file_offset;
    bool is_return; /* it is the place after a call, and not yet moved into the call */
    bool is_moved;  /* the writer took it for such a place, and has moved it into the call */

    /* The function that the text names, or NULL. It stands in if no library is found. */
    const char *symbol;
    uint64_t symbol_offset;
    bool has_symbol_offset;
    bool is_symbol_loose; /* it may be just the nearest one, so it proves nothing */

    const struct st_code_sample *code; /* in the crash's arena, or NULL */

    /* Set by st_resolve. */
    uint32_t mapping;  /* the number of the one that holds the frame, or 0 */
    uint32_t previous; /* the number of the image's clue before this one, or 0 */
    bool has_callee;   /* the frames before and after it are of its thread */
    bool has_caller;
    bool is_interrupted; /* it follows a signal's return, so it is the exact pc */

    struct st_module
        *module;       /* the rest holds for this one; see tools/crash/resolve/elf_address.h */
    uint64_t elf_addr; /* as the text has it, so perhaps not yet in the call */
    enum st_raw_frame_outcome outcome;
    bool is_stray; /* the code was read, and has no call before it */
    bool is_junk;  /* and nothing explains that, but it may be the end of a damaged stack */
};

struct st_parsed_crash {
    struct st_crash crash;
    ST_VEC(struct st_raw_frame) raw_frames; /* one for each frame of the crash */
    ST_VEC(struct st_crash_file) files;
    ST_VEC(struct st_logged_mapping) mappings;
    struct timespec ran_by; /* the crash is no later than this; 0 if that is not known */

    size_t resolved; /* this many frames have their results */
    size_t sorted;   /* the number of ranges when they were last sorted */
    struct st_dict files_by_name;
};

void st_parsed_crash_init(struct st_parsed_crash *parsed, const char *input, const char *format);
void st_parsed_crash_free(struct st_parsed_crash *parsed);

/* The value of `ran_by` for a crash that has just been read from this file or pipe. */
struct timespec st_log_written(int fd);

/* For new evidence about frames that may have been resolved: the next st_resolve does all anew. */
void st_parsed_crash_forget_results(struct st_parsed_crash *parsed);

/* The number of the image with this path, id and offset, which is added if it is new. */
uint32_t st_parsed_crash_file(struct st_parsed_crash *parsed, struct st_slice path,
                              struct st_slice build_id, uint64_t archive_offset);

ST_INLINE uint32_t st_parsed_crash_file_at(struct st_parsed_crash *parsed, struct st_slice path)
{
    return st_parsed_crash_file(parsed, path, (struct st_slice){0}, 0);
}

/* Notes the text before a path of glibc's, since "worker" may be the end of "nginx: worker". */
void st_parsed_crash_note_title(struct st_parsed_crash *parsed, uint32_t file,
                                struct st_slice before);

/* Adds a frame to the last thread, or to a first one. NULL when memory is out. */
struct st_crash_frame *st_parsed_crash_add_frame(struct st_parsed_crash *parsed, uint64_t address,
                                                 const struct st_raw_frame *raw);

/* One row of a memory map. */
struct st_map_row {
    struct st_logged_mapping mapping;
    struct st_slice path; /* empty for anonymous memory; without "(deleted)" */
};

/* Reads "START-END PATH", a row of /proc/PID/maps or a row of GDB's, after any prefix. */
bool st_parse_map_row(struct st_slice line, struct st_map_row *row);
void st_parsed_crash_add_mapping(struct st_parsed_crash *parsed, const struct st_map_row *row);
