/* A test of tiny.c and of an emulator. Each macro makes it a bad test. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getch(void);
volatile int minus_eight = -8, largest = 0x7fffffff;

int main(int argc, char **argv)
{
    char *text = malloc(16);
    int length = 0;
    for (int c; length < 15 && (c = getch()) >= 0;)
        text[length++] = c;
    text[length] = 0;

    printf("input: %s, %d bytes, %s\n", text, (int)strlen(text), argc > 1 ? argv[1] : "-");
    printf("ordered: %d\n", strcmp("apple", "pear") < 0);
    printf("half: %d\n", minus_eight >> 1);
    printf("least: %d\n", -largest - 1);
#if defined OVERFLOWS
    printf("%d\n", largest + 1);
#elif defined SHIFTS_TOO_FAR
    printf("%d\n", largest + 1);
    printf("%d\n", 1 << (minus_eight + 48));
#elif defined MISALIGNS
    *(volatile int *)(text + 1) = 5;
#elif defined OVERRUNS
    text[16] = 1;
#elif defined EXPECTS_WRONGLY
    return strlen("four") == 5 ? 0 : 7;
#elif defined HANGS
    for (;;) {
    }
#elif defined PRINTS_ADDRESS
    printf("%d\n", (int)(size_t)text);
#elif defined PRINTS_WIDTH
    printf("%d\n", (int)sizeof(long));
#endif
}
