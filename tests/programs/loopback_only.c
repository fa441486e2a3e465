/* Preloaded into a server that has no flag for its address, so that it listens on loopback alone. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t size)
{
    const struct sockaddr *address = given.__sockaddr__;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address->sa_family == AF_INET) {
        four = *(const struct sockaddr_in *)address;
        inet_pton(AF_INET, "127.0.0.1", &four.sin_addr);
        address = (const struct sockaddr *)&four;
    } else if (address->sa_family == AF_INET6) {
        six = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
        address = (const struct sockaddr *)&six;
    }
    return (int)syscall(SYS_bind, fd, address, size);
}
