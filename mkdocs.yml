site_name: fastlogit
site_description: Logistic regression with R's formulas and R's answers, on a Rust core
strict: true
use_directory_urls: false
exclude_docs: tools/
extra_css: [site.css]
hooks: [docs/tools/hooks.py]
validation: {anchors: warn, omitted_files: warn}

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            docstring_section_style: list
            filters: ["!^_", "!^of$"]
            heading_level: 3
            members_order: source
            inherited_members: true
            show_labels: false

nav:
  - Quick start: index.md
  - guide.md
  - paper.md
  - coming-from.md
  - Models:
      - fitting.md
      - classes.md
      - grouped-data.md
      - conditional.md
      - fixed-effects.md
      - mixed.md
      - formulas.md
      - penalties.md
      - scorecards.md
      - sklearn.md
  - Analysis:
      - effects.md
      - inference.md
      - surveys.md
      - imputation.md
      - validation.md
      - plots.md
  - Data and deployment:
      - files.md
      - large-data.md
      - serving.md
      - exports.md
      - cli.md
  - Reference:
      - api.md
      - reference/functions.md
      - reference/model.md
      - reference/classes.md
      - reference/plots.md
      - reference/scikit-learn.md
      - reference/errors.md
  - About:
      - reliability.md
      - performance.md
      - architecture.md
      - changelog.md
