site_name: banditune
strict: true
use_directory_urls: false  # So that the site also opens without a server.
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, banditune, examples]

nav:
  - Overview: index.md
  - tutorial.md
  - Searching:
      - moving.md
      - choosing.md
      - results.md
      - steering.md
      - large-data.md
      - long-runs.md
      - estimators.md
      - comparing.md
  - Other tools:
      - automl.md
      - tuning.md
      - bandits.md
  - Look-up:
      - reference.md
      - api.md
      - examples.md
      - journal-format.md
      - CHANGELOG.md
  - Inside:
      - how-it-works.md
      - benchmarks.md
      - speed.md
      - architecture.md
      - CONTRIBUTING.md

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
