/* Writing untrusted names into HTML and SVG so that they stay text. */
#pragma once

#include "base/buffer.h"

/* Like st_put_printable, and safe between tags and in a quoted attribute. */
void st_put_markup(struct st_buffer *out, struct st_slice string);
