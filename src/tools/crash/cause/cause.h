/* Why the process of a core or a minidump died. */
#pragma once

#include "tools/crash/model.h"

/* Sets `cause`, and may add findings. The crash has its target, and its frames have their names. */
void st_explain_death(struct st_crash *crash);
