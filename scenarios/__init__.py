"""The bundled scenarios, installed as chaos._bundled."""
