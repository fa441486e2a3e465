/* Private to format.c and c_format.c: the state of printing one value, and the shared steps. */
#pragma once

#include "rust/format.h"

#define ST_LONGEST_PRINTED_TEXT 80

struct st_value_printer {
    struct st_buffer *out;
    struct st_value_reader *reader;
    size_t end; /* of `out`; no item begins past it */
    unsigned steps;
    bool is_c;
    st_rust_values parts;
};

void st_print_value(struct st_value_printer *self, struct st_rust_value value, unsigned depth);
void st_print_c_value(struct st_value_printer *self, struct st_rust_value value, unsigned depth);
void st_print_scalar(struct st_value_printer *self, struct st_rust_value value);
void st_print_integer(struct st_value_printer *self, unsigned __int128 number, uint64_t size,
                      bool is_signed);
void st_print_quoted(struct st_value_printer *self, const uint8_t *bytes, size_t size, char quote);
void st_print_address(struct st_value_printer *self, uint64_t address);
void st_print_fault(struct st_value_printer *self, enum st_fault fault);

/* Reads bytes of the value. False if it has printed a fault instead. */
bool st_print_reads(struct st_value_printer *self, uint64_t addr, void *to, size_t size);

/* Prints the comma before an item, or ".." for the rest. False if no more are to be shown. */
bool st_print_begins_item(struct st_value_printer *self, size_t index, unsigned depth);
