# SAC-N: WSAC-N with every confidence weight at 1.
extends: wsac_n
weight_temperature: 0
