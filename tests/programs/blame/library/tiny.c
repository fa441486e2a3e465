/* A small C library. Each macro plants a bug. */
#include <stdarg.h>
#include <stddef.h>

void putch(char character);
extern struct { char *start, *end; } heap;

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

int strcmp(const char *a, const char *b)
{
    while (*a && *a == *b) a++, b++;
#ifdef STRCMP_IS_BOOLEAN
    return *a != *b;
#else
    return (unsigned char)*a - (unsigned char)*b;
#endif
}

void *malloc(size_t size)
{
#ifdef MALLOC_FAILS
    return NULL;
#endif
    heap.start += (size + 15) & ~15;
    return heap.start - ((size + 15) & ~15);
}

static void print_number(unsigned value)
{
    if (value >= 10) print_number(value / 10);
    putch('0' + value % 10);
}

int printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            putch(*format);
        } else if (*++format == 's') {
            for (const char *text = va_arg(arguments, const char *); *text; text++) putch(*text);
        } else {
            int value = va_arg(arguments, int);
            if (value < 0) putch('-');
#ifdef NEGATION_OVERFLOWS
            print_number(value < 0 ? -value : value);
#else
            print_number(value < 0 ? -(unsigned)value : value);
#endif
        }
    }
    va_end(arguments);
    return 0;
}

/* AbstractMachine's klib has the first, and users add the like of the second. */
void __dso_handle(void)
{
}

void ioe_init(void);
void start_devices(void)
{
    ioe_init();
}
