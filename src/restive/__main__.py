"""`python -m restive`, and the command `restive`."""


def run() -> None:
    try:
        from restive._cli import main
    except KeyboardInterrupt:  # the command line's own handlers are not there yet
        raise SystemExit(130) from None
    main(prog_name="restive")


if __name__ == "__main__":
    run()
