"""Hugging Face image processors that run on `stridewise.preprocess`."""

try:
    import transformers as _transformers  # noqa: F401
except ModuleNotFoundError as error:
    error.msg = f"{error.msg}; stridewise.transformers needs it: pip install 'stridewise[transformers]'"
    raise

from stridewise.transformers._accelerate import accelerate

__all__ = ["accelerate"]
