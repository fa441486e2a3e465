/*
 * A jitdump file, as tools/perf/Documentation/jitdump-specification.txt in Linux describes it. A
 * runtime announces one by mapping jit-PID.dump as if it were code. Unlike a perf map it tells when
 * each piece of code came, so the names are right however late the file is written.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "io/file.h"
#include "tools/profile/jit_lines.h"

struct st_jit_dump {
    struct st_jit_lines lines;

    /* The rest is private. */
    int fd; /* -1 once no more is read */
    const struct st_text *path;
    const struct st_warner *warner;
    uint64_t born_ns;
    uint64_t consumed;
    bool has_times; /* the records' clock is that of the samples */
    struct st_map texts;
    struct st_map by_index; /* from a code_index to its latest line, plus one */
    struct st_arena arena;
};

bool st_is_jit_dump_path(struct st_slice path);

/*
 * It takes over the descriptor. No record is older than `born_ns`; UINT64_MAX says that the clock
 * of the samples is not known.
 */
struct st_jit_dump *st_jit_dump_open(int fd, const char *path, uint64_t born_ns,
                                     const struct st_warner *warner);

/* Reads the whole records that are new. Damage ends the reading, with a warning. */
void st_jit_dump_refresh(struct st_jit_dump *dump);

/* Lets go of the file. The names last until st_jit_dump_free, which takes NULL. */
void st_jit_dump_close(struct st_jit_dump *dump);
void st_jit_dump_free(struct st_jit_dump *dump);

/* Code that has run at an address, from one time to another. */
struct st_jit_question {
    uint64_t runtime_addr;
    uint64_t first_ns;
    uint64_t last_ns;
};

struct st_jit_answer {
    uint32_t line;     /* or ST_NO_JIT_LINE */
    bool is_uncertain; /* the address had other code too */
};

/* `found` is room for the search. */
struct st_jit_answer st_jit_dump_find(const struct st_jit_dump *dump,
                                      struct st_jit_question question, st_u32s *found);

struct symtrail_result st_jit_dump_result(const struct st_jit_dump *dump, uint32_t line,
                                          uint64_t runtime_addr);
