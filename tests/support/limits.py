"""Running symtrail within the time and memory that docs/limits.md allows a refusal."""

from support.tools import BUILD, ROOT, SYMTRAIL, need, run

SECONDS, MEMORY = 2, 1 << 30


def capped(*arguments, **options):
    """Like symtrail(). A sanitizer or an emulator needs more, so only the plain build is capped."""
    is_plain = BUILD.samefile(ROOT / "build")
    caps = [need("prlimit"), f"--cpu={SECONDS}", f"--as={MEMORY}"] if is_plain else []
    done = run(*caps, SYMTRAIL, *arguments, **options)
    assert "out of memory" not in done.stderr and "Cannot allocate" not in done.stderr
    return done
