/* A process that does as each line of its input says, and answers with one number. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#ifndef OWN_FUNCTION
#define OWN_FUNCTION puppet_function
#endif

char puppet_zeros[1 << 20];
static void *library;

int OWN_FUNCTION(int value)
{
    return value * 3;
}

static void *serve(void *is_thread)
{
    char line[4200], word[4096];
    if (is_thread) {
        puts("1");
    }
    while (fgets(line, sizeof line, stdin)) {
        void *answer = NULL;
        if (sscanf(line, "open %[^\n]", word) == 1) {
            answer = library = dlopen(word, RTLD_NOW);
        } else if (sscanf(line, "memfd %s", word) == 1) {
            int fd = memfd_create("plugin", 0);
            sendfile(fd, open(word, O_RDONLY), NULL, 1 << 30);
            sprintf(word, "/proc/self/fd/%d", fd);
            answer = library = dlopen(word, RTLD_NOW);
        } else if (sscanf(line, "find %s", word) == 1) {
            answer = dlsym(library, word);
        } else if (sscanf(line, "exec %s", word) == 1) {
            execl(word, word, (char *)NULL);
        } else if (sscanf(line, "vdso %s", word) == 1) {
            answer = dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), word);
        } else if (strcmp(line, "close\n") == 0) {
            dlclose(library);
            library = NULL;
        } else if (strcmp(line, "code\n") == 0) {
            answer = mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        } else if (strcmp(line, "pid\n") == 0) {
            answer = (void *)(long)getpid();
        } else if (strcmp(line, "leave\n") == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, serve, &library);
            pthread_exit(NULL);
        }
        printf("%lx\n", (unsigned long)answer);
    }
    exit(0);
}

int main(void)
{
    setlinebuf(stdout);
    puts("1");
    serve(NULL);
}
