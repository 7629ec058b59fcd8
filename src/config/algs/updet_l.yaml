# UPDeT-l: the agents' values are summed.
extends: updet
name: updet_l
mixer: sum
