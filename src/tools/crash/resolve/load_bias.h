/* Where a file was loaded, from a memory map that may lack offsets, permissions and whole rows. */
#pragma once

#include "module/build_check.h"
#include "tools/crash/log/parsed_crash.h"

/* Sorts the mappings and links each file's. It does nothing unless mappings were added. */
void st_order_mappings(struct st_parsed_crash *parsed);

/* The lowest address of the run of its file's mappings that this one is in. */
uint64_t st_mapping_run_start(const struct st_logged_mapping *mapping);

/* Finds the bias under which the mapping and its neighbours best match the file's segments. */
enum st_fit st_infer_load_bias(const struct st_logged_mapping *mapping, const struct st_elf *elf,
                               uint64_t *bias);

/* The ELF address of the first loaded page. */
uint64_t st_lowest_elf_addr(const struct st_elf *elf);
