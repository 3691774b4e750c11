"""`python -m wildseg`, which is also what torchrun starts."""

from wildseg.cli.app import main

main()
