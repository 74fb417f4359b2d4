from cpython.object cimport Py_TYPE, PyObject, PyTypeObject

cdef extern from *:
    """
    #define chaos_version_of(type) ((type)->tp_version_tag)
    static inline PyObject* chaos_dict_of(PyObject* thing) {
        Py_ssize_t offset = Py_TYPE(thing)->tp_dictoffset;
        PyObject** place = offset > 0 ? (PyObject**)((char*)thing + offset) : _PyObject_GetDictPtr(thing);
        return place ? *place : NULL;
    }
    """
    # Python gives a class a new version whenever it or one of its bases changes. 0 means none yet.
    unsigned int version_of "chaos_version_of"(PyTypeObject*) noexcept
    PyObject* dict_of "chaos_dict_of"(object) noexcept  # an object's `__dict__`, or NULL if it has made none
    Py_ssize_t size_of "PyDict_GET_SIZE"(PyObject*) noexcept
    bint likely(bint) noexcept

# A class's role says which of SimPy's classes compiled code may treat it as; see roles.pyx.
cpdef enum Role:
    FOREIGN = 0  # compiled code must use this object as Python would, by name
    ENVIRONMENT
    SORTED_QUEUE
    # Resources, be they SimPy's own or ours.
    RESOURCE
    PREEMPTIVE_RESOURCE
    CONTAINER
    STORE
    PRIORITY_STORE
    FILTER_STORE
    # Compiled events. These come last, so that `role >= EVENT` is true of them all.
    EVENT
    CONDITION
    PROCESS
    CLAIM
    RANKED_CLAIM

cdef enum:
    REMEMBERED = 1024  # slots in the cache of classes' roles; a power of two

cdef struct Remembered:
    unsigned int version
    int role

cdef Remembered remembered[REMEMBERED]

cdef int find_role(PyTypeObject* cls) except -1


cdef inline int role_of_class(PyTypeObject* cls) except -1:
    """The class's role. Speed trick: it is cached by the class's version, so a change is seen at once."""
    cdef Remembered* entry = &remembered[version_of(cls) & (REMEMBERED - 1)]
    return entry.role if likely(entry.version == version_of(cls)) else find_role(cls)


cdef inline int role_of(thing) except -1:
    return role_of_class(Py_TYPE(thing))


cdef inline bint has_own(thing, str name) except -1:
    """Whether this one object has been given an attribute of that name, as when a method is patched."""
    cdef PyObject* attributes = dict_of(thing)
    return attributes != NULL and size_of(attributes) != 0 and name in <dict>attributes
