# Speed: in a module that cimports this, every inline function is really inlined. The C compiler gives up on the
# kernel's larger ones where a module calls them from several places.

cdef extern from *:
    """
    #ifdef __OPTIMIZE__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """
