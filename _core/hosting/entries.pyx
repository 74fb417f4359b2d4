# cython: binding=False
"""The hot paths of the ledger adapter, which maps users' names for items and resources to rows of the ledger."""

cimport cython
from libc.stdint cimport int32_t

from chaos._core.base.table cimport Table
from chaos._core.hosting.operation cimport Operation
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.ledger cimport DONE, IS_STARTED
from chaos._core.records.operation cimport Op
from chaos._core.records.site cimport Site

cdef enum:
    LAST_SERIAL = 1 << 30  # serial numbers then begin again at 1, so that they fit an int32


@cython.final
cdef class Register:
    """Gives each name of an item, or of a resource, a row of the ledger, in order of first use.

    name_of(thing) converts any other object to a str or int name, or raises. grow(1) adds a row to the ledger.
    enlist(fault, row) tells a fault the row of a name that it selects.
    """

    def __init__(self, name_of, grow, enlist):
        self.names, self.rows, self.wanted_by = [], {}, {}
        self.name_of, self.grow, self.enlist = name_of, grow, enlist

    cdef object plain_name(self, thing):
        return thing if type(thing) is int or type(thing) is str else self.name_of(thing)

    cpdef int32_t row(self, thing) except -2:
        """The row of the thing's name, or -1 for None. A new name gets a row."""
        if thing is None:
            return -1
        name = self.plain_name(thing)
        if (row := self.rows.get(name)) is None:
            row = self.rows[name] = len(self.names)
            self.names.append(name)
            self.grow(1)
            if self.wanted_by:
                for fault in self.wanted_by.get(str(name), ()):
                    self.enlist(fault, row)
        return row

    def name(self, Py_ssize_t row):
        return None if row < 0 else (<object>self.names)[row]


@cython.final
cdef class _SiteInfo:
    """The cached facts about one site, for opening operations there."""

    cdef Site site
    cdef bint has_payload
    cdef Table serials  # by item row + 1 (0 is for no item): how many operations it has had here


cdef class Entries:
    """The compiled base of the ledger adapter. Nothing else may add items or resources to its kernel's ledger."""

    def __init__(self, Kernel kernel not None, Register items not None, Register resources not None):
        self.k, self.items, self.resources = kernel, items, resources
        self.sites, self.site_infos, self._last_failures = {}, {}, {}

    def owe(self, *items):
        for item in items:
            self.owe_one(item)

    cdef int owe_one(self, item) except -1:
        self.items.row(self.items.plain_name(item))
        return 0

    cpdef int32_t _owed(self, item) except -1:
        name = self.items.plain_name(item)
        if (row := self.items.rows.get(name)) is None:
            raise ValueError(f"item {name!r} was never owed: call owe() when it comes into being")
        return row

    cpdef done(self, item):
        cdef int32_t row = self._owed(item)
        if not self.has_main:
            # With no main site, the kernel records no effects. So the claim counts as one, and a second claim as a
            # duplicate.
            self.k.ledger.take_effect(row)
        if self._last_failures:
            self._last_failures.pop(row, None)
        self.k.claim(row, DONE, self.k.ledger.intern(""))

    cdef Op* open(self, Operation operation) except NULL:
        """Opens the kernel's record for a new operation, whose item must have its row."""
        cdef int32_t row = operation.item, serial = 0
        cdef int32_t* count
        info = <_SiteInfo>self.site_infos.get(operation.site)
        if info is None:
            info = _SiteInfo()
            info.site, info.serials = self.k.sites[operation.site], Table(sizeof(int32_t))
            info.has_payload = self.sites[operation.site].has_payload
            self.site_infos[operation.site] = info
        if row < 0 or not info.site.main:  # at a main site, the ledger counts the attempts instead
            count = <int32_t*>info.serials.at(row + 1)
            serial = count[0] = count[0] % LAST_SERIAL + 1
        if row >= 0 and not self.has_main and not self.k.ledger.state[self.k.ledger.row(row)] & IS_STARTED:
            self.k.ledger.begin(row, self.k.now_ns)
        operation.has_payload = info.has_payload
        return self.k.open(info.site, row, serial)
