"""`python -m chaos` is `chaos-sim`."""

from chaos._cli import main

if __name__ == "__main__":
    main()
