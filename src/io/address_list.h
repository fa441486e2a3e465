/* Addresses as people write them down. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

/*
 * Appends the hexadecimal addresses of one line. Commas, semicolons, blanks, quotes, brackets and
 * colour codes may stand between them, and `#` starts a comment. If anything else is on the line,
 * none of it is taken, since a word such as "add" or a time of day would pass for an address.
 */
bool st_parse_address_line(struct st_slice line, st_u64s *out, struct st_error *err);

/*
 * Takes up to `most` lines as programs write them, each one number and a LF, and returns how many.
 * It stops at any other line and before the text's last few bytes: those are for the call above.
 */
size_t st_take_plain_addresses(struct st_slice *text, size_t most, st_u64s *out);
