"""One module for each method. `app.core.registry` lists them."""
