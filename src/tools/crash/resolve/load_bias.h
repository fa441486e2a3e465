/* Where a file was loaded, from a memory map that may lack offsets, permissions and whole rows. */
#pragma once

#include "module/build_check.h"
#include "tools/crash/log/parsed_crash.h"

/* Sorts the ranges and links each image's. It does nothing unless ranges were added. */
void st_order_mappings(struct st_parsed_crash *parsed);

/* The number of the range that holds the address, or 0. The ranges must be in order. */
uint32_t st_mapping_at(const struct st_parsed_crash *parsed, uint64_t runtime_addr);

/* The lowest address of the run of its file's ranges that this one is in. */
uint64_t st_mapping_run_start(const struct st_parsed_crash *parsed, uint32_t mapping);

/* Finds the bias under which the range and its neighbours best match the file's segments. */
enum st_fit st_infer_load_bias(const struct st_parsed_crash *parsed, uint32_t mapping,
                               const struct st_elf *elf, uint64_t *bias);

/* The ELF address of the first loaded page. */
uint64_t st_lowest_elf_addr(const struct st_elf *elf);
