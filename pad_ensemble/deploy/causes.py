"""Quoting another library's error in one of ours."""


def cause_of(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
