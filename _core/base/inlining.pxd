# Speed: cimporting this file forces the C compiler to inline every inline function in that module. Otherwise it
# declines to inline the kernel's larger functions where a module calls them from several places.

cdef extern from *:
    """
    #ifdef __OPTIMIZE__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """
