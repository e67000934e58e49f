"""Records to bytes, such that equal records give equal bytes.

Pickle's memo makes its output depend on object identity, so a block is pickled as a tree, with
the memo off. Only the order of sets and the bits of NaNs can then differ between honest replicas,
and the slower canonical encoding fixes those too. Where it finds nothing to fix, it gives the very
same bytes and the encoding is called *exact*: any other first answer was a lie.

Records that are not trees (cycles, an object that is known by its identity and appears twice)
are pickled with the memo on, and are never exact.
"""

import array
import enum
import io
import math
import pickle
import sys
from collections.abc import Container, Mapping, Set
from hashlib import sha256
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from pyspark.cloudpickle import Pickler, cloudpickle

from vaws_spark.worker.floats import Lifted

_PROTOCOL = 5
_MAX_TREE_BYTES = 32 << 20  # shared parts can make a tree exponentially larger than its graph
_MAX_GLOBALS = 64
_CLASS_IDS = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS


def shipped_classes() -> Mapping[str, type]:
    """Classes that travel by value, such as a script's own, under the ids cloudpickle gave them."""
    return cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID


def _shipped_class(class_id: str) -> type:
    return shipped_classes()[class_id]


class Encoder:
    """Encodes the blocks of one task.

    A class whose id is in `driver_classes` is written as that id, since its definition does not
    pickle alike twice. The reader must have the classes in `classes_used`.
    """

    def __init__(
        self,
        *,
        canonical: bool = False,
        driver_classes: Container[str] = (),
        lifts_floats: bool = False,
    ) -> None:
        self.canonical, self.lifts_floats = canonical, lifts_floats
        self.driver_classes = driver_classes
        self.classes_used: set[str] = set()
        self.exact = canonical
        self.sets_being_sorted: set[int] = set()
        self._globals: list[Any] = []

    def encode(self, records: list[Any]) -> bytes:
        pickler = _CanonicalPickler if self.canonical else _Pickler
        pickler = _LiftingPickler if self.lifts_floats else pickler
        while len(self._globals) <= _MAX_GLOBALS:
            try:
                return pickler(self).as_tree(self._globals, records)
            except _NewGlobal as found:
                self._globals.append(found.args[0])
            except (_NotATree, ValueError, RecursionError, pickle.PicklingError):
                break
        self.exact = False
        return pickler(self).as_graph(records)


def decode(block: bytes | memoryview) -> list[Any]:
    """Read a block. This runs code, so the block's digest must have been checked."""
    unpickler = _Unpickler(*Lifted.split(block))
    unpickler.load()  # the classes and functions that the records refer to
    records: list[Any] = unpickler.load()
    return records


def _name_by_content(made_in_task: type) -> None:
    """Replace the random id that cloudpickle has just given a class."""
    _CLASS_IDS[made_in_task] = "unnamed"
    definition = _CanonicalPickler(Encoder(canonical=True)).as_graph([made_in_task])
    _CLASS_IDS[made_in_task] = sha256(definition).hexdigest()


class _NotATree(Exception):
    pass


class _NewGlobal(Exception):
    pass


class _Buffer:
    def __init__(self) -> None:
        self.data = bytearray()
        self.limit = math.inf

    def write(self, piece: bytes) -> None:
        self.data.extend(piece)
        if len(self.data) > self.limit:
            raise _NotATree


class _Pickler(Pickler):
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.buffer = _Buffer()
        self.individuals: dict[int, Any] = {}
        super().__init__(self.buffer, _PROTOCOL)

    def as_tree(self, known_globals: list[Any], records: list[Any]) -> bytes:
        # The memo keeps only classes and functions, which would be slow to spell out each time.
        self.dump(known_globals)
        memo = self.memo.copy()
        self.memo = {id(known): memo[id(known)] for known in known_globals}
        self.fast = True
        self.buffer.limit = _MAX_TREE_BYTES
        return self.finish(records)

    def as_graph(self, records: list[Any]) -> bytes:
        self.dump(None)
        return self.finish(records)

    def finish(self, records: list[Any]) -> bytes:
        self.dump(records)
        return bytes(self.buffer.data)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, (type, FunctionType, BuiltinFunctionType)):
            return self._reduce_global(obj)
        kind: Any = type(obj)
        if self.fast and kind.__eq__ is object.__eq__ and not isinstance(obj, enum.Enum):
            if id(obj) in self.individuals:
                raise _NotATree
            self.individuals[id(obj)] = obj
        return NotImplemented

    def _reduce_global(self, obj: Any) -> Any:
        if not isinstance(obj, type) and not isinstance(getattr(obj, "__self__", sys), ModuleType):
            return NotImplemented  # a bound method, which is a new object each time
        class_id = _CLASS_IDS.get(obj, "")
        if class_id in self.encoder.driver_classes:
            self.encoder.classes_used.add(class_id)
            reduced = _shipped_class, (class_id,)
        else:
            reduced = super().reducer_override(obj)
            if not class_id and obj in _CLASS_IDS:
                _name_by_content(obj)
                reduced = super().reducer_override(obj)
            if self.fast and reduced is not NotImplemented:
                raise _NotATree  # code that travels by value
        if self.fast:
            raise _NewGlobal(obj)
        return reduced


class _CanonicalPickler(_Pickler):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.texts: dict[type, dict[Any, Any]] = {}

    def as_graph(self, records: list[Any]) -> bytes:
        self.texts = {str: {}, bytes: {}}
        return super().as_graph(records)

    def persistent_id(self, obj: Any) -> Any:
        """Return a stand-in to be pickled in place of `obj`, or None."""
        kind = type(obj)
        if kind in self.texts:  # one object for each value, so that the memo goes by value
            return self.texts[kind].setdefault(obj, obj)
        if kind is float and obj != obj:
            self.encoder.exact = False
            return math.nan
        if kind is set or kind is frozenset:
            return kind is frozenset, self._sorted(obj)
        return None

    def _sorted(self, members: Set[Any]) -> list[Any]:
        self.encoder.exact = False
        enclosing = self.encoder.sets_being_sorted
        if id(members) in enclosing:
            raise TypeError(
                "A record has a set whose members lead back to it, so it has no order that "
                "replicas can agree on. Keep the members in a list, or refer to them by key."
            )

        def rank(member: Any) -> bytes:
            if type(member) in (str, int):
                return ascii(member).encode()
            encoder = Encoder(canonical=True, driver_classes=self.encoder.driver_classes)
            encoder.sets_being_sorted = {*enclosing, id(members)}
            return encoder.encode([member])

        return sorted(members, key=rank)

    def reducer_override(self, obj: Any) -> Any:
        kind: Any = type(obj)
        if kind.__reduce__ in (set.__reduce__, frozenset.__reduce__):  # a subclass
            return kind, (self._sorted(obj),), obj.__reduce__()[2]
        if kind is array.array and obj.typecode in "fd" and any(map(math.isnan, obj)):
            return kind, (obj.typecode, obj.tolist())
        numpy = sys.modules.get("numpy")
        numeric = numpy and (type(obj) is numpy.ndarray or isinstance(obj, numpy.generic))
        if numpy and numeric and _has_free_bits(numpy, obj):
            self.encoder.exact = False
            clean = numpy.zeros(obj.shape, obj.dtype)
            _copy_values(numpy, obj, clean)
            return (clean if type(obj) is numpy.ndarray else clean[()]).__reduce__()
        return super().reducer_override(obj)


class _LiftingPickler(_CanonicalPickler):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.lifted = Lifted()

    def finish(self, records: list[Any]) -> bytes:
        pickled = super().finish(records)
        if not self.lifted:
            return pickled
        self.encoder.exact = False
        return self.lifted.before(pickled)

    def persistent_id(self, obj: Any) -> Any:
        stand_in = self.lifted.lift(obj)
        return super().persistent_id(obj) if stand_in is None else stand_in

    def reducer_override(self, obj: Any) -> Any:
        """These pickle their floats as bytes."""
        kind = type(obj)
        if kind is array.array and obj.typecode in "fd" and obj:
            return kind, (obj.typecode, obj.tolist())
        if kind.__module__ in ("pyspark.ml.linalg", "pyspark.mllib.linalg"):
            if kind.__name__ == "DenseVector" and len(obj):
                return kind, (obj.array,)
            if kind.__name__ == "SparseVector" and len(obj.values):
                return kind, (obj.size, obj.indices, obj.values)
        return super().reducer_override(obj)


def _has_free_bits(numpy: Any, values: Any) -> bool:
    """Whether an array may hold padding, as structs and long doubles do, or NaNs."""
    padded = values.dtype.names or values.dtype.char in "gG"
    return bool(padded or (values.dtype.kind in "fc" and numpy.isnan(values).any()))


def _copy_values(numpy: Any, source: Any, target: Any) -> None:
    if target.dtype.names:
        for name in target.dtype.names:
            _copy_values(numpy, source[name], target[name])
    elif target.dtype.kind == "c":
        _copy_values(numpy, source.real, target.real)
        _copy_values(numpy, source.imag, target.imag)
    elif target.dtype.kind == "f":  # arithmetic writes the value alone, where a copy takes padding
        numpy.multiply(numpy.where(numpy.isnan(source), math.nan, source), 1, out=target)
    else:
        target[...] = source


class _Unpickler(pickle.Unpickler):
    def __init__(self, lifted: Lifted, pickled: bytes | memoryview) -> None:
        super().__init__(io.BytesIO(pickled))
        self.lifted = lifted

    def persistent_load(self, stand_in: Any) -> Any:
        if isinstance(stand_in, list):
            return self.lifted.restore(stand_in)
        if not isinstance(stand_in, tuple):
            return stand_in
        is_frozen, members = stand_in
        return frozenset(members) if is_frozen else set(members)
