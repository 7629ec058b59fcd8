site_name: sd-cql
site_dir: build/site
use_directory_urls: false # so that the site opens from the disk
hooks: [tools/site_hooks.py]

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins: [search]
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial:
      - A first policy: tutorial.md
  - Your data:
      - Train on a table of logs: tables.md
      - Convert arrays: converting.md
      - Describe your own tasks: own-data.md
      - Go from logs to a policy: from-logs.md
      - Collect data: collecting.md
  - How-to:
      - Run sweeps: sweeps.md
      - Work in a notebook: notebooks.md
      - Play StarCraft II: starcraft.md
      - Work with ODIS, PyMARL and other tools: interop.md
      - Write a plug-in: extending.md
  - Algorithms:
      - The world model: world-model.md
      - Relational: relational.md
      - SD-CQL: sd-cql.md
      - MAPPO: mappo.md
      - Overview and baselines: algorithms.md
      - Results: results.md
      - At full length: reproduction.md
      - Results by task: results-by-task.md
      - Speed: speed.md
  - Environments:
      - The simulator: simulator.md
      - Level-Based Foraging: foraging.md
      - Overcooked: overcooked.md
      - Navigation: navigation.md
      - Four rooms: four-rooms.md
  - Reference:
      - Configuration: configuration.md
      - Settings: settings.md
      - Datasets: datasets.md
      - Runs: runs.md
      - How a policy plays: policies.md
      - Reports: reports.md
      - Python interface: api.md
      - Architecture: architecture.md
      - Changelog: CHANGELOG.md
      - Contributing: CONTRIBUTING.md
