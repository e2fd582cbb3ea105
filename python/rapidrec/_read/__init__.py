"""Reading.

A frozen `ReadPlan` (`plan.py`) says what is read. A `Dataset` holds one, and `plan_of` returns it. Other
code derives its own plan with `dataclasses.replace`, and opens that with a function in `reader.py`.
"""
