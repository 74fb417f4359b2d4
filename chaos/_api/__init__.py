"""The Python API: a module for each public function of `chaos`, with the class of its result."""
