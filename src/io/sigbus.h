/*
 * Keeps a truncated mapped file from killing the process.
 *
 * The first st_sigbus_protect installs a SIGBUS handler. A fault inside a protected mapping turns
 * the rest of that mapping into zeros, which parsers reject like any other damage. Any other SIGBUS
 * goes to the handler that was there before.
 */
#pragma once

#include "base/macros.h"

/* False if the mapping cannot be protected; do not read it then. */
bool st_sigbus_protect(void *mapping, size_t size);
void st_sigbus_unprotect(const void *mapping);
