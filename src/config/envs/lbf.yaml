# Level-Based Foraging, in the lbforaging package.
env: lbf
task_set: lbf-expert
