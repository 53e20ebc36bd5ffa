- id: autofix
  name: autofix
  description: Find and repair PyTorch autograd bugs.
  entry: autofix --force-exclude --warn-skipped
  language: python
  types_or: [python, jupyter]
  # A fix may edit several files, so batches of files must run in turn.
  require_serial: true
  # Warnings leave the status at 0, and pre-commit would hide the output of a hook that passes.
  verbose: true
  minimum_pre_commit_version: "2.9.2"
