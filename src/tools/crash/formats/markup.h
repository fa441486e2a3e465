/*
 * LLVM's symbolizer markup, which the sanitizers, LLVM's own tools and Fuchsia print in place of
 * frames. A process describes its files once, so that outlasts each of its crashes.
 *
 *     {{{module:0:/opt/app:elf:17ad806a}}}
 *     {{{mmap:0x550000001000:0x1000:load:0:rx:0x1000}}}
 *     {{{bt:0:0x550000001347}}}
 */
#pragma once

#include "base/arena.h"
#include "base/dict.h"
#include "base/vec.h"
#include "tools/crash/log/origin.h"

/* What the processes of one log have described. It begins as zeros, and all of it is private. */
struct st_markup_contexts {
    struct st_dict by_origin;
    ST_VEC(struct markup_context *) all;
};

void st_markup_contexts_free(struct st_markup_contexts *contexts);

/* Reads a `reset`, `module` or `mmap` element. False if the line has none. */
bool st_markup_read_context(struct st_markup_contexts *contexts,
                            const struct st_line_origin *origin, struct st_slice line);

struct st_markup_frame {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;
    bool is_exact;

    /* These last until the next element is read. The path is empty if no `mmap` covers the pc. */
    struct st_slice path;
    struct st_slice build_id;
    uint64_t elf_addr;
};

/* Reads a `bt` element. */
bool st_markup_parse_frame(const struct st_markup_contexts *contexts,
                           const struct st_line_origin *origin, struct st_slice line,
                           struct st_markup_frame *frame);
