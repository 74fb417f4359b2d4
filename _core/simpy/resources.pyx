"""Compiled versions of SimPy's resources, stores and containers.

A *claim* is the event that `request`, `release`, `put` or `get` returns. Only claims are compiled classes.
A resource keeps its state in its `__dict__`, as in SimPy, so the same code serves SimPy's own resources too.
`state` is that `__dict__`, and `role` says which of SimPy's classes the resource behaves as; see roles.pyx.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE, PyList_Insert
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject

from chaos._core.simpy.events cimport EventBase, Maker
from chaos._core.simpy.roles cimport (
    CLAIM, CONTAINER, ENVIRONMENT, FILTER_STORE, PREEMPTIVE_RESOURCE, PRIORITY_STORE, RANKED_CLAIM, RESOURCE,
    SORTED_QUEUE, STORE, dict_of, role_of,
)
from chaos._core.simpy.timeline cimport Timeline, active_process, is_exact, is_ours, time_of

from heapq import heappop, heappush
from types import MethodType

from simpy.core import BoundClass
from simpy.resources import base, container, resource as slots, store

from chaos._core.simpy.events import Event
from chaos._core.simpy.roles import StandIn, confer, stand_in

cdef enum Side:  # which of a resource's two queues
    PUTS
    GETS

cdef tuple _QUEUE = ("put_queue", "get_queue"), _SERVE = ("_trigger_put", "_trigger_get"), _TRY = ("_do_put", "_do_get")


cdef class ClaimBase(EventBase):
    """A request to put something into a resource or get something out, which queues until it can be met."""

    cdef public object resource
    cdef public object proc
    cdef int side

    cdef bint attempt(self, resource, int role, dict state) except -1:
        """SimPy's `_do_put` or `_do_get`: succeeds if it can, and returns whether to try the next claim too."""
        return bool(getattr(resource, _TRY[self.side])(self))

    cdef object enter(self, resource, int role, dict state, int side):
        """Queues the claim and tries to serve it, as SimPy's constructor does. Returns the claim."""
        env = state["_env"]
        self.begin(env)
        self.resource, self.proc, self.side, self.acts = resource, active_process(env), side, True
        queue = state[_QUEUE[side]]
        if role != FILTER_STORE and _is_empty_list(queue) and is_ours(env):
            # Speed trick: where no user's code can see the queue, a claim that is met at once never joins it.
            self.attempt(resource, role, state)
            if not self.has_value:
                (<list>queue).append(self)
            return self
        if not (role_of(queue) == SORTED_QUEUE and _insert_by_rank(queue, self)):
            queue.append(self)
        _serve(resource, role, state, side)
        return self

    cdef int act(self) except -1:
        """Serves the opposite queue, since a processed put may unblock a get, and the other way round."""
        cdef int role = role_of(self.resource), side = GETS if self.side == PUTS else PUTS
        cdef PyObject* state = dict_of(self.resource)
        if RESOURCE <= role <= FILTER_STORE and state != NULL:
            return _serve(self.resource, role, <dict>state, side)
        self.act_callback()(self)
        return 0

    cdef object act_callback(self):
        return getattr(self.resource, _SERVE[GETS if self.side == PUTS else PUTS])

    cdef int wipe(self) except -1:
        self.resource = self.proc = None
        return EventBase.wipe(self)

    @cython.binding(False)
    def __enter__(self):
        return self


cdef class RequestBase(ClaimBase):
    """A claim on one of a resource's slots."""

    cdef public object usage_since

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role != RESOURCE:
            return bool(resource._do_put(self))
        self.take_slot(resource, state)
        return False

    cdef int take_slot(self, resource, dict state) except -1:
        users = state["users"]
        if not _is_below(len(users), state["_capacity"]):
            return 0
        users.append(self)
        env = self.env
        self.usage_since = time_of(env)
        if role_of(env) == ENVIRONMENT and (<Timeline>env)._lenders is not None:
            (<Timeline>env)._lenders[resource] = None
        return self.succeed_with(None)

    cdef int wipe(self) except -1:
        self.usage_since = None
        return ClaimBase.wipe(self)

    @cython.binding(False)
    def __exit__(self, exc_type, exc_value, traceback):
        if not (self.has_value and role_of(self)):
            return Request._namesake.__exit__(self, exc_type, exc_value, traceback)
        if exc_type is not <object>GeneratorExit:  # a process that is being collected leaves the resource alone
            self.resource.release(self)


cdef class PriorityRequestBase(RequestBase):
    """A request whose place in the queue is given by its key: priority, time, and whether it may not pre-empt."""

    cdef public object priority, preempt, time
    cdef object sort_key
    # Speed trick: a key of plain numbers is compared in C.
    cdef bint is_ranked
    cdef double rank[3]

    @property
    def key(self):
        return self.sort_key

    @key.setter
    def key(self, key):
        self.set_key(key)

    cdef int set_key(self, key) except -1:
        cdef int place
        self.sort_key, self.is_ranked = key, False
        if type(key) is not tuple or len(<tuple>key) != 3:
            return 0
        for place in range(3):
            part = (<tuple>key)[place]
            # Only numbers that a double holds exactly can be compared in C.
            if not (type(part) is float or type(part) is bool or type(part) is int and -10**15 < part < 10**15):
                return 0
            self.rank[place] = part
            if not is_exact(self.rank[place]):
                return 0
        self.is_ranked = True
        return 0

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role != PREEMPTIVE_RESOURCE:
            return RequestBase.attempt(self, resource, role, state)
        users = state["users"]
        if _is_below(len(users), state["_capacity"]):
            self.take_slot(resource, state)
        elif self.preempt and self.may_outrank(users):
            return bool(resource._do_put(self))
        return False

    cdef bint may_outrank(self, users) except -1:
        """Whether the request could pre-empt one of the users. If so, SimPy's own code decides."""
        for user in users:
            if not (self.is_ranked and _is_ranked(user)) or _precedes(self, <PriorityRequestBase>user):
                return True
        return False


cdef class ReleaseBase(ClaimBase):
    """Gives a slot back."""

    cdef public object request

    cdef bint attempt(self, resource, int role, dict state) except -1:
        cdef Py_ssize_t place
        users = state.get("users")
        if role <= PREEMPTIVE_RESOURCE and type(users) is list:
            # Speed trick: `list.remove` would ask each of the others whether it equals the request.
            for place in range(PyList_GET_SIZE(users)):
                if PyList_GET_ITEM(users, place) == <PyObject*>self.request:
                    (<list>users).pop(place)
                    self.succeed_with(None)
                    return False
        return bool(resource._do_get(self))

    cdef int wipe(self) except -1:
        self.request = None
        return ClaimBase.wipe(self)


cdef class StorePutBase(ClaimBase):
    """Puts an item into a store."""

    cdef public object item

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role < STORE:
            return bool(resource._do_put(self))
        items = state["items"]
        if _is_below(len(items), state["_capacity"]):
            heappush(items, self.item) if role == PRIORITY_STORE else items.append(self.item)
            self.succeed_with(None)
        return False

    cdef int wipe(self) except -1:
        self.item = None
        return ClaimBase.wipe(self)


cdef class StoreGetBase(ClaimBase):
    """Takes the first item from a store, or the least from a priority store."""

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role != STORE and role != PRIORITY_STORE:
            return bool(resource._do_get(self))
        items = state["items"]
        if items:
            self.succeed_with(heappop(items) if role == PRIORITY_STORE else items.pop(0))
        return False


cdef class FilterStoreGetBase(StoreGetBase):
    """Takes the first item that a function accepts."""

    cdef public object filter

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role != FILTER_STORE:
            return StoreGetBase.attempt(self, resource, role, state)
        items = state["items"]
        for item in items:
            if self.filter(item):
                items.remove(item)
                self.succeed_with(item)
                break
        return True

    cdef int wipe(self) except -1:
        self.filter = None
        return ClaimBase.wipe(self)


cdef class AmountBase(ClaimBase):
    """Puts an amount into a container, or takes one out."""

    cdef public object amount

    cdef bint attempt(self, resource, int role, dict state) except -1:
        if role != CONTAINER:
            return ClaimBase.attempt(self, resource, role, state)
        level = state["_level"]
        if not (state["_capacity"] - level if self.side == PUTS else level) >= self.amount:
            return False
        if self.side == PUTS:
            level += self.amount
        else:
            level -= self.amount
        state["_level"] = level
        self.succeed_with(None)
        return True


cdef int _serve(resource, int role, dict state, int side) except -1:
    """SimPy's `_trigger_put` or `_trigger_get`: tries the claims in one queue, and removes those that are met."""
    cdef Py_ssize_t place = 0
    cdef bint goes_on = True
    queue = state[_QUEUE[side]]
    if type(queue) is list and PyList_GET_SIZE(queue) == 0:
        return 0
    while goes_on and place < len(queue):
        claim = queue[place]
        # Only `enter` sets the side, so a claim that was made in another way is left to SimPy.
        if role_of(claim) >= CLAIM and (<ClaimBase>claim).maker != NULL and _TRY[side] not in state:
            goes_on = (<ClaimBase>claim).attempt(resource, role, state)
        else:
            goes_on = bool(getattr(resource, _TRY[side])(claim))
        if not ((<ClaimBase>claim).has_value if role_of(claim) >= CLAIM else claim.triggered):
            place += 1
        elif queue.pop(place) is not claim:
            raise RuntimeError(f"{_QUEUE[side]} was changed while it was being served")
    return 0


cdef bint _insert_by_rank(queue, claim) except -1:
    """Speed trick: inserts a request into a queue that is in order already, without a sort."""
    cdef Py_ssize_t place, ahead = 0
    if queue.maxlen is not None or not _is_ranked(claim):
        return False
    for place in range(PyList_GET_SIZE(queue)):
        other = <object>PyList_GET_ITEM(queue, place)
        if not _is_ranked(other):
            return False
        if place and _precedes(<PriorityRequestBase>other, <PriorityRequestBase>PyList_GET_ITEM(queue, place - 1)):
            return False
        ahead += not _precedes(<PriorityRequestBase>claim, <PriorityRequestBase>other)
    PyList_Insert(queue, ahead, claim)
    return True


cdef inline bint _is_ranked(claim) except -1:
    return role_of(claim) == RANKED_CLAIM and (<PriorityRequestBase>claim).is_ranked


cdef inline bint _precedes(PriorityRequestBase one, PriorityRequestBase other) noexcept:
    cdef int place = 0 if one.rank[0] != other.rank[0] else 1 if one.rank[1] != other.rank[1] else 2
    return one.rank[place] < other.rank[place]


cdef inline bint _is_below(Py_ssize_t count, capacity) except -1:
    cdef long size
    cdef int overflow
    if type(capacity) is float:
        return count < <double>capacity
    if type(capacity) is int and 0 <= (size := PyLong_AsLongAndOverflow(capacity, &overflow)):
        return count < size
    return <object>count < capacity


cdef inline bint _is_empty_list(queue) except -1:
    if type(queue) is list:
        return PyList_GET_SIZE(queue) == 0
    return role_of(queue) == SORTED_QUEUE and PyList_GET_SIZE(queue) == 0 and queue.maxlen is None


cdef dict _state_of(resource, Maker maker, int side):
    """The resource's attributes, if compiled code may work on them directly. Otherwise None."""
    if not (RESOURCE <= role_of(resource) <= FILTER_STORE and maker.is_usable()):
        return None
    cdef PyObject* found = dict_of(resource)
    if found == NULL:
        return None
    cdef dict state = <dict>found
    return None if "_trigger_put" in state or "_trigger_get" in state or _TRY[side] in state else state


@stand_in
class Put(ClaimBase, base.Put[base.ResourceType], Event):
    pass


@stand_in
class Get(ClaimBase, base.Get[base.ResourceType], Event):
    pass


@stand_in
class Request(RequestBase, slots.Request, Put):
    pass


@stand_in
class PriorityRequest(PriorityRequestBase, slots.PriorityRequest, Request):
    pass


@stand_in
class Release(ReleaseBase, slots.Release, Get):
    pass


@stand_in
class StorePut(StorePutBase, store.StorePut, Put):
    pass


@stand_in
class StoreGet(StoreGetBase, store.StoreGet, Get):
    pass


@stand_in
class FilterStoreGet(FilterStoreGetBase, store.FilterStoreGet, StoreGet):
    pass


@stand_in
class ContainerPut(AmountBase, container.ContainerPut, Put):
    pass


@stand_in
class ContainerGet(AmountBase, container.ContainerGet, Get):
    pass


cdef Maker _requests = Maker(Request), _priority_requests = Maker(PriorityRequest), _releases = Maker(Release)
cdef Maker _store_puts = Maker(StorePut), _store_gets = Maker(StoreGet), _filter_gets = Maker(FilterStoreGet)
cdef Maker _container_puts = Maker(ContainerPut), _container_gets = Maker(ContainerGet)


def _any_item(item):
    return True


cdef object _move_amount(resource, amount, Maker maker, int side):
    state = _state_of(resource, maker, side)
    if state is None or amount <= 0:
        return maker.cls(resource, amount)
    claim = <AmountBase>maker.make()
    claim.amount = amount
    return claim.enter(resource, role_of(resource), state, side)


@stand_in
class BaseResource(base.BaseResource[base.PutType, base.GetType], metaclass=StandIn):
    put, get = BoundClass(Put), BoundClass(Get)


@stand_in
class Resource(slots.Resource, BaseResource):
    def request(self):
        """Asks for a slot. The event happens when it is given."""
        state = _state_of(self, _requests, PUTS)
        if state is None:
            return Request(self)
        return (<ClaimBase>_requests.make()).enter(self, role_of(self), state, PUTS)

    def release(self, request):
        """Gives back the slot of this request."""
        state = _state_of(self, _releases, GETS)
        if state is None:
            return Release(self, request)
        claim = <ReleaseBase>_releases.make()
        claim.request = request
        return claim.enter(self, role_of(self), state, GETS)


@stand_in
class PriorityResource(slots.PriorityResource, Resource):
    def request(self, priority=0, preempt=True):
        """Asks for a slot. A lower priority is served sooner."""
        state = _state_of(self, _priority_requests, PUTS)
        if state is None:
            return PriorityRequest(self, priority, preempt)
        claim = <PriorityRequestBase>_priority_requests.make()
        claim.priority, claim.preempt, claim.time = priority, preempt, time_of(state["_env"])
        claim.set_key((priority, claim.time, not preempt))
        return claim.enter(self, role_of(self), state, PUTS)

    release = Resource.release


@stand_in
class PreemptiveResource(slots.PreemptiveResource, PriorityResource):
    pass


@stand_in
class Container(container.Container, BaseResource):
    def put(self, amount):
        """Adds this amount, once there is room for it."""
        return _move_amount(self, amount, _container_puts, PUTS)

    def get(self, amount):
        """Takes this amount, once there is enough."""
        return _move_amount(self, amount, _container_gets, GETS)


@stand_in
class Store(store.Store, BaseResource):
    def put(self, item):
        """Adds this item, once there is room for it."""
        state = _state_of(self, _store_puts, PUTS)
        if state is None:
            return StorePut(self, item)
        claim = <StorePutBase>_store_puts.make()
        claim.item = item
        return claim.enter(self, role_of(self), state, PUTS)

    def get(self):
        """Takes an item, once there is one. It is the event's value."""
        state = _state_of(self, _store_gets, GETS)
        if state is None:
            return StoreGet(self)
        return (<ClaimBase>_store_gets.make()).enter(self, role_of(self), state, GETS)


@stand_in
class PriorityStore(store.PriorityStore, Store):
    pass


@stand_in
class FilterStore(store.FilterStore, Store):
    def get(self, filter=_any_item):
        """Takes the first item that the function accepts, once there is one. It is the event's value."""
        state = _state_of(self, _filter_gets, GETS)
        if state is None:
            return FilterStoreGet(self, filter)
        claim = <FilterStoreGetBase>_filter_gets.make()
        claim.filter = filter
        return claim.enter(self, role_of(self), state, GETS)


confer(CLAIM, ClaimBase, "resource proc")
confer(CLAIM, RequestBase, "usage_since cancel __exit__")
confer(RANKED_CLAIM, PriorityRequestBase, "priority preempt time key")
confer(CLAIM, ReleaseBase, "request")
confer(CLAIM, StorePutBase, "item")
confer(CLAIM, FilterStoreGetBase, "filter")
confer(CLAIM, AmountBase, "amount")
confer(SORTED_QUEUE, slots.SortedQueue, "append pop __len__ __getitem__")
_OF_ANY_RESOURCE = "_env _capacity capacity put_queue get_queue _trigger_put _trigger_get _do_put _do_get "
confer(RESOURCE, slots.Resource, _OF_ANY_RESOURCE + "users")
confer(PREEMPTIVE_RESOURCE, slots.PreemptiveResource, "")
confer(CONTAINER, container.Container, _OF_ANY_RESOURCE + "_level")
confer(STORE, store.Store, _OF_ANY_RESOURCE + "items")
confer(PRIORITY_STORE, store.PriorityStore, "")
confer(FILTER_STORE, store.FilterStore, "")

cdef dict _METHODS = {  # by the class of claim that SimPy's method makes
    slots.Request: Resource.request,
    slots.PriorityRequest: PriorityResource.request,
    slots.Release: Resource.release,
    container.ContainerPut: Container.put,
    container.ContainerGet: Container.get,
    store.StorePut: Store.put,
    store.StoreGet: Store.get,
    store.FilterStoreGet: FilterStore.get,
}


cdef int adopt(claim) except -1:
    """Speed trick: patches the plain SimPy resource that made this claim, so that its later claims are compiled.

    So a model that says `import simpy` is sped up too. A method that the user has replaced is left alone.
    """
    method = _METHODS.get(type(claim))
    if method is None or not role_of(resource := claim.resource):
        return 0
    bound = getattr(resource, method.__name__, None)
    if type(bound) is MethodType and bound.__func__ is type(claim) and bound.__self__ is resource:
        setattr(resource, method.__name__, MethodType(method, resource))
    return 0
