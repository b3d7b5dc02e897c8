site_name: owlad
site_description: Automatic differentiation for NumPy, in every mode and at every order
# Pages are files, so that the built manual opens from a folder as well as from a server.
use_directory_urls: false
exclude_docs: hooks/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

extra_css: [style.css]

hooks:
  - docs/hooks/quotes.py
  - docs/hooks/reference.py
  - docs/hooks/scipy_coverage.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Getting started: index.md
  - Guides:
      - Derivatives: derivatives.md
      - NumPy code: numpy.md
      - Code as it was written: traceable.md
      - SciPy: scipy.md
      - Linear algebra: linalg.md
      - Sparse matrices and derivatives: sparse.md
      - Control and sensitivity: control.md
      - Solvers: solvers.md
      - Neural networks: nn.md
      - Checkpoints: checkpoint.md
      - Compiling: compiling.md
      - Loops and branches: loops.md
      - Several processes: distributed.md
      - Writing an op: ops.md
      - Teaching: teaching.md
      - From Owl, autograd or JAX: migrating.md
  - A short course:
      - Contents: course/index.md
      - course/dual-numbers.md
      - course/tape.md
      - course/tags.md
      - course/ops.md
      - course/implicit.md
      - course/taylor.md
      - course/code.md
  - About:
      - Architecture: architecture.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Functions covered: coverage.md
  - Reference:
      - reference/owlad.md
      - reference/builders.md
      - reference/maths.md
      - reference/linalg.md
      - reference/nn.md
      - reference/numpy.md
      - reference/compiler.md
      - reference/solvers.md
      - reference/control.md
      - reference/distributed.md
      - reference/teaching.md
