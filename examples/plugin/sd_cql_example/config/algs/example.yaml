# BC-t with label smoothing.
extends: bc_t
learner: smoothed_bc
smoothing: 0.1
