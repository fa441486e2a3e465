/* It stands in for the standard headers that neither the cross compiler nor the library has. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define EOF (-1)
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#ifndef assert
#define assert(condition) ((condition) ? (void)0 : abort())
#endif

int printf(const char *, ...), vprintf(const char *, va_list);
int sprintf(char *, const char *, ...), vsprintf(char *, const char *, va_list);
int snprintf(char *, size_t, const char *, ...), vsnprintf(char *, size_t, const char *, va_list);
int scanf(const char *, ...), sscanf(const char *, const char *, ...);
int puts(const char *), putchar(int), getchar(void);

void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t);
void free(void *), srand(unsigned);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
_Noreturn void exit(int), abort(void);
int abs(int), atoi(const char *), rand(void);
long labs(long), atol(const char *), strtol(const char *, char **, int);
unsigned long strtoul(const char *, char **, int);
long long strtoll(const char *, char **, int);
unsigned long long strtoull(const char *, char **, int);

void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t);
void *memset(void *, int, size_t), *memchr(const void *, int, size_t);
int memcmp(const void *, const void *, size_t);
int strcmp(const char *, const char *), strncmp(const char *, const char *, size_t);
size_t strlen(const char *), strnlen(const char *, size_t);
size_t strspn(const char *, const char *), strcspn(const char *, const char *);
char *strcpy(char *, const char *), *strncpy(char *, const char *, size_t);
char *strcat(char *, const char *), *strncat(char *, const char *, size_t);
char *strchr(const char *, int), *strrchr(const char *, int);
char *strstr(const char *, const char *), *strtok(char *, const char *), *strdup(const char *);

int isalnum(int), isalpha(int), iscntrl(int), isdigit(int), isgraph(int), islower(int);
int isprint(int), ispunct(int), isspace(int), isupper(int), isxdigit(int);
int tolower(int), toupper(int);
