"""`python -m taximeter`."""

from taximeter.cli.app import main

if __name__ == "__main__":
    main()
