/* What a core says about a file that has no build id, for module/build_check.h. */
#pragma once

#include "module/build_check.h"
#include "target/target.h"

/*
 * Compares the file's code and constants with as much of them as the core has: by default the first
 * page. `bias` is a runtime address less its ELF address.
 */
void st_check_core_content(struct st_build_check *check, const struct st_core *core, uint64_t bias);

/* Unwinds a thread, and checks its return addresses in a module. */
void st_check_core_returns(struct st_build_check *check, struct st_target *target,
                           const struct st_thread *thread, const struct st_module *module);
