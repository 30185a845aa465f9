"""Makes Hugging Face image processors faster, by running them on `stridewise.preprocess`.

`accelerate(processor)` returns a copy that takes the same arguments and gives the same results. When that
copy is called on a list of photographs, it turns the processor's settings into the options of `preprocess`,
which resizes, crops and normalizes them in one pass.
"""

try:
    import transformers as _transformers  # noqa: F401
except ModuleNotFoundError as error:
    error.msg = f"{error.msg}; stridewise.transformers needs it: pip install 'stridewise[transformers]'"
    raise

from stridewise.transformers._accelerate import accelerate

__all__ = ["accelerate"]
