- id: relook-pre-push
  name: relook review
  description: Reviews the commits that are pushed.
  entry: relook hook run pre-push
  language: python
  language_version: python3.15
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"

- id: relook-pre-commit
  name: relook review
  description: Reviews the staged changes.
  entry: relook hook run pre-commit
  language: python
  language_version: python3.15
  stages: [pre-commit]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
