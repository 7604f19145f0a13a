"""Pointers, and calls between functions that are compiled apart.

Numba links a callee into each caller and optimizes it there again, which would take seconds for every program.
Here a call goes through a symbol or an address. It uses Numba's own convention, so exceptions reach Python.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import infer_global, make_concrete_template
from numba.extending import intrinsic, lower_builtin

from .cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])
primitive: Any = intrinsic
_WORD = ir.IntType(64)


class Words(Protocol):
    """A pointer to int64. As the argument of a call by address, it is the same as its address."""

    def __getitem__(self, at: int, /) -> int: ...
    def __setitem__(self, at: int, word: int, /) -> None: ...


_TYPES: dict[Any, Any] = {None: types.void, int: types.int64, Words: types.CPointer(types.int64)}


def signature_of(function: Callable[..., Any]) -> Any:
    *arguments, result = (_TYPES[annotation] for annotation in function.__annotations__.values())
    return result(*arguments)


@cache
def _compiled(function: Callable[..., Any], rewrites: bool) -> Any:
    """Kept, because an address lasts only as long as its dispatcher."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": not rewrites}
    return cached(numba.njit, signature_of(function), function, **options)


@cache
def entry_of(function: Callable[..., Any], raises: bool = True) -> int:
    """Compiles an annotated function and gives its address.

    Numba's rewrites take a tenth of the time, and here only a `raise` needs them.
    """
    (result,) = _compiled(function, raises).overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


def _emit_call(context: Any, builder: Any, address: Any, signature: Any, args: Sequence[Any]) -> Any:
    convention, result = context.call_conv, signature.return_type
    callee = builder.inttoptr(address, convention.get_function_type(result, signature.args).as_pointer())
    status, value = convention.call_function(builder, callee, result, signature.args, args)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return value


def _emit_address(builder: Any, function: Callable[..., Any]) -> Any:
    declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), _symbol(function))
    return builder.ptrtoint(declared, _WORD)


def _publish(function: Callable[..., Any], address: int) -> None:
    binding.add_symbol(_symbol(function), address)
    template = make_concrete_template(_symbol(function), function, [signature_of(function)])
    infer_global(function, types.Function(template))


def routine(function: Function) -> Function:
    """Lets compiled code call the function. It is compiled at once, as a cached caller needs it in order to load."""
    _publish(function, entry_of(function))
    lower_builtin(function, *signature_of(function).args)(
        lambda context, builder, signature, args: _emit_call(
            context, builder, _emit_address(builder, function), signature, args
        )
    )
    return function


def callback(function: Function) -> Function:
    """Compiles the function for C to call, through `address_of`."""
    compiled = vars(function)["compiled"] = cached(numba.cfunc, signature_of(function), function)
    _publish(function, compiled.address)
    return function


def c_function(name: str, arity: int, result: Any = types.int64) -> Any:
    """A function of this process whose arguments are all integers or pointers."""
    return types.ExternalFunction(name, result(*[types.int64] * arity))


@primitive
def address_of(typing: Any, thing: Any) -> Any:
    """Of a pointer, a routine or a callback."""
    if isinstance(thing, types.CPointer):
        return types.int64(thing), lambda _, builder, __, args: builder.ptrtoint(args[0], _WORD)
    return types.int64(thing), lambda _, builder, __, ___: _emit_address(builder, thing.typing_key)


@primitive
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Calls an address with a tuple. Arguments beyond the callee's are harmless, and no result reads as 0."""
    callee = types.int64(*map(types.unliteral, arguments))
    return types.int64(types.int64, arguments), lambda context, builder, _, args: _emit_call(
        context, builder, args[0], callee, cgutils.unpack_tuple(builder, args[1])
    )


def _emit_pointer(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
    return builder.inttoptr(args[0], context.get_value_type(signature.return_type))


@primitive
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    return types.CPointer(kind.instance_type)(types.int64, kind), _emit_pointer


@primitive
def words(typing: Any, address: Any) -> Any:
    return _TYPES[Words](types.int64), _emit_pointer


@primitive
def stack(typing: Any, count: Any) -> Any:
    """A constant number of words, which last until the function returns."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    return _TYPES[Words](count), lambda _, builder, __, ___: cgutils.alloca_once(builder, _WORD, count.literal_value)
