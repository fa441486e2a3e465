/* The processes of a kernel whose types we do not read, such as one in C. */
#pragma once

#include "tools/async/guest/process_search.h"

typedef ST_VEC(struct st_user_thread) st_user_threads;

/*
 * Appends a thread for each word in the image's statics that names a process's tables. A word close
 * by may point at its trap frame.
 */
void st_search_process_table(struct st_guest *guest, struct st_process_search *search,
                             struct st_guest_image kernel, st_user_threads *threads);
