"""What `import chaos` offers: a module for each function, with the result that it returns."""
