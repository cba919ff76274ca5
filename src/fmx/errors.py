"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad usage or bad input. The message gives the cause and the way out."""


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In the fmx checkout, run: pip install \".[{extra}]\""
    )
