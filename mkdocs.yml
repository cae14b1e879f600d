site_name: Ferrule
strict: true
use_directory_urls: false  # So the site also opens from a disk.
hooks: [docs/site_hooks.py]
exclude_docs: /site_hooks.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false  # It would come from another host.
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # As on GitHub, so that one link to a heading works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_"]
nav:
  - Home: index.md
  - Start:
      - Quick start: quickstart.md
      - Glossary: glossary.md
  - Write a server:
      - Writing a server: servers.md
      - Results: results.md
      - Apps: apps.md
      - Tasks: tasks.md
      - Dependencies: dependencies.md
      - A server of many files: projects.md
      - Moving here: moving.md
  - Serve without code:
      - Sources: sources.md
      - Files: files.md
      - Databases: databases.md
      - HTTP APIs: apis.md
      - Search: search.md
  - Run it for a company:
      - A company's gateway: company.md
      - Gateway: gateway.md
      - Security: security.md
      - Tokens: tokens.md
      - Acting as the caller: credentials.md
      - Pins: pins.md
      - Checking: checking.md
      - Deployment: deployment.md
      - Reloading: reloading.md
      - Monitoring: monitoring.md
  - Call and debug:
      - The inspector: inspector.md
      - Troubleshooting: troubleshooting.md
      - Replay: replay.md
      - The client: clients.md
      - Chat and eval: host.md
      - The wire: wire.md
  - Reference:
      - Commands: commands.md
      - Running and configuration: configuration.md
      - Python API: python.md
      - Windows: windows.md
      - Performance: performance.md
      - Architecture: architecture.md
  - 中文:
      - 简介: index.zh.md
      - 快速上手: quickstart.zh.md
