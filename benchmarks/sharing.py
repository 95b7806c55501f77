"""Training beside one busy process, against the same on one thread. Each is a whole `train-member` command.

python benchmarks/sharing.py MANIFEST [MEMBER] [STEPS]
"""

import os
import subprocess
import sys
import tempfile
import time

import pad_ensemble as pad


def main(manifest: str, member: str = "light32", steps: str = "150") -> None:
    with tempfile.TemporaryDirectory() as root:
        pad.prepare(pad.Workspace(root), manifest)
        settings = [f"--set=schedule.steps={steps}", "--set=schedule.validations=1", "--set=views.grid=2"]
        command = [
            sys.executable,
            "-m",
            "pad_ensemble",
            "train-member",
            member,
            *settings,
            "--force",
            "--workspace",
            root,
        ]

        def seconds(**environment: str) -> float:
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
            return time.perf_counter() - started

        print(f"idle machine: {seconds():.1f} s")
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                ours, alone = seconds(), seconds(OMP_NUM_THREADS="1")
            finally:
                busy.kill()
    print(f"beside a busy process: {ours:.1f} s, against {alone:.1f} s on one thread: {ours / alone:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
