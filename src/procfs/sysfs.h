/* What /sys says of the running kernel and its modules. Any thread may call these. */
#pragma once

#include "formats/elf/elf.h"

/* The build id of a loaded module, or with no name the kernel's. Its size is 0 if it is not told.
 */
void st_sysfs_build_id(struct st_slice module, struct st_build_id *id);

/* Opens the counter of the kernel's events, among which are loading and unloading a module. */
int st_sysfs_open_events(void);

/* The counter's value, by one system call; 0 if it cannot be read. */
uint64_t st_sysfs_count_events(int fd);

/* A number that changes when a module is loaded or unloaded; 0 if that cannot be told. */
uint64_t st_sysfs_hash_modules(void);
