/* From the clues of a text crash to the results of its frames. */
#pragma once

#include "tools/crash/resolve/libraries.h"

/*
 * Fills the results of the frames that were added since the last call, in one batch, and lists
 * each image without a usable file in the crash's modules. Those frames may refute a file or show a
 * signal's return, and so change earlier results too. False when memory is out.
 *
 * With a file, a result's elf_address is the address that was looked up: for a caller, one inside
 * the call. Without one, it is the clue's own offset, and for a raw address its distance from the
 * file's lowest mapping.
 */
bool st_resolve(struct st_parsed_crash *parsed, struct st_libraries *libraries);
