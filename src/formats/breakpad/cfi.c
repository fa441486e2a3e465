#include "formats/breakpad/cfi.h"

#include "base/scan.h"
#include "base/sort.h"
#include "formats/breakpad/breakpad.h"

/* `ADDRESS RULES`, or `INIT ADDRESS SIZE RULES`. False when memory is out. */
static bool add_record(struct st_breakpad_cfi *cfi, struct st_slice rest)
{
    struct st_slice address = st_scan_word(&rest);
    if (st_is_word(address, "INIT")) {
        struct st_breakpad_cfi_entry entry = {.text_at = cfi->text.bytes.count};
        address = st_scan_word(&rest);
        struct st_slice size = st_scan_word(&rest);
        if (st_scan_hex(&(struct st_slice){address.text, address.length}, &entry.addr)) {
            st_scan_hex(&size, &entry.size);
        }
        if (!st_vec_push(&cfi->entries, entry)) {
            return false;
        }
    }

    if (cfi->entries.count > 0) {
        struct st_breakpad_cfi_entry *last = st_vec_last(&cfi->entries);
        st_put_bytes(&cfi->text, address.text, address.length);
        st_put_bytes(&cfi->text, rest.text, rest.length);
        st_put_char(&cfi->text, '\n');
        last->text_size = cfi->text.bytes.count - last->text_at;
    }
    return !cfi->text.failed;
}

static bool take_record(void *context, struct st_slice line, struct st_error *err)
{
    struct st_breakpad_cfi *cfi = context;
    if (line.length == 0 || st_is_hex_digit(line.text[0])) {
        return true; /* most records are of lines */
    }

    struct st_slice keyword = st_scan_word(&line);
    struct st_slice kind = st_scan_word(&line);
    if (st_is_word(keyword, "STACK") && st_is_word(kind, "CFI")) {
        return add_record(cfi, line) || st_fail_memory(err);
    }
    struct st_slice machine = st_scan_word(&line);
    if (st_is_word(keyword, "MODULE") && machine.length > 0 &&
        machine.length < sizeof cfi->machine) {
        *(char *)mempcpy(cfi->machine, machine.text, machine.length) = '\0';
    }
    return true;
}

bool st_breakpad_read_cfi(struct st_breakpad_cfi *cfi, const struct st_file *file,
                          struct st_error *err)
{
    *cfi = (struct st_breakpad_cfi){0};
    if (!st_breakpad_each_record(file, take_record, cfi, err)) {
        return false;
    }
    st_vec_sort_by(&cfi->entries, addr);
    return true;
}

void st_breakpad_cfi_free(struct st_breakpad_cfi *cfi)
{
    st_vec_free(&cfi->entries);
    st_buffer_free(&cfi->text);
}
