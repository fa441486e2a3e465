/*
 * Keeps a truncated mapped file from killing the process.
 *
 * The first st_guard_add installs a SIGBUS handler. A fault inside a guarded mapping turns the
 * rest of that mapping into zeros, which parsers reject like any other damage. Any other SIGBUS
 * goes to the handler that was there before.
 */
#pragma once

#include "base/macros.h"

/* False if the mapping cannot be guarded; do not read it then. */
bool st_guard_add(void *mapping, size_t size);
void st_guard_remove(const void *mapping);
