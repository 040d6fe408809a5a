"""The planner, which chooses the members that fit a time budget.

- planner.py builds the table of stages, and applies the rules that concern several members.
- execution.py runs that table against the budget.
- probe_stages.py chooses the probes, and retention.py what a fitted member must add to be kept.
- machine_costs.py estimates the speed of the machine.
- stages.py has the types in which a member declares its stages.
- policy.py has every threshold, and encoder_catalog.py the default encoders.
- context.py, dataset_statistics.py and state.py have the inputs of each decision.
"""
