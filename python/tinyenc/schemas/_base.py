"""What the models are made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    PlainSerializer,
    ValidationError,
    WrapValidator,
    model_serializer,
    model_validator,
)

from tinyenc.config import _factory
from tinyenc.config._plain import to_plain
from tinyenc.config._registry import family_of, names_by_spelling


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _with_lists(value: Any) -> Any:
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value


def _names_in(annotation: Any) -> tuple[str, ...]:
    """The values of a `Literal`, which may be optional."""
    options = (annotation, *get_args(annotation))
    return next((get_args(each) for each in options if get_origin(each) is Literal), ())


def _or_as_given(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return value


def _with_otype(value: Any) -> Any:
    if isinstance(value, Mapping) and "otype" not in value:
        raise ValueError("otype: this key is required")
    return value


MAY_BE_A_WHOLE_FLOAT = BeforeValidator(_whole)
# For a value that is read in some places and not in others. The factory knows which.
LEFT_TO_FACTORY = WrapValidator(_or_as_given)
DUMPED_AS_IT_IS = PlainSerializer(lambda value: value)
# An inner object's class has a default otype, but its config has none.
NAMES_ITS_OTYPE = BeforeValidator(_with_otype)


def tagged_by_otype(default: str, family: str) -> Discriminator:
    def otype_of(config: Any) -> str | None:
        if not isinstance(config, Mapping):
            own_family = config._family if isinstance(config, Model) else family
            config = {"otype": getattr(config, "otype", None)}
        else:
            own_family, config = family, {"otype": default, **config}
        names = names_by_spelling(family_of(config, own_family))
        return names.get(str(config["otype"]).lower())

    return Discriminator(
        otype_of, custom_error_type="otype", custom_error_message="otype: expected a known otype"
    )


class Model(BaseModel):
    """A config. Keys that it does not know are kept, so that `tinyenc.create` can warn of them."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)
    _family: ClassVar[str]
    _usual_defaults: ClassVar[dict[str, Any]]

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle lacks the keys that were added after its release."""
        super().__setstate__(state | {"__dict__": self._usual_defaults | state["__dict__"]})

    @classmethod
    def _changed_defaults(cls) -> dict[str, Any]:
        """Those of a subclass. They count as given, since the factory knows only its own."""
        fields = cls.model_fields
        return {
            key: fields[key].get_default(call_default_factory=True)
            for key, usual in cls._usual_defaults.items()
            if not fields[key].is_required() and fields[key].default != usual
        }

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, data: Any) -> Any:
        """Makes the data plain, and gives enum values the letter case of their `Literal`."""
        if isinstance(data, Mapping):
            data = {**cls._changed_defaults(), **data}
        data = to_plain(data, cls._family)
        for key, field in cls.model_fields.items() if isinstance(data, dict) else ():
            for name in _names_in(field.annotation) if isinstance(data.get(key), str) else ():
                if name.lower() == data[key].lower():
                    data[key] = name
        return data

    @model_validator(mode="after")
    def _ask_the_factory(self) -> Any:
        """Applies the rules between keys, and fills in the defaults that follow from other keys."""
        canonical = _factory.canonical_form(self._family, self.model_dump(), silently=True)
        for key in (type(self).model_fields.keys() & canonical) - self.model_fields_set - {"otype"}:
            if self.__dict__[key] is not None:
                value = canonical[key]
                self.__dict__[key] = tuple(value) if isinstance(value, list) else value
        return self

    @model_serializer(mode="wrap")
    def _dump_what_was_given(self, dump: Callable[[Any], dict[str, Any]]) -> Any:
        """A default can clash with an alias that was given, as `n_levels` with `n_features`."""
        return {
            key: _with_lists(value)
            for key, value in dump(self).items()
            if key in self.model_fields_set or key == "otype"
        }


class InnerModel(Model):
    """An object that is the value of a config's key. The factory judges it with that config."""

    _family: ClassVar[str] = "network"

    @model_validator(mode="after")
    def _ask_the_factory(self) -> Any:
        return self
