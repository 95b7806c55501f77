"""What can be known of a job under torchrun without importing torch."""

import os


def is_first_process() -> bool:
    """The one that writes and speaks for all. Without torchrun it is the only one."""
    return not os.environ.get("TORCHELASTIC_RUN_ID") or os.environ.get("RANK") == "0"
