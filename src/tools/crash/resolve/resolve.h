/* From a log's raw frames to their results. */
#pragma once

#include "tools/crash/resolve/libraries.h"

/*
 * Fills the results of the frames that were added since the last call, in one batch, and lists
 * each file that has no module in the crash's modules. Those frames may refute a file or show a
 * signal's return, and so change earlier results too.
 *
 * With a file, a result's elf_address is the address that was looked up: for a caller, one inside
 * the call. Without one, it is the logged offset, and for a runtime address its distance from the
 * file's lowest mapping.
 */
void st_resolve(struct st_parsed_crash *parsed, struct st_libraries *libraries);
