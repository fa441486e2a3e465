#include "base/buffer.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_DECIMAL_DIGITS 20
#define MAX_HEX_DIGITS 16
#define EIGHT_DIGITS 100000000ULL
#define EACH_BYTE 0x0101010101010101ULL

void st_put_repeated(struct st_buffer *out, char character, size_t count)
{
    char *at = st_buffer_room(out, count);
    if (at) {
        memset(at, character, count);
        st_buffer_keep(out, at + count);
    }
}

/* The eight decimal digits of a value below 10^8, one a byte, the first in the lowest. */
static uint64_t decimal_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007fULL;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000fULL;
    return tens | (twos - 10 * tens) << 8;
}

/* No branch depends on the length, which changes from line to line. */
static char *store_decimal(char *at, uint32_t value)
{
    uint64_t digits = decimal_digits(value);
    unsigned zeros = (unsigned)__builtin_ctzll(digits | 1ULL << 56) / 8;
    st_store64_le(at, (digits + '0' * EACH_BYTE) >> (8 * zeros));
    return at + 8 - zeros;
}

void st_put_decimal(struct st_buffer *out, uint64_t value)
{
    char *at = st_buffer_room(out, MAX_DECIMAL_DIGITS);
    if (ST_UNLIKELY(!at)) {
        return;
    }
    if (ST_UNLIKELY(value >= EIGHT_DIGITS * EIGHT_DIGITS)) {
        st_buffer_keep(out, at + snprintf(at, MAX_DECIMAL_DIGITS + 1, "%ju", (uintmax_t)value));
        return;
    }
    if (value < EIGHT_DIGITS) {
        st_buffer_keep(out, store_decimal(at, (uint32_t)value));
        return;
    }
    at = store_decimal(at, (uint32_t)(value / EIGHT_DIGITS));
    st_store64_le(at, decimal_digits((uint32_t)(value % EIGHT_DIGITS)) + '0' * EACH_BYTE);
    st_buffer_keep(out, at + 8);
}

/* The eight hexadecimal digits of a value as characters, the first in the lowest byte. */
static uint64_t hex_characters(uint32_t value)
{
    uint64_t spread = value;
    spread = (spread | spread << 16) & 0x0000ffff0000ffffULL;
    spread = (spread | spread << 8) & 0x00ff00ff00ff00ffULL;
    spread = __builtin_bswap64((spread | spread << 4) & 0x0f * EACH_BYTE);
    uint64_t is_letter = ((spread + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
    return spread + '0' * EACH_BYTE + is_letter * ('a' - '0' - 10);
}

void st_put_hex(struct st_buffer *out, uint64_t value, unsigned min_digits)
{
    char *at = st_buffer_room(out, MAX_HEX_DIGITS);
    if (ST_UNLIKELY(!at)) {
        return;
    }

    unsigned digits = (unsigned)st_max((st_bit_width(value | 1) + 3) / 4, min_digits);
    uint64_t flush_left = value << (4 * (MAX_HEX_DIGITS - digits));
    st_store64_le(at, hex_characters((uint32_t)(flush_left >> 32)));
    st_store64_le(at + 8, hex_characters((uint32_t)flush_left));
    st_buffer_keep(out, at + digits);
}

void st_put_format(struct st_buffer *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *at = length > 0 ? st_buffer_room(out, (size_t)length) : NULL;
    if (at) {
        va_start(args, format);
        st_buffer_keep(out, at + vsnprintf(at, (size_t)length + 1, format, args));
        va_end(args);
    }
}

const char *st_buffer_string(struct st_buffer *out)
{
    char *end = st_buffer_room(out, 1);
    if (!end || out->failed) {
        return NULL;
    }
    *end = '\0';
    return out->bytes.items;
}

bool st_write_all(int fd, const void *bytes, size_t size, struct st_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return st_fail_errno(err, "cannot write");
        }
    }
    return true;
}

bool st_buffer_flush(struct st_buffer *out, int fd, struct st_error *err)
{
    bool ok = out->failed ? st_fail_memory(err)
                          : st_write_all(fd, out->bytes.items, out->bytes.count, err);
    st_buffer_clear(out);
    return ok;
}

void st_buffer_free(struct st_buffer *out)
{
    st_vec_free(&out->bytes);
    out->failed = false;
}

void st_put_count(struct st_buffer *out, uint64_t count)
{
    uint64_t scale = 1;
    while (count / scale >= 1000) {
        scale *= 1000;
    }
    st_put_decimal(out, count / scale);
    while ((scale /= 1000)) {
        st_put_format(out, ",%03u", (unsigned)(count / scale % 1000));
    }
}

void st_put_counted(struct st_buffer *out, uint64_t count, const char *noun)
{
    st_put_count(out, count);
    st_put_format(out, " %s%s", noun, st_plural(count));
}
