"""Running an ONNX graph as a scorer, without torch."""

import math
import os

import numpy as np
import onnxruntime

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.threads import usable_cores
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.scoring import Scorer

INPUT, OUTPUT = "views", "logits"
ERRORS_ONLY = 3


def onnx_session(name: str, graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    # With 0 it takes each physical core of the machine, whether this process may use them or not.
    options.intra_op_num_threads = 0 if usable_cores() == os.cpu_count() else usable_cores()
    # Each member has its own threads. Left spinning after a run, they would take the cores from the next member.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A graph may name other files to take its weights from. Ours never do, so give it nowhere to look.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise PadError(f"onnxruntime cannot load {name} ({cause_of(error)}). Upgrade it, or export again.") from None


def onnx_scorer(name: str, graph: bytes, views: Views) -> Scorer:
    session = onnx_session(name, graph)
    if [each.shape[1:] for each in session.get_inputs()] != [[views.size, views.size, views.channels]]:
        raise PadError(f"The graph of {name} does not take the views that its settings describe. Export again.")
    takes_one_view = session.get_inputs()[0].shape[0] == 1

    def run(pixels: Pixels) -> Floats:
        passes = pixels[:, None] if takes_one_view else [pixels]
        logits = [session.run([OUTPUT], {INPUT: views.astype(np.float32)})[0] for views in passes]
        return np.concatenate(logits, dtype=np.float64)

    return Scorer(views, run, heads=math.prod(session.get_outputs()[0].shape[1:]))
