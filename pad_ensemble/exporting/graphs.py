"""From a member to an ONNX graph: raw views in, one logit of attack per view out."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from google.protobuf.message import Message
from torch import nn

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.tracing import OPSET
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.runtime import INPUT, OUTPUT
from pad_ensemble.nn.layers import folded_for_scoring
from pad_ensemble.training.devices import readable_by_the_exporter


def to_onnx(name: str, member: nn.Module, views: Views) -> bytes:
    # With one view as the example, the exporter would take the batch size for a constant.
    example = torch.zeros(2, views.size, views.size, views.channels)
    try:
        with _quietly(), readable_by_the_exporter():
            program = torch.onnx.export(
                folded_for_scoring(member),
                (example,),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=[{0: "count"}],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = cause_of(error.__cause__ or error)
        raise PadError(f"{name} cannot be exported to ONNX ({cause}). Fuse without it, then export.") from None
    assert program is not None
    model = program.model_proto
    _clear_notes(model)
    return model.SerializeToString()


def _clear_notes(part: Message) -> None:
    """The exporter leaves stack traces all over a model, which would give away the paths of this machine."""
    for field, value in part.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            part.ClearField(field.name)
        elif field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                _clear_notes(inner)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, about which a user can do nothing."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
