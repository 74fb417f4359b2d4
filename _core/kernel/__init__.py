"""The event loop, and the objects that it owns. kernel.pyx lists them."""
