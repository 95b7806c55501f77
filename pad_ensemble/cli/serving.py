"""`serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.predictors import BundleFolder, Cascade, Frames, Source
from pad_ensemble.serve.options import ServeOptions, UploadLimits


def serve(
    ready: o.Ready = False,
    non_commercial: o.NonCommercial = False,
    bundle: BundleFolder = None,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")] = ServeOptions.host,
    port: Annotated[int, Option(min=0, max=65535, help="With 0, any that is free.")] = ServeOptions.port,
    token: Annotated[
        str | None, Option(envvar="PAD_ENSEMBLE_TOKEN", help="Require this as Authorization: Bearer TOKEN.")
    ] = None,
    certificate: Annotated[
        Path | None, Option(metavar="FILE", help="Serve HTTPS, which a phone's camera needs.")
    ] = None,
    key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key, if it is in another file.")] = None,
    max_megabytes: Annotated[float, Option(min=0.001, max=1000, help="Of an upload.")] = UploadLimits.megabytes,
    max_megapixels: Annotated[float, Option(min=0.001, max=120, help="Of an image.")] = UploadLimits.megapixels,
    max_seconds: Annotated[float, Option(min=0.1, max=3600, help="Of a clip.")] = UploadLimits.seconds,
    queue: Annotated[int, Option(min=1, help="Requests that may wait. Further ones get 503.")] = ServeOptions.queue,
    detector: o.DetectorName = None,
    frames: Frames = None,
    operating_point: o.OperatingPoint = None,
    cascade: Cascade = None,
) -> None:
    """Answer POST /predict over HTTP, with a page to try it on."""
    if not (ready or bundle):
        raise pad.PadError("Say what to serve: --ready, which needs no training, or --bundle DIR, which export writes.")
    predictor = Source(ready, non_commercial, bundle, None).predictor(
        frames, operating_point=operating_point, cascade=cascade, detector=detector
    )
    limits = UploadLimits(max_megabytes, max_megapixels, max_seconds)
    pad.run_service(predictor, ServeOptions(host, port, token, certificate, key, limits, queue))
