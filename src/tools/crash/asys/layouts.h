/* Private to crash/analyze*.c: the layouts of the two kinds of text file. */
#pragma once

#include "base/buffer.h"
#include "tools/crash/asys/analyze.h"
#include "tools/crash/resolve/resolve.h"

/* One file's lines, and the frames in them. */
struct st_asys_text {
    const struct st_analyze_request *request;
    const struct st_settings *settings;
    struct st_parsed_crash parsed;
};

struct st_asys_line {
    struct st_slice text;
    size_t frame; /* its index in the crash plus one; 0 if the line is no frame */
};

/* A file is read in one pass and written in a second, since a map may follow its frames. */
struct st_asys_layout {
    void (*read)(struct st_asys_text *text, struct st_asys_line *lines, size_t count);
    void (*write)(const struct st_asys_text *text, const struct st_asys_line *lines, size_t count,
                  struct st_buffer *out);
};

extern const struct st_asys_layout st_asys_coretrace;
extern const struct st_asys_layout st_asys_stackcore;

/* Whether a file was found for the frame, so that its result is an answer. */
ST_INLINE bool st_asys_has_file(const struct st_asys_text *text, size_t frame)
{
    uint32_t file = text->parsed.raw_frames.items[frame].file;
    return file && text->parsed.files.items[file - 1].module &&
           text->parsed.crash.frames.items[frame].result.reason != SYMTRAIL_MODULE_MISMATCHED;
}
