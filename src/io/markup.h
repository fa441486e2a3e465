/* Writing untrusted names into HTML and SVG so that they stay text. */
#pragma once

#include "base/buffer.h"

/* Like st_put_printable, and safe between tags and in a quoted attribute. */
void st_put_markup(struct st_buffer *out, struct st_slice string);

/* The start of a page that can load nothing from elsewhere. Title and style sheet are our own. */
void st_put_page_head(struct st_buffer *out, const char *title, const char *style);

/* An element that holds JSON for the page's script. */
void st_put_page_record(struct st_buffer *out, struct st_slice json);
