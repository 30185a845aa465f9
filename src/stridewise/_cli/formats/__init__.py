"""A module for each kind of file.

`read(path, job)` gives its `Parts`, and `write(path, pages, job)` takes a list of images: one, or the pages
of a document, or the frames of an animation. A format that can hold a slope says so with `carries_scaling`.
"""
