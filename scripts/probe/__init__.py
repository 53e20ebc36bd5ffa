"""Generate the tables in autofix/libraries by probing the installed torch.

Run `python -m scripts.probe` from the root of the checkout. The recipes say only how to call
each op and layer; what it saves, aliases and writes is observed.

Both tables map a name to an entry, and leave out keys that have their default value.

- `params`: positional parameters; `method_params` where the method orders them differently.
- `saves`: for each parameter that a gradient reaches, what every sample saves when only that
  parameter needs grad. Items are parameter names, `result`, `result1` (the second output),
  `others` (the other members of a list operand) and `internal` (anything else that a backward
  frees). `may_save` holds what only some samples save. No `saves`: not differentiable.
- `returns`: `new` (default), `view`, `same`, `parts` (views that may not be written), `views`,
  `tuple` (see `outputs` and `fields`), `python` or `written`; for layers also `pair` and `lstm`.
- `dtype`: `int` or `bool` when the result always has that kind.
- `random`, `autocast`: it draws random numbers; CPU autocast lowers its precision.
- In-place ops: `overwrites` (the old values do not matter), `bumps` (false if the version stays),
  `out_of_place` (the Tensor method that computes the same values).
- Layers: `init`, `defaults`, `weights`, `buffers`, and `op` (what a stateless layer calls). The
  key `weights` of `saves` stands for the layer's own parameters.

A suffix (`max.dim`, `pow.scalar`) marks an overload that behaves differently.
"""
