"""Local and remote models behind one protocol."""

from collections.abc import Callable

from tiebreak.models.protocol import Model

ModelLike = str | Model | Callable[..., str]


def open_model(model: ModelLike) -> Model:
    """The model that a MODEL argument names. Its weights are not loaded until they are needed."""
    from tiebreak.importing import import_function
    from tiebreak.models.function import FunctionModel
    from tiebreak.models.spec import EndpointSpec, is_endpoint

    if isinstance(model, Model):
        return model
    if callable(model):
        return FunctionModel(model)
    model = str(model)
    if model.startswith("python:"):
        return FunctionModel(import_function(model.removeprefix("python:")))
    if is_endpoint(model):
        from tiebreak.models.remote.endpoint import Endpoint
        from tiebreak.models.remote.ollama import Ollama

        spec = EndpointSpec.parse(model)
        return Ollama(spec, model) if spec.is_ollama else Endpoint(spec, model)
    return _open_by_name(model)


def _open_by_name(text: str) -> Model:
    from tiebreak.errors import TiebreakError
    from tiebreak.models.remote.names import provider_hint, provider_spelling

    if spelling := provider_spelling(text):
        from tiebreak.models.remote.provider import Provider

        return Provider(spelling)
    try:
        from tiebreak.models.local.model import LocalModel

        return LocalModel(text.removeprefix("hf:"))
    except TiebreakError as error:
        if hint := provider_hint(text):
            raise type(error)(f"{str(error).rstrip('.')}. {hint}") from None
        raise
