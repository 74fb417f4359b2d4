from chaos._core.simpy.agenda cimport Agenda
from chaos._core.simpy.timeline cimport Timeline


cdef class Stepper(Timeline):
    cdef public Agenda _agenda  # None until the model needs the kernel
