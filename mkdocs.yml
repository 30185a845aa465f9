site_name: stridewise
theme: readthedocs
exclude_docs: figures/
validation: { anchors: warn }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_section_style: list
            docstring_options: { warnings: false }
nav:
  - index.md
  - guides.md
  - Using it: [arrays.md, plans.md, peers.md, conventions.md, torch.md, onnx.md, jax.md, xarray.md, dask.md, tiles.md, gpu.md, cli.md, files.md]
  - Operators: [patches.md, transposes.md, pooling.md, resize.md, preprocess.md, volumes.md, warps.md, lrn.md]
  - Speed: [speed.md, scoreboard.md]
  - reference.md
  - Working on it: [architecture.md, kernels.md, testing.md]
