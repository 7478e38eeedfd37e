"""Tools for testing a mode without a model. None of them depends on a test framework.

- `simulator` runs a graph to its end in one process, with a function in place of every job.
- `scripted_provider` is a worker program whose replies come from a Python script, and
  `script_controller` sets it up and observes it from a test.
- `crash_sweep` kills the driver at each commit and launch, and checks that the result is the same.
- `command_sweep` does that for the command of a mode, with a scripted provider.
"""
