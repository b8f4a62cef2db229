"""`tally`: reduce a frame or a file to cells, where it lives."""


def tally() -> None:
    raise NotImplementedError
