/*
 * A thread of Go that is on its own stack, as when it grows a goroutine's. No frame pointer leads
 * back from there, so the reader gets the runtime's structs that do; see unwind/go_switch.c.
 */
#pragma once

#include "tools/profile/bpf/extent.h"

/* Words of a `g`. */
enum {
    G_STACK_LOW,
    G_STACK_HIGH,
    G_THREAD = 6,
    G_SAVED_SP,
    G_SAVED_G = 9,
    G_WORDS = 13,
};

#define M_WORDS 32 /* `g0` is the first, and `curg` is among them */

/* In other programs the register holds anything, and a read that faults is slow. */
#define MOST_TRIES 16

struct go_thread {
    __u64 own;           /* its `g0` */
    __u64 thread;        /* its `m` */
    __u64 current;       /* its `curg`, or 0 */
    struct extent stack; /* of that */
};

static long try_current(__u32 index, void *context)
{
    struct go_thread *go = context;
    __u64 address;
    __u64 words[G_SAVED_G + 1];
    bpf_probe_read_user(&address, sizeof address, (void *)(go->thread + (index + 1) * WORD));
    if (address < ST_BPF_PAGE || address % WORD != 0 || address == go->own ||
        bpf_probe_read_user(words, sizeof words, (void *)address) != 0 ||
        words[G_SAVED_G] != address || words[G_THREAD] != go->thread) {
        return 0;
    }
    go->current = address;
    if (words[G_STACK_LOW] <= words[G_SAVED_SP] && words[G_SAVED_SP] < words[G_STACK_HIGH]) {
        go->stack.low = words[G_SAVED_SP];
        go->stack.high = words[G_STACK_HIGH];
    }
    return 1;
}

/* Fills in the rest if `own` is a `g0`. It is global, so that the verifier goes through it once. */
int find_go_thread(struct go_thread *go);

__noinline int find_go_thread(struct go_thread *go)
{
    struct thread_notes *notes = new_notes_of(bpf_get_current_task_btf());
    if (!go || !notes || (!notes->runs_go && notes->go_tries >= MOST_TRIES)) {
        return 0;
    }
    notes->go_tries += !notes->runs_go;

    struct go_thread found = {.own = go->own};
    __u64 first;
    bpf_probe_read_user(&found.thread, WORD, (void *)(found.own + G_THREAD * WORD));
    if (!found.thread || bpf_probe_read_user(&first, WORD, (void *)found.thread) != 0 ||
        first != found.own) {
        return 0;
    }
    notes->runs_go = 1;
    bpf_loop(M_WORDS - 1, try_current, &found, 0);
    *go = found;
    return 1;
}
