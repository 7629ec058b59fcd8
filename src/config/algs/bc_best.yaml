# Behaviour cloning of the best episodes only, the usual control for data of mixed quality.
extends: bc_t

learner: bc_best
