# Invariants are written `if CHECKED: require(condition, "what must hold")`. CHECKED is a constant of the
# C compiler, so the release build drops the whole line. `make test-checked` builds with it on.

cdef extern from *:
    """
    #ifndef CHAOS_CHECKED
    #define CHAOS_CHECKED 0
    #endif
    """
    const bint CHECKED "CHAOS_CHECKED"


cdef inline int require(bint holds, str rule) except -1:
    if not holds:
        raise AssertionError(f"an invariant of the core is broken: {rule}")
    return 0
