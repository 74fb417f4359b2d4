"""Decides on which objects compiled code may take fast paths that bypass Python's attribute look-up.

Users subclass SimPy's classes and patch them. A class has a *role*, such as EVENT or STORE, only while none of the
attributes that the fast paths bypass is overridden. Otherwise it is FOREIGN, which is slower and always right.
"""

from cpython.object cimport Py_TPFLAGS_HEAPTYPE, PyTypeObject

from abc import ABCMeta
from types import FunctionType
from weakref import WeakKeyDictionary

cdef enum:
    # After this many examinations a class stays FOREIGN: one that keeps changing, as by `Job.count += 1`,
    # costs more to examine than its role saves.
    MOST_EXAMINATIONS = 1000

_ABSENT = object()
_CONSTRUCTORS = frozenset(["__init__", "__new__"])
_ALWAYS_BYPASSED = frozenset(["__getattribute__", "__getattr__", "__setattr__", "__eq__", "__del__"])

cdef dict _roles = {}  # by class: the role that it confers, and the names that compiled code bypasses
cdef dict _originals = {}  # by SimPy's class or ours: what it defined before any user could patch it
cdef dict _roles_by_version = {}  # the backing store for `remembered`, whose slots can collide
cdef object _examinations = WeakKeyDictionary()

remembered[0].version = 1  # so that a class with no version (0), which maps to this slot, misses


class StandIn(ABCMeta):
    """The metaclass of our subclasses of SimPy's. `isinstance` treats each as SimPy's class of that name."""

    def __instancecheck__(cls, thing):
        namesake = cls.__dict__.get("_namesake")
        return type.__instancecheck__(namesake, thing) if namesake else ABCMeta.__instancecheck__(cls, thing)

    def __subclasscheck__(cls, other):
        namesake = cls.__dict__.get("_namesake")
        # Not `issubclass`: an abstract namesake would ask its subclasses in turn, and this is one of them.
        return type.__subclasscheck__(namesake, other) if namesake else ABCMeta.__subclasscheck__(cls, other)

    def __repr__(cls):
        """The repr of SimPy's class, so that a trace of a model's events reads the same on either library."""
        return type.__repr__(cls.__dict__.get("_namesake", cls))


def stand_in(cls):
    """Decorates a class of ours that has SimPy's class of the same name among its bases."""
    (namesake,) = [base for base in cls.__bases__ if base.__module__.startswith("simpy.")]
    cls._namesake, cls.__module__ = namesake, f"chaos.{namesake.__module__}"
    cls.__doc__ = f"`{namesake.__module__}.{namesake.__name__}`, compiled."
    _originals[cls] = dict(vars(cls))
    _note_simpys(namesake)
    return cls


def confer(int role, cls, str bypassed):
    """Gives a role to a class and its subclasses. `bypassed` lists the names that compiled code never looks up."""
    inherited = [_roles[base][1] for base in cls.__mro__ if base in _roles]
    _roles[cls] = role, _ALWAYS_BYPASSED.union(bypassed.split(), *inherited)
    _note_simpys(cls)


cdef _note_simpys(cls):
    """Notes what SimPy's classes define. A function from elsewhere is a patch that was made before our import."""
    for base in cls.__mro__:
        if base.__module__.startswith("simpy.") and base not in _originals:
            _originals[base] = {
                name: value for name, value in vars(base).items()
                if type(value) is not FunctionType or value.__globals__.get("__name__") == base.__module__
            }


cdef int find_role(PyTypeObject* cls) except -1:
    hasattr(<object>cls, "_namesake")  # any look-up makes Python give the class a version
    cdef unsigned int version = version_of(cls)
    role = _roles_by_version.get(version)
    if role is None:
        role = _examine(<object>cls)
    if version:
        if len(_roles_by_version) > 16 * REMEMBERED:
            _roles_by_version.clear()
        _roles_by_version[version] = role
        remembered[version & (REMEMBERED - 1)] = Remembered(version, role)
    return role


cdef int _examine(cls) except -1:
    """Finds the class's role: that of its nearest base with one, or FOREIGN if a bypassed name is overridden."""
    _examinations[cls] = count = _examinations.get(cls, 0) + 1
    if count > MOST_EXAMINATIONS:
        return FOREIGN
    for base in cls.__mro__:
        if base in _roles:
            role, bypassed = _roles[base]
            break
    else:
        return FOREIGN
    cdef bint among_ours = False
    for base in cls.__mro__:
        # A compiled class cannot be changed, and SimPy's bases from the standard library only declare things.
        if not base.__flags__ & Py_TPFLAGS_HEAPTYPE or base.__module__ in ("typing", "contextlib"):
            continue
        # A subclass's own constructor runs as written. But our constructors skip those of the classes after
        # them, so from there on a patched constructor counts too.
        among_ours |= base in _originals
        defined, original = vars(base), _originals.get(base, {})
        for name in bypassed | _CONSTRUCTORS if among_ours else bypassed:
            if defined.get(name, _ABSENT) is not original.get(name, _ABSENT):
                return FOREIGN
    return role
