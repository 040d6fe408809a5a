"""Train language models: the job, its planner, the estimator and sweeps."""
