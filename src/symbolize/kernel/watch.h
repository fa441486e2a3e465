/* Telling, without reading kallsyms again, whether what we know of loaded code still holds. */
#pragma once

#include "symbolize/kernel/loaded.h"

/* How long an answer stands when nothing can confirm it, in nanoseconds. */
#define ST_KERNEL_TRUST_NS 1000000000ULL

/* The state of the running kernel just before kallsyms was read. */
struct st_kernel_mark {
    uint64_t time; /* nanoseconds of CLOCK_MONOTONIC */
    uint64_t events;
    uint64_t modules;
    uint32_t newest_program;
};

struct st_kernel_watch {
    int events_fd;
    _Atomic uint64_t time;
    _Atomic uint64_t events;
    _Atomic uint64_t modules;
    _Atomic uint32_t newest_program;
};

/* Take a mark, read kallsyms, publish it, and then keep the mark. One thread at a time. */
struct st_kernel_mark st_kernel_watch_mark(const struct st_kernel_watch *watch);
void st_kernel_watch_keep(struct st_kernel_watch *watch, const struct st_kernel_mark *mark);

/* One batch's questions; each is put to the kernel once. Zero the private part. */
struct st_kernel_check {
    struct st_kernel_watch *watch;
    bool is_outdated;

    bool knows_modules;
    bool knows_newcomers;
    uint32_t known_programs[64];
};

/* Checks an address by the note of its range, or NULL if it is in none. Any thread may call it. */
void st_kernel_check(struct st_kernel_check *check, const struct st_kernel_note *note);
