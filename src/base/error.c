#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local unsigned memory_failures;

unsigned st_memory_failures(void)
{
    return memory_failures;
}

bool st_note_memory_failure(void)
{
    memory_failures++;
    return false;
}

/* Sets the message to "HEAD: tail". A long head is cut, so that the cause always shows. */
static void join(struct st_error *err, const char *head_format, va_list args, const char *tail)
{
    char head[ST_ERROR_SIZE];
    (void)vsnprintf(head, sizeof head, head_format, args);

    size_t tail_length = strnlen(tail, ST_ERROR_SIZE - 3);
    size_t head_length = strnlen(head, ST_ERROR_SIZE - 3 - tail_length);
    memmove(err->message + head_length + 2, tail, tail_length);
    memcpy(err->message, head, head_length);
    err->message[head_length] = ':';
    err->message[head_length + 1] = ' ';
    err->message[head_length + 2 + tail_length] = '\0';
}

void st_error_set(struct st_error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->code = code;
    memory_failures += code == ENOMEM;
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void st_error_set_errno(struct st_error *err, int code, const char *format, ...)
{
    char buffer[128];
    va_list args;
    va_start(args, format);
    err->code = code;
    memory_failures += code == ENOMEM;
    join(err, format, args, strerror_r(code, buffer, sizeof buffer));
    va_end(args);
}

void st_error_prefix(struct st_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    join(err, format, args, err->message);
    va_end(args);
}

void st_warn(const struct st_warner *warner, const char *format, ...)
{
    if (!warner->report) {
        return;
    }

    char message[2 * ST_ERROR_SIZE];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    warner->report(warner->context, message);
}
