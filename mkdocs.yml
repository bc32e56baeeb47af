site_name: rivcot
site_description: Make a vision-language model look closer
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
plugins: [search]
nav:
  - Start: [index.md, guide.md]
  - How to:
      [asking.md, data.md, labelling.md, training.md, grpo.md, scoring.md, serving.md, counterfactual.md, experiments.md]
  - Reference: [reference.md, tables.md, formats.md, outputs.md]
  - Background: [locators.md, architecture.md, results.md, papers.md]
