site_name: chaos-sim
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from the disk
theme: { name: readthedocs, highlightjs: false }
extra_css: [site.css]
markdown_extensions:
  - md_in_html
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: index.md
  - tutorial.md
  - How to:
      - how-to-pipeline.md
      - how-to-service.md
      - how-to-training.md
      - how-to-retry-storm.md
      - how-to-ci.md
  - Reference:
      - Scenarios and commands: reference.md
      - python.md
      - campaigns.md
      - reports.md
      - glossary.md
  - Real code: [workflows.md, services.md, programs.md, judging.md, schedulers.md]
  - Models: [systems.md, workloads.md, operators.md, models.md]
  - Evidence: [catalogue.md, findings.md, validation.md, performance.md]
  - Insides: [architecture.md, supervisor.md]
