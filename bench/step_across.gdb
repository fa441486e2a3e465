# Follows privilege switches as debuggers of kernels do: run to the function at a border, and then
# single-step until the level has changed. It does not even swap symbols or breakpoints, and reads
# code from the files, which is faster.
set trust-readonly-sections on
python
import os, time

def level():
    return int(gdb.selected_frame().read_register("priv"))

for border in os.environ["BORDERS"].split():
    gdb.Breakpoint("*" + border, internal=True).silent = True
gdb.execute("continue", to_string=True)

steps, start = 0, time.monotonic()
for _ in range(int(os.environ["SWITCHES"])):
    before = level()
    while level() == before:
        gdb.execute("stepi", to_string=True)
        steps += 1
    gdb.execute("continue", to_string=True)
print("result:", time.monotonic() - start, steps)
end
