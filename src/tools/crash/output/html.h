/*
 * Crashes as one page that needs no other file. Each crash is in it as its JSON, so the page is
 * written as the crashes come; tools/crash/output/page.js groups and draws them.
 */
#pragma once

#include "base/buffer.h"
#include "tools/crash/output/hints.h"

void st_put_page_start(struct st_buffer *out);
void st_put_page_end(struct st_buffer *out, struct st_hints *hints);
