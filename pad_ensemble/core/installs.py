"""What to tell a user whose install lacks a library."""

from pad_ensemble.core.errors import PadError

# By the name under which each is imported.
EXTRAS = {
    **dict.fromkeys(("fastapi", "python_multipart", "starlette", "uvicorn"), "serve"),
    "pillow_heif": "heic",
    "onnx": "ready",
}


def not_installed(error: ModuleNotFoundError) -> PadError:
    name = (error.name or "").partition(".")[0]
    if name in EXTRAS:
        return PadError(f"This needs {name}. Install again, with the extra [{EXTRAS[name]}] after the folder's name.")
    return PadError(f"This needs {name}, which is not installed. Use the full install: pip install .")
