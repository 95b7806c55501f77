"""Whatever stops a stage, the same command afterwards gives what an undisturbed run gives."""

import errno
import itertools
import multiprocessing
import os
import shutil
import sys
import time

import numpy as np
import pytest

from pad_ensemble.cli import main

SETTINGS = [
    "network.width=0.25",
    "views.grid=2",
    "schedule.steps=12",
    "schedule.batch_size=16",
    "schedule.checkpoint_seconds=0",
    "schedule.validations=2",
]
STAGES = ["prepare", "train-member", "score", "fuse", "submit"]
KILLS = [
    (stage, seed)
    for stage, count in {"prepare": 5, "train-member": 8, "score": 4, "submit": 3}.items()
    for seed in range(count)
]
OLD_SUBMISSION = b"id,p_attack\nthe last good submission,0.5\n"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a fork server")


class Job:
    """The five stages, each run once in a process of its own, with a copy of the workspace kept from before each."""

    def __init__(self, manifest, folder):
        # Forking from a server that has done the imports puts each kill in the stage's real work.
        self.processes = multiprocessing.get_context("forkserver")
        stages = [f"pad_ensemble.stages.{name}" for name in ("prepare", "train", "submit")]
        self.processes.set_forkserver_preload(["pad_ensemble.cli", "torch._dynamo", "joblib", *stages])
        self.manifest, self.folder, self.seconds = manifest, folder, {}
        (workspace := folder / "undisturbed").mkdir()
        (workspace / "out.csv").write_bytes(OLD_SUBMISSION)
        for stage in STAGES:
            shutil.copytree(workspace, folder / stage)
            process, started = self.start(stage, workspace), time.monotonic()
            process.join()
            assert process.exitcode == 0
            self.seconds[stage] = time.monotonic() - started
        self.expected = (workspace / "out.csv").read_bytes()

    def command(self, stage, workspace):
        arguments = {
            "prepare": [self.manifest],
            "train-member": ["light32", "--device", "cpu", *(f"--set={setting}" for setting in SETTINGS)],
            "score": ["--device", "cpu"],
            "fuse": ["--strategy", "mean"],
            "submit": ["--out", workspace / "out.csv"],
        }
        return [stage, *map(str, arguments[stage]), "--workspace", str(workspace)]

    def start(self, stage, workspace):
        process = self.processes.Process(target=main, args=[self.command(stage, workspace)])
        process.start()
        return process

    def assert_recovers(self, stage, workspace, cli):
        assert (workspace / "out.csv").read_bytes() in (OLD_SUBMISSION, self.expected)
        assert cli("status", "--workspace", workspace).code == 0
        for later in STAGES[STAGES.index(stage) :]:
            ran = cli(*self.command(later, workspace))
            assert ran.code == 0, ran.err
        assert (workspace / "out.csv").read_bytes() == self.expected


@pytest.fixture(scope="module")
def job(manifest, tmp_path_factory):
    return Job(manifest, tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize(("stage", "seed"), KILLS)
def test_kill_9(job, stage, seed, tmp_path, cli):
    delay = np.random.default_rng([STAGES.index(stage), seed]).uniform(0.1, 1) * job.seconds[stage]
    for attempt in itertools.count():
        workspace = shutil.copytree(job.folder / stage, tmp_path / str(attempt))
        process = job.start(stage, workspace)
        process.join(delay * 0.8**attempt)
        process.kill()
        process.join()
        if process.exitcode == -9:
            break
    job.assert_recovers(stage, workspace, cli)


@pytest.mark.parametrize("stage", STAGES)
def test_a_full_disk_at_each_write(job, stage, tmp_path, cli, monkeypatch):
    for good_writes in itertools.count():
        workspace, writes = shutil.copytree(job.folder / stage, tmp_path / str(good_writes)), itertools.count()

        def fsync(_, writes=writes, good_writes=good_writes):
            if next(writes) >= good_writes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            ran = cli(*job.command(stage, workspace))
        if ran.code == 0:
            break
        assert "No space left" in ran.err
        job.assert_recovers(stage, workspace, cli)
    assert good_writes > 0
