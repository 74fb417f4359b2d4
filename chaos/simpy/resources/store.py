"""The names of `simpy.resources.store`, with the compiled classes in place of SimPy's."""

from simpy.resources.store import PriorityItem

from chaos._core.simpy.resources import FilterStore, FilterStoreGet, PriorityStore, Store, StoreGet, StorePut

__all__ = ["FilterStore", "FilterStoreGet", "PriorityItem", "PriorityStore", "Store", "StoreGet", "StorePut"]
