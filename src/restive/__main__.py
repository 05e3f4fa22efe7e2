"""`python -m restive`."""

from restive._cli import main

if __name__ == "__main__":
    main(prog_name="restive")
