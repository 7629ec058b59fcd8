# simple_spread, in the mpe2 package.
env: mpe
task_set: spread-expert
