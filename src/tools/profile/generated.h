/*
 * Generated code, and the name that it had at the moment of each sample.
 *
 * One address may hold several functions in turn, so it gets a location for each version of its
 * code. A version ends when the perf map gains a line for the address, or when the bytes there are
 * replaced. It takes its name from the line that was written before it ran, or else from the first
 * that is written after. Where the two cannot be told apart, it has no name. A jitdump file
 * has the time of each name, so what it says goes first.
 */
#pragma once

#include "profile_data/profile.h"
#include "tools/profile/jit_dump.h"
#include "tools/profile/jit_history.h"

/* A copy of those pages of a process's generated code that samples have led to. */
struct st_code_copy {
    uint32_t pid; /* 0 once the process is gone; what was copied can still be read */
    pthread_mutex_t lock;
    struct st_map by_number;
    ST_VEC(struct st_code_page *) pages;
};

/*
 * Reads bytes as they were at some moment since `time_ns`, or else as they were last seen. It fails
 * where the process may not be traced. Any thread may call it.
 */
bool st_code_copy_read(struct st_code_copy *copy, uint64_t time_ns, uint64_t runtime_addr, void *to,
                       size_t size);

/* A process that has generated code, up to its exit or exec. */
struct st_generator {
    struct st_code_copy code;
    _Atomic int64_t frameless_lead; /* the sum of that of its walks */

    /* The rest is private. */
    struct st_jit_history history;
    struct st_jit_dump *dump;    /* or NULL */
    struct st_generator *parent; /* whose code it got by a fork */
    uint64_t born_ns;
    uint64_t ended_ns;      /* 0 while it lives */
    struct st_map versions; /* from an address to its latest one's index, plus one */
};

#define ST_CODE_SAMPLE_SIZE 32

struct st_code_version {
    struct st_generator *generator;
    uint64_t runtime_addr;
    uint64_t first_ns; /* of its first sample */
    uint64_t last_ns;
    uint64_t self; /* how many samples have it as their innermost user frame */
    uint32_t location;
    uint32_t line;      /* the one that was written before it ran, or ST_NO_JIT_LINE */
    uint32_t dump_line; /* as far as the jitdump file was written then */
    uint32_t next_line; /* those below it say nothing of what comes after this version */
    bool is_uncertain;  /* it is not known which code this was */
    bool is_over;
    bool has_code_sample;
    uint8_t code_sample[ST_CODE_SAMPLE_SIZE];
};

struct st_generators {
    int watcher; /* it becomes readable when a map is written to: the sooner we look, the better */
    ST_VEC(struct st_code_version) versions;
    uint64_t active_ns; /* when a map was last seen to change */

    const struct st_warner *warner;

    /* The rest is private. */
    struct st_profile *profile;
    bool is_replay;
    ST_VEC(struct st_generator *) all;
    ST_VEC(struct st_generator *) open;
    st_u32s found;
    size_t named;
    uint64_t swept_ns;
};

void st_generators_init(struct st_generators *generators, struct st_profile *profile,
                        const struct st_warner *warner, bool is_replay);
void st_generators_free(struct st_generators *generators);

/* `born_ns` is the time of the process's fork or exec, or 0. The parent may be NULL. */
struct st_generator *st_generators_add(struct st_generators *generators, uint32_t pid,
                                       uint64_t born_ns, struct st_generator *parent);

/* Takes over the descriptor of the process's jitdump file. */
void st_generator_add_dump(struct st_generators *generators, struct st_generator *generator, int fd,
                           const char *path);

/* Notes that the process has exited or run exec, and reads its map for the last time. */
void st_generator_end(struct st_generator *generator);

/* A frame of a sample, in generated code. */
struct st_generated_frame {
    struct st_generator *generator;
    uint64_t time_ns;
    uint64_t runtime_addr;
    struct st_profile_location location; /* what it is to be, if it is a new one */
    uint64_t self; /* the sample's count if this is its innermost user frame, else 0 */
};

/* The frame's location. */
uint32_t st_generators_locate(struct st_generators *generators,
                              const struct st_generated_frame *frame);

/* Reads the maps, and now and then looks for code that was replaced. Call it between samples. */
void st_generators_refresh(struct st_generators *generators);

/* Whether code has run that no line names yet. */
bool st_generators_await_names(const struct st_generators *generators);

/* Names the locations that are new since the last call, as far as the maps now tell. */
void st_generators_name(struct st_generators *generators);
