"""Starting `pad-ensemble serve` as a user would."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(bundle, *flags, command=(sys.executable, "-m", "pad_ensemble")):
    """Gives its address, on a free port of this machine. It must end on Ctrl-C with nothing more to say."""
    arguments = [*command, "serve", "--bundle", bundle, "--port=0", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            first_line = server.stdout.readline()
            address = re.search(r"https?://127\.0\.0\.1:\d+", first_line)
            assert address, first_line
            yield address[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)
