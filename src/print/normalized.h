/*
 * The stream of normalized addresses, a line for each. See docs/symbolize/live.md.
 *
 *     9f3c07e1 0x1262 version=1 address=0x55d0c0de1262 elf_address=0x1262 module="/usr/bin/app"
 *     - - version=1 address=0x10 reason=unmapped
 */
#pragma once

#include "base/buffer.h"
#include "symbolize/normalized.h"

/* Both write a whole line. */
void st_put_normalized_text(struct st_buffer *out, uint64_t address,
                            const struct symtrail_normalized *normalized);
void st_put_normalized_json(struct st_buffer *out, uint64_t address,
                            const struct symtrail_normalized *normalized);

/* Whether a line holds no record: it is blank, or a comment. */
bool st_is_normalized_filler(struct st_slice line);

/* Parses a line of either form. The record's strings point into the line or `room`. */
bool st_parse_normalized(struct st_slice line, struct st_buffer *room,
                         struct st_normalized_record *record, struct st_error *err);
