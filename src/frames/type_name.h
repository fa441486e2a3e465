/* Private to frames/: the types of C and C++ as their source spells them. */
#pragma once

#include "frames/outline.h"

/* Appends the type of a variable, with its typedefs and qualifiers: "const char *[3]". */
void st_put_c_type_of(struct st_buffer *out, struct st_outlines *outlines,
                      const struct st_die *variable);
