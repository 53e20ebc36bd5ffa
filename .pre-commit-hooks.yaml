- id: autofix
  name: autofix
  description: Find and repair PyTorch autograd bugs.
  entry: autofix --force-exclude
  language: python
  types_or: [python, jupyter]
  # One process, since a fix may edit several of the files.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
