/* What an input holds: it is decompressed and taken apart, layer by layer, as it is read. */
#pragma once

#include "base/cursor.h"
#include "io/byte_source.h"

#define ST_DEEPEST_PACKING 8 /* a .log.gz in a .tar.gz takes three layers */
#define ST_MOST_MEMBERS 1000000

enum st_content_kind {
    ST_CONTENT_TEXT,
    ST_CONTENT_CORE,
    ST_CONTENT_MINIDUMP,
};

/* It lasts while it is visited. */
struct st_content {
    enum st_content_kind kind;
    const char *member; /* "!DIR/NAME" for each archive that it is in; else empty */
    struct st_byte_source source;

    /* Unless it is packed, its bytes are also `head` and then the rest of the input. */
    bool is_packed;
    struct st_slice head;

    /* It is a core that can be opened by the input's path. */
    bool is_whole_file;

    /* True once a read has failed on a limit, with which st_unpack of an archive then fails too. */
    const bool *is_past_limit;
};

struct st_content_visitor {
    void (*visit)(void *context, const struct st_content *content);

    /* A member of an archive cannot be read, or with ENOEXEC or ENODATA is none of ours. */
    void (*skip)(void *context, const char *member, const struct st_error *why);
    void *context;
};

/* Visits each log and core in the input. The error does not name the input. */
bool st_unpack(int fd, const struct st_content_visitor *visitor, struct st_error *err);
