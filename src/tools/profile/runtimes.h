/* Telling which flag makes Python, the JVM or node name the code that they run. */
#pragma once

#include "tools/profile/recorder.h"

/* Adds a note for each kind of unnamed code that many stacks have. The profile has its names. */
void st_note_runtimes(const struct st_recorder *recorder);
