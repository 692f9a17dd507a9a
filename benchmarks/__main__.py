"""All the timings behind docs/benchmarks.md: make bench"""

from benchmarks import commands, running

running.main()
for size in commands.SIZES.values():
    commands.main(*size)
