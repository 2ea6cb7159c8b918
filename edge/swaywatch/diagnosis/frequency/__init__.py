"""Detects a lasting drop in the natural frequencies, with no model of the building.

Measuring: `reference` chooses the baseline's modes, `tracking` finds them in each window, and the
signal `gate` and `orientation` say whether to believe it.

Deciding: `model` holds the statistical model's parameters, `environment` learns what the weather
does, `steps` tests for a step, and `change` feeds the tests to the course of a change.

`detector` runs both, and the `learning` of the baseline. `status` gives the reasons, in the
sentences of `wording`.
"""
