/* Setting malloc up for a short process. The library must not do this to its host. */
#pragma once

void st_heap_prepare(void);
