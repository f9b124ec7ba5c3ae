"""What happens when a kernel is not in the cache: it runs uncompiled, or is compiled in view."""
