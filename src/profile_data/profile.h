/*
 * A profile: distinct stacks of distinct locations, each with a count, and its output formats.
 *
 * The model does not know where counts come from: they may be samples or executed instructions.
 * Adding what is already there finds it again, so memory follows the distinct stacks. Fill in the
 * locations' results at any time before writing. Not thread-safe.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/buffer.h"
#include "base/intern.h"
#include "base/must.h"

/* No mapping. */
#define ST_PROFILE_NONE ST_NOT_INTERNED

/* A part of a file at run-time addresses: what another machine needs to name them. */
struct st_profile_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset; /* of `start` */
    const char *path;     /* or a name such as "[vdso]"; may be NULL */
    const char *build_id; /* in lower-case hex, or NULL */
};

/* Why a location has no name, where only the profile's maker can know it. */
struct st_profile_reason {
    const char *key; /* for JSON */
    const char *text;
};

struct st_profile_location {
    uint64_t runtime_addr; /* in a caller, inside its call: the return address less one */
    uint32_t mapping;      /* an index, or ST_PROFILE_NONE */
    bool is_kernel;
    bool is_mark;                           /* see st_profile_add_mark */
    const struct st_profile_reason *reason; /* if not NULL, it stands for that of the result */

    /* Zero until it is filled by a lookup, whose source must stay open until the output is done. */
    struct symtrail_result result;
};

struct st_profile_stack {
    const uint32_t *locations; /* indexes, innermost first: the kernel's come before the user's */
    uint32_t depth;            /* may be 0 */
    uint32_t pid;              /* 0 if there is none */
    const char *command;       /* the root of the stack in a flame graph; may be NULL */
    uint64_t count;
};

struct st_profile {
    /* Set these as you learn them. The strings must outlive the profile. */
    const char *title;    /* what was profiled, such as a command line; may be NULL */
    const char *unit;     /* what is counted, as a plural in -s: "samples" unless you change it */
    uint64_t period_ns;   /* the processor time that one count stands for; 0 if it is no time */
    uint64_t start_ns;    /* since 1970; 0 if unknown */
    uint64_t duration_ns; /* 0 if unknown */
    uint64_t lost;        /* counts that were taken but never arrived */

    /* Add to these only with the functions below. */
    ST_VEC(struct st_profile_mapping) mappings;
    ST_VEC(struct st_profile_location) locations;
    ST_VEC(struct st_profile_stack) stacks;
    ST_VEC(const char *) notes;
    uint64_t total; /* the sum of the stacks' counts */

    /* The rest is private. */
    struct st_arena arena;
    struct st_interner mapping_ids;
    struct st_interner location_ids;
    struct st_interner stack_ids;
    struct st_buffer key;
};

void st_profile_init(struct st_profile *profile);
void st_profile_free(struct st_profile *profile);

/* Returns the mapping's index. Its strings are copied. Add the main program first, for pprof. */
uint32_t st_profile_add_mapping(struct st_profile *profile,
                                const struct st_profile_mapping *mapping);

/* Returns the location's index. */
uint32_t st_profile_add_location(struct st_profile *profile, uint32_t mapping,
                                 uint64_t runtime_addr, bool is_kernel);

/* The same for one that equals no other, as where an address has held other code before. */
uint32_t st_profile_add_distinct_location(struct st_profile *profile,
                                          const struct st_profile_location *location);

/* The location "[incomplete]", which is the outermost of a stack whose callers are missing. */
uint32_t st_profile_add_mark(struct st_profile *profile, const struct st_profile_reason *reason);

/* Adds a sentence on what the profile lacks, and why. */
#define st_profile_add_note(profile, ...)                                                          \
    st_vec_add(&(profile)->notes, st_arena_format(&(profile)->arena, __VA_ARGS__))

/* Adds the count to that of the equal stack, or copies the stack. */
void st_profile_add_stack(struct st_profile *profile, const struct st_profile_stack *stack);

/*
 * The writers. Each takes time in step with the distinct stacks, and fails if it cannot write.
 * A location with no name is shown by its file.
 */

/* The hottest functions and lines, for people. */
bool st_profile_write_summary(const struct st_profile *profile, int fd, struct st_error *err);

/* One object a line: the profile, then its mappings, locations and stacks. */
bool st_profile_write_json(const struct st_profile *profile, int fd, struct st_error *err);

/* "command;outer;inner COUNT", one distinct stack of names a line. */
bool st_profile_write_folded(const struct st_profile *profile, int fd, struct st_error *err);

/* An interactive flame graph in one file. */
bool st_profile_write_svg(const struct st_profile *profile, int fd, struct st_error *err);

/* Gzipped profile.proto. */
bool st_profile_write_pprof(const struct st_profile *profile, int fd, struct st_error *err);
