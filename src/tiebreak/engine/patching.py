"""Temporary changes to other libraries."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

from tiebreak.errors import ModelError

# transformers comes first, so that it takes its own reference to the function before that is replaced.
_KERNEL_FETCHERS = (("transformers.integrations.hub_kernels", "get_kernel_hub"), ("kernels", "get_kernel"))


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    stock = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, stock)


@contextmanager
def no_hub_kernels() -> Iterator[None]:
    """Refuse to fetch compiled code. Quantisers, some architectures and bitsandbytes' import all try, unasked."""

    def refuse(repository: str, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(f"{repository} is code from the hub, which is fetched only for a model with ,hub_kernels")

    with ExitStack() as patches:
        # bitsandbytes would warn that it has gone without a kernel, whether or not it is used.
        patches.enter_context(replaced(logging.getLogger("bitsandbytes.backends.cpu.ops"), "disabled", True))
        for module, name in _KERNEL_FETCHERS:
            with suppress(ImportError, AttributeError):
                patches.enter_context(replaced(import_module(module), name, refuse))
        yield
