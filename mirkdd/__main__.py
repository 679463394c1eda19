"""``python -m mirkdd`` is the ``mirkdd`` command."""

from mirkdd.cli import main

if __name__ == "__main__":
    main()
