"""Running an ONNX graph as a scorer, without torch."""

import os

import numpy as np
import onnxruntime
from joblib import cpu_count

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.scoring import Scorer

INPUT, OUTPUT = "views", "logits"
ERRORS_ONLY = 3


def onnx_scorer(name: str, graph: bytes, views: Views) -> Scorer:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.intra_op_num_threads = cpu_count(only_physical_cores=True)
    # Each member has its own threads. Left spinning after a run, they would take the cores from the next member.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A graph may name other files to take its weights from. Ours never do, so give it nowhere to look.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise PadError(f"onnxruntime cannot load {name} ({cause_of(error)}). Upgrade it, or export again.") from None
    if [each.shape[1:] for each in session.get_inputs()] != [[views.size, views.size, 3 * len(views.planes)]]:
        raise PadError(f"The graph of {name} does not take the views that its settings describe. Export again.")

    def run(pixels: Pixels) -> Floats:
        return session.run([OUTPUT], {INPUT: pixels.astype(np.float32)})[0].astype(np.float64)

    return Scorer(views, run)
