"""`python -m rollick` is the `rollick` command."""

from rollick.cli import main

if __name__ == "__main__":
    main()
