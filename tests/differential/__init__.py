"""Generated torch programs, with real torch as the judge of what autofix says about them."""
