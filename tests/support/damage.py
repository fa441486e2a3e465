"""Running tests/drivers/damage."""

from support.tools import BUILD, hex_lines, run


def damage_copies(path, addresses, spans=None, rounds=300):
    """Looks addresses up in damaged copies. Gives how many opened, and how many warnings came."""
    spans = spans or [(0, path.stat().st_size - 9)]
    numbers = [number for span in spans for number in span]
    done = run(BUILD / "tests/drivers/damage", path, rounds, *numbers, input=hex_lines(addresses))
    opened, warnings = map(int, done.stdout.split())
    return opened, warnings
