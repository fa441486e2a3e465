// Fails an assertion of Ceph's own library, which has no headers in Debian.
namespace ceph
{
[[noreturn]] void __ceph_assert_fail(const char *, const char *file, int line, const char *);
}

__attribute__((noinline, noipa)) void poke(int count)
{
    if (count > 0) {
        ceph::__ceph_assert_fail("count == 0", "poke.cc", 1, "poke"); // @poke
    }
}

int main(int count, char **)
{
    poke(count); // @main
    return 1;
}
