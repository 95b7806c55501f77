"""`serve`: listening for requests until it is stopped."""

import socket
from contextlib import suppress
from ipaddress import ip_address

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.installs import not_installed
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.serve.options import ServeOptions
from pad_ensemble.stages.predict import Predictor


def run_service(predictor: Predictor, options: ServeOptions | None = None) -> None:
    """It returns on Ctrl-C. Requests are not logged."""
    options = options or ServeOptions()
    try:
        import python_multipart  # noqa: F401
        import uvicorn

        from pad_ensemble.serve.app import create_app
    except ModuleNotFoundError as error:
        raise not_installed(error) from None
    if options.key and not options.certificate:
        raise PadError(f"{option('key')} is that of a certificate. Give {option('certificate', 'FILE')} too.")
    config = uvicorn.Config(
        create_app(predictor, options),
        ssl_certfile=options.certificate,
        ssl_keyfile=options.key,
        log_level="error",
        access_log=False,
        ws="none",
    )
    try:
        config.load()
    except OSError as error:
        raise PadError(
            f"{options.certificate} and its key cannot be loaded ({cause_of(error)}). Give PEM files."
        ) from None
    with _listening(options) as listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        log.info(f"Serving on {'https' if options.certificate else 'http'}://{host}:{port} until Ctrl-C.")
        if not (ip_address(address).is_loopback or options.token):
            log.warning(
                f"Anyone who can reach this machine can use the service. To prevent that, set {option('token')}."
            )
        uvicorn.Server(config).run([listener])


def _listening(options: ServeOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise PadError(
            f"The service cannot listen on port {options.port} of {options.host} ({cause_of(error)}). Choose another "
            f"with {option('port')} or {option('host')}."
        ) from None
    # Headers and body are sent apart. Without this, the body waits 40 ms for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
