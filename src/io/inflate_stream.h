/*
 * Private to io/: reading any part of a zlib section without keeping what comes before it.
 *
 * The stream leaves a mark at intervals as it goes, so that going back costs a few milliseconds
 * and not a start from the beginning. One thread uses a stream at a time.
 */
#pragma once

#include "io/lazy_section.h"

struct st_stream;

struct st_stream *st_stream_open(const struct st_lazy_section *section, struct st_error *err);
void st_stream_close(struct st_stream *stream);

/* Whether going back has cost as much by now as keeping the whole section would have. */
bool st_stream_is_wasteful(const struct st_stream *stream);

/* Copies `size` bytes, which the caller has checked to lie in the section. */
bool st_stream_read(struct st_stream *stream, uint64_t offset, uint8_t *to, size_t size,
                    struct st_error *err);
