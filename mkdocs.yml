# `make docs` builds the manual into build/site. The pages are also read on GitHub, so only the
# Markdown that both understand is switched on here.
site_name: tinyenc
site_description: The encodings and networks of neural fields, on the CPU and the GPU
site_dir: build/site
strict: true
# Links name files, so that the site can be opened from a folder.
use_directory_urls: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/grid
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light colours}

extra_css: [site.css]

plugins:
  # Splitting at punctuation lets a search for `max_level` find `model.max_level=0.5`.
  - search: {separator: '[\s\-.,:=()\[\]"/]+'}

hooks: [tools/site_links.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # These are the anchors that GitHub makes.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Overview: index.md
  - Start here:
      - install.md
      - first-fit.md
      - migration.md
      - choosing.md
  - Guides:
      - Training a model:
          - pytorch.md
          - fields.md
          - rays.md
          - derivatives.md
          - training.md
          - own-loop.md
          - fitting.md
          - python.md
          - jax.md
          - portable.md
          - point-convolution.md
      - Running it well:
          - gpus.md
          - compile.md
          - distributed.md
          - reproducibility.md
      - Configs and checkpoints:
          - configs.md
          - checkpoints.md
          - other-programs.md
      - Using it in another program:
          - export.md
          - cpp.md
          - cuda-header.md
          - slang.md
          - onnx.md
      - errors.md
      - glossary.md
  - Reference:
      - api/torch.md
      - api/rays.md
      - api/python.md
      - api/jax.md
      - api/export.md
      - api/schemas.md
      - api/cpp.md
      - config-format.md
      - encodings.md
      - networks.md
      - losses-and-optimizers.md
      - convolution-operators.md
      - cli.md
      - formats.md
      - limits.md
      - performance.md
      - architecture.md
