/* Whether an address space has a program, and at which load bias: its bytes tell. */
#pragma once

#include "tools/async/guest/program.h"

/* This much code is compared to recognise a place. */
#define ST_SIGNATURE_SIZE 32

/* Fills the `signatures` of all. */
void st_guest_choose_signatures(struct st_guest_elf *programs, size_t count);

enum st_code_match {
    ST_CODE_ABSENT, /* none of its pages is mapped, or they are blank */
    ST_CODE_DIFFERENT,
    ST_CODE_SAME, /* in all the pages that are there, as a kernel may load them on demand */
};

/* Compares all, or samples of a large program or over a slow link, and says where they differ. */
enum st_code_match st_image_compare(struct st_guest_image image, const struct st_view *view,
                                    uint64_t *difference);

enum st_code_match st_image_compare_signatures(struct st_guest_image image,
                                               const struct st_view *view);

/* Whether most of a few samples of its code are the same. */
bool st_image_is_similar(struct st_guest_image image, const struct st_view *view);

/* Whether a page begins as one does that nothing was written to. */
bool st_page_is_blank(const struct st_view *view, uint64_t page_addr);

/* Appends each bias with which a page of the program's code would begin as this page does. */
void st_guess_biases(struct st_guest_elf *program, const struct st_view *view, uint64_t page_addr,
                     st_u64s *biases);
