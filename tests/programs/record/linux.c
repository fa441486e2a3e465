/* A Linux program that does what its argument names. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long total;

__attribute__((noinline)) void *in_thread(void *count)
{
    for (long i = 0; i < (long)count; i++) {
        total += i;
    }
    return NULL;
}

__attribute__((noinline)) void in_child(void)
{
    in_thread((void *)1000000);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "threads") == 0) {
        pthread_t threads[3];
        for (long i = 0; i < 3; i++) {
            pthread_create(&threads[i], NULL, in_thread, (void *)(2000 * (i + 1)));
            if (i == 0) {
                pthread_join(threads[0], NULL);
            }
        }
        pthread_join(threads[1], NULL);
        pthread_join(threads[2], NULL);
    } else if (strcmp(argv[1], "fork") == 0) {
        int status;
        if (fork() == 0) {
            in_child();
            _exit(7);
        }
        wait(&status);
        return WEXITSTATUS(status);
    } else if (strcmp(argv[1], "crash") == 0) {
        total = *(volatile long *)(long)argc; /* the crashing line */
    } else {
        printf("%s %d\n", argv[argc - 1], dup(0));
        fflush(stdout);
        in_thread((void *)(long)getchar());
    }
    return 0;
}
